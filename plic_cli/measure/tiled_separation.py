"""Part the touching objects of an image of any size, tile by tile."""

import math
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np

from plic_cli.measure.slabs import slabs
from plic_cli.types import Array

TILES = {2: (3072, 256), 3: (160, 32)}
"""By the number of axes: a tile's side, and how far it sees beyond that."""


def most_pixels(shape: tuple[int, ...]) -> int:
    """How many are parted at once."""
    side, halo = TILES[len(shape)]
    return min(math.prod(shape), (side + 2 * halo) ** len(shape))


def separated(
    kinds: Callable[[slice], Array], shape: tuple[int, ...], spacing: Array, scratch: Path
) -> Callable[[slice], Array]:
    """For a range of rows, a map in which objects that touch have different numbers.

    If the image is more than one tile, the maps wait in the `scratch` folder.
    """
    from plic_cli.measure.separation import separate_kinds

    if math.prod(shape) == most_pixels(shape):
        return separate_kinds(kinds(slice(0, shape[0])), spacing).__getitem__
    given, found = _OnDisk(scratch / "kinds", shape, "u2"), _OnDisk(scratch / "parts", shape, "u4")
    for rows in slabs(shape):
        given.opened()[rows] = kinds(rows)
    side, halo = TILES[len(shape)]
    count, links = 1, [np.zeros((2, 0), np.int64)]
    for corner in product(*(range(0, size, side) for size in shape)):
        view = tuple(slice(max(0, at - halo), at + side + halo) for at in corner)
        core = tuple(slice(at, at + side) for at in corner)
        own = tuple(slice(min(at, halo), min(at, halo) + side) for at in corner)
        numbers = separate_kinds(np.array(given.opened()[view]), spacing).astype(np.int64)
        numbers[numbers > 0] += count
        count = max(count, int(numbers.max()))
        found.opened()[core] = numbers[own]
        for axis in (axis for axis, at in enumerate(corner) if at):
            ours, theirs = (_face_before(box, axis) for box in (own, core))
            links.append(_agreed(numbers[ours], found.opened()[theirs]))
    from scipy.sparse import coo_array, csgraph

    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count + 1, count + 1))
    objects = csgraph.connected_components(graph, directed=False)[1] + 1
    objects[0] = 0
    return lambda rows: np.asarray(objects[found.opened()[rows]])


class _OnDisk:
    """Mapped anew for each use, so that what was touched does not pile up in memory."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: Literal["u2", "u4"]) -> None:
        self._path, self._shape, self._dtype = path, shape, np.dtype(dtype)
        # Written out, since a full disk under a mapped file would kill the process.
        with path.open("wb") as file:
            for rows in slabs(shape):
                file.write(np.zeros((rows.stop - rows.start, *shape[1:]), dtype).data)

    def opened(self) -> Array:
        return np.memmap(self._path, self._dtype, "r+", shape=self._shape)


def _face_before(box: tuple[slice, ...], axis: int) -> tuple[slice | int, ...]:
    return tuple(side.start - 1 if i == axis else side for i, side in enumerate(box))


def _agreed(ours: Array, theirs: Array) -> Array:
    """The pairs of numbers that overlap each other most, in two tiles' views of one face.

    Two tiles may cut a neck a pixel apart, and that must not chain the objects beside it.
    """
    both = (ours > 0) & (theirs > 0)
    pairs, counts = np.unique([ours[both], theirs[both]], axis=1, return_counts=True)
    pairs = pairs[:, np.argsort(-counts, kind="stable")]
    best = (np.unique(side, return_index=True)[1] for side in pairs)
    return np.asarray(pairs[:, np.intersect1d(next(best), next(best))])
