"""Part the touching objects of an image of any size, tile by tile."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from plic_cli.measure.slabs import slabs
from plic_cli.model import tiles
from plic_cli.model.grid import Grid
from plic_cli.types import Array, Window

TILES = {2: (3072, 256), 3: (160, 32)}
"""By the number of axes: a tile's side, and the halo of context around it, in pixels."""


def most_pixels(shape: tuple[int, ...]) -> int:
    """The most pixels that are separated at once: one tile with its halo."""
    side, halo = TILES[len(shape)]
    return min(math.prod(shape), (side + 2 * halo) ** len(shape))


def separated(
    kinds: Callable[[slice], Array], shape: tuple[int, ...], spacing: Array, scratch: Path
) -> Callable[[slice], Array]:
    """Return a function from a range of rows to a map in which touching objects differ.

    If the image is more than one tile, the maps are kept in the `scratch` folder.
    """
    from plic_cli.measure.separation import separate_kinds

    if math.prod(shape) == most_pixels(shape):
        return separate_kinds(kinds(slice(0, shape[0])), spacing).__getitem__
    given, found = _OnDisk(scratch / "kinds", shape, "u2"), _OnDisk(scratch / "parts", shape, "u4")
    for rows in slabs(shape):
        given.opened()[rows] = kinds(rows)
    side, halo = TILES[len(shape)]
    count, links = 1, [np.zeros((2, 0), np.int64)]
    whole = tiles.whole(shape)
    for core in Grid.over(shape, [side] * len(shape)).blocks():
        view = tiles.widened(core, halo, whole)
        own = tiles.within(core, view)
        numbers = separate_kinds(np.array(given.opened()[view]), spacing).astype(np.int64)
        numbers[numbers > 0] += count
        count = max(count, int(numbers.max()))
        found.opened()[core] = numbers[own]
        # The face just before this tile was numbered by an earlier tile too, which links the two.
        for axis in (axis for axis, at in enumerate(core) if at.start):
            ours, theirs = (_face_before(box, axis) for box in (own, core))
            links.append(_mutual_matches(numbers[ours], found.opened()[theirs]))
    from scipy.sparse import coo_array, csgraph

    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(count + 1, count + 1))
    objects = csgraph.connected_components(graph, directed=False)[1] + 1
    objects[0] = 0
    return lambda rows: np.asarray(objects[found.opened()[rows]])


class _OnDisk:
    """An array in a file. It is mapped anew for each use, so its pages do not stay in memory."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: Literal["u2", "u4"]) -> None:
        self._path, self._shape, self._dtype = path, shape, np.dtype(dtype)
        # Written out, since a full disk under a mapped file would kill the process.
        with path.open("wb") as file:
            for rows in slabs(shape):
                file.write(np.zeros((rows.stop - rows.start, *shape[1:]), dtype).data)

    def opened(self) -> Array:
        return np.memmap(self._path, self._dtype, "r+", shape=self._shape)


def _face_before(box: Window, axis: int) -> tuple[slice | int, ...]:
    return tuple(side.start - 1 if i == axis else side for i, side in enumerate(box))


def _mutual_matches(ours: Array, theirs: Array) -> Array:
    """The pairs of numbers that overlap each other most, in two tiles' views of one face.

    Two tiles may cut a neck a pixel apart, and that must not chain the objects beside it.
    """
    both = (ours > 0) & (theirs > 0)
    pairs, counts = np.unique([ours[both], theirs[both]], axis=1, return_counts=True)
    pairs = pairs[:, np.argsort(-counts, kind="stable")]
    best = (np.unique(side, return_index=True)[1] for side in pairs)
    return np.asarray(pairs[:, np.intersect1d(next(best), next(best))])
