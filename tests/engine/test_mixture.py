from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

from plic_cli.engine import mixture
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Image
from tests.cases import CASES, Case, K, bands


def field_of(values):
    image = Image(np.atleast_3d(values))
    return Observed.of(image, Scaling.of(image), Lattice(image.shape, None, 8))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("channels", "tolerance"), [(1, 2e-3), (3, 1e-4)])
def test_em_takes_the_same_steps_as_scikit_learn(channels, tolerance):
    """Grey values are binned first, which costs a little accuracy."""
    case, rounds = Case.of(8, channels, True), 6
    start = case.gaussians
    theirs = GaussianMixture(
        K,
        tol=0,
        reg_covar=0,
        max_iter=rounds,
        init_params="random",
        weights_init=start.counts / start.counts.sum(),
        means_init=start.means,
        precisions_init=np.linalg.inv(start.covariances),
    ).fit(case.values[case.valid])
    likelihood, ours = mixture.improve(mixture.Points.of(case.observed), start, rounds + 1)
    assert_allclose(ours.counts / ours.counts.sum(), theirs.weights_, atol=tolerance)
    assert_allclose(ours.means, theirs.means_, atol=tolerance)
    assert_allclose(ours.covariances, theirs.covariances_, atol=tolerance)
    assert likelihood == pytest.approx(theirs.score(case.values[case.valid]), abs=tolerance)


@pytest.mark.parametrize(
    "means", [(0, 4, 9), (0, 3, 6, 30), [(0, 0, 0), (4, 0, 1), (0, 5, 2)]], ids=str
)
def test_the_fit_is_as_likely_as_scikit_learns_best(means):
    values, _ = bands(means, (80, 120))
    observed, pixels = field_of(values), values.reshape(80 * 120, -1)
    ours = observed.log_likelihood(mixture.fit(mixture.Points.of(observed), len(means))) / len(
        pixels
    )
    theirs = GaussianMixture(len(means), tol=1e-5, n_init=2, random_state=0).fit(pixels)
    assert ours == pytest.approx(theirs.score(pixels), abs=0.01)


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_em_never_lowers_the_likelihood(seed):
    points, k = mixture.Points.of(Case.of(*CASES[seed], seed).observed), 2 + seed % 4
    start = points.partition(np.random.default_rng(seed).integers(0, k, len(points.mass)), k)
    likelihoods = [each for each, _ in islice(mixture.climb(points, start), 60)]
    assert likelihoods[-1] > likelihoods[0]
    assert np.diff(likelihoods).min() > -1e-6


@pytest.mark.parametrize("decimals", [0, 6])
def test_a_histogram_keeps_the_count_and_the_mean(decimals):
    observed = field_of(bands((0, 50), noise=9)[0].round(decimals))
    points = mixture.Points.of(observed)
    assert points.mass.sum() == observed.count
    mean = np.average(points.values[0], weights=points.mass)
    assert mean == pytest.approx(observed.values[0, observed.valid].mean(), abs=1e-6)


@pytest.mark.parametrize("decimals", [0, 6])
def test_a_spike_within_the_noise_gets_a_class_of_its_own(decimals):
    values = bands((100, 160), noise=10)[0].round(decimals)
    values[:10] = 105
    fit = mixture.fit(mixture.Points.of(field_of(values)), 3)
    narrow = fit.covariances[:, 0, 0] < fit.step**2 / 100
    assert fit.counts[narrow] == pytest.approx([values[:10].size], rel=0.05)
