"""Tell the trachea and main bronchi from the lungs that they join, in a stack of axial slices."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from plic_cli.roi.morphology import bounding_box, parts_holding
from plic_cli.types import Array

OVER_LUNG = 0.2
"""An apex lies over lung in more than this share of the slices; the trachea lies over the heart."""


def find_airways(air: Array, bulk: Array, tubes: Array, levels: Array) -> Array:
    """The air that is reached from the trachea more easily than from the lungs.

    `bulk` is the air too wide for an airway, and `tubes` the round, narrow parts that stand
    alone in their slice. An airway's wall is a ridge in `levels`, and its lumen a valley.
    """
    shadow = bulk.sum(axis=0)
    trachea = np.zeros_like(air)
    for found, plane in zip(trachea, tubes, strict=True):
        parts, count = ndimage.label(plane)
        over = ndimage.mean(shadow, parts, np.arange(1, count + 1))
        found[:] = np.append(False, over < OVER_LUNG * shadow.max())[parts]
    if not trachea.any():
        return trachea
    narrow = parts_holding(air & ~bulk, trachea)
    box = bounding_box(narrow, 1)
    reach = ndimage.binary_dilation(narrow[box]) & air[box]
    markers = (trachea[box] + 2 * (bulk[box] & reach).view(np.uint8)).astype(np.int8)
    trachea[box] = watershed(levels[box], markers, mask=reach) == 1  # type: ignore[no-untyped-call]
    return trachea
