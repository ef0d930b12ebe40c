"""Part touching objects at their necks, by shape alone."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from plic_cli.measure.neighbours import pairs
from plic_cli.roi.morphology import connected_parts, fill_holes
from plic_cli.types import Array

NECK = 0.9
"""A neck is narrower than this share of the smaller body that it joins."""
ROUGHNESS = 0.5
"""It is also narrower by more than the pixel grid can explain, in pixels."""
PINHOLE = 0.03
"""A hole under this share of the pixels that are nearest to it makes no neck, as in a nucleus."""
NOISE = 3
"""Nor does one of up to this many pixels across."""


def separate_kinds(kinds: Array, spacing: Array) -> Array:
    """Number the objects of each kind but 0."""
    numbers = np.zeros(kinds.shape, np.int32)
    for kind in np.unique(kinds[kinds != 0]):
        own = kinds == kind
        numbers[own] = _separate(own, spacing)[own] + numbers.max()
    return numbers


def _separate(region: Array, spacing: Array) -> Array:
    """Number the objects of a region from 1, with gaps in the numbers.

    A watershed of the depth below the surface gives a basin for each peak. Basins with no neck
    between them are joined again. The test is a ratio, so it suits objects of any size.
    """
    pixel = spacing / spacing.min()
    solid = _without_pinholes(region, pixel)
    if solid.all() or not region.any():
        return np.asarray(region.astype(np.int32))
    depth = ndimage.distance_transform_edt(solid, pixel).astype(np.float32)
    # Smoothed, so that the grid's steps make fewer peaks, and the basins meet in straight lines.
    depth = ndimage.gaussian_filter(depth, 0.7 / pixel) * solid
    corners = np.ones((3,) * region.ndim)
    tops = solid & (depth == ndimage.maximum_filter(depth, 3))
    peaks, count = ndimage.label(tops, corners)
    heights = np.zeros(count + 1)
    heights[peaks[tops]] = depth[tops]
    basins = watershed(-depth, peaks, corners, mask=solid)  # type: ignore[no-untyped-call]
    return np.asarray(_joined(heights, *_saddles(basins, depth))[basins] * region)


def _without_pinholes(region: Array, pixel: Array) -> Array:
    solid = fill_holes(region, NOISE**region.ndim)
    holes, sizes = connected_parts(~solid, corners=False)
    if len(sizes) <= 2:
        return solid
    nearest = ndimage.distance_transform_edt(solid, pixel, False, True)
    reach = np.bincount(holes[tuple(axis[solid] for axis in nearest)], minlength=len(sizes))
    return np.asarray(solid | ((sizes < PINHOLE * reach)[holes] & fill_holes(solid)))


def _saddles(basins: Array, depth: Array) -> tuple[Array, Array]:
    """The pairs of basins that touch, and the depth of the widest way between, deepest first."""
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
    """For each basin, the one with the highest peak in its object."""
    parent, height = list(range(len(heights))), heights.tolist()

    def root(basin: int) -> int:
        while parent[basin] != basin:
            parent[basin] = parent[parent[basin]]
            basin = parent[basin]
        return basin

    for pair, saddle in zip(touching.tolist(), saddles.tolist(), strict=True):
        low, high = sorted(map(root, pair), key=height.__getitem__)
        if saddle > min(NECK * height[low], height[low] - ROUGHNESS):
            parent[low] = high
    return np.array([root(basin) for basin in range(len(parent))], np.int32)
