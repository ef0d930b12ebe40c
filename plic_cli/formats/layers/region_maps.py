"""Lay a label image over a scan, so that each of its values is a region."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.drawings import draw, find_drawing
from plic_cli.formats.faults import about
from plic_cli.formats.files.sources import source_at
from plic_cli.formats.layers.masks import align_mask, whole_volume
from plic_cli.formats.opening import open_scan, read_labels
from plic_cli.formats.scan import Scan
from plic_cli.types import Array


def read_regions(path: Path, scan: Scan) -> tuple[list[int], Iterator[Array]]:
    """The file's non-zero values, and for each image a map that numbers them 1, 2, 3 and so on."""
    name = f"the region map {path.name}"
    if drawing := find_drawing(path):
        with about(name):
            labels = draw(drawing, frame := whole_volume(scan.frames[0]))
    else:
        labels = read_labels(path)
        frame, *later = open_scan(source_at(path)).frames
        if later:
            raise ImageError(f"{name} has several frames, and one must serve for all")
    values = np.unique(labels[labels != 0])
    if (frame.raster.lossy and not drawing) or (values % 1).any():
        raise ImageError(f"{name} must hold whole numbers, without lossy compression")
    places = np.zeros(labels.shape, np.min_scalar_type(len(values)))
    places[labels != 0] = np.searchsorted(values, labels[labels != 0]) + 1
    maps = align_mask([frame], scan.frames, name, lambda _, window: places[window or ...])
    return [int(value) for value in values], (aligned() for aligned in maps)
