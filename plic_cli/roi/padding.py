"""Find the padding that a scanner puts around its field of view without declaring it."""

import numpy as np
from scipy import ndimage

from plic_cli.roi.morphology import between
from plic_cli.types import Array, ClassSummary

ROUND = 1.0
"""Pixels by which a circle's outline typically strays from it. A body's strays by many more."""
SQUARE = 0.99
"""The share of its bounding box that a rectangle fills, less what has the padding's value."""


def field_of_view(
    values: Array, labels: Array, classes: tuple[ClassSummary, ...], pixel: Array
) -> Array:
    """The pixels of a slice that are not padding, for a stack of slices with this pixel size.

    Padding has the corner's value, or is the darkest class. Unlike the air around a body, it is
    the same in every slice, and leaves a rectangle or a disc with no hole in it.
    """
    corner = np.ones(labels.shape[1:], bool)
    darkest = corner.copy()
    label = min((each.label for each in classes if each.pixels), default=0)
    for plane, its_labels in zip(values, labels, strict=True):
        corner &= (plane == values[0, 0, 0]).all(axis=-1)
        darkest &= its_labels == label
    field = labels.any(axis=0)
    for padding in (corner, darkest):
        rest = between(field & ~padding, 0) & between(field & ~padding, 1)
        # Eroded, as single pixels of the field may have the padding's value by chance.
        if not rest.any() or ndimage.binary_erosion(rest & padding, np.ones((3, 3))).any():
            continue
        outline = rest & ndimage.binary_dilation(field & ~rest)
        if _is_rectangle(rest) or _is_circle(np.argwhere(outline) * pixel, ROUND * pixel.max()):
            field &= rest
    return np.asarray(field)


def _is_rectangle(region: Array) -> bool:
    return bool(region.sum() > SQUARE * region.any(axis=0).sum() * region.any(axis=1).sum())


def _is_circle(points: Array, tolerance: float) -> bool:
    """Fit |p|^2 = 2 p.centre + constant by least squares. Any arc of the circle will do."""
    if len(points) < 3:
        return False
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:2]
    return bool(np.linalg.norm(points - centre, axis=1).std() < tolerance)
