"""Connected components, holes and openings of binary regions."""

import numpy as np
from scipy import ndimage

from plic_cli.types import Array

THINNEST_ENCLOSURE = 3
"""The pixels along an axis that it takes to enclose one: the hole, and a wall on each side."""


def connected_parts(region: Array, *, corners: bool = True) -> tuple[Array, Array]:
    """Number the parts from 1 and count their pixels. Part 0, the rest, has size 0."""
    parts, count = ndimage.label(region, np.ones((3,) * region.ndim) if corners else None)
    sizes = np.zeros(count + 1, np.int64)
    # Unlike bincount, this makes no 64-bit copy of the whole volume.
    np.add.at(sizes, parts.reshape(-1), 1)
    sizes[0] = 0
    return parts, sizes


def largest_parts(region: Array, count: int) -> Array:
    """The `count` largest connected parts; of equal ones, the first."""
    parts, sizes = connected_parts(region)
    kept = np.zeros(len(sizes), bool)
    kept[np.argsort(-sizes, kind="stable")[:count]] = True
    return np.asarray((kept & (sizes > 0))[parts])


def large_parts(region: Array, share: float) -> Array:
    """The connected parts that reach a share of the largest one's size."""
    parts, sizes = connected_parts(region)
    return np.asarray((sizes >= max(1, share * sizes.max()))[parts])


def parts_holding(region: Array, seeds: Array) -> Array:
    """The parts, connected by faces, that hold a seed."""
    parts, count = ndimage.label(region)
    held = np.zeros(count + 1, bool)
    held[parts[seeds & region]] = True
    return np.asarray(held[parts])


def fill_holes(region: Array, largest: float = np.inf) -> Array:
    """Add what the region encloses, in holes of up to `largest` pixels."""
    holes, sizes = connected_parts(~region, corners=False)
    filled = sizes <= largest
    for axis, side in enumerate(region.shape):
        if (
            side >= THINNEST_ENCLOSURE
        ):  # a volume of one or two slices could otherwise enclose nothing
            filled[holes.take((0, -1), axis)] = False
    return np.asarray(region | filled[holes])


def between(region: Array, axis: int) -> Array:
    """The pixels that have some of the region on both sides along an axis."""
    before = np.logical_or.accumulate(region, axis)
    after = np.flip(np.logical_or.accumulate(np.flip(region, axis), axis), axis)
    return np.asarray(before & after)


def opened(region: Array, window: int | Array) -> Array:
    """The part of the region that boxes of this odd size can cover from within."""
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(region, window), window))


def bounding_box(region: Array, margin: int = 0) -> tuple[slice, ...]:
    """The box around a region that is not empty."""
    (box,) = ndimage.find_objects(region.view(np.uint8))
    return widened(box, margin)


def widened(box: tuple[slice, ...], margin: int) -> tuple[slice, ...]:
    return tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)
