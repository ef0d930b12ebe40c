"""Find the images of a Zarr folder: its own, the fields of a plate, or those of its groups."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.files.addresses import reaching
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.units import in_one_unit

NO_IMAGES = ("labels", "tables", "OME")
"""Groups that hold what was made of the images, or is said about them."""
AXIS_TYPES = {"time": "T", "channel": "C"}
EARLY_AXES = "tczyx"
"""Before version 0.3, every image had these."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with reaching(paths[0]):
        store = paths[0] if isinstance(paths[0], Path) else str(paths[0])
        rasters = list(_images(zarr.open(store, mode="r"), paths[0]))
    if not rasters:
        raise ImageError("the Zarr folder holds no image")
    return rasters


def _images(node: Any, path: Path) -> Iterator[Raster]:
    if isinstance(node, zarr.Array):
        if node.ndim >= 2:
            yield _bare(node, path)
        return
    ome = node.attrs.get("ome", node.attrs)
    if "multiscales" in ome:
        yield _described(node, ome, path)
        return
    listed = ome.get("plate", {}).get("wells") or ome.get("well", {}).get("images")
    names = [each["path"] for each in listed or ()] or sorted(set(node) - set(NO_IMAGES))
    for name in names:
        yield from _images(_member(node, name), path)


def _member(group: Any, name: str) -> Any:
    if (member := group.get(name)) is None:
        path = f"{group.path}/{name}".lstrip("/")
        raise damaged("Zarr", f"it lists {path}, which is absent")
    return member


def _bare(array: Any, path: Path) -> Raster:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    axes = "".join(str(name)[:1].upper() for name in names or ())
    is_named = set("YX") <= set(axes) <= set("TCZYX")
    is_doubtful = not is_named and (array.ndim > 3 or (array.ndim == 3 and min(array.shape) <= 4))

    def decode(key: Key) -> Pixels:
        with reaching(path):
            return Pixels(np.asarray(array[key]))

    axes = axes if is_named else "ZYX".rjust(array.ndim, "T")[-array.ndim :]
    return Raster(
        format="Zarr",
        name=array.path,
        axes=axes,
        shape=array.shape,
        itemsize=array.dtype.itemsize,
        decode=decode,
        lazy_axes=tuple(i for i, axis in enumerate(axes) if axis != "C"),
        chunk=array.chunks,
        axes_doubt="the file does not name its axes" * is_doubtful,
    )


def _described(group: Any, ome: Any, path: Path) -> Raster:
    """The full-size level of an OME-Zarr image, with its axes and scale."""
    scales = ome["multiscales"][0]
    level = scales["datasets"][0]
    raster = _bare(_member(group, level["path"]), path)
    axes = [{"name": a} if isinstance(a, str) else a for a in scales.get("axes", EARLY_AXES)]
    if len(axes) != len(raster.shape):
        raise damaged("Zarr", f"it names {len(axes)} axes, and has {len(raster.shape)}")
    letters = _letters(axes)
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in (s for part in (level, scales) for s in part.get("coordinateTransformations", ())):
        scale, shift = (terms * step.get("scale", 1) for terms in (scale, shift))
        shift = shift + step.get("translation", 0)
    units = [axis.get("unit") for axis in axes]
    sizes, unit = in_one_unit(
        dict(zip(letters, zip(np.abs(scale), units, strict=True), strict=True))
    )
    stated = zip(units, scale.tolist(), shift.tolist(), strict=True)
    return replace(
        raster,
        format="OME-Zarr",
        name=group.path,
        axes=letters,
        lazy_axes=tuple(i for i, letter in enumerate(letters) if letter != "C"),
        axes_doubt="",
        spacing=tuple(map(sizes.get, letters)),
        unit=unit,
        zarr_header=(group.metadata.zarr_format, tuple(stated)),
        channel_names=tuple(
            str(c.get("label", "")) for c in ome.get("omero", {}).get("channels", ())
        ),
    )


def _letters(axes: list[dict[str, str]]) -> str:
    """The axes' letters: from their names if those are the usual ones, or else from their types."""
    names = "".join(axis["name"].upper() for axis in axes)
    if len(names) == len(axes) and set(names) <= set("TCZYX"):
        return names
    space = iter("XYZ")
    kinds = (axis.get("type", "channel") for axis in reversed(axes))
    return "".join(next(space) if k == "space" else AXIS_TYPES.get(k, "C") for k in kinds)[::-1]
