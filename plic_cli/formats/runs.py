"""Describe a file whose header is followed by one run of values, perhaps compressed."""

import bz2
import gzip
import io
import math
import os
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.raw import LONGEST_READ, fill, read_window
from plic_cli.types import Array


@dataclass(frozen=True)
class Run:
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

    def read(self, key: Key) -> Array:
        """A compressed run can only be read whole."""
        turn = -1 if self.first_axis_fastest else 1
        with self.path.open("rb") as file:
            if not self.packing:
                values = read_window(file, self.offset, self.dtype, self.shape[::turn], key[::turn])
            else:
                values, stream = np.empty(self.shape[::turn], self.dtype), self._unpacking(file)
                stream.read(self.offset)
                fill(stream, values)
                while stream.read(LONGEST_READ):  # the checksum comes at the end
                    pass
        return values.T if self.first_axis_fastest else values

    def unpacked(self, scratch: Path) -> "Run":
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


def raster_of(run: Run, pixels: Callable[[Array], Pixels] = Pixels, **description: Any) -> Raster:
    """`pixels` turns stored values into what they stand for."""
    end, size = run.offset + math.prod(run.shape) * run.dtype.itemsize, run.path.stat().st_size
    if not run.packing and size < end:
        raise damaged(description["format"], f"it has {size} bytes, and its voxels end at {end}")

    def unpacked(scratch: Path) -> Raster:
        return raster_of(run.unpacked(scratch), pixels, **description)

    usual: dict[str, Any] = {"shape": run.shape, "itemsize": run.dtype.itemsize}
    lazy = [i for i, axis in enumerate(description["axes"]) if axis != "C" and not run.packing]
    return Raster(
        decode=lambda key: pixels(run.read(key[: len(run.shape)])),
        lazy_axes=tuple(lazy),
        unpacked=unpacked if run.packing else None,
        **usual | description,
    )


class _Inflater(io.RawIOBase):
    """The standard library has a file for gzip's frame, and none for zlib's."""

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
