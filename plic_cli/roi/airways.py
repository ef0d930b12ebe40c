"""Tell the trachea and main bronchi from the lungs that they join, in a stack of axial slices."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from plic_cli.roi.morphology import bounding_box, seeded_components
from plic_cli.types import Array

OVER_LUNG = 0.2
"""Tells the round apex of a lung from the trachea. In the lungs' projection along the body, an apex
lies where there is at least this share of the maximum. The trachea lies over the heart."""


def find_airways(air: Array, wide: Array, tubes: Array, levels: Array) -> Array:
    """The air that a watershed floods from the trachea before it does from the lungs.

    `wide` is the air too wide for an airway, and `tubes` the round, narrow components that stand
    alone in their slice. An airway's wall is a ridge in `levels`, and its lumen a valley.
    """
    projection = wide.sum(axis=0)
    trachea = np.zeros_like(air)
    for found, plane in zip(trachea, tubes, strict=True):
        numbers, count = ndimage.label(plane)
        over = ndimage.mean(projection, numbers, np.arange(1, count + 1))
        found[:] = np.append(False, over < OVER_LUNG * projection.max())[numbers]
    if not trachea.any():
        return trachea
    narrow = seeded_components(air & ~wide, trachea)
    box = bounding_box(narrow, 1)
    contested = ndimage.binary_dilation(narrow[box]) & air[box]
    markers = (trachea[box] + 2 * (wide[box] & contested).view(np.uint8)).astype(np.int8)
    trachea[box] = watershed(levels[box], markers, mask=contested) == 1  # type: ignore[no-untyped-call]
    return trachea
