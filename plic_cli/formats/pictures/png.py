"""PNG in and out. Pillow would cut colour to 8 bits, and needs the whole picture at once."""

import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.output.pieces import Windowed, bytes_in, slabs, zlib_stream
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.values import split_alpha
from plic_cli.types import Array

PALETTE = 3
HAS_COLOUR = 2
SIGNATURE = b"\x89PNG\r\n\x1a\n"
LARGEST_PICTURE = 178_956_970
"""In pixels. Pillow, and so most programs in Python, refuse a larger PNG."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    chunks = _leading_chunks(paths[0])
    width, height, bits, colour = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    if b"acTL" in chunks and bits > 8 and colour:
        raise ImageError("animated PNG with 16-bit colour is not supported")
    if colour == PALETTE or b"acTL" in chunks:
        from plic_cli.formats.pictures import pillow

        return pillow.open_rasters(paths, indices)

    def decode(_: Key) -> Pixels:
        data = paths[0].read_bytes()
        if data.rfind(b"IEND") < 0:
            raise damaged("PNG", "it stops before its end mark")
        values = imagecodecs.png_decode(data).reshape(height, width, -1)
        if bits < 8:  # the decoder stretches these to 255
            values //= 255 // (2**bits - 1)
        return split_alpha(values) if values.shape[-1] in (2, 4) else Pixels(values)

    shape = (height, width, 3 if colour & HAS_COLOUR else 1)
    raster = Raster(format="PNG", axes="YXC", shape=shape, itemsize=-(-bits // 8), decode=decode)
    if b"eXIf" in chunks:
        from plic_cli.formats.pictures.pillow import with_exif

        raster = with_exif(raster, chunks[b"eXIf"])
    return [raster]


def write_png(file: IO[bytes], array: Windowed, colours: Array | None = None) -> None:
    """Grey values of 8 or 16 bits, or the colours that they stand for."""
    has_palette = colours is not None and array.dtype == np.uint8
    kind = PALETTE if has_palette else HAS_COLOUR * (colours is not None)
    bits = 8 * array.dtype.itemsize if colours is None else 8
    header = struct.pack(">IIBBBBB", *array.shape[::-1], bits, kind, 0, 0, 0)
    file.write(SIGNATURE + _chunk(b"IHDR", header))
    if has_palette:
        file.write(_chunk(b"PLTE", np.asarray(colours).tobytes()))
    values = (slab if colours is None or has_palette else colours[slab] for slab in slabs(array))
    packed = zlib_stream((_rows(slab, bits) for slab in values), bytes_in(array))
    file.writelines(_chunk(b"IDAT", data) for data in packed if data)
    file.write(_chunk(b"IEND", b""))


def _rows(values: Array, bits: int) -> Array:
    """Each row starts with its filter. That is none, since they only slow flat regions down."""
    rows = values.astype(f">u{bits // 8}", copy=False).reshape(len(values), -1).view(np.uint8)
    return np.hstack([np.zeros((len(rows), 1), np.uint8), rows])


def _chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def _leading_chunks(path: Path) -> dict[bytes, bytes]:
    """The chunks before the pixels. Of those that plic does not read, only the names."""
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8:
            length, name = struct.unpack(">I4s", head)
            if name == b"IDAT":
                return chunks
            chunks[name] = file.read(length) if name in (b"IHDR", b"eXIf") else b""
            file.seek(length - len(chunks[name]) + 4, os.SEEK_CUR)
    raise damaged("PNG", "it ends before its pixels")
