"""Part touching objects at their necks, by shape alone."""

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet
from skimage.segmentation import watershed

from plic_cli.measure.neighbours import pairs
from plic_cli.roi.morphology import bounding_boxes, components, fill_holes
from plic_cli.types import Array

NECK = 0.9
"""A neck is narrower than this share of the smaller body that it joins."""
ROUGHNESS = 0.5
"""It is also narrower by more than the pixel grid can explain, in pixels."""
PINHOLE = 0.03
"""A hole is ignored if it is under this share of the object's pixels that are nearest to it.
Otherwise a nucleolus would make necks in its nucleus."""
NOISE_HOLE = 3
"""A hole of up to this many pixels across is always ignored."""
SMOOTHING = 0.7
"""The deviation, in pixels, of the blur of the distance map. With it the grid's steps make fewer
peaks, and basins meet in straight lines."""
MARGIN = 4
"""The pixels around a kind's bounding box that its separation depends on: past the blur's reach."""


def separate_kinds(kinds: Array, spacing: Array) -> Array:
    """Number the objects of each kind but 0.

    Each kind is taken within its bounding box, since there may be thousands of small ones.
    """
    numbers, used = np.zeros(kinds.shape, np.int32), 0
    for kind, box in bounding_boxes(kinds, MARGIN):
        own = kinds[box] == kind
        found = _separate(own, spacing)[own]
        numbers[box][own] = found + used
        used += int(found.max())
    return numbers


def _separate(region: Array, spacing: Array) -> Array:
    """Number the objects of a region from 1, with gaps in the numbers.

    A watershed of the distance map, the depth, gives a basin for each peak. Basins with no neck
    between them are joined again. The test is a ratio, so it suits objects of any size.
    """
    pixel = spacing / spacing.min()
    solid = _without_pinholes(region, pixel)
    if solid.all():
        return np.asarray(region.astype(np.int32))
    depth = ndimage.distance_transform_edt(solid, pixel).astype(np.float32)
    depth = ndimage.gaussian_filter(depth, SMOOTHING / pixel) * solid
    corners = np.ones((3,) * region.ndim)
    tops = solid & (depth == ndimage.maximum_filter(depth, 3))
    peaks, count = ndimage.label(tops, corners)
    heights = np.zeros(count + 1)
    heights[peaks[tops]] = depth[tops]
    basins = watershed(-depth, peaks, corners, mask=solid)  # type: ignore[no-untyped-call]
    return np.asarray(_joined(heights, *_saddles(basins, depth))[basins] * region)


def _without_pinholes(region: Array, pixel: Array) -> Array:
    solid = fill_holes(region, NOISE_HOLE**region.ndim)
    holes, sizes = components(~solid, corners=False)
    if len(sizes) <= 2:  # at most one component of background, which is taken as the outside
        return solid
    nearest = ndimage.distance_transform_edt(
        solid, pixel, return_distances=False, return_indices=True
    )
    reach = np.bincount(holes[tuple(axis[solid] for axis in nearest)], minlength=len(sizes))
    return np.asarray(solid | ((sizes < PINHOLE * reach)[holes] & fill_holes(solid)))


def _saddles(basins: Array, depth: Array) -> tuple[Array, Array]:
    """The pairs of basins that touch, and the greatest depth on their border, deepest first."""
    found, levels = [], []
    for (here, there), (near, far) in zip(pairs(basins), pairs(depth), strict=True):
        meet = ((here != there) & (here > 0) & (there > 0)).nonzero()
        found.append(np.sort([here[meet], there[meet]], axis=0).T.astype(np.int64))
        levels.append(np.minimum(near[meet], far[meet]))
    order = np.argsort(-np.concatenate(levels), kind="stable")
    touching = np.concatenate(found)[order]
    widest = np.sort(np.unique(touching[:, 0] << 32 | touching[:, 1], return_index=True)[1])
    return touching[widest], np.concatenate(levels)[order[widest]]


def _joined(heights: Array, touching: Array, saddles: Array) -> Array:
    """Join basins with no neck between them. Return for each the highest basin of its object."""
    basins, height = range(len(heights)), heights.tolist()
    objects, highest = DisjointSet(basins), list(basins)  # `highest` is kept for each set's root
    for (a, b), saddle in zip(touching.tolist(), saddles.tolist(), strict=True):
        low, high = sorted((highest[objects[a]], highest[objects[b]]), key=height.__getitem__)
        if saddle > min(NECK * height[low], height[low] - ROUGHNESS) and objects.merge(a, b):
            highest[objects[a]] = high
    return np.array([highest[objects[basin]] for basin in basins], np.int32)
