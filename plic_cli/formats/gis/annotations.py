"""Give a raster what GDAL finds in its tags and side files: place, mask, no-data and scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from plic_cli.errors import ImageError
from plic_cli.formats.faults import about, plain_errors
from plic_cli.formats.files.side_files import SIDE_MASK, SIDE_METADATA, WORLD_SUFFIXES
from plic_cli.formats.gis.datasets import opened
from plic_cli.formats.gis.place import georeferenced
from plic_cli.formats.raster import (
    SAMPLED_VALUES,
    WHOLE,
    Key,
    Pixels,
    Raster,
    kept_axes,
    ranges_of,
)
from plic_cli.formats.values import rescaled, rescaled_itemsize
from plic_cli.selection import Selection, equal_to
from plic_cli.types import Array

NO_UNITS = (None, "", "dn", "count", "counts", "none", "unknown")


def annotated(
    raster: Raster, paths: Sequence[Path], kind: str, no_data: float | None = None
) -> Raster:
    """Add what GDAL knows to a raster whose `decode` gives the stored values.

    `no_data` is a further stored value to leave out.
    """
    with opened(paths, kind) as dataset:
        _check_side_files(dataset, paths)
        raster = georeferenced(replace(raster, annotated=True), dataset, paths)
        # Of a palette picture, GDAL describes the indices, and makes those without data clear.
        if kind in ("TIFF", "VRT") or ColorInterp.palette not in dataset.colorinterp:
            raster = _with_bands(_without(raster, no_data), dataset)
        flags = dict(enumerate(map(set, dataset.mask_flag_enums), 1))
    # Whether alpha is opacity is for the reader to judge, and no-data values are known already.
    known = ({MaskFlags.all_valid}, {MaskFlags.nodata})
    masked = [
        n for n, kinds in flags.items() if kinds not in known and MaskFlags.alpha not in kinds
    ]
    if not masked:
        return raster
    return _with_mask(raster, paths, kind, masked[:1] if flags[masked[0]] else masked)


def window_of(raster: Raster, key: Key) -> Window:
    """The rows and the columns of a key."""
    ranges = dict(zip(raster.axes, ranges_of(key, raster.shape), strict=True))
    return Window(ranges["X"].start, ranges["Y"].start, len(ranges["X"]), len(ranges["Y"]))


def _check_side_files(dataset: Any, paths: Sequence[Path]) -> None:
    """Raise ImageError for a damaged side file, which GDAL would ignore in silence."""
    for path in paths[1:] if dataset.driver != "VRT" else ():
        with about(path.name):
            if path.name == paths[0].name + SIDE_METADATA:
                with plain_errors("XML"):
                    ElementTree.fromstring(path.read_bytes())
            elif path.name == paths[0].name + SIDE_MASK:
                with opened([path], "TIFF") as mask:
                    if mask.shape != dataset.shape:
                        sizes = ("x".join(map(str, each.shape)) for each in (mask, dataset))
                        raise ImageError("it is {}, and the image is {}".format(*sizes))
            elif path.name.lower().endswith(WORLD_SUFFIXES):
                with plain_errors("world file"):
                    np.reshape([*map(float, path.read_bytes().replace(b",", b".").split()[:6])], 6)


def _without(raster: Raster, no_data: float | None) -> Raster:
    axis = raster.axes.find("C") - len(raster.axes)

    def decode(key: Key) -> Pixels:
        pixels = raster.decode(key)
        has_data = Selection(nodata=no_data).has_data(np.moveaxis(pixels.values, axis, -1))
        return pixels.within(np.expand_dims(has_data, axis))

    return raster if no_data is None else replace(raster, decode=decode)


def _with_mask(raster: Raster, paths: Sequence[Path], kind: str, bands: list[int]) -> Raster:
    def decode(key: Key) -> Pixels:
        with opened(paths, kind) as dataset:
            plane = dataset.read_masks(bands, window=window_of(raster, key)).all(0)
        sides = dict(zip("YX", plane.shape, strict=True))
        return raster.decode(key).within(
            plane.reshape([sides.get(raster.axes[i], 1) for i in kept_axes(key)])
        )

    return replace(raster, decode=decode)


def _with_bands(raster: Raster, dataset: Any) -> Raster:
    """Apply each band's no-data value, scale and offset.

    A pixel is valid only with data in every band. A band with no data at all would then exclude
    every pixel, so it is dropped instead.
    """
    gaps, slopes, intercepts = dataset.nodatavals, dataset.scales, dataset.offsets
    is_scaled = set(slopes) != {1} or set(intercepts) != {0}
    has_unit = any((unit and unit.lower()) not in NO_UNITS for unit in dataset.units)
    raster = replace(raster, calibrated=raster.calibrated or is_scaled or has_unit)
    if not is_scaled and set(gaps) == {None}:
        return raster
    is_banded = dataset.count > 1
    axis = raster.axes.rindex("C") - len(raster.axes) if is_banded else 0

    def bands_of(pixels: Pixels) -> dict[int, Array]:
        if not is_banded:
            return {1: pixels.values}
        numbers = pixels.channels or range(1, pixels.values.shape[axis] + 1)
        return dict(zip(numbers, np.moveaxis(pixels.values, axis, 0), strict=True))

    def without_data(bands: dict[int, Array]) -> dict[int, Array]:
        return {n: equal_to(a, gaps[n - 1]) for n, a in bands.items() if gaps[n - 1] is not None}

    @cache
    def empty_bands() -> set[int]:
        empty = set(range(1, len(gaps) + 1))
        for key in _sample_then_all(raster):
            missing = without_data(bands_of(raster.decode(key)))
            if not (empty := {n for n in empty if n in missing and missing[n].all()}):
                break
        return empty

    def decode(key: Key) -> Pixels:
        pixels = raster.decode(key)
        bands = bands_of(pixels)
        missing = without_data(bands)
        empty = {n for n, gap in missing.items() if is_banded and gap.all()}
        empty = empty_bands() if empty and key != raster.whole else empty
        live = [n for n in bands if n not in empty] or list(bands)
        if len(live) < len(bands):
            values = pixels.values.compress([n in live for n in bands], axis)
            pixels = Pixels(values, pixels.valid, tuple(live))
        for gap in (missing[n] for n in live if n in missing):
            pixels = pixels.within(np.expand_dims(~gap, axis) if is_banded else ~gap)
        shape = (-1, *[1] * (-1 - axis)) if is_banded else ()
        line = (np.reshape([terms[n - 1] for n in live], shape) for terms in (slopes, intercepts))
        return pixels._replace(values=rescaled(pixels.values, *line))

    itemsize = rescaled_itemsize(raster.itemsize, slopes + intercepts)
    return replace(raster, decode=decode, itemsize=itemsize)


def _sample_then_all(raster: Raster) -> list[Key]:
    """The keys to read in search of data: a sample, which is usually enough, and then all."""
    y = raster.axes.index("Y")
    rows = max(1, SAMPLED_VALUES * raster.shape[y] // int(np.prod(raster.shape)))
    strips = [
        tuple(slice(top, top + rows) if i == y else WHOLE for i in range(len(raster.shape)))
        for top in range(0, raster.shape[y], rows)
    ]
    return raster.sample() + strips if y in raster.lazy_axes else [raster.whole]
