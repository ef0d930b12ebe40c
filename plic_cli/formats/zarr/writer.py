"""Write results as OME-Zarr, in the source's version and coordinates."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.output.pieces import Windowed
from plic_cli.formats.scan import Frame
from plic_cli.formats.units import NAMES, length_unit
from plic_cli.model.grid import Grid

VERSIONS = {2: "0.4", 3: "0.5"}
"""OME-Zarr's, by that of Zarr."""
CHUNKS = {2: (1024, 1024), 3: (64, 256, 256)}
SMALLEST_LEVEL = 1024
"""Levels are halved until their longest side is at most this."""


def write_zarr(folder: Path, array: Windowed, frame: Frame, are_labels: bool) -> None:
    """`array` has the frame's shape, or an axis of classes before that."""
    header: Any = frame.raster.zarr_header or (3, [(None, 1.0, 0.0)] * len(frame.key))
    zarr_format, stated = header
    classes = len(array.shape) - len(frame.shape)
    units, scale, shift = zip(*(stated[i] for i in frame.spatial), strict=True)
    axes: list[dict[str, str]] = [{"name": "c", "type": "channel"}] * classes
    for name, unit in zip(frame.axes.lower(), map(length_unit, units), strict=True):
        axes.append({"name": name, "type": "space"} | ({"unit": NAMES[unit]} if unit else {}))
    group = zarr.open_group(folder, mode="w-", zarr_format=zarr_format)
    names: Any = {"dimension_names": [axis["name"] for axis in axes]}
    layout = names if zarr_format == 3 else {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    chunks, top = (1,) * classes + CHUNKS[len(frame.shape)], 0
    levels: list[dict[str, Any]] = []
    while not levels or max(frame.shape) > SMALLEST_LEVEL << (len(levels) - 1):
        steps = [1] * classes + [1 << len(levels)] * len(frame.shape)
        shape = [-(-size // step) for size, step in zip(array.shape, steps, strict=True)]
        level = group.create_array(
            str(len(levels)),
            shape=tuple(shape),
            chunks=tuple(map(min, chunks, shape)),
            dtype=array.dtype,
            fill_value=0,
            **layout,
        )
        for cell in Grid.over(shape, chunks).blocks():
            wide = (slice(at.start * n, at.stop * n, n) for at, n in zip(cell, steps, strict=True))
            level[cell] = values = array[tuple(wide)]
            top = max(top, int(values.max()))
        transformations = [
            {"type": "scale", "scale": np.multiply([1.0] * classes + [*scale], steps).tolist()},
            {"type": "translation", "translation": [0.0] * classes + [*shift]},
        ]
        levels.append({"path": level.basename, "coordinateTransformations": transformations})
    version = {"version": VERSIONS[zarr_format]}
    inner = version if zarr_format == 2 else {}
    ome: dict[str, Any] = {"multiscales": [{"axes": axes, "datasets": levels, **inner}]}
    if are_labels:
        colours = enumerate(label_colours(top).tolist()[1:], 1)
        ome["image-label"] = inner | {
            "colors": [{"label-value": n, "rgba": [*c, 255]} for n, c in colours]
        }
    group.attrs.update(ome if zarr_format == 2 else {"ome": version | ome})
