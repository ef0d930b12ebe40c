"""What electron microscopes note in a TIFF: the pixel size, and where the information bar is."""

from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import TiffFile

from plic_cli.formats.raster import Key, Pixels, Raster, kept_axes, ranges_of
from plic_cli.formats.units import METRES, length_unit


def with_microscope_tags(raster: Raster, tiff: TiffFile) -> Raster:
    """Apply the tags of FEI (Thermo Fisher) or Zeiss, unless the picture was resized since."""
    if tiff.is_fei:
        rows, columns, metres = _fei(tiff.fei_metadata or {}, tiff.pages.first.imagelength)
    elif tiff.is_sem:
        rows, columns, metres = _zeiss(tiff.sem_metadata or {})
    else:
        return raster
    if columns not in (None, tiff.pages.first.imagewidth):
        return raster
    if all(isinstance(side, int | float) and side > 0 for side in metres):
        sides = {axis: side / METRES["nm"] for axis, side in zip("YX", metres, strict=True)}
        raster = replace(raster, spacing=tuple(map(sides.get, raster.axes)), unit="nm")
    return _above(raster, rows) if rows and rows < tiff.pages.first.imagelength else raster


def _fei(tags: dict[str, Any], height: int) -> tuple[int | None, int | None, list[Any]]:
    image, scan = tags.get("Image", {}), tags.get("Scan", {})
    bar = tags.get("PrivateFei", {}).get("DatabarHeight") or 0
    rows = image.get("ResolutionY") or height - bar
    return rows, image.get("ResolutionX"), [scan.get("PixelHeight"), scan.get("PixelWidth")]


def _zeiss(tags: dict[str, Any]) -> tuple[int | None, int | None, list[Any]]:
    """Rows, columns and pixel sides. Zeiss's "pixel size" tag is not used: it is the screen's."""

    def metres(key: str) -> float:
        _, length, unit = (*tags.get(key, ()), 0, 0, 0)[:3]
        return float(length * METRES[known]) if (known := length_unit(unit)) else 0

    store = str(tags.get("dp_image_store", ("", ""))[1]).replace("*", " ").split()
    columns, rows = (
        map(int, store) if len(store) == 2 and "".join(store).isdecimal() else (None,) * 2
    )
    side = metres("ap_image_pixel_size") or (columns and metres("ap_width") / columns)
    return rows, columns, [side, side]


def _above(raster: Raster, rows: int) -> Raster:
    y = raster.axes.index("Y")

    def decode(key: Key) -> Pixels:
        is_picture = np.array(ranges_of(key, raster.shape)[y]) < rows
        shape = [-1 if i == y else 1 for i in kept_axes(key)]
        return raster.decode(key).within(is_picture.reshape(shape))

    return replace(raster, decode=decode)
