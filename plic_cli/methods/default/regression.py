"""Least squares for a smooth field that every class follows, each in proportion to its level."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plic_cli.engine.gaussians import invertible
from plic_cli.types import Array

_ROUNDS = 3  # of fitting the field and the classes' response to it in turn
_RICHER = (
    1.5  # times BIC's charge, for further terms: a richer field passes more easily for anatomy
)


class Solution(NamedTuple):
    explained: float
    """In squared deviations, summed over the pixels."""
    terms: Array
    shift: Array
    gain: float
    charge: float
    """What each term could explain by chance, by BIC."""


@dataclass(frozen=True, eq=False)
class Regression:
    """Pixels' terms and values, less their group's level, and each class's normal equations."""

    labels: Array
    zones: Array
    weights: Array
    basis: Array
    values: Array
    means: Array
    area: float

    @cached_property
    def counts(self) -> Array:
        return np.maximum(np.bincount(self.labels, self.weights, len(self.means)), 1e-30)

    @cached_property
    def products(self) -> Array:
        columns = np.vstack([self.values, self.basis]) * np.sqrt(self.weights)
        members = (columns[:, self.labels == c] for c in range(len(self.means)))
        return np.array([own @ own.T for own in members])

    @cached_property
    def precisions(self) -> Array:
        planes = len(self.values)
        scatter = self.products[:, :planes, :planes]
        pooled = scatter.sum(axis=0) / self.counts.sum() + 1e-12 * np.eye(planes)
        return np.linalg.inv(invertible(scatter / self.counts[:, None, None] + pooled) / 2)

    def solve(self, terms: int, *, with_gain: bool) -> Solution:
        """Fit the field and the classes' response to it in turn."""
        k, planes = self.means.shape
        used = slice(planes, planes + terms)
        gram, cross = self.products[:, used, used], self.products[:, used, :planes]
        centre = np.average(self.means, 0, self.counts)
        design = np.zeros((k, planes, planes + 1))
        design[..., :-1], design[..., -1] = np.eye(planes), with_gain * (self.means - centre)
        weighted = design.mT @ self.precisions
        response = np.tile(np.linalg.svd(cross.sum(axis=0))[2][0], (k, 1))
        for _ in range(_ROUNDS if with_gain or planes > 1 else 1):
            pull = np.einsum("kcd,kd->kc", self.precisions, response)
            stiffness = np.einsum("kc,kc,kpq->pq", pull, response, gram)
            field = np.linalg.lstsq(stiffness, np.einsum("kpc,kc->p", cross, pull))[0]
            right = np.einsum("kac,kc->a", weighted, field @ cross)
            stiffness = np.einsum("k,kab->ab", field @ gram @ field, weighted @ design)
            both = np.linalg.lstsq(stiffness, right)[0]
            response = design @ both
        charge = max(self.area, self._unevenness(field, response)) * np.log(len(self.labels))
        shift, gain = both[:-1] - both[-1] * centre, float(both[-1])
        return Solution(float(both @ right), field, shift, gain, charge)

    def _unevenness(self, field: Array, response: Array) -> float:
        """Return the variance that is left between zones, over what independent pixels would leave.

        It says how far a few large objects could pass for a field.
        """
        pull = np.einsum("kcd,kd->kc", self.precisions, response)
        sizes = np.sqrt((pull * response).sum(axis=1)) + 1e-30
        left = np.einsum("nc,cn->n", (pull / sizes[:, None])[self.labels], self.values)
        left -= sizes[self.labels] * (field @ self.basis[: len(field)])
        return float((np.bincount(self.zones, self.weights * left) ** 2).sum() / self.counts.sum())


def stiffest(regression: Regression, sizes: list[int]) -> Solution:
    """Return the simplest field that no richer one clearly beats."""
    best, *suppler = (regression.solve(terms, with_gain=False) for terms in sizes)
    for rival in suppler:
        if rival.explained - best.explained > _RICHER * rival.charge * (
            len(rival.terms) - len(best.terms)
        ):
            best = rival
    return best


def centred(rows: Array, groups: Array, weights: Array) -> Array:
    levels = np.array([np.bincount(groups, weights * row) for row in rows])
    return np.asarray(rows - (levels / np.maximum(np.bincount(groups, weights), 1e-30))[:, groups])
