"""Connected components, holes and openings of binary regions."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from plic_cli.model import tiles
from plic_cli.types import Array, Window

THINNEST_ENCLOSURE = 3
"""The pixels along an axis that it takes to enclose one: the hole, and a wall on each side."""


def components(region: Array, *, corners: bool = True) -> tuple[Array, Array]:
    """Number the connected components from 1, and count their pixels. The background counts 0."""
    numbers, count = ndimage.label(region, np.ones((3,) * region.ndim) if corners else None)
    sizes = np.zeros(count + 1, np.int64)
    # Unlike bincount, this makes no 64-bit copy of the whole volume.
    np.add.at(sizes, numbers.reshape(-1), 1)
    sizes[0] = 0
    return numbers, sizes


def largest_components(region: Array, count: int) -> Array:
    """The `count` largest connected components; of equal ones, the first."""
    numbers, sizes = components(region)
    kept = np.zeros(len(sizes), bool)
    kept[np.argsort(-sizes, kind="stable")[:count]] = True
    return np.asarray((kept & (sizes > 0))[numbers])


def large_components(region: Array, share: float) -> Array:
    """The connected components that reach a share of the largest one's size."""
    numbers, sizes = components(region)
    return np.asarray((sizes >= max(1, share * sizes.max()))[numbers])


def seeded_components(region: Array, seeds: Array) -> Array:
    """The components, connected by faces, that hold a seed."""
    numbers, count = ndimage.label(region)
    held = np.zeros(count + 1, bool)
    held[numbers[seeds & region]] = True
    return np.asarray(held[numbers])


def fill_holes(region: Array, largest: float = np.inf) -> Array:
    """Add what the region encloses, in holes of up to `largest` pixels."""
    holes, sizes = components(~region, corners=False)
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
    """The morphological opening: what boxes of this odd size can cover from within the region."""
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(region, window), window))


def bounding_boxes(numbers: Array, margin: int = 0) -> Iterator[tuple[int, Window]]:
    """Each number above 0 that a map holds, and the box around its pixels, with a margin."""
    whole = tiles.whole(numbers.shape)
    integers = numbers.view(np.uint8) if numbers.dtype == bool else numbers
    for number, box in enumerate(ndimage.find_objects(integers), start=1):
        if box is not None:
            yield number, tiles.widened(box, margin, whole)


def bounding_box(region: Array, margin: int = 0) -> Window:
    """The box around a region that is not empty."""
    ((_, box),) = bounding_boxes(region, margin)
    return box
