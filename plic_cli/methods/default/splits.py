"""Look for classes hidden inside classes: at several scales, by level and by spread."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from plic_cli.engine import surroundings
from plic_cli.engine.field import tally
from plic_cli.engine.gaussians import ROUNDING_VARIANCE, Gaussians
from plic_cli.methods.default.distinct import price
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.scene import PASSES
from plic_cli.types import Array

_BINS = 64
_BINS_PER_DEVIATION = 5
_SPREAD_PASSES = 4
# The share of the price that a cut must earn. Sweeps will straighten a smoothed cut's border, but
# a cut of the raw values has to stand as it is.
_SMOOTH_TOLL, _RAW_TOLL = 0.5, 1.2
_FORCED_TOLL = 0.2
_LEAST_FORCED = 0.05  # of its class: a forced cut that takes less would make a token class


class _Feature(NamedTuple):
    plane: Array
    """What is cut, in bins from its class's mean."""
    along: Array
    """The values that a cut should explain."""
    floor: Array
    """For each class, a variance too small to matter."""
    toll: float


@dataclass(frozen=True, eq=False)
class Cuts:
    """Each way to cut each class in two. Arrays are (feature, class, bin)."""

    fit: Fit
    planes: list[Array]
    gain: Array
    cost: Array
    lesser: Array
    """The smaller part's share of its class."""

    @classmethod
    def of(cls, fit: Fit) -> Self:
        features, area = list(_features(fit)), fit.noise_area[:, None]
        sums = np.stack(
            [
                surroundings.cut_sums(
                    fit.scene.field, f.plane, f.along, fit.weights, fit.labels, fit.k, _BINS
                )
                for f in features
            ],
            axis=1,
        )
        floor = np.array([f.floor for f in features])[..., None]
        whole, rest = sums[..., -1:], sums[..., -1:] - sums
        gain = _surprise(whole, floor) - _surprise(sums, floor) - _surprise(rest, floor)
        gain[(sums[0] < 1e-6) | (rest[0] < 1e-6)] = -np.inf
        # Labels cost their border where they keep together, and their entropy where they scatter.
        entropy = _times_log(whole[0]) - _times_log(sums[0]) - _times_log(rest[0])
        lesser, sides = np.minimum(sums[0], rest[0]), 2 * len(fit.scene.field.lattice.shape)
        scatter = sums[3] / (sides * np.maximum(lesser, 1))
        tolls = np.array([f.toll for f in features])[:, None, None]
        cost = np.clip(tolls * price(fit, area, sums[3]), scatter**2 * entropy, entropy)
        cost += price(fit, area, 0)
        return cls(fit, [f.plane for f in features], gain, cost, lesser / whole[0])

    def worthwhile(self, most: int) -> Array | None:
        """Return labels with the best cut made in each class that has one worth its cost."""
        worth = self.gain - self.cost
        best = worth.max(axis=(0, 2))
        classes = np.argsort(-best, kind="stable")[: min(np.count_nonzero(best > 0), most)]
        return self._apply(worth, classes) if len(classes) else None

    def forced(self) -> Iterator[Array]:
        """Yield labels with one more class, as coherent as can be had, the best first."""
        worth = np.where(self.lesser > _LEAST_FORCED, self.gain - _FORCED_TOLL * self.cost, -np.inf)
        worth[0] -= self.cost[0]  # the raw values are the last resort
        best = worth.max(axis=(0, 2))
        for old in np.argsort(-best, kind="stable")[: np.count_nonzero(best > -np.inf)]:
            yield self._apply(worth, np.array([old]))

    def _apply(self, worth: Array, classes: Array) -> Array:
        labels = self.fit.labels.copy()
        for new, old in enumerate(classes.tolist(), self.fit.k + 1):
            feature, cut = divmod(int(worth[:, old].argmax()), _BINS)
            above = self.planes[feature] + np.float32(_BINS // 2) >= cut + 1
            labels += (above & (labels == old + 1)) * np.uint16(new - old - 1)
        return labels


def _times_log(count: Array) -> Array:
    return np.asarray(count * np.log(np.maximum(count, 1e-30)))


def _surprise(sums: Array, floor: Array) -> Array:
    """Return minus the log likelihood of a normal class with these sums, up to a constant."""
    count = np.maximum(sums[0], 1e-9)
    variance = np.maximum(sums[2] / count - (sums[1] / count) ** 2, 0) + floor
    return np.asarray(count * np.log(variance) / 2)


def _features(fit: Fit) -> Iterator[_Feature]:
    field, labels, g = fit.scene.field, fit.labels, fit.gaussians
    negligible = np.diag(ROUNDING_VARIANCE * g.step**2) + fit.scene.sharing / 2 * fit.pooled(g)
    smooth, along, done = field.values, None, 0
    for passes in PASSES:
        if passes:
            smooth, done = surroundings.smoothed(field, smooth, labels, passes - done), passes
        plane, axes = _widest(fit, smooth)
        if along is None or len(smooth) > 1:
            along = surroundings.project(field, field.values, labels, axes, g.means)
        floor = np.einsum("kc,cd,kd->k", axes, negligible, axes)
        yield _Feature(plane, along, floor, _SMOOTH_TOLL if passes else _RAW_TOLL)
        if not passes:
            spread = surroundings.smoothed(field, np.abs(along)[None], labels, _SPREAD_PASSES)
            yield _Feature(_widest(fit, spread)[0], along, floor, _SMOOTH_TOLL)


def _widest(fit: Fit, planes: Array) -> tuple[Array, Array]:
    """Return each pixel's place in bins along its class's first principal axis, and the axes."""
    step = fit.gaussians.step[: len(planes)]
    g = Gaussians.from_sums(*tally(planes, fit.labels, fit.k, fit.weights)[:2], step)
    variances, axes = np.linalg.eigh(g.covariances)
    gains = _BINS_PER_DEVIATION / np.sqrt(variances[:, -1:].clip(0) + (step**2).sum() / 1000)
    axes = axes[..., -1]
    return surroundings.project(fit.scene.field, planes, fit.labels, axes * gains, g.means), axes
