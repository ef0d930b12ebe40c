import numpy as np
import pytest
from numpy.testing import assert_allclose

from plic_cli.engine.histogram import PLACES, Histogram, Profile
from plic_cli.model.survey import Survey
from plic_cli.types import Image
from tests.cases import bands


@pytest.mark.parametrize("channels", [1, 3])
def test_each_bin_describes_its_own_pixels(channels):
    values, _ = bands(np.outer([0, 5, 40], np.ones(channels)))
    survey = Survey.of(Image(values, np.random.default_rng(0).random(values.shape[:2]) < 0.9))
    observed, denoised = survey.observed, survey.denoised
    histogram, bins = Histogram.of(observed, denoised)
    assert np.array_equal(bins > 0, observed.valid)
    own, levels = bins[observed.valid] - 1, denoised.values[:, observed.valid]
    assert_allclose(histogram.count, np.bincount(own))
    assert_allclose(histogram.flat, np.bincount(own, denoised.flatness[observed.valid]), rtol=1e-5)
    for plane, means in zip(levels, histogram.level, strict=True):
        assert_allclose(means, np.bincount(own, plane) / histogram.count, atol=1e-6)
        assert (np.abs(plane - means[own]) <= 1.1 * histogram.width[own]).all()


def test_like_pixels_share_a_bin_however_many_bins_there_are():
    half = np.random.default_rng(0).normal(np.linspace(0, 400, 20_000)).reshape(100, 200)
    values = np.vstack([half, np.full((20, 200), np.nan), half])
    survey = Survey.of(Image(values[..., None], np.isfinite(values)))
    histogram, bins = Histogram.of(survey.observed, survey.denoised)
    bins = survey.observed.lattice.view(bins)
    assert len(histogram.bins) > 3000
    assert np.array_equal(bins[:100], bins[-100:])


def test_a_profile_matches_sums_and_densities_taken_one_cut_at_a_time():
    rng = np.random.default_rng(0)
    along = np.concatenate([rng.normal(0, 1, 3000), rng.normal(5, 1.3, 1500)])
    count, flat = rng.integers(1, 9, len(along)) * 1.0, rng.uniform(0.2, 1, len(along))
    profile = Profile.of(along, count, flat, np.full(len(along), 1e-6), 0.2, 0.8)
    grid = np.linspace(along.min(), along.max(), PLACES)
    for cut in range(25, 100, 6):
        upper = along > profile.place[cut]
        n, m = count[~upper].sum(), count[upper].sum()
        a, b = (np.average(along[side], weights=count[side]) for side in (~upper, upper))
        assert profile.scatter[cut] == pytest.approx(n * m / (n + m) * (b - a) ** 2)
        assert profile.fewest[cut] == min(n, m)
        a, b = (np.average(along[side], weights=flat[side]) for side in (~upper, upper))
        assert profile.gap[cut] == pytest.approx(b - a)
        root = np.sqrt(np.maximum(1 - np.abs(grid[:, None] - along) / (0.2 * (b - a)), 0) @ flat)
        peak = min(root[: cut + 1].max(), root[cut + 1 :].max())
        valley = 2 * np.log((peak - 0.8) / (root[cut : cut + 2].mean() + 0.8))
        assert profile.valley[cut] == pytest.approx(valley, abs=0.02)


def test_a_normal_histogram_has_no_valley_and_a_long_tail_has_a_dent():
    rng = np.random.default_rng(0)
    core, ones = rng.normal(size=20_000), np.ones(20_000)
    normal = Profile.of(core, ones, ones, ones / 100, 0.14, 0.8)
    core[:1000] = rng.exponential(10, 1000)
    tailed = Profile.of(core, ones, ones, ones / 100, 0.14, 0.8)
    assert normal.valley.max() <= 0
    assert normal.dent[normal.scatter.argmax()] < 0 < 1 < tailed.dent.max()
