"""Arrays whose values follow each other in a file after some header, perhaps compressed."""

import bz2
import gzip
import io
import math
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import Key, Pixels, Raster, ranges_of, shape_of
from plic_cli.types import Array

CHEAP_GAP = 8192
"""Reading through a gap of this many bytes costs no more than another call to skip it."""
LONGEST_READ = 1 << 24


@dataclass(frozen=True)
class RawArray:
    """Where and how the values of an array are stored."""

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    offset: int = 0
    """Where they start, after any unpacking."""
    packing: str = ""
    """One of "gzip", "zlib" and "bzip2"."""
    packed_from: int = 0
    first_axis_fastest: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def at_end(self) -> "RawArray":
        """The same array as the file's last bytes, which a header asks for with a skip of -1.

        It never starts earlier than it did, so that a cut file is still found to be too short.
        """
        return replace(self, offset=max(self.offset, self.path.stat().st_size - self.nbytes))

    def read(self, key: Key) -> Array:
        """Read part of the array. A compressed one can only be read whole."""
        turn = -1 if self.first_axis_fastest else 1
        with self.path.open("rb") as file:
            if not self.packing:
                values = read_window(file, self.offset, self.dtype, self.shape[::turn], key[::turn])
            else:
                values, stream = np.empty(self.shape[::turn], self.dtype), self._unpacking(file)
                stream.read(self.offset)
                _fill(stream, values)
                while stream.read(LONGEST_READ):  # the checksum comes at the end
                    pass
        return values.T if self.first_axis_fastest else values

    def unpacked(self, scratch: Path) -> "RawArray":
        """The same values in a scratch file, which is written unless it is there already."""
        if not scratch.exists():
            partial = scratch.with_suffix(".part")
            with self.path.open("rb") as file, partial.open("wb") as copy:
                shutil.copyfileobj(self._unpacking(file), copy)
                copy.flush()
                os.fsync(copy.fileno())
            partial.replace(scratch)
        return replace(self, path=scratch, packing="")

    def _unpacking(self, file: IO[bytes]) -> IO[bytes]:
        file.seek(self.packed_from)
        if self.packing == "zlib":
            return io.BufferedReader(_Inflater(file))
        return cast(IO[bytes], (gzip if self.packing == "gzip" else bz2).open(file))


def raster_of(
    raw: RawArray, pixels: Callable[[Array], Pixels] = Pixels, **description: Any
) -> Raster:
    """Describe a raw array as a raster. `pixels` turns stored values into what they stand for."""
    end, size = raw.offset + raw.nbytes, raw.path.stat().st_size
    if not raw.packing and size < end:
        raise damaged(description["format"], f"it has {size} bytes, and its voxels end at {end}")

    def unpacked(scratch: Path) -> Raster:
        return raster_of(raw.unpacked(scratch), pixels, **description)

    usual: dict[str, Any] = {"shape": raw.shape, "itemsize": raw.dtype.itemsize}
    lazy = [i for i, axis in enumerate(description["axes"]) if axis != "C" and not raw.packing]
    return Raster(
        decode=lambda key: pixels(raw.read(key[: len(raw.shape)])),
        lazy_axes=tuple(lazy),
        unpacked=unpacked if raw.packing else None,
        **usual | description,
    )


def read_window(
    file: IO[bytes], offset: int, dtype: np.dtype[Any], shape: Sequence[int], key: Key
) -> Array:
    """Part of an array in C order that starts at an offset."""
    ranges = ranges_of(key, shape)
    strides = [dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
    values = np.empty([len(part) for part in ranges], dtype)
    # One read spans the axes from this one on, with whatever lies between the wanted values.
    first = next(i for i in range(len(shape)) if _is_one_read(values.shape[i:], strides[i:], dtype))
    span = (len(ranges[first]), *shape[first + 1 :])
    inner = (slice(None), *(slice(part.start, part.stop) for part in ranges[first + 1 :]))
    spare = None if span == values.shape[first:] else np.empty(span, dtype)
    for index in product(*(range(len(part)) for part in ranges[:first])):
        corner = (part[i] for part, i in zip(ranges, (*index, 0), strict=False))
        file.seek(offset + sum(at * stride for at, stride in zip(corner, strides, strict=False)))
        _fill(file, values[index] if spare is None else spare)
        if spare is not None:
            values[index] = spare[inner]
    return values.reshape(shape_of(key, shape))


def _fill(file: IO[bytes], values: Array) -> None:
    """Read in pieces, since a decompressor would make a copy of all that it is asked for."""
    assert isinstance(file, io.BufferedIOBase)
    target = values.reshape(-1).view(np.uint8)
    for start in range(0, len(target), LONGEST_READ):
        piece = target[start : start + LONGEST_READ]
        if file.readinto(piece.data) < len(piece):
            raise EOFError("it ends before its values do")


def _is_one_read(wanted: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> bool:
    span, useful = wanted[0] * strides[0], math.prod(wanted) * dtype.itemsize
    rows = math.prod(wanted[:-1])
    return span == useful or span <= min(useful + rows * CHEAP_GAP, LONGEST_READ)


class _Inflater(io.RawIOBase):
    """Reads a zlib stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            data = self._inflater.decompress(packed, len(buffer))
            if not (packed or data):
                raise EOFError("it ends before its values do")
        buffer[: len(data)] = data
        return len(data)
