"""Read part of a TIFF, decoding only the strips or tiles that it touches."""

from itertools import product
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, TiffFrame, TiffPage

from plic_cli.formats.raster import Key, ranges_of
from plic_cli.formats.volumes.raw import read_window
from plic_cli.types import Array


def read_run(
    path: Path, page: TiffPage | TiffFrame, offset: int, shape: tuple[int, ...], key: Key
) -> Array:
    """Part of an array of pages like this one, whose values lie in one run from an offset."""
    dtype = np.dtype(page.dtype)
    with path.open("rb") as file:
        values = read_window(file, offset, dtype, shape, key)
    return values if dtype.newbyteorder(page.parent.byteorder).isnative else values.byteswap(True)


def read_part(path: Path, page: TiffPage | TiffFrame, key: Key, out: Array) -> None:
    """Fill `out` with part of one page."""
    layout = page.keyframe
    assert layout is not None
    if layout.is_final:
        out[...] = read_run(path, page, page.dataoffsets[0], layout.shape, key)
    else:
        with path.open("rb") as file:
            _decode_segments(file, page, layout, key, out)


def _decode_segments(file: IO[bytes], page: Any, layout: TiffPage, key: Key, out: Array) -> None:
    """Fill `out` from the strips or tiles that it touches.

    tifffile gives every page the axes (planar samples, depth, rows, columns, interleaved samples).
    """
    by_letter = dict(zip(layout.axes, ranges_of(key, layout.shape), strict=True))
    wanted = [range(layout.shaped[0]), *(by_letter.get(axis, range(1)) for axis in "ZYX")]
    rows = layout.tilelength or layout.rowsperstrip
    sides = (1, layout.tiledepth, rows, layout.tilewidth or layout.imagewidth)
    counts = [-(-size // side) for size, side in zip(layout.shaped, sides, strict=False)]
    touched = [range(r.start // n, -(-r.stop // n)) for r, n in zip(wanted, sides, strict=True)]
    target = out.reshape(*map(len, wanted), -1)
    for place in product(*touched):
        index = int(np.ravel_multi_index(place, counts))
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index] if page.dataoffsets[index] else 0)
        ours, theirs = [], []
        for part, number, side in zip(wanted, place, sides, strict=True):
            start, stop = max(part.start, number * side), min(part.stop, (number + 1) * side)
            ours.append(slice(start - part.start, stop - part.start))
            theirs.append(slice(start - number * side, stop - number * side))
        values = _decode(data, index, page, layout)[None][*theirs] if data else layout.nodata
        target[*ours] = values


def _decode(data: bytes, index: int, page: Any, layout: TiffPage) -> Array:
    if layout.compression == COMPRESSION.LERC and np.dtype(layout.dtype).kind == "f":
        # LERC keeps NaN as a mask, which tifffile ignores: it gives 0 in their place.
        values, valid = imagecodecs.lerc_decode(data, masks=True)
        if valid is not None:
            if valid.ndim == 3:  # bands whose masks differ lie one after the other
                values, valid = np.moveaxis(values, 0, -1), np.moveaxis(valid, 0, -1)
            return np.where(np.atleast_3d(valid), np.atleast_3d(values), np.nan)[None]
    jpeg = {"jpegtables": page.jpegtables, "jpegheader": layout.jpegheader}
    return np.asarray(layout.decode(data, index, **jpeg)[0])
