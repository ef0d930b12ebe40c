"""A labelling of a scene, the classes estimated from it, and the sweeps that improve both."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from plic_cli.engine import surroundings
from plic_cli.engine.field import NONE, averages, certain, tally
from plic_cli.engine.gaussians import ROUNDING_VARIANCE, Gaussians
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.local import REACH
from plic_cli.engine.surroundings import Borders
from plic_cli.methods import scoring
from plic_cli.methods.default.scene import LABEL_SHARING, Scene
from plic_cli.types import Array, Score

SEARCH_PULL = 7
"""Phi times the neighbours' weight while searching: firm, or weak classes dissolve into noise."""
SMOOTHING = 0.6
"""Mean field does best at this share of the phi that the labels' pseudolikelihood gives."""
MOST_PULL = 10
"""More would erase thin structures that the values show plainly."""
ALIKE = 2
"""Classes whose variances are within this factor of the pooled ones share a covariance."""
BROAD = 0.07
"""Up to this mean thinness, regions are broad enough to bear the search's pull."""
FINE = 0.11
"""From this mean thinness on, most pixels are near a border, so borders get no special care."""
TOGETHER = 0.2
"""The share of like neighbours below which pixels are scattered. A thin line has a quarter."""
LEAST_PIXELS = 8
_BORDER_WEIGHT = np.float32(0.01)  # so that a class with no inside can still be estimated
_TIGHT = 0.01  # of the widest class's variance: a class that may be a spike
_SWEEPS = 2
_PHI_RUNS = 64


