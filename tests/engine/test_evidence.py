import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber
from scipy.stats import norm

from plic_cli.engine import evidence
from plic_cli.engine.evidence import BLUR, NAT, STRAY, STRONGEST, TAIL
from tests import naive
from tests.cases import CASES, Case, K


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return Case.of(*request.param)


def behind_the_best(densities, most):
    return np.maximum(densities - densities.max(axis=1, keepdims=True), -most)


def test_evidence_is_the_log_odds_against_the_best_class(case):
    densities = (
        np.random.default_rng(0).normal(0, 100, (K, case.observed.lattice.size)).astype("f4")
    )
    ours = case.pixels(evidence.of_densities(case.observed, densities)) / NAT
    assert_allclose(ours, behind_the_best(case.pixels(densities), STRONGEST), atol=0.6 / NAT)


def test_robust_densities_are_wider_on_slopes_and_have_long_tails(case):
    spacing = np.array(case.observed.lattice.spacing or [1] * case.labels.ndim)
    in_plane = np.flatnonzero(spacing < 1.5 * spacing.min())
    blur = BLUR * naive.squared_rise(case.values, case.valid, in_plane)
    _, means, covariances = naive.moments(case.values, case.labels, K)
    expected = np.empty((case.valid.sum(), K))
    for k in range(K):
        variances, axes = np.linalg.eigh(covariances[k])
        deviations = np.sqrt(np.maximum(variances, blur[case.valid, None]))
        z = (case.values[case.valid] - means[k]) @ axes / deviations
        expected[:, k] = (norm.logpdf(0, scale=deviations) - huber(TAIL, z)).sum(axis=1)
    ours = case.pixels(evidence.robust(case.observed, case.gaussians.classes)) / NAT
    assert_allclose(ours, behind_the_best(expected, STRAY), atol=1 / NAT)
