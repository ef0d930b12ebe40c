import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from plic_cli import segment
from plic_cli.methods import classic
from plic_cli.simulate.potts import scrambled_bands, two_bands
from plic_cli.types import Score
from tests import naive
from tests.cases import CASES, Case, assert_sound, bands

PUBLISHED = ("classic", "mmic")


@pytest.mark.parametrize("seed", range(3))
def test_plic_tells_the_two_bands_from_their_scrambled_copy(seed):
    scene = two_bands(seed=seed)
    result = segment(scene.values, kmax=3, method="classic")
    scrambled = segment(scrambled_bands(seed=seed).values, kmax=3, method="classic")
    assert (result.k, scrambled.k) == (2, 1)
    assert np.mean(result.labels == scene.truth) > 0.95
    assert scrambled.phi is None
    assert result.table[0].mmic == pytest.approx(scrambled.table[0].mmic)


@pytest.mark.parametrize("variant", CASES, ids=str)
def test_a_fit_is_a_fixed_point_scored_by_the_papers_equations(variant):
    case, (neighbours, channels, _) = Case.of(*variant), variant
    values, k = 40 * case.values - 700, 2
    options = {"mask": case.valid, "spacing": case.observed.lattice.spacing, "probabilities": True}
    result = segment(values, k, method="classic", channel_axis=-1, neighbours=neighbours, **options)
    (row,), labels = result.table, result.labels
    scored = naive.interior(case.valid, case.around)
    if scored.sum() < case.valid.sum() / 4:
        scored = case.valid
    densities = naive.log_densities(values, *naive.moments(values, labels, k)[1:])
    log_pl = naive.log_pseudolikelihood(densities, labels, row.phi, case.around, scored)
    assert (row.n, row.d) == (scored.sum(), {1: 3, 3: 10}[channels] * k)
    assert row.phi == pytest.approx(naive.best_phi(labels, k, case.around, scored), abs=1e-3)
    assert row.log_pl == pytest.approx(log_pl, rel=2e-6)
    assert row.plic == pytest.approx(2 * log_pl - row.d * np.log(row.n), rel=2e-6)
    assert np.array_equal(naive.icm_sweep(densities, labels, row.phi, case.around), labels)
    posterior = softmax(densities + naive.log_prior(labels, k, row.phi, case.around), axis=-1)
    assert_allclose(result.probabilities[:, case.valid].T, posterior[case.valid], atol=1e-4)
    assert_sound(result)


def test_one_class_is_scored_as_a_normal_sample():
    values, _ = bands((50,), noise=7)
    (row,) = segment(values, 1, method="classic").table
    densities = norm.logpdf(values, values.mean(), values.std())
    assert row.plic == pytest.approx(2 * densities[1:-1, 1:-1].sum() - 3 * np.log(38 * 46))
    assert row.mmic == pytest.approx(2 * densities.sum() - 2 * np.log(40 * 48))


@pytest.mark.parametrize("means", [(0, 5, 11), [(0, 0), (5, 1), (1, 6)]], ids=str)
def test_mmic_is_the_mixtures_bic_and_labels_by_its_components(means):
    values = np.atleast_3d(bands(means)[0])
    pixels = values.reshape(40 * 48, -1)
    result = segment(values, kmax=4, method="mmic", channel_axis=-1, probabilities=True)
    theirs = GaussianMixture(3, tol=1e-7, random_state=0).fit(pixels)
    assert result.k == 3
    assert result.table[2].mmic == pytest.approx(-theirs.bic(pixels), abs=0.1)
    expected = theirs.predict_proba(pixels)[:, np.argsort(theirs.means_.sum(axis=1))]
    assert_allclose(result.probabilities.reshape(3, -1).T, expected, atol=0.02)
    assert np.array_equal(result.probabilities.argmax(axis=0) + 1, result.labels)


@pytest.mark.parametrize(("method", "criterion"), [("classic", "plic"), ("mmic", "mmic")])
@pytest.mark.parametrize(
    ("scores", "chosen", "tried"),
    [
        ([1, 5, 4, 9, 2], 2, 3),
        ([5, 4, 6, 7, 8], 1, 2),
        ([1, 2, 2, 3, 4], 2, 3),
        ([1, 2, 3, 4, 5], 5, 5),
        ([1, 2, None, 8, 9], 2, 3),
    ],
)
def test_the_choice_is_the_first_local_maximum(
    monkeypatch, method, criterion, scores, chosen, tried
):
    real_fit = classic.fit_one

    def scripted(observed, scored, marginal, settings):
        fit, k = real_fit(observed, scored, marginal, settings), len(marginal)
        value = scores[k - 1]
        score = Score(k, status="empty") if value is None else Score(k, **{criterion: value})
        return classic.Fit(score, fit.labels, fit.gaussians, fit.classes, fit.phi)

    monkeypatch.setattr(classic, "fit_one", scripted)
    values, _ = bands((0, 10, 20, 30, 40))
    full = segment(values, kmax=5, method=method)
    short = segment(values, kmax=5, method=method, stop_early=True)
    assert full.k == short.k == chosen
    assert np.array_equal(full.labels, short.labels)
    assert [(row.k, row.chosen) for row in full.table] == [(k, k == chosen) for k in range(1, 6)]
    assert len(short.table) == tried
    posteriors = [row.posterior for row in full.table if row.status == "ok"]
    assert posteriors == pytest.approx(softmax([s / 2 for s in scores if s is not None]))


@pytest.mark.parametrize("method", PUBLISHED)
def test_empty_fits_have_rows_but_no_scores(method):
    values, truth = bands((3, 8, 9), noise=0)
    result = segment(values, kmax=5, method=method)
    assert np.array_equal(result.labels, truth)
    assert result.table[3:] == (Score(4, status="empty"), Score(5, status="empty"))


def test_probabilities_sum_to_one_when_a_given_k_cannot_be_filled():
    values, _ = bands((0,), (12, 12))
    result = segment(values, 4, method="classic", phi=5, probabilities=True)
    assert result.k < 4
    assert_sound(result)


def test_a_point_mass_has_the_density_of_one_grey_level():
    """Eight bits stretched to sixteen have levels 257 apart."""
    values = (257 * bands((7, 8, 11), noise=0)[0]).astype(np.uint16)
    (row,) = segment(values, 3, method="classic", phi=0).table
    assert row.log_pl == pytest.approx(row.n * np.log(1 / 3 / 257))


def test_a_given_phi_is_used():
    scene = two_bands()
    loose, firm = (segment(scene.values, 2, method="classic", phi=phi) for phi in (0, 1.5))
    assert (loose.phi, firm.phi) == (0, 1.5)
    assert np.mean(loose.labels == scene.truth) < 0.9 < np.mean(firm.labels == scene.truth)


def test_a_fit_that_runs_out_of_sweeps_says_so(monkeypatch):
    monkeypatch.setattr(classic, "MOST_ROUNDS", 1)
    assert "not converged" in segment(two_bands().values, 2, method="classic").notes[0]


def test_two_slices_are_scored_on_partial_neighbourhoods():
    values, truth = bands((0, 6), (2, 20, 20))
    result = segment(values, kmax=3, method="classic")
    assert np.array_equal(result.labels, truth)
    assert result.table[1].n == values.size