@dataclass(frozen=True, eq=False)
class Fit:
    scene: Scene
    labels: Array
    weights: Array
    """How much each pixel says about its class: little on a border, where classes mix."""
    gaussians: Gaussians
    sizes: Array

    @classmethod
    def of(cls, scene: Scene, labels: Array) -> Self:
        """Estimate the classes from labels. One with next to no pixels joins the nearest."""
        field, weights = scene.field, NONE
        if len(field.blur):
            weights = np.square(np.square(surroundings.purity(field, labels))) + _BORDER_WEIGHT
        origins, sums, sizes = tally(field.values, labels, int(labels.max()), weights)
        gaussians = Gaussians.from_sums(origins, sums, field.scaling.step)
        least = min(LEAST_PIXELS, field.count // LEAST_PIXELS**2 + 1, sizes.max())
        kept = sizes >= (1 if gaussians.points.all() else least)
        if kept.all():
            return cls(scene, labels, weights, gaussians, sizes)._with_spikes()
        nearest = ((gaussians.means[:, None] - gaussians.means[kept]) ** 2).sum(-1).argmin(axis=1)
        numbers = np.where(kept, kept.cumsum(), 1 + nearest)
        return cls.of(scene, np.append(0, numbers).astype(np.uint16).take(labels))

    def _with_spikes(self) -> Self:
        """Make a point mass of each class that has one value everywhere but on its border."""
        g = self.gaussians
        spreads = np.trace(g.covariances, axis1=1, axis2=2)
        if not len(self.weights) or not (~g.points & (spreads < _TIGHT * spreads.max())).any():
            return self
        inside = (self.weights > 1).astype(np.float32)
        cores = self.scene.field.gaussians(self.labels, self.k, inside)
        spikes = cores.points & (cores.counts > self.sizes / 2)
        means = np.where(spikes[:, None], cores.means, g.means)
        covariances = g.covariances * ~spikes[:, None, None]
        return replace(self, gaussians=replace(g, means=means, covariances=covariances))

    def settled(self, rounds: int, phi: float | None = None) -> "Fit":
        """Alternate mean-field sweeps with estimating the classes. Classes may vanish."""
        field, fit, beliefs = self.scene.field, self, NONE
        phi = SEARCH_PULL / field.lattice.total_weight if phi is None else phi
        for _ in range(rounds if self.k > 1 else 0):
            if len(beliefs) != fit.k:
                beliefs = certain(fit.labels, fit.k)
            labels, densities = fit.labels.copy(), field.log_densities(fit.densities.classes)
            for _ in range(_SWEEPS):
                field.mean_field(densities, beliefs, labels, phi)
            fit = Fit.of(self.scene, labels)
        return fit

    def score(self, phi: float) -> Score:
        field = self.scene.field
        gaussians = field.gaussians(self.labels, self.k)
        return scoring.score(field, self.labels, field.valid, gaussians, phi)

    @property
    def k(self) -> int:
        return len(self.gaussians)

    def pooled(self, gaussians: Gaussians) -> Array:
        """Return the mean covariance of these classes, leaving out those of one value."""
        counts = gaussians.counts * ~self.gaussians.points
        return np.tensordot(counts / max(counts.sum(), 1e-30), gaussians.covariances, 1)

    def shrunk(self, gaussians: Gaussians, share: float) -> Array:
        return np.asarray((1 - share) * gaussians.covariances + share * self.pooled(gaussians))

    @cached_property
    def densities(self) -> Gaussians:
        """The classes as they are used for labelling."""
        g, covariances = self.gaussians, self.shrunk(self.gaussians, self.scene.sharing)
        pooled = self.pooled(g) + np.diag(ROUNDING_VARIANCE * g.step**2)
        ratios = np.linalg.eigvals(np.linalg.solve(pooled, g.covariances)).real
        alike = ((ratios > 1 / ALIKE) & (ratios < ALIKE)).all(axis=1)
        if alike.any():
            covariances[alike] = np.average(covariances[alike], 0, g.counts[alike])
        covariances[g.points] = 0
        return replace(g, covariances=covariances)

    @cached_property
    def best_phi(self) -> float:
        """The phi at which the labels' pseudolikelihood peaks."""
        field = self.scene.field
        runs = field.runs[:: len(field.runs) // _PHI_RUNS | 1].copy()
        start = SEARCH_PULL / SMOOTHING / field.lattice.total_weight
        return field.phi(self.labels, self.k, field.valid, start, runs)

    @cached_property
    def plic(self) -> float:
        return self.score(self.phi).plic or 0

    @property
    def phi(self) -> float:
        """The phi to label with. Among broad regions, specks of noise must not talk it down."""
        weight = self.scene.field.lattice.total_weight
        least = np.interp(self.mean_thinness, (BROAD, FINE), (SEARCH_PULL, 0))
        return float(np.clip(SMOOTHING * self.best_phi, least / weight, MOST_PULL / weight))

    @cached_property
    def mean_thinness(self) -> float:
        return float(self.thinness @ self.sizes / self.sizes.sum())

    @property
    def is_fine(self) -> bool:
        return self.mean_thinness > FINE

    def for_labelling(self, lattice: Lattice) -> "Fit":
        """Return the fit on a lattice, with plain densities if it is fine or free of noise."""
        field = replace(self.scene.field, lattice=lattice)
        if self.is_fine or self.gaussians.points.all():
            field = replace(field, blur=NONE)
        return Fit.of(Scene(field, LABEL_SHARING), self.labels)

    @cached_property
    def borders(self) -> Borders:
        return Borders.of(self.scene.field, self.labels, self.k)

    @cached_property
    def thinness(self) -> Array:
        """For each class, the share of its pixels' sides that face another class."""
        sides = 2 * (1 / self.scene.field.lattice.stretch).sum()
        return np.asarray(self.borders.lengths.sum(axis=1) / self.sizes / sides)

    @cached_property
    def togetherness(self) -> Array:
        """For each class, the share of its pixels' neighbours that do not contradict it."""
        return averages(surroundings.purity(self.scene.field, self.labels), self.labels, self.k)

    @cached_property
    def noise_area(self) -> Array:
        """For each class, how many pixels of a plane are worth one independent value."""
        ratio = np.exp(averages(self.scene.roughness, self.labels, self.k, self.weights))
        # Edges lower the ratio a little even where the noise is white.
        correlation = np.clip(1 - 1.1 * ratio, 0, 0.9)
        lags = np.arange(1, REACH + 1)[:, None]
        return np.asarray((1 + 2 * (correlation ** (lags**2)).sum(axis=0)) ** 2)
