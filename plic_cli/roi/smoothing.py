"""Smooth a label map by grey-scale opening and closing, for --smooth."""

from functools import partial

from scipy import ndimage

from plic_cli.model import tiles
from plic_cli.model.grid import Arrays, mosaic
from plic_cli.model.large_image import LargeImage
from plic_cli.types import Array, Window

WINDOW = 3
"""The side of the square or cube that opens and closes: a pixel and its neighbours."""


def smooth(labels: Array) -> Array:
    """Open, then close, the labels as ordered levels: section 4.2 of the paper.

    The image's outermost pixels keep their labels, and 0 neither changes nor spreads.
    """
    invalid = labels == 0
    result = labels.copy()
    erode = (ndimage.minimum_filter, labels.max())
    dilate = (ndimage.maximum_filter, 0)
    for extreme, neutral in (erode, dilate, dilate, erode):
        result[invalid] = neutral
        result = extreme(result, WINDOW, mode="nearest")
    result[invalid] = 0
    inside = tuple(slice(1, -1) if side >= WINDOW else slice(None) for side in labels.shape)
    kept = labels.copy()
    kept[inside] = result[inside]
    return kept


def smooth_in_parts(image: LargeImage, labels: Array) -> Array:
    """Smooth the labels of an image that is not in memory, with the same result."""
    grid, parts = image.each("smoothing", partial(_smooth_part, labels))
    return mosaic(labels.shape, labels.dtype, grid, parts, "labels")


def _smooth_part(labels: Array, part: Window) -> Arrays:
    """Smooth one part with enough context: each of the four filters reaches half a window."""
    where = tiles.widened(part, 4 * (WINDOW // 2), tiles.whole(labels.shape))
    return {"labels": smooth(labels[where])[tiles.within(part, where)]}
