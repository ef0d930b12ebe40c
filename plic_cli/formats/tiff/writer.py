"""Write results as TIFF, in the dialect that carries the source's geometry."""

import math
import uuid
import zlib
from collections.abc import Iterator
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile

from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.output.pieces import Windowed, bytes_in, slabs
from plic_cli.formats.pictures.png import LARGEST_PICTURE
from plic_cli.formats.scan import Frame
from plic_cli.formats.tiff.calibration import GDAL_NODATA
from plic_cli.formats.units import METRES
from plic_cli.model.grid import Grid
from plic_cli.types import Array

TILE = 512
TILES_AT_ONCE = 16
STRIP_BYTES = 1 << 18
CLASSIC_BYTES = 3_000_000_000
"""Beyond this, values and overviews might pass the 4 GB that a TIFF can address."""


def write_tiff(file: IO[bytes], array: Windowed, frame: Frame, are_labels: bool) -> None:
    """`array` has the frame's shape, or an axis of classes before that."""
    axes = "C" * (len(array.shape) - len(frame.shape)) + "ZYX"[-len(frame.shape) :]
    sizes = dict(zip("XYZ", reversed(frame.spacing or ()), strict=False))
    is_big = bytes_in(array) > CLASSIC_BYTES
    is_too_large = math.prod(array.shape[-2:]) > LARGEST_PICTURE
    if frame.raster.geo_tags or (is_too_large and "Z" not in axes):
        with tifffile.TiffWriter(file, bigtiff=is_big) as tiff:
            _write_map(tiff, array, frame, sizes, are_labels)
        return
    # ImageJ's own format has channels only after the slices, and no integers of 32 bits.
    is_ome = is_big or axes == "CZYX" or array.dtype == np.uint32
    options = _ome(array, axes, sizes, frame) if is_ome else _imagej(axes, sizes, frame)
    rows = min(array.shape[-2], max(1, STRIP_BYTES // (array.shape[-1] * array.dtype.itemsize)))
    strips = (
        plane[top : top + rows]
        for slab in slabs(array, rows=rows)
        for plane in slab.reshape(-1, *slab.shape[-2:])
        for top in range(0, len(plane), rows)
    )
    with tifffile.TiffWriter(file, bigtiff=is_big, ome=is_ome, imagej=not is_ome) as tiff:
        _write(tiff, strips, array, array.shape, rowsperstrip=rows, **options)


def _write_map(
    tiff: tifffile.TiffWriter, array: Windowed, frame: Frame, sizes: dict[str, float], labels: bool
) -> None:
    """Tiles, overviews and colours, with which a GIS shows any part at once."""
    options: dict[str, Any] = {"tile": (TILE, TILE), "metadata": None}
    if len(array.shape) > len(frame.shape) == 2 and array.shape[0] > 1:
        options["planarconfig"] = "separate"
    if labels:
        colours = label_colours(np.iinfo(array.dtype).max).T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": colours}
    no_data = [(GDAL_NODATA, "s", 0, "0", True)] * labels
    first: dict[str, Any] = {"extratags": [*frame.raster.geo_tags, *no_data]}
    if sizes and not frame.raster.geo_tags:
        first |= _resolution(_in_unit(sizes, frame, "cm"))
    step = 1
    while step == 1 or (len(frame.shape) == 2 and max(frame.shape) > TILE * step // 2):
        shape = (*array.shape[:-2], *(-(-size // step) for size in array.shape[-2:]))
        level = first if step == 1 else {"subfiletype": tifffile.FILETYPE.REDUCEDIMAGE}
        _write(tiff, _tiles(array, step), array, shape, **options, **level)
        step *= 2


def _tiles(array: Windowed, step: int) -> Iterator[Array]:
    """The tiles of an overview that takes every `step`-th row and column."""
    sides = (*[1] * (len(array.shape) - 2), TILE * step, TILE * step * TILES_AT_ONCE)
    for *outer, rows, columns in Grid.over(array.shape, sides).blocks():
        run = array[(*outer, *(slice(at.start, at.stop, step) for at in (rows, columns)))]
        height, width = run.shape[-2:]
        run = np.pad(run.reshape(height, width), ((0, -height % TILE), (0, -width % TILE)))
        yield from np.hsplit(run, run.shape[1] // TILE)


def _write(
    tiff: tifffile.TiffWriter,
    segments: Iterator[Array],
    array: Windowed,
    shape: tuple[int, ...],
    **options: Any,
) -> None:
    data = (segment.tobytes() for segment in segments)
    if array.dtype.kind != "f":  # floats take long to compress, and shrink little
        data = (bytes(imagecodecs.deflate_encode(segment, level=1)) for segment in data)
        options["compression"] = "zlib"
    options.setdefault("photometric", "minisblack")
    tiff.write(data, shape=shape, dtype=array.dtype, **options)


def _imagej(axes: str, sizes: dict[str, float], frame: Frame) -> dict[str, Any]:
    if not sizes:
        return {"metadata": {"axes": axes}}
    unit = frame.raster.unit
    # ITK knows only TIFF's own units. Microscopists keep theirs, which ImageJ shows.
    if frame.raster.format != "ImageJ TIFF" and METRES[unit] >= METRES["mm"]:
        unit = "cm"
    sizes = _in_unit(sizes, frame, unit)
    depth = {"spacing": sizes["Z"]} if "Z" in sizes else {}
    return _resolution(sizes, unit) | {"metadata": {"axes": axes, "unit": unit, **depth}}


def _ome(array: Windowed, axes: str, sizes: dict[str, float], frame: Frame) -> dict[str, Any]:
    # Left to itself, tifffile would take the identifier from the clock.
    identifier = uuid.UUID(int=zlib.crc32(next(slabs(array)).data)).urn
    lengths = {f"PhysicalSize{axis}": n for axis, n in _in_unit(sizes, frame, "um").items()}
    return {"metadata": {"axes": axes, "UUID": identifier, **lengths}}


def _resolution(sizes: dict[str, float], unit: str = "cm") -> dict[str, Any]:
    known = tifffile.RESUNIT.CENTIMETER if unit == "cm" else tifffile.RESUNIT.NONE
    return {"resolution": (1 / sizes["X"], 1 / sizes["Y"]), "resolutionunit": known}


def _in_unit(sizes: dict[str, float], frame: Frame, unit: str) -> dict[str, float]:
    return {axis: n * (METRES[frame.raster.unit] / METRES[unit]) for axis, n in sizes.items()}
