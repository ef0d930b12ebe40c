import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from plic_cli.engine import rows
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.moments import channel_moments
from tests import naive
from tests.cases import CASES, Case, K

PHI = 0.37


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return Case.of(*request.param)


def test_class_sums(case):
    ours = case.observed.gaussians(case.flat, K)
    counts, means, covariances = naive.moments(case.values, case.labels, K)
    assert_allclose(ours.counts, counts, rtol=1e-6)
    assert_allclose(ours.means, means, rtol=1e-6)
    assert_allclose(ours.covariances, covariances, atol=1e-6)


def test_channel_moments_ignore_what_invalid_pixels_hold(case):
    values = np.where(case.valid[..., None], case.values + 1e9, np.nan)
    counts, means, deviations = channel_moments(values, case.labels, K)
    expected = naive.moments(case.values, case.labels, K)
    assert np.array_equal(counts, expected[0])
    assert_allclose(means - 1e9, expected[1], atol=1e-5)
    assert_allclose(deviations**2, expected[2].diagonal(axis1=1, axis2=2), atol=1e-5)


def test_log_densities(case):
    ours = case.pixels(case.observed.log_densities(case.gaussians.classes))
    assert_allclose(ours, case.densities[case.valid], atol=1e-4)


def test_a_point_mass_has_one_level_and_other_variances_have_a_floor():
    step = np.array([0.25])
    gaussians = Gaussians(np.ones(2), np.zeros((2, 1)), np.array([[[0]], [[1e-6]]]), step)
    values, out = np.zeros((1, 256), np.float32), np.empty((2, 256), np.float32)
    values[0, 1] = step[0]
    rows.log_densities(values, np.zeros(1, np.uint64), gaussians.classes, out)
    assert_allclose(np.exp(out[0, :2]), [1 / step[0], 0], rtol=1e-6)
    floored = norm.logpdf(values[0, :2], scale=step[0] / 12**0.5)
    assert_allclose(np.diff(out[1, :2]), np.diff(floored), rtol=1e-5)
    assert 0.99 < np.exp(out[1, 0] - out[0, 0]) <= 1  # no level is more than certain


def test_icm_sweep_updates_in_place_and_keeps_its_sums(case):
    observed, flat = case.observed, case.flat.copy()
    sums = observed.sums(flat, K)
    changes = observed.icm(flat, case.gaussians.classes, PHI, sums)
    expected = naive.icm_sweep(case.densities, case.labels, PHI, case.around)
    assert np.array_equal(flat, observed.lattice.flatten(expected, np.uint16))
    assert changes == np.count_nonzero(expected != case.labels) > 0
    kept = Gaussians.from_sums(*sums, observed.scaling.step)
    theirs = naive.moments(case.values, expected, K)
    for ours, each in zip((kept.counts, kept.means, kept.covariances), theirs, strict=True):
        assert_allclose(ours, each, atol=1e-6)


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_an_icm_sweep_never_raises_the_energy(seed):
    case, rng = Case.of(*CASES[seed], seed), np.random.default_rng(seed)
    observed, densities, phi = case.observed, case.densities, rng.uniform(0.05, 2)
    flat = (rng.integers(1, K + 1, observed.valid.shape) * observed.valid).astype(np.uint16)
    energies = []
    for _ in range(8):
        energies.append(naive.energy(densities, observed.lattice.view(flat), phi, case.around))
        observed.icm(flat, case.gaussians.classes, phi, observed.sums(flat, K))
    assert energies[1] < energies[0]
    assert np.diff(energies).max() < 1e-4


