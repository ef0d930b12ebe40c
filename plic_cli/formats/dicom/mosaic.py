"""Siemens's mosaics: the slices of a volume, laid side by side in one picture."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from plic_cli.formats.dicom.tags import value_of
from plic_cli.types import Array


class Layout(NamedTuple):
    side: int
    """How many tiles there are in a row and in a column."""
    positions: list[tuple[float, ...]]
    """Of each slice's first pixel."""


def layout_of(dataset: Dataset) -> Layout | None:
    """None for any other image, and for a mosaic whose private header was stripped."""
    if "MOSAIC" not in (value_of(dataset, "ImageType") or ()):
        return None
    from nibabel.nicom import dicomwrappers

    wrappers: Any = dicomwrappers  # they carry no types
    mosaic = wrappers.wrapper_from_data(dataset)
    if not isinstance(mosaic, wrappers.MosaicWrapper):
        return None
    step, first = mosaic.affine[:3, 2], mosaic.image_position
    positions = [tuple(first + z * step) for z in range(mosaic.n_mosaic)]
    return Layout(math.ceil(math.sqrt(len(positions))), positions)


def tiles(picture: Array, side: int) -> Array:
    """Of shape (tiles, rows, columns), row by row."""
    cut = picture.reshape(side, len(picture) // side, side, -1).swapaxes(1, 2)
    return np.reshape(cut, (side * side, *cut.shape[2:]))
