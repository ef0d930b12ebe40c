"""The finish for ddcrp: connected regions, of which only those that touch are ever joined."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from plic_cli.engine.dirichlet.centres import draw_sample, fit_centres
from plic_cli.engine.dirichlet.chains import Histograms, renumber
from plic_cli.engine.dirichlet.sites import Coding
from plic_cli.engine.lloyd import nearest
from plic_cli.engine.ward import merging_cost
from plic_cli.types import Array

TABLE_GROUPS = 16
"""More than the classes that an image is likely to hold; the finish merges the spare ones."""
SPECK = 9
"""A piece of fewer pixels is noise, too small to have swayed a window."""


def group_tables(data: Histograms, tables: Array, rng: Generator) -> Array:
    """Give similar tables one class from 0, so that the finish pools their pixels."""
    # Between square roots of probabilities, k-means measures the Hellinger distance.
    roots = np.exp(data.log_probabilities(tables).T / 2)
    centres = fit_centres(roots[:, tables[draw_sample(len(tables), rng)]], TABLE_GROUPS, rng)
    return renumber(nearest(roots, centres)[0][tables])


def cut_into_regions(labels: Array, edges: Array | None) -> Array:
    """Number the connected pieces of every class from 1. No piece reaches across an edge.

    Specks and the edges' own pixels go to a region that they touch, of their class if possible.
    """
    regions = np.zeros(labels.shape, np.int32)
    _number_pieces(labels if edges is None else labels * ~edges, regions, SPECK)
    _grow(regions, labels, same_class=True)
    _grow(regions, labels, same_class=False)
    _number_pieces((labels > 0) & (regions == 0), regions, 1)  # small islands of a mask
    return regions


def merge_touching(regions: Array, codings: Sequence[Coding], most: int) -> Array:
    """Merge the most similar regions that touch, until `most` are left or no two touch."""
    count = int(regions.max())
    if count <= most:
        return regions
    from scipy.cluster.hierarchy import DisjointSet

    tallies = [np.zeros((count + 1, coding.bins + 1)) for coding in codings]
    for tally, coding in zip(tallies, codings, strict=True):
        np.add.at(tally, (regions, coding.codes), 1)
    counts, merged = np.hstack(tallies), DisjointSet(range(count + 1))
    survivors = list(range(count + 1))  # for each set's root: the region that holds its counts

    def survivor(region: int) -> int:
        return int(survivors[merged[region]])

    def cost(a: int, b: int) -> float:
        """Ward's criterion, on the square roots of the histograms."""
        m, n = counts[a].sum(), counts[b].sum()
        return float(merging_cost(m, np.sqrt(counts[a] / m), n, np.sqrt(counts[b] / n)))

    queue = sorted((cost(a, b), a, b) for a, b in _touching(regions).tolist())
    while queue and count > most:
        known, a, b = heapq.heappop(queue)
        a, b = survivor(a), survivor(b)
        if a != b and (now := cost(a, b)) > known:  # one of them has grown since
            heapq.heappush(queue, (now, a, b))
        elif a != b:
            merged.merge(a, b)
            survivors[merged[a]] = a
            counts[a] += counts[b]
            count -= 1
    numbers = np.unique([survivor(region) for region in merged], return_inverse=True)[1]
    return np.asarray(numbers.astype(np.int32)[regions])


def _number_pieces(labels: Array, regions: Array, least: int) -> None:
    """Give each connected piece of at least `least` pixels the next free number in `regions`."""
    for label in range(1, int(labels.max()) + 1):
        member = labels == label
        pieces = ndimage.label(member)[0][member]
        large = np.bincount(pieces) >= least
        regions[member] = np.where(large, regions.max() + np.cumsum(large), 0)[pieces]


def _grow(regions: Array, labels: Array, same_class: bool) -> None:
    """Spread the regions over the labelled pixels that have none, a layer of pixels at a time.

    A pixel joins the first region beside it. Only the neighbours of one layer can be in the next,
    so the work is in proportion to the pixels, however thick an edge is.
    """
    flat, classes = regions.reshape(-1), labels.reshape(-1)
    front = np.flatnonzero((classes > 0) & (flat == 0))
    while front.size:
        neighbours = _face_neighbours(front, labels.shape)
        found = np.zeros(len(front), flat.dtype)
        for beside in neighbours:
            allowed = classes[beside] == classes[front] if same_class else True
            found = np.where((found == 0) & allowed, flat[beside], found)
        flat[front] = found
        reached = neighbours[:, found > 0]
        front = np.unique(reached[(classes[reached] > 0) & (flat[reached] == 0)])


def _face_neighbours(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Return flat indices, a row for each face. Past the border, a pixel is its own neighbour."""
    rows = []
    for axis, at in enumerate(np.unravel_index(pixels, shape)):
        stride = math.prod(shape[axis + 1 :])
        rows += [pixels - stride * (at > 0), pixels + stride * (at < shape[axis] - 1)]
    return np.array(rows)


def _touching(regions: Array) -> Array:
    """Return the pairs of regions that share a face."""
    pairs = []
    for axis in range(regions.ndim):
        along = np.moveaxis(regions, axis, 0)
        low, high = along[:-1], along[1:]
        border = (low != high) & (low > 0) & (high > 0)
        pairs.append(np.sort([low[border], high[border]], axis=0).T)
    return np.asarray(np.unique(np.concatenate(pairs), axis=0))
