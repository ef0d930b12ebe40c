"""JPEG 2000 with its stored values. Satellite products, which are georeferenced, go to GDAL."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path

import imagecodecs

from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.values import split_doubtful_alpha

CODESTREAM = b"\xff\x4f\xff\x51"
GEO_MARKS = (bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.data")
"""What the boxes of GeoJP2 and GMLJP2 start with."""
BOX_START = 64
"""The bytes that are looked at of each box."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    boxes = _boxes(paths[0])
    if not (stream := next((start for name, start in boxes if name == b"jp2c"), None)):
        raise damaged("JPEG 2000", "it ends before its pixels")
    if any(mark in start for _, start in boxes for mark in GEO_MARKS):
        from plic_cli.formats.gis.reader import open_raster

        return [open_raster(paths, "JPEG 2000")]
    right, bottom, left, top, count, depth = struct.unpack_from(">8x4I16xHB", stream)
    shape = (bottom - top, right - left, count)

    def decode(_: Key) -> Pixels:
        data = paths[0].read_bytes()
        values = imagecodecs.jpeg2k_decode(data, planar=False).reshape(*shape[:2], -1)
        may_have_alpha = values.shape[-1] in (2, 4) and b"cdef" in data[: data.find(CODESTREAM)]
        return split_doubtful_alpha(values) if may_have_alpha else Pixels(values)

    itemsize = (depth & 0x7F) // 8 + 1
    return [Raster(format="JPEG 2000", axes="YXC", shape=shape, itemsize=itemsize, decode=decode)]


def _boxes(path: Path) -> list[tuple[bytes, bytes]]:
    """The name and the first bytes of each box. A bare codestream counts as one."""
    boxes = []
    with path.open("rb") as file:
        if (start := file.read(BOX_START)).startswith(CODESTREAM):
            return [(b"jp2c", start)]
        at, size = 0, file.seek(0, os.SEEK_END)
        while at + 16 <= size:
            file.seek(at)
            length, name = struct.unpack(">I4s", file.read(8))
            length = int.from_bytes(file.read(8)) if length == 1 else length
            boxes.append((name, file.read(BOX_START)))
            at += length if length >= 8 else size  # 0 runs to the end
    return boxes
