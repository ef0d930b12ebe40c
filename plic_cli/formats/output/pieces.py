"""Writers take an array piece by piece, so that it need not be in memory."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any, Protocol

import imagecodecs
import numpy as np

from plic_cli.formats.values import in_c_order
from plic_cli.model.grid import Grid
from plic_cli.types import Array, Window

PIECE_BYTES = 1 << 25
GZIP_FRAME = 31
"""The `wbits` with which zlib writes gzip's header and checksum."""


class Windowed(Protocol):
    """An array, or whatever else gives any window of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, window: Window, /) -> Array: ...


def slabs(array: Windowed, order: Sequence[int] | None = None, rows: int = 1) -> Iterator[Array]:
    """All values in a file's order: the array's own, or that with its axes in this order.

    A slab holds whole planes, or else a multiple of so many rows of one.
    """
    order = list(range(len(array.shape)) if order is None else order)
    shape = [array.shape[axis] for axis in order]
    sides = [
        max(1, PIECE_BYTES // (array.dtype.itemsize * math.prod(shape[i + 1 :])))
        for i in range(len(shape) - 1)
    ]
    sides[-1] = max(rows, sides[-1] // rows * rows)
    for window in Grid.over(shape, [*sides, shape[-1]]).blocks():
        yield in_c_order(array[tuple(window[i] for i in np.argsort(order))].transpose(order))


def write_gzipped(file: IO[bytes], head: bytes, pieces: Iterable[Array], size: int) -> None:
    """Write the head and the pieces as one gzip stream. `size` is the pieces' total bytes."""
    whole = partial(imagecodecs.gzip_encode, level=1)
    file.writelines(_deflated(chain([head], (p.data for p in pieces)), size, whole, GZIP_FRAME))


def zlib_stream(pieces: Iterable[Array], size: int) -> Iterator[bytes]:
    """The parts of one zlib stream. `size` is about the pieces' total bytes."""
    whole = partial(imagecodecs.zlibng_encode, level=2)
    return _deflated((p.data for p in pieces), size, whole, zlib.MAX_WBITS)


def _deflated(
    pieces: Iterable[bytes | memoryview],
    size: int,
    whole: Callable[[bytes], bytes | bytearray],
    wbits: int,
) -> Iterator[bytes]:
    """The `whole` encoder is faster than zlib's stream, but takes all at once."""
    if size <= PIECE_BYTES:
        yield bytes(whole(b"".join(pieces)))
        return
    packer = zlib.compressobj(1, wbits=wbits)
    yield from map(packer.compress, pieces)
    yield packer.flush()


def bytes_in(array: Windowed) -> int:
    return math.prod(array.shape) * array.dtype.itemsize
