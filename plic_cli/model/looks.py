"""Classes that were taught by example: each has several looks, in the space of some filters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plic_cli.engine import filters, rows
from plic_cli.engine.lattice import CLOSE_NEIGHBOURS, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.types import Array

FREEDOM = 4
"""Of Student's t. A few strokes show little of a class, so its tails are long."""
EDGE = 3.5
"""Near an edge, the blurs are like neither side. So they can put a pixel only this many times as
far from a look as its own values do, and thin structures survive."""
_BLUR_LAGS = {2: ((1,), (2,), (4, 4, 4, 4)), 3: ((1,), (2,))}
"""Each blur is made from the one before."""
_TEXTURE_LAGS = {2: (1, 2, 4), 3: (2,)}
_LOCAL_LAGS = (1, 2, 4)
_LOCAL_RIDGE = 3e-4  # in squared spans of the image: a flatter place gives no slope
_CALM = 3e-3  # of the image's span: less roughness is all the same


@dataclass(frozen=True, eq=False)
class Looks:
    """A Student t for each look. A class's density is about the sum of its looks'."""

    owners: Array
    """Each look's class, from 0."""
    weights: Array
    means: Array
    covariances: Array

    def evidence(self, observed: Observed) -> Array:
        """Return a plane of log odds for each class, from each pixel and from those around it."""
        densities = self.log_densities(features(observed), observed.runs, len(observed.values))
        densities += _local_evidence(observed, densities)
        return densities

    def log_densities(self, planes: Array, runs: Array, first: int) -> Array:
        """Return a plane for each class, from features whose `first` planes are the values."""
        out = np.zeros((self.owners.max() + 1, planes.shape[1]), np.float32)
        filters.add_nearness(planes, runs, self.owners, *self.terms, first, np.float32(EDGE), out)
        rows.take_logs(out, np.float32(1e-37), np.float32(self._power / 4))
        return out

    @cached_property
    def terms(self) -> tuple[Array, Array, Array]:
        """Each density as a power of a floor plus a squared distance, which saves logarithms."""
        roots = np.linalg.cholesky(self.covariances)
        peaks = np.log(self.weights) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        floors = np.exp((peaks.max() - peaks) / self._power)
        whiteners = np.linalg.inv(roots) * np.sqrt(floors / FREEDOM)[:, None, None]
        whiteners = np.pad(whiteners, [(0, 0), (0, 0), (0, 3)])
        return self.means.astype("f4", "C"), whiteners.astype("f4", "C"), floors.astype("f4")

    @property
    def _power(self) -> float:
        return float(FREEDOM + self.means.shape[1]) / 2


def _local_evidence(observed: Observed, densities: Array) -> Array:
    """Return what the pixels around each say of its class, given its value, in log odds.

    As in a guided filter, near each pixel, a class's probability is fitted as a line in the
    first plane. So unmarked pixels carry the classes to places that look unlike any mark.
    """
    guide, k = observed.values[0], len(densities)
    sums = np.zeros((2 * k + 2, len(guide)), np.float32)
    shares, products, (level, square) = sums[:k], sums[k:-2], sums[-2:]
    observed.softmax(densities, shares)
    np.multiply(shares, guide, out=products)
    level[:], square[:] = guide, guide * guide
    filters.blur(observed, sums, _LOCAL_LAGS, sums)
    products -= shares * level
    products *= (guide - level) / (np.abs(square - level * level) + np.float32(_LOCAL_RIDGE))
    shares += products
    rows.take_logs(np.minimum(shares, 1, out=shares), np.float32(0.02), np.float32(1))
    return shares


def features(observed: Observed) -> Array:
    """Return the values at several blurs, and the log of their roughness.

    Roughness is taken along each direction, and at a coarser scale.
    """
    grid, count, axes = observed.lattice, len(observed.values), len(observed.lattice.shape)
    steps = Lattice(grid.shape, grid.spacing, CLOSE_NEIGHBOURS[axes], grid.margin).steps
    planes = np.zeros((feature_count(count, axes), grid.size), np.float32)
    *blurs, rough = np.split(planes, count * np.arange(1, blur_count(axes) + 1))
    values, near, wide, *_ = blurs
    values[:] = observed.values
    for before, lags, after in zip(blurs, _BLUR_LAGS[axes], blurs[1:], strict=False):
        filters.blur(observed, before, lags, after)
    for plane, step in zip(rough, steps, strict=False):
        filters.changes(values, values, observed.mass, observed.runs, step, plane)
    filters.changes(near, wide, observed.mass, observed.runs, np.uint64(0), rough[-1])
    filters.blur(observed, rough, _TEXTURE_LAGS[axes], rough)
    rough += np.float32(_CALM)
    rows.take_logs(rough, np.float32(1e-9), np.float32(1))
    return planes


def blur_count(axes: int) -> int:
    """The values themselves count as one."""
    return 1 + len(_BLUR_LAGS[axes])


def feature_count(planes: int, axes: int) -> int:
    return blur_count(axes) * planes + CLOSE_NEIGHBOURS[axes] // 2 + 1


def reach(axes: int) -> int:
    """How far from a pixel its features look."""
    blurs = list(map(sum, _BLUR_LAGS[axes]))
    return max(sum(blurs), sum(blurs[:2]) + sum(_TEXTURE_LAGS[axes]))
