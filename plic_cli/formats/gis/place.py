"""Where GDAL puts a raster, how much ground a pixel covers, and the tags that say so again."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.errors import CRSError
from rasterio.io import MemoryFile
from rasterio.warp import transform as project
from tifffile import TiffFile

from plic_cli.formats.raster import Placement, Raster, TiffTag, square_lengths
from plic_cli.formats.tiff.calibration import GEO_TAGS
from plic_cli.types import Array

EARTH_CENTRED = "EPSG:4978"
TRUE_TO_SCALE = 0.01
"""Within this share of the ground's, areas are the map's own, as a GIS gives them for UTM."""
WIDEST_SPREAD = 0.1
"""If pixels differ by more in area on the ground, no one size can stand for them."""


def georeferenced(raster: Raster, dataset: Any, paths: Sequence[Path]) -> Raster:
    """The raster with the place that GDAL gives it, if it gives any."""
    has_grid = not dataset.transform.is_identity
    if not (has_grid or dataset.gcps[0] or dataset.rpcs):
        return raster
    raster = replace(raster, geo_tags=_tags(dataset, paths), spacing=None, unit="")
    if not has_grid:  # control points or polynomials: given back, but there is no one pixel size
        return raster
    grid = np.reshape(dataset.transform, (3, 3)) * [[1], [1], [0]]
    by_axis = {"X": grid[:, 0], "Y": grid[:, 1]}
    steps = np.array([by_axis.get(axis, np.zeros(3)) for axis in raster.axes])
    system = dataset.crs.to_string() if dataset.crs else "map"
    raster = replace(raster, placement=Placement(grid @ (0.5, 0.5, 1), steps, system))
    if not dataset.crs:
        return raster
    if (sides := _sides_in_metres(dataset, grid[:2])) is None:
        note = "sizes are in pixels, since those cover unequal ground: use an equal-area projection"
        return replace(raster, notes=(*raster.notes, note))
    lengths = dict(zip("XY", sides, strict=True))
    return replace(raster, spacing=tuple(map(lengths.get, raster.axes)), unit="m")


def _sides_in_metres(dataset: Any, grid: Array) -> list[float] | None:
    """A pixel's width and height on the ground."""
    on_map = None
    with suppress(CRSError):
        if not dataset.crs.is_geographic:
            on_map = square_lengths(grid[:, :2].T * dataset.crs.units_factor[1])
    if (on_ground := _sides_on_ground(dataset, grid)) is None:
        return on_map
    areas = on_ground.prod(1)
    if on_map and np.abs(areas / np.prod(on_map) - 1).max() <= TRUE_TO_SCALE:
        return on_map
    if np.ptp(areas) > WIDEST_SPREAD * areas.min():
        return None
    return list(on_ground[len(on_ground) // 2].tolist())


def _sides_on_ground(dataset: Any, grid: Array) -> Array | None:
    """The sides in metres of nine pixels, spread from corner to corner.

    None if the system cannot be placed on the Earth, as a building site's or another planet's.
    """
    ends = (np.linspace(0, size - 1, 3) for size in (dataset.width, dataset.height))
    corners = np.array([(*corner, 1) for corner in product(*ends)])
    xs, ys = grid @ (corners[:, None] + [(0, 0, 0), (1, 0, 0), (0, 1, 0)]).reshape(-1, 3).T
    try:
        points = np.transpose(project(dataset.crs, EARTH_CENTRED, xs, ys, np.zeros(len(xs))))
    except Exception:  # PROJ's errors have no public class
        return None
    if not np.isfinite(points).all():
        return None
    return np.array([square_lengths(three[1:] - three[0]) for three in points.reshape(-1, 3, 3)])


def _tags(dataset: Any, paths: Sequence[Path]) -> tuple[TiffTag, ...]:
    """The tags that place the labels: a lone GeoTIFF's own, or else what GDAL writes for it."""
    if dataset.driver == "GTiff" and len(paths) == 1:
        with paths[0].open("rb") as file:
            return _copied_tags(file)
    points, system = dataset.gcps
    place = {"crs": dataset.crs or system, "rpcs": dataset.rpcs}
    place |= {"gcps": points} if dataset.transform.is_identity else {"transform": dataset.transform}
    with MemoryFile() as memory:
        memory.open(driver="GTiff", width=1, height=1, count=1, dtype="uint8", **place).close()
        return _copied_tags(io.BytesIO(memory.read()))


def _copied_tags(file: Any) -> tuple[TiffTag, ...]:
    with TiffFile(file, name="") as tiff:
        tags = [tag for tag in tiff.pages.first.tags if tag.code in GEO_TAGS]
        # tifffile writes text only if it is ASCII, and bytes as they are.
        values = [t.value.encode() if isinstance(t.value, str) else t.value for t in tags]
    return tuple(
        (t.code, int(t.dtype), t.count, v, True) for t, v in zip(tags, values, strict=True)
    )
