"""Each class's share of each pixel: the partial volumes.

A pixel on a border is taken as a blend of two classes that have pure pixels nearby. Their levels
are those of the nearby pure pixels, so shading, gain and a class's several looks do not matter.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from plic_cli.engine import filters
from plic_cli.engine.lattice import CLOSE_NEIGHBOURS, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Array, Image

_LAGS = (1, 2, 1)
HALO = sum(_LAGS) + 2
"""How far from a pixel anything matters to its fractions."""
THIN = 1e-3
"""The weight of a border pixel in a class's local level. It decides only where a class is so thin
that it has no pure pixel."""
PURE = 0.125
"""The odds that a pixel on a border holds its own class alone, before its value is seen."""


def shares(block: Image, labels: Array, numbers: Sequence[int], scaling: Scaling) -> Array:
    """Return a plane for each of these labels. They add up to 1 wherever there is a label."""
    grid = Lattice(block.shape, block.spacing, CLOSE_NEIGHBOURS[len(block.shape)])
    observed, flat = Observed.of(block, scaling, grid), grid.flatten(labels, np.uint16)
    members = flat == np.array(numbers, np.uint16)[:, None]
    planes, border = members.astype(np.float32), np.zeros(grid.size, bool)
    for step in grid.steps.tolist():
        differs = (flat[step:] != flat[:-step]) & observed.valid[step:] & observed.valid[:-step]
        border[step:] |= differs
        border[:-step] |= differs
    sites, present = np.flatnonzero(border), np.flatnonzero(members.any(axis=1))
    if sites.size and scaling.planes:
        weights = np.where(border, np.float32(THIN), np.float32(1))
        local = [_nearby(observed, weights * members[c], sites) for c in present]
        own = members[present][:, sites]
        planes[np.ix_(present, sites)] = _unmixed(observed, observed.values[:, sites], own, local)
    return grid.view(planes)


def _nearby(observed: Observed, weights: Array, sites: Array) -> tuple[Array, Array, Array]:
    """Return a class's weight around each site, its level there, and its variance."""
    values = observed.values
    sums = np.vstack([weights, weights * (values**2).sum(axis=0), weights * values])
    filters.blur(observed, sums, _LAGS, sums)
    weight = np.maximum(sums[0, sites].astype(float), 0)
    squares, *level = sums[1:, sites] / np.maximum(weight, 1e-12)
    return weight, np.array(level), (squares - np.square(level).sum(axis=0)).clip(0) / len(level)


def _unmixed(
    observed: Observed, values: Array, own: Array, local: list[tuple[Array, Array, Array]]
) -> Array:
    """Average the share that each pair of classes would have, by how well it explains a value."""
    weights, levels, variances = map(np.array, zip(*local, strict=True))
    weights /= weights.sum(axis=0)
    noise = (weights * variances).sum(axis=0) + (observed.scaling.step**2).mean() / 12

    def fit(misses: Array, at: Array | slice) -> Array:
        """Student's t, since a pixel may hold a third class."""
        return np.asarray((1 + (misses**2).sum(axis=0) / noise[at] / 8) ** -4.5)

    every = slice(None)
    total = np.array([fit(values - level, every) for level in levels])
    total = own * (PURE * weights**2 * total + 1e-200)
    for a, b in combinations(range(len(own)), 2):
        at = np.flatnonzero(weights[a] * weights[b] > 1e-9)
        start, way = values[:, at] - levels[a][:, at], levels[b][:, at] - levels[a][:, at]
        length = (way**2).sum(axis=0) + 1e-30
        share = ((start * way).sum(axis=0) / length).clip(0, 1)
        # Blends spread their likelihood over the whole way from one level to the other.
        odds = weights[a, at] * weights[b, at] * fit(start - share * way, at)
        odds *= np.minimum(np.sqrt(2 * np.pi * noise[at] / length), 1)
        # Where noise is as wide as the way, the value says little and the label has to.
        trust = length / (length + 12 * noise[at])
        share = trust * share + (1 - trust) * (0.5 + 0.25 * (1.0 * own[b, at] - own[a, at]))
        total[a, at] += odds * (1 - share)
        total[b, at] += odds * share
    return np.asarray(total / total.sum(axis=0))
