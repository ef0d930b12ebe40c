"""The observed image as the kernels see it, and the steps of the hidden Potts model on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from plic_cli.engine import rows
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import RUN, Lattice
from plic_cli.engine.picking import every_few
from plic_cli.engine.rows import Classes
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Array, Image

GREATEST_COUPLING = 40
"""Phi times the neighbours' total weight stops here: on unanimous labels it has no maximum."""
SLAB = 1 << 19
"""Values converted at a time: few, to keep wide copies small, but a grey block goes at once."""
_PHI_TOLERANCE = 1e-4
NO_COUPLING = np.zeros(0, np.uint64), np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Observed:
    """Flat planes of scaled values. Their hidden labels are flat too: uint16, 0 where invalid."""

    lattice: Lattice
    values: Array
    valid: Array
    scaling: Scaling

    @classmethod
    def of(cls, image: Image, scaling: Scaling, lattice: Lattice) -> Self:
        valid = lattice.flatten(True if image.valid is None else image.valid, bool)
        values = np.zeros((scaling.planes, lattice.size), np.float32)
        depth = max(1, SLAB // image.values[0].size)
        for start in range(0, len(image.values), depth):
            slab = slice(start, start + depth)
            planes = scaling.apply(np.ascontiguousarray(image.values[slab]))
            where = True if image.valid is None else image.valid[slab]
            np.copyto(lattice.view(values)[:, slab], planes, where=where)
        return cls(lattice, values, valid, scaling)

    @cached_property
    def runs(self) -> Array:
        return self.lattice.runs(self.valid)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.valid))

    @cached_property
    def mass(self) -> Array:
        return self.valid.astype(np.float32)

    def thinned(self, count: int) -> Self:
        """Return the image with only whole runs of about so many pixels valid, to score those."""
        if len(self.runs) < 2 * (count // RUN):
            return self
        pixels = every_few(self.runs, count // RUN).astype(int)[:, None] + np.arange(RUN)
        valid = np.zeros_like(self.valid)
        valid[pixels] = self.valid[pixels]
        return replace(self, valid=valid)

    def couplings(self, phi: float) -> tuple[Array, Array]:
        """Return the steps to the neighbours and each one's weight times phi, by rising weight."""
        if phi == 0:
            return NO_COUPLING
        steps, weights = self.lattice.by_weight
        return steps, weights * np.float32(phi)

    def sums(self, labels: Array, k: int) -> tuple[Array, Array]:
        """Return the origins and sums that `Gaussians.from_sums` reads."""
        return tally(self.values, labels, k)

    def gaussians(self, labels: Array, k: int) -> Gaussians:
        """Return the classes' maximum-likelihood densities."""
        return Gaussians.from_sums(*self.sums(labels, k), self.scaling.step)

    def phi(
        self,
        labels: Array,
        k: int,
        scored: Array,
        start: float = 1,
        runs: Array | None = None,
        most_coupling: float = GREATEST_COUPLING,
    ) -> float:
        """Return the phi at which the labels' pseudolikelihood (eq. 2) peaks."""
        runs = self.runs if runs is None else runs
        low, high = 0.0, most_coupling / self.lattice.total_weight
        phi = min(max(start, _PHI_TOLERANCE), high)
        ends = [_PHI_TOLERANCE, high]
        # Newton's method on a concave function, falling back on the ends and then on bisection.
        while True:
            slope, curvature = rows.phi_derivatives(labels, scored, runs, *self.couplings(phi), k)
            low, high = (phi, high) if slope >= 0 else (low, phi)
            if high <= _PHI_TOLERANCE:
                return 0.0
            guess = phi * (1 + slope / curvature) if curvature > 0 else np.inf
            if high - low < _PHI_TOLERANCE:
                return phi
            if abs(guess - phi) ** 2 < _PHI_TOLERANCE * phi**2:  # the error is the step squared
                return min(max(guess, low), high)
            if not low < guess < high:
                untried = [end for end in ends if low <= end <= high and end != phi]
                guess = untried[0 if slope < 0 else -1] if untried else (low + high) / 2
                ends = [end for end in ends if end != guess]
            phi = guess

    def log_pseudolikelihood(
        self, labels: Array, scored: Array, gaussians: Gaussians, phi: float
    ) -> float:
        """Return eq. 11 in the image's own units."""
        total = rows.log_pseudolikelihood(
            self.values, labels, scored, self.runs, *self.couplings(phi), gaussians.classes
        )
        return total + int(np.count_nonzero(scored)) * self.scaling.log_gain

    def log_likelihood(self, mixture: Gaussians) -> float:
        """Return eq. 14 in the image's own units."""
        total = rows.log_pseudolikelihood(
            self.values,
            np.zeros(0, np.uint16),
            self.valid,
            self.runs,
            *self.couplings(0),
            mixture.mixture,
        )
        # With no coupling, eq. 11 gives each class 1/K on top of its share.
        return total + self.count * (float(np.log(len(mixture))) + self.scaling.log_gain)

    def icm(
        self,
        labels: Array,
        classes: Classes,
        phi: float,
        sums: tuple[Array, Array],
        runs: Array | None = None,
    ) -> int:
        """Sweep once, updating the labels and their sums; return how many changed."""
        runs = self.runs if runs is None else runs
        return rows.icm_sweep(self.values, labels, runs, *self.couplings(phi), classes, *sums)

    def log_densities(self, classes: Classes) -> Array:
        """Return a plane for each class."""
        planes = np.empty((len(classes[0]), self.lattice.size), np.float32)
        rows.log_densities(self.values, self.runs, classes, planes)
        return planes

    def softmax(self, densities: Array, out: Array) -> None:
        """Turn log densities into each class's probability, with no regard to the neighbours."""
        labels = np.zeros(self.lattice.size, np.uint16)
        rows.mean_field_sweep(densities, self.mass, self.runs, *NO_COUPLING, densities, out, labels)

    def posteriors(self, labels: Array, classes: Classes, phi: float) -> Array:
        """Return each class's probability, given the pixel's value and its neighbours' labels."""
        planes, given = self.log_densities(classes), certain(labels, len(classes[0]))
        rows.mean_field_sweep(
            planes, self.mass, self.runs, *self.couplings(phi), given, planes, labels.copy()
        )
        planes[:, ~self.valid] = 0
        return planes


def tally(values: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Return each class's origin, and its sums about that."""
    origins, sums = np.zeros((k, len(values))), np.zeros((k, len(values) + 1, len(values) + 1))
    rows.class_sums(values, labels, origins, sums)
    return origins, sums


def certain(labels: Array, k: int) -> Array:
    """Return beliefs that put all of each pixel's probability on its label."""
    return np.asarray(labels == np.arange(1, k + 1, dtype=np.uint16)[:, None], np.float32)
