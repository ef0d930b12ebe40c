"""Palettes of every size that redraw an image with little squared error."""

import heapq
from collections.abc import Iterator

import numpy as np

from plic_cli.engine import lloyd
from plic_cli.engine.scaling import spread_sample
from plic_cli.engine.ward import merging_cost
from plic_cli.types import Array, Image

SAMPLE = 1 << 14
"""Pixels that a palette is fitted to: 64 for each of the most colours that one can hold."""
CELLS_PER_COLOUR = 3
"""Splitting more finely than needed, and merging back, mends cuts that went through a cluster."""
LEAST_CELLS = 96
"""So many cells are made even for a low --kmax, to see whether the image has more levels."""
_SLAB = 1 << 18  # values converted to floats at a time


class Palettes:
    """Cut the image's colours into cells, and merge those by Ward's rule down to one."""

    def __init__(self, image: Image, most: int) -> None:
        sample = spread_sample(image, SAMPLE)
        # One scale for all channels, as the error weighs them alike.
        self._origin = np.median(sample, axis=0)
        self._scale = float(np.abs(sample - self._origin).max() or abs(self._origin).max() or 1)
        self._points, self._weights = _distinct(self._scaled(sample))
        if len(self._weights) <= most:
            self._add_missed(image, len(sample))
        cells = _split_into_cells(
            self._points, self._weights, max(CELLS_PER_COLOUR * most, LEAST_CELLS)
        )
        merged = list(_ward_merges(self._points, self._weights, cells))
        self._starts = {len(centres): centres for centres, _ in merged}
        self.errors = {len(centres): error for centres, error in merged}
        """For each size, the squared error before k-means refines it, in no particular unit."""

    def labels(self, image: Image, k: int) -> Array:
        """Give each valid pixel, from 1, the nearest of at most k colours."""
        centres = lloyd.refine(self._points, self._weights, self._starts[min(k, len(self._starts))])
        labels = np.empty(image.shape, np.uint8 if k < 256 else np.uint16)
        for part, points in self._slabs(image):
            labels.reshape(-1)[part] = lloyd.nearest(points, centres)[0] + 1
        if image.valid is not None:
            labels *= image.valid
        return labels

    def relative_radius(self, k: int) -> float:
        """The farthest that a value lies from its colour, over the least gap between k colours."""
        centres = self._starts[k]
        gaps = ((centres[:, None] - centres) ** 2).sum(axis=2)[np.triu_indices(k, 1)]
        return float(np.sqrt(lloyd.nearest(self._points, centres)[1].max() / gaps.min()))

    def _add_missed(self, image: Image, sampled: int) -> None:
        """A picture of few colours should come back exactly, so look for any the sample missed."""
        seen, sampled_share = self._points.T, sampled / image.values[..., 0].size
        found = [(self._points, self._weights)]
        for part, points in self._slabs(image):
            missed = lloyd.nearest(points, seen)[1] > 0
            if image.valid is not None:
                missed &= image.valid.reshape(-1)[part]
            points, weights = _distinct(points[:, missed])
            found.append((points, weights * sampled_share))
        self._points, self._weights = (np.hstack(each) for each in zip(*found, strict=True))

    def _slabs(self, image: Image) -> Iterator[tuple[slice, Array]]:
        pixels = image.values.reshape(-1, image.channels)
        size = _SLAB // image.channels
        for start in range(0, len(pixels), size):
            yield slice(start, start + size), self._scaled(pixels[start : start + size])

    def _scaled(self, pixels: Array) -> Array:
        with np.errstate(over="ignore"):  # invalid pixels may hold anything
            planes = np.subtract(pixels.T, self._origin[:, None], order="C", dtype=float)
            return np.asarray(planes / self._scale, np.float32)


def _distinct(points: Array) -> tuple[Array, Array]:
    """The different points, and how often each occurs."""
    points = points[:, np.lexsort(points)]
    starts = np.flatnonzero(np.diff(points, prepend=np.float32(np.nan)).any(axis=0))
    weights = np.diff(starts, append=points.shape[1]).astype(float)
    return np.ascontiguousarray(points[:, starts]), weights


def _split_into_cells(points: Array, weights: Array, count: int) -> list[Array]:
    """Keep halving the cell with the most scatter along a channel. Return each cell's points."""

    def entry(cell: Array) -> tuple[float, int, Array, Array]:
        own, counts = points[:, cell], weights[cell]
        gaps = own - (own @ counts / counts.sum())[:, None]
        scatter = gaps**2 @ counts
        upper = gaps[scatter.argmax()] > 0
        # A cell that cannot be halved gets the priority 0, which ends the splitting.
        # The first point's index breaks ties, so that arrays are never compared.
        return -scatter.max() * (upper.any() and not upper.all()), cell[0], cell, upper

    heap = [entry(np.arange(len(weights)))]
    while len(heap) < count and heap[0][0] < 0:
        *_, cell, upper = heapq.heappop(heap)
        heapq.heappush(heap, entry(cell[upper]))
        heapq.heappush(heap, entry(cell[~upper]))
    return [cell for *_, cell, _ in heap]


def _ward_merges(
    points: Array, weights: Array, cells: list[Array]
) -> Iterator[tuple[Array, float]]:
    """Yield the centres and the squared error, joining each time the pair that adds least to it."""
    counts = np.array([weights[cell].sum() for cell in cells])
    centres = np.array([points[:, cell] @ weights[cell] for cell in cells]) / counts[:, None]
    error = float(weights @ lloyd.nearest(points, centres)[1])

    def costs_with(a: int) -> Array:
        added = merging_cost(counts, centres, counts[a], centres[a])
        return np.where((counts > 0) & (np.arange(len(cells)) != a), added, np.inf)

    costs = np.array([costs_with(a) for a in range(len(cells))])
    yield centres.copy(), error
    for _ in cells[1:]:
        a, b = divmod(int(costs.argmin()), len(cells))
        error += costs[a, b]
        centres[a] += (centres[b] - centres[a]) * counts[b] / (counts[a] + counts[b])
        counts[a], counts[b] = counts[a] + counts[b], 0
        costs[a] = costs[:, a] = costs_with(a)
        costs[b] = costs[:, b] = np.inf
        yield centres[counts > 0], error
