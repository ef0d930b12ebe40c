"""PLIC, MMIC and the posterior probability of each K, the same for every method."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plic_cli.engine import mixture
from plic_cli.engine.gaussians import Gaussians, parameter_count
from plic_cli.engine.lattice import RUN
from plic_cli.engine.observed import Observed
from plic_cli.types import Array, Score

TABLE_PIXELS = 1 << 13
"""What a model's classes are scored on. A partition of many small regions needs more."""
SCORED_PIXELS = 1 << 16
_EM_ROUNDS = 4  # from classes that already fit, more would barely move MMIC
_EM_TERMS = 1 << 21
_SCORED_TERMS = 1 << 23
"""Scoring weighs every class at every pixel, so thousands of regions get fewer pixels."""


def scored_part(observed: Observed, k: int) -> Observed:
    """Return the pixels that a partition into k regions is scored on."""
    return observed.thinned(min(max(_SCORED_TERMS // k, TABLE_PIXELS), SCORED_PIXELS))


def points(observed: Observed, k: int) -> mixture.Points:
    """Return the values that EM runs on. It weighs every class at each, as scoring does."""
    return mixture.Points.of(observed, min(max(_EM_TERMS // k, RUN), mixture.COLOUR_SAMPLE))


def score(
    observed: Observed, labels: Array, scored: Array, gaussians: Gaussians, phi: float
) -> Score:
    """Evaluate equations 11 and 12 over the `scored` pixels."""
    k, n = len(gaussians), int(np.count_nonzero(scored))
    d = parameter_count(k, observed.scaling.planes)
    log_pl = observed.log_pseudolikelihood(labels, scored, gaussians, phi)
    return Score(k, phi if k > 1 else None, log_pl, 2 * log_pl - d * math.log(n), n=n, d=d)


def marginal(points: mixture.Points, classes: Gaussians) -> Gaussians:
    """Return a mixture for MMIC where a method has none of its own: EM from its classes."""
    return mixture.improve(points, classes, _EM_ROUNDS)[1]


def mmic(observed: Observed, marginal: Gaussians) -> float:
    """Evaluate equation 15. The shares sum to 1, which leaves one parameter fewer than PLIC's."""
    d = parameter_count(len(marginal), observed.scaling.planes) - 1
    return 2 * observed.log_likelihood(marginal) - d * math.log(observed.count)


def conclude(table: Sequence[Score], k: int, criterion: str = "plic") -> tuple[Score, ...]:
    """Mark the row for `k` as chosen, and give the `ok` rows their posterior (equation 3)."""
    values = {row.k: getattr(row, criterion) for row in table if row.status == "ok"}
    best = max(values.values(), default=0)
    odds = {k: math.exp((value - best) / 2) for k, value in values.items()}
    posteriors = {k: share / sum(odds.values()) for k, share in odds.items()}
    return tuple(replace(row, posterior=posteriors.get(row.k), chosen=row.k == k) for row in table)
