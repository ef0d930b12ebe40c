"""PGM and PPM with their stored values, which Pillow would stretch to 8 or 16 bits."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import Key, Pixels, Raster

LONGEST_HEADER = 65536
_HEADER = rb"P([2356])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s"


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with paths[0].open("rb") as file:
        header = re.match(_HEADER, file.read(LONGEST_HEADER))
    if header is None:  # black and white, which has no largest value
        from plic_cli.formats.pictures import pillow

        return pillow.open_rasters(paths, indices)
    variant, width, height, largest = map(int, header.groups())
    shape = (height, width, 3 if variant in (3, 6) else 1)
    dtype = np.dtype(">u2" if largest > 255 else "u1")

    def decode(_: Key) -> Pixels:
        count, is_text = math.prod(shape), variant < 4
        data = paths[0].read_bytes()[header.end() :]
        if is_text:
            values = np.fromstring(data, np.uint16, sep=" ")
        else:
            values = np.frombuffer(data, dtype, len(data) // dtype.itemsize)
        if values.size < count:
            raise damaged("PNM", f"it holds {values.size} of its {count} values")
        if values.size >= 2 * count:
            raise damaged("PNM", "it holds more values than one image of its size")
        return Pixels(values[:count].reshape(shape).astype(dtype, copy=False))

    return [Raster(format="PNM", axes="YXC", shape=shape, itemsize=dtype.itemsize, decode=decode)]
