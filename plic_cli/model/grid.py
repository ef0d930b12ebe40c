"""Grids of blocks, and arrays that lie block by block on the disk."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any, cast

import numpy as np

from plic_cli.types import Array, Window

Arrays = Mapping[str, Array]
_PIECE_PIXELS = 1 << 22  # summed at a time


def part_shape(shape: Sequence[int], unit: Sequence[int], pixels: int) -> list[int]:
    """Return the most nearly cubic multiple of a unit that has at most so many pixels."""
    sides = [min(pair) for pair in zip(unit, shape, strict=True)]
    while growing := [axis for axis in reversed(range(len(shape))) if sides[axis] < shape[axis]]:
        axis = min(growing, key=sides.__getitem__)
        wider = min(sides[axis] + unit[axis], shape[axis])
        if math.prod(sides) // sides[axis] * wider > pixels:
            break
        sides[axis] = wider
    return sides


@dataclass(frozen=True)
class Grid:
    """Blocks, by where they begin and end along each axis."""

    edges: Sequence[Sequence[int]]

    @classmethod
    def over(cls, shape: Sequence[int], sides: Sequence[int]) -> "Grid":
        return cls([[*range(0, size, side), size] for size, side in zip(shape, sides, strict=True)])

    @property
    def counts(self) -> list[int]:
        return [len(edges) - 1 for edges in self.edges]

    def blocks(self, within: Window | None = None) -> list[Window]:
        """In C order."""
        edges = self.edges
        if within is not None:
            pairs = zip(edges, within, strict=True)
            edges = [e[bisect_left(e, at.start) : bisect_right(e, at.stop)] for e, at in pairs]
        return list(product(*([slice(*pair) for pair in pairwise(each)] for each in edges)))

    def framed(self, before: Sequence[int] = (), after: Sequence[int] = ()) -> "Grid":
        """Return the grid with further axes of these sizes, such as classes or channels, uncut."""
        return Grid([*([0, n] for n in before), *self.edges, *([0, n] for n in after)])

    def coarser(self, pixels: int) -> "Grid":
        """Return the grid of parts, each of whole blocks."""
        unit = [int(np.diff(edges).max()) for edges in self.edges]
        sides = part_shape([u * n for u, n in zip(unit, self.counts, strict=True)], unit, pixels)
        steps = (side // each for side, each in zip(sides, unit, strict=True))
        return Grid([[*e[:-1:step], e[-1]] for e, step in zip(self.edges, steps, strict=True)])


@dataclass(frozen=True)
class Lazy:
    """Stands for an array that is not in memory. It gives any window, with steps too."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Window], Array]

    @classmethod
    def of(cls, shape: Sequence[int], dtype: Any, read: Callable[[Window], Array]) -> Array:
        """In the guise of an array, as a result's fields have it."""
        return cast(Array, cls(tuple(shape), np.dtype(dtype), read))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: Window) -> Array:
        return self.read(window)

    def sum(self) -> int:
        return sum(int(piece.sum()) for piece in self._pieces())

    def any(self) -> bool:
        return any(piece.any() for piece in self._pieces())

    def _pieces(self) -> Iterator[Array]:
        grid = Grid.over(self.shape, part_shape(self.shape, [64] * self.ndim, _PIECE_PIXELS))
        return map(self.read, grid.blocks())


def mosaic(
    shape: Sequence[int], dtype: Any, grid: Grid, parts: Sequence[Arrays], name: str, fill: int = 0
) -> Array:
    """Return the array that the parts' results of one name make up. The grid has all its axes.

    `fill` is for what lies outside the grid, and for a part that has no such result.
    """
    return Lazy.of(shape, dtype, partial(_gathered, shape, dtype, grid, parts, name, fill))


def looked_up(table: Array, indices: Array) -> Array:
    """Return `table[indices]`, which stays out of memory if the indices are."""
    if isinstance(indices, np.ndarray):
        return np.asarray(table[indices.view(np.uint8) if indices.dtype == bool else indices])
    return Lazy.of(indices.shape, table.dtype, partial(_looked_up, table, indices))


def _looked_up(table: Array, indices: Array, window: Window) -> Array:
    return looked_up(table, indices[window])


def _gathered(
    shape: Sequence[int],
    dtype: Any,
    grid: Grid,
    parts: Sequence[Arrays],
    name: str,
    fill: int,
    window: Window,
) -> Array:
    wanted = [range(size)[at] for size, at in zip(shape, window, strict=True)]
    found = np.full([len(each) for each in wanted], fill, dtype)
    for cell in product(*map(_overlaps, wanted, grid.edges)):
        numbers, ours, theirs = zip(*cell, strict=True)
        if (stored := parts[int(np.ravel_multi_index(numbers, grid.counts))].get(name)) is not None:
            found[ours] = stored[theirs]
    return found


def _overlaps(wanted: range, edges: Sequence[int]) -> list[tuple[int, slice, slice]]:
    """Along one axis: each part that has wanted indices, and their places in both."""
    found = []
    first, last = max(bisect_right(edges, wanted.start) - 1, 0), bisect_left(edges, wanted.stop)
    for number in range(first, min(last, len(edges) - 1)):
        ours = slice(*(bisect_left(wanted, edge) for edge in edges[number : number + 2]))
        if own := wanted[ours]:
            start = edges[number]
            found.append((number, ours, slice(own[0] - start, own[-1] + 1 - start, own.step)))
    return found
