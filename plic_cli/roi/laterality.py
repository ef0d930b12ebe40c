"""Tell the left lung from the right, also where they touch."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from plic_cli.roi.morphology import bounding_box, components
from plic_cli.roi.trunk import find_trunk
from plic_cli.types import Array, Image

LEFT, RIGHT = 1, 2
STRADDLING = 0.25
"""A component with more than this share on each side of the midline is both lungs."""
LEAST_LUNG = 0.1
"""A component under this share of the whole is a fragment, which may straddle the midline."""
COARSE = 2**21
"""Joined lungs are split on a grid of at most this many pixels, to bound time and memory."""


def left_and_right(image: Image, lungs: Array, leftwards: Array) -> Array:
    """LEFT or RIGHT for each pixel of the lungs.

    `leftwards` says how far a step along each axis moves to the patient's left. Each lung goes
    whole to the side where most of it lies, so one that bulges over the midline keeps its bulge.
    """
    sides = np.zeros(lungs.shape, np.uint8)
    if not lungs.any():
        return sides
    box = bounding_box(lungs)
    trunk = find_trunk(image)
    centre = trunk.centre if trunk else (np.array(lungs.shape) - 1) / 2
    places = zip(np.ogrid[box], centre, leftwards, strict=True)
    is_left = sum(np.float32(step) * (at - middle).astype("f4") for at, middle, step in places) > 0
    whole = _by_majority(lungs[box], np.asarray(is_left))
    spacing = np.array(image.spacing or (1.0,) * lungs.ndim)
    sides[box] = _split_joined(lungs[box], np.asarray(is_left), spacing) if whole is None else whole
    return sides


def _by_majority(region: Array, is_left: Array) -> Array | None:
    """Each connected component's side; None if a large one lies on both."""
    numbers, sizes = components(region, corners=False)
    left = np.bincount(numbers[is_left & region], minlength=len(sizes)) / np.maximum(sizes, 1)
    if ((abs(left - 0.5) < 0.5 - STRADDLING) & (sizes > LEAST_LUNG * sizes.sum())).any():
        return None
    return np.asarray((np.where(left > 0.5, LEFT, RIGHT) * (sizes > 0)).astype(np.uint8)[numbers])


def _split_joined(lungs: Array, is_left: Array, spacing: Array) -> Array:
    """Erode the lungs until they fall apart, and grow them back to meet at the narrowest place.

    If they hold together down to half their depth, the midline splits them.
    """
    side = (lungs.size * spacing.prod() / COARSE) ** (1 / lungs.ndim)
    strides = np.maximum(np.ceil(side / spacing), 1).astype(int)
    grid, pixel = tuple(slice(None, None, stride) for stride in strides), spacing * strides
    depth = ndimage.distance_transform_edt(lungs[grid], pixel)
    for erosion in np.arange(0, depth.max() / 2, pixel.min()):
        if (cores := _by_majority(depth > erosion, is_left[grid])) is not None:
            grown = watershed(-depth, cores, mask=depth > 0)  # type: ignore[no-untyped-call]
            nearest = ndimage.distance_transform_edt(
                grown == 0, pixel, return_distances=False, return_indices=True
            )
            fine = (np.arange(n) // stride for n, stride in zip(lungs.shape, strides, strict=True))
            return np.asarray(grown[tuple(nearest)].astype(np.uint8)[np.ix_(*fine)] * lungs)
    return np.asarray(np.where(is_left, np.uint8(LEFT), np.uint8(RIGHT)) * lungs)
