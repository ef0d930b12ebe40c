"""A map of numbers that waits on the disk between being found and being written."""

from pathlib import Path

import imagecodecs
import numpy as np

from plic_cli.types import Array

CHUNK_WIDTH = 8192
"""A slab is compressed in chunks of so many columns. Were it kept whole, writing a wide map tile by
tile would decode every slab again for each tile across."""


class CompressedSlabs:
    """Slabs of 32-bit integers, all of one width, in a scratch file."""

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        """`shape` is that of all slabs together."""
        self._path, self._shape = path, shape
        self._chunks: list[list[tuple[int, int]]] = []
        """For each slab, the offset and length in the file of each of its chunks."""
        path.write_bytes(b"")

    def append(self, slab: Array) -> None:
        chunks = []
        with self._path.open("ab") as file:
            for left in range(0, self._shape[-1], CHUNK_WIDTH):
                chunk = slab[..., left : left + CHUNK_WIDTH].tobytes()
                chunks.append((file.tell(), file.write(imagecodecs.zstd_encode(chunk, level=1))))
        self._chunks.append(chunks)

    def read(self, index: int, columns: slice) -> Array:
        """Some columns of one slab, in rising order and at least one."""
        wanted = range(self._shape[-1])[columns]
        first, last = wanted[0] // CHUNK_WIDTH, wanted[-1] // CHUNK_WIDTH
        chunks = [self._chunk(index, number) for number in range(first, last + 1)]
        joined = chunks[0] if first == last else np.concatenate(chunks, axis=-1)
        left = first * CHUNK_WIDTH
        return joined[..., wanted.start - left : wanted.stop - left : wanted.step]

    def _chunk(self, index: int, number: int) -> Array:
        offset, length = self._chunks[index][number]
        packed = np.fromfile(self._path, np.uint8, length, offset=offset).tobytes()
        width = min(CHUNK_WIDTH, self._shape[-1] - number * CHUNK_WIDTH)
        values = np.frombuffer(imagecodecs.zstd_decode(packed), np.int32)
        return values.reshape(-1, *self._shape[1:-1], width)
