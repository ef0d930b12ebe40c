"""Find and measure the connected parts of a map, slab by slab."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from plic_cli.measure.neighbours import directions, pairs
from plic_cli.measure.slabs import SLAB, Sliced, slabs
from plic_cli.measure.sums import Sums, crofton_weights, sum_slab
from plic_cli.types import Array

SEPARATED_SLAB = 2**24
"""Pixels. Separation must see beyond a slab, so its slabs are larger."""
HALO = {2: 256, 3: 32}
"""How many rows or slices it sees on each side."""


class Objects:
    """Pixels of one kind that share a corner are one object, unless `separate` parts them.

    `kinds` is 0 where there is no object. Objects are numbered from 1 in the order of their first
    pixels, and `min_size` is in the spacing's unit, squared or cubed.
    """

    def __init__(
        self,
        kinds: Sliced,
        values: Sliced,
        shape: tuple[int, ...],
        spacing: tuple[float, ...] | None = None,
        *,
        separate: bool = False,
        min_size: float = 0,
        slab: int | None = None,
    ) -> None:
        self._kinds, self._shape, self._separate = kinds, shape, separate
        self._spacing = spacing or (1.0,) * len(shape)
        self._halo = HALO[len(shape)] if separate else 1
        self._slabs = slabs(shape, slab or (SEPARATED_SLAB if separate else SLAB), self._halo)
        self._last: tuple[slice, tuple[Array, Array, Array]] | None = None
        self._present: list[Array] = []
        """For each slab, its own numbers of the parts in it."""
        parts, kind, owners = self._survey(values)
        count = int(owners.max(initial=-1)) + 1
        sums = parts.merged(owners, count) if count < len(owners) else parts
        order = np.argsort(sums.first)
        # Rounding must not drop an object of exactly the least size.
        order = order[sums.pixels[order] * math.prod(self._spacing) >= min_size * (1 - 1e-9)]
        self.sums = sums.taken(order)
        numbers: Array = np.zeros(count, np.uint16 if len(order) < 2**16 else np.uint32)
        numbers[order] = np.arange(1, len(order) + 1)
        self._numbers = numbers[owners]
        """For each part, its object's number."""
        self.kinds = np.zeros(len(order) + 1, kind.dtype)
        self.kinds[self._numbers] = kind
        self.kinds = self.kinds[1:]

    def __len__(self) -> int:
        return len(self.kinds)

    def numbered(self) -> Iterator[Array]:
        """The map of the objects' numbers, slab by slab."""
        start = 0
        for rows, present in zip(self._slabs, self._present, strict=True):
            table = np.zeros(present.max(initial=0) + 1, self._numbers.dtype)
            table[present] = self._numbers[start : start + len(present)]
            start += len(present)
            yield table[self._label(rows)[0]]

    def shapes(self) -> dict[str, Array]:
        """By column, in the spacing's unit. The axes are the ellipse's with equal moments."""
        sums, ndim = self.sums, len(self._shape)
        size = sums.pixels * math.prod(self._spacing)
        diameter = 2 * (size / np.pi / (1 if ndim == 2 else 4 / 3)) ** (1 / ndim)
        ball = np.pi * diameter ** (ndim - 1)
        i, j = np.triu_indices(ndim)
        moments = np.zeros((len(self), ndim, ndim))
        steps = np.array(self._spacing)
        moments[:, i, j] = (sums.scatter / sums.pixels).T * steps[i] * steps[j]
        axes = 2 * np.sqrt((ndim + 2) * np.linalg.eigvalsh(moments, "U").clip(0))
        return {
            "pixels": sums.pixels,
            "size": size,
            "diameter": diameter,
            "major_axis": axes[:, -1],
            "minor_axis": axes[:, 0],
            "surface": sums.surface,
            "roundness": ball / sums.surface,
        }

    def _survey(self, values: Sliced) -> tuple[Sums, Array, Array]:
        """The sums and the kind of each slab's parts, and the object that each belongs to."""
        parts, kinds, links = [], [], []
        weights = crofton_weights(self._spacing)
        start, above = 0, None
        for rows in self._slabs:
            numbers, beyond, kind = self._label(rows)
            present, sums = sum_slab(numbers, values[rows], rows.start, self._shape, self._spacing)
            self._present.append(present)
            parts.append(sums)
            kinds.append(kind.reshape(-1)[sums.first - rows.start * kind[0].size])
            # Parts are counted from 1 over all slabs. One that lies only in the halo is 0.
            index = np.zeros(max(numbers.max(), beyond.max(initial=0)) + 1, np.int64)
            index[present] = start + 1 + np.arange(len(present))
            start += len(present)
            if above is not None:
                links.append(self._seam(*above, index[numbers[0]], weights))
            above = index[numbers[-1]], index[beyond]
        whole, owners = Sums.concatenated(parts), np.arange(start)
        if links:
            from scipy.sparse import coo_array, csgraph

            upper, lower, hidden = np.concatenate(links, axis=1)
            ends = upper.astype(np.int64) - 1, lower.astype(np.int64) - 1
            np.subtract.at(whole.surface, ends[0], hidden)
            graph = coo_array((hidden, ends), shape=(start, start))
            owners = csgraph.connected_components(graph, directed=False)[1]
        return whole, np.concatenate(kinds), owners

    def _seam(self, last: Array, foreseen: Array, first: Array, weights: Array) -> Array:
        """Rows of the upper part, the lower part that continues it, and the surface between.

        `last` and `first` are the rows beside the seam, and `foreseen` is the second of them as
        the upper slab numbered it.
        """
        if self._separate:
            foreseen = _agreed(foreseen, first)
        found = []
        views = zip(pairs(np.stack([last, foreseen])), pairs(np.stack([last, first])), strict=True)
        for step, weight, ((here, seen), (_, there)) in zip(
            directions(len(self._shape)), weights, views, strict=True
        ):
            if step[0]:
                same = (here == seen) & (here > 0)
                both, counts = np.unique(here[same] << 32 | there[same], return_counts=True)
                found.append([both >> 32, both & 0xFFFFFFFF, weight * counts])
        return np.concatenate(found, axis=1)

    def _label(self, rows: slice) -> tuple[Array, Array, Array]:
        """A slab's parts, those of the row after it, and its kinds."""
        if self._last is None or self._last[0] != rows:
            before = min(rows.start, self._halo * self._separate)
            kinds = self._kinds[rows.start - before : min(rows.stop + self._halo, self._shape[0])]
            numbers = _separated(kinds, self._spacing) if self._separate else _connected(kinds)
            own = slice(before, before + rows.stop - rows.start)
            beyond = numbers[min(own.stop, len(numbers) - 1)]
            self._last = rows, (numbers[own], beyond, kinds[own])
        return self._last[1]