def test_mean_field_sweep(case):
    observed, flat = case.observed, case.flat.copy()
    given = np.random.default_rng(0).dirichlet(np.ones(K), flat.size).T * observed.valid
    beliefs, updated = given.astype("f4", "C"), np.zeros(given.shape, np.float32)
    densities = observed.log_densities(case.gaussians.classes)
    _, changes = rows.mean_field_sweep(
        densities, observed.mass, observed.runs, *observed.couplings(PHI), beliefs, updated, flat
    )
    coupling = PHI * naive.support(np.moveaxis(observed.lattice.view(given), 0, -1), case.around)
    expected = softmax(case.densities + coupling, axis=-1)[case.valid]
    assert_allclose(case.pixels(updated), expected, atol=2e-5)
    assert np.array_equal(case.pixels(flat), expected.argmax(axis=1) + 1)
    assert changes == np.count_nonzero(flat != case.flat)
    assert not updated[:, ~observed.valid].any()


def test_only_a_steady_slope_has_a_rise():
    row = np.array([[0, 0, 0, 2, 5, 9, 9, 9, 0, 0, 7, 0, 0.0]])
    rises = np.sqrt(naive.squared_rise(row[..., None], row > -1, [1]))
    assert rises.tolist() == [[0, 0, 0, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0]]


def test_logs_and_softmax(case):
    values = np.exp(np.random.default_rng(0).uniform(-60, 60, (2, 999))).astype("f4")
    expected = 3 * np.log(np.maximum(values, 1e-9))
    rows.take_logs(values, np.float32(1e-9), np.float32(3))
    assert_allclose(values, expected, rtol=1e-6, atol=1e-5)
    planes = case.observed.log_densities(case.gaussians.classes)
    case.observed.softmax(planes, planes)
    assert_allclose(case.pixels(planes), softmax(case.densities[case.valid], axis=1), atol=2e-5)


def test_posteriors(case):
    ours = case.pixels(case.observed.posteriors(case.flat, case.gaussians.classes, PHI))
    joint = case.densities + naive.log_prior(case.labels, K, PHI, case.around)
    assert_allclose(ours, softmax(joint, axis=-1)[case.valid], atol=2e-5)


@pytest.mark.parametrize("phi", [0, PHI, 5])
def test_log_pseudolikelihood(case, phi):
    scored = case.observed.lattice.interior(case.observed.valid)
    inside = naive.interior(case.valid, case.around)
    expected = naive.log_pseudolikelihood(case.densities, case.labels, phi, case.around, inside)
    ours = case.observed.log_pseudolikelihood(case.flat, scored, case.gaussians, phi)
    assert ours == pytest.approx(expected, rel=2e-6)


def test_log_likelihood(case):
    shares = naive.one_hot(case.labels, K)[case.valid].mean(axis=0)
    expected = logsumexp(case.densities[case.valid], axis=1, b=shares).sum()
    assert case.observed.log_likelihood(case.gaussians) == pytest.approx(expected, rel=2e-6)


def test_phi_derivatives(case):
    observed, h = case.observed, 1e-3
    ours = rows.phi_derivatives(
        case.flat, observed.valid, observed.runs, *observed.couplings(PHI), K
    )
    below, at, above = (
        naive.label_log_pseudolikelihood(case.labels, K, PHI * f, case.around, case.valid)
        for f in (1 - h, 1, 1 + h)
    )
    expected = (above - below) / (2 * h), (2 * at - above - below) / h**2
    assert ours == pytest.approx(expected, abs=5e-3)


def test_phi_is_the_maximum_from_any_start(case):
    expected = naive.best_phi(case.labels, K, case.around, case.valid)
    for start in (0, 0.1, 1, 50):
        ours = case.observed.phi(case.flat, K, case.observed.valid, start)
        assert ours == pytest.approx(expected, abs=5e-4)


def test_phi_stays_between_zero_and_its_cap():
    observed = Case.of(8, 1, False).observed
    y, x = np.indices(observed.lattice.shape)
    halves, stripes = (observed.lattice.flatten(1 + g, np.uint16) for g in (x > 15, y % 2))
    assert observed.phi(halves, 2, observed.valid) == pytest.approx(5)
    assert observed.phi(stripes, 2, observed.valid) == 0
