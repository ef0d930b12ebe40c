"""The coarse grid that the samplers work on: its sites, their histograms and their links."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from plic_cli.engine.dirichlet.chains import Graph
from plic_cli.engine.jit import kernel
from plic_cli.errors import ImageError
from plic_cli.types import Array

MOST_LINKS = 50_000_000
"""So many links take about a gigabyte while the graph is built."""


@dataclass(frozen=True, eq=False)
class Coding:
    """Every pixel's bin. An invalid pixel has the code `bins`, and is never counted."""

    codes: Array
    bins: int


@dataclass(frozen=True, eq=False)
class Sites:
    """The image cut into cells. Each cell with a valid pixel is a site, numbered in C order."""

    valid: Array
    mesh: tuple[int, ...]
    """A cell's side along each axis, in pixels."""
    present: Array
    """For each cell, whether it is a site."""

    @classmethod
    def cover(cls, valid: Array, mesh: tuple[int, ...]) -> "Sites":
        present = valid
        for axis, step in enumerate(mesh):
            present = np.logical_or.reduceat(present, np.arange(0, valid.shape[axis], step), axis)
        return cls(valid, mesh, present)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.present))

    def on_grid(self, values: Array, fill: int = 0) -> Array:
        """Lay a value for each site out by cell."""
        grid = np.full(self.present.shape, fill, values.dtype)
        grid[self.present] = values
        return grid

    def enlarge(self, grid: Array) -> Array:
        """Give each pixel its cell's value."""
        for axis, step in enumerate(self.mesh):
            grid = grid.take(np.arange(self.valid.shape[axis]) // step, axis)
        return grid

    def on_pixels(self, values: Array) -> Array:
        """Give each valid pixel its site's value, and the others 0."""
        pixels = self.enlarge(self.on_grid(values))
        pixels *= self.valid
        return pixels

    def histograms(self, codings: Sequence[Coding], radius: tuple[int, ...]) -> Array:
        """Count each coding's bins, side by side, in a mirror-padded window about every site."""
        window = math.prod(2 * r + 1 for r in radius)
        if window > np.iinfo(np.uint16).max:
            raise ImageError(f"a window of {window} pixels is over 65535; lower --radius")
        # For each axis, the indices in each cell's window. A plane is a volume of one slice.
        windows = [np.zeros((1, 1), np.int64)] * (3 - len(radius))
        for axis, r in enumerate(radius):
            mirrored = np.pad(np.arange(self.valid.shape[axis]), r, "symmetric")
            windows.append(mirrored[self._centres(axis)[:, None] + np.arange(2 * r + 1)])
        present = self.present.reshape([len(along) for along in windows])
        counts = np.zeros((len(self), sum(coding.bins for coding in codings)), np.uint16)
        first = 0
        for coding in codings:
            volume = coding.codes.reshape(-1, *coding.codes.shape[-2:])
            _count(volume, present, tuple(windows), first, coding.bins, counts)
            first += coding.bins
        return counts

    def links(self, edges: Array | None = None) -> Graph:
        """Link the sites that share a face, unless an edge runs between them."""
        number = self.on_grid(np.arange(len(self), dtype=np.int32), -1)
        anchors = None if edges is None else self._anchors(edges)
        beside = np.full((len(self), 2 * number.ndim), -1, np.int32)
        for axis in range(number.ndim):
            along = np.moveaxis(number, axis, 0)
            both = (along[:-1] >= 0) & (along[1:] >= 0)
            low, high = along[:-1][both], along[1:][both]
            if edges is not None and anchors is not None:
                clear = ~_crosses(edges, anchors[:, low], anchors[:, high])
                low, high = low[clear], high[clear]
            beside[high, axis], beside[low, -1 - axis] = low, high
        linked = beside >= 0
        starts = np.append(0, np.cumsum(linked.sum(1))).astype(np.int32)
        return Graph(starts, beside[linked], np.ones(starts[-1], np.float32))

    def _centres(self, axis: int) -> Array:
        length, step = self.valid.shape[axis], self.mesh[axis]
        return (np.arange(0, length, step) + (step - 1) // 2).clip(max=length - 1)

    def _anchors(self, edges: Array) -> Array:
        """Return a pixel for each site: the most central of its cell that is off the edges.

        So a site that an edge runs through joins one side, rather than both or neither.
        """
        mesh, last = np.array(self.mesh)[:, None], np.array(edges.shape)[:, None] - 1
        corners = np.array(np.nonzero(self.present)) * mesh
        anchors: Array = corners.copy()
        pending = np.arange(len(self))
        offsets = np.array(list(product(*map(range, self.mesh))))[..., None]
        for offset in sorted(offsets, key=lambda o: np.abs(o - (mesh - 1) // 2).sum()):
            anchors[:, pending] = np.minimum(corners[:, pending] + offset, last)
            pending = pending[edges[tuple(anchors[:, pending])]]
        return anchors


def extend(graph: Graph, decay: Sequence[float]) -> Graph:
    """Link sites up to len(decay) jumps apart; a link over d jumps weighs decay[d - 1]."""
    if len(decay) == 1:
        return graph._replace(weights=graph.weights * np.float32(decay[0]))
    from scipy import sparse

    sites = len(graph.starts) - 1
    step = sparse.csr_array((graph.weights > 0, graph.targets, graph.starts), (sites, sites))
    reached = sparse.eye_array(sites, dtype=bool, format="csr")
    front, weights = reached, sparse.csr_array((sites, sites), dtype=np.float32)
    for weight in decay:  # a breadth-first search from all sites at once
        if reached.nnz + 2 * front.nnz > MOST_LINKS:
            raise ImageError(f"over {MOST_LINKS:,} links; lower --link-distance or raise --mesh")
        front = (front @ step) > reached
        reached, weights = reached + front, weights + front * np.float32(weight)
    weights.sort_indices()
    return Graph(weights.indptr.astype(np.int32), weights.indices.astype(np.int32), weights.data)


def _crosses(edges: Array, start: Array, end: Array) -> Array:
    """Whether the path between each pair of pixels meets an edge.

    It walks one axis at a time, so that it cannot slip between the pixels of a diagonal edge.
    """
    at = start.copy()
    crossed = edges[tuple(at)]
    for axis in range(len(at)):
        while (gap := end[axis] - at[axis]).any():
            at[axis] += np.sign(gap)
            crossed |= edges[tuple(at)]
    return np.asarray(crossed)


@kernel
def _count(
    codes: Array, present: Array, windows: tuple[Array, ...], first: int, bins: int, counts: Array
) -> None:
    """Count each column of pixels once for a row of sites, then add up a window's columns."""
    planes, rows, columns = windows
    by_column = np.zeros((codes.shape[2], bins + 1), np.uint16)
    site = 0
    for z in range(len(planes)):
        for y in range(len(rows)):
            by_column.fill(0)
            for plane in planes[z]:
                for row in rows[y]:
                    for column in range(codes.shape[2]):
                        by_column[column, codes[plane, row, column]] += 1
            for x in range(len(columns)):
                if present[z, y, x]:
                    total = counts[site]
                    for column in columns[x]:
                        for b in range(bins):
                            total[np.uint64(first + b)] += by_column[column, b]
                    site += 1