def _connected(kinds: Array) -> Array:
    if kinds.dtype == bool:
        return np.asarray(ndimage.label(kinds, np.ones((3,) * kinds.ndim))[0])
    from skimage.measure import label

    return np.asarray(label(kinds))  # type: ignore[no-untyped-call]


def _separated(kinds: Array, spacing: tuple[float, ...]) -> Array:
    from plic_cli.measure.separation import separate

    numbers = np.zeros(kinds.shape, np.int32)
    for kind in np.unique(kinds[kinds != 0]):
        own = kinds == kind
        numbers[own] = separate(own, np.array(spacing))[own] + numbers.max()
    # Whatever the watershed did, an object is in one piece.
    return _connected(numbers)


def _agreed(upper: Array, lower: Array) -> Array:
    """The upper slab's view of a row, but only where it overlaps the lower slab's object most.

    Two slabs may cut a neck a pixel apart, and that must not chain the objects beside it.
    """
    both = (upper > 0) & (lower > 0)
    codes, places, counts = np.unique(
        upper[both] << 32 | lower[both], return_inverse=True, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    votes = np.zeros(len(codes), int)
    for side in (codes >> 32, codes & 0xFFFFFFFF):
        votes[order[np.unique(side[order], return_index=True)[1]]] += 1
    agreed = np.zeros_like(upper)
    agreed[both] = upper[both] * (votes == 2)[places]
    return agreed
