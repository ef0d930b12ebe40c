import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label
from sklearn.metrics import adjusted_rand_score

from plic_cli.engine.dirichlet.sites import Sites
from plic_cli.errors import ImageError, UsageError
from plic_cli.methods.dirichlet import parameters, texture_finish
from plic_cli.methods.dirichlet.parameters import Parameters
from plic_cli.pipeline import segment_image
from plic_cli.settings import DIRICHLET_METHODS, Settings
from plic_cli.types import Image
from tests.mosaics import mosaic

BANDS = np.repeat([[1, 2, 3, 1]], 60, axis=0).repeat([15, 17, 16, 16], axis=1)
"""Three classes in four regions."""


def noisy(means, seed=0):
    return means + np.random.default_rng(seed).normal(size=means.shape)


def run(values, valid=None, edges=None, colour=False, **settings):
    image = Image(values if colour else values[..., None], valid, edges=edges)
    return segment_image(image, Settings(**settings))


def ari(result, truth):
    return adjusted_rand_score(truth.ravel(), result.labels.ravel())


def expected(method, truth):
    return label(truth, connectivity=1) if method == "ddcrp" else truth


@pytest.mark.parametrize("method", DIRICHLET_METHODS)
@pytest.mark.parametrize("kind", ["grey", "colour", "masked", "volume"])
def test_defaults_find_the_classes_or_regions(method, kind):
    truth = BANDS.reshape(6, 10, -1) if kind == "volume" else BANDS.copy()
    values = noisy(4 * np.eye(4)[truth] if kind == "colour" else 4.0 * truth)
    if kind == "masked":
        truth[:21, 9:40], values[:21, 9:40] = 0, np.nan
    result = run(values, truth > 0, colour=kind == "colour", method=method)
    assert result.k == expected(method, truth).max()
    assert ari(result, expected(method, truth)) > 0.95
    assert np.array_equal(result.labels > 0, truth > 0)
    assert sum(result.sampled_k.values()) == pytest.approx(1)
    [chosen] = [row for row in result.table if row.chosen]
    assert chosen.k == result.k
    assert np.isfinite([chosen.plic, chosen.mmic, chosen.phi]).all()


@pytest.mark.parametrize("method", ["dp-mrf", "rddcrp"])
def test_classes_may_share_their_mean(method):
    truth = (BANDS > 1) + 1
    result = run(noisy(np.zeros(truth.shape)) * 4**truth, method=method)
    assert result.k == 2
    assert ari(result, truth) > 0.85


@pytest.mark.parametrize("method", DIRICHLET_METHODS)
@pytest.mark.parametrize("options", [{}, {"finish": False}, {"features": "texture"}])
def test_kmax_caps_k(method, options):
    assert 1 <= run(noisy(6.0 * BANDS), method=method, kmax=2, **options).k <= 2


@pytest.mark.parametrize("method", DIRICHLET_METHODS)
@pytest.mark.parametrize("options", [{}, {"preset": "published"}, {"features": "texture"}])
@pytest.mark.parametrize("shape", [(1, 9), (3, 3), (2, 3, 3)])
def test_tiny_images_are_labelled(method, options, shape):
    result = run(noisy(np.zeros(shape)), method=method, **options)
    assert set(result.labels.ravel()) == set(range(1, result.k + 1))


def test_without_the_finish_labels_are_the_sites_and_follow_the_seed():
    values = noisy(1.5 * BANDS)
    first, again, other = (
        run(values, method="dp", finish=False, mesh=4, seed=seed).labels for seed in (1, 1, 2)
    )
    assert np.array_equal(first, first[::4, ::4].repeat(4, 0).repeat(4, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_units_and_copied_channels_change_nothing():
    values = np.rint(20 * noisy(3.0 * BANDS))
    plain = run(values, method="dp-mrf", finish=False)
    copies = run(np.dstack([4 * values - 1000] * 3), colour=True, method="dp-mrf", finish=False)
    assert np.array_equal(plain.labels, copies.labels)


def test_k_rises_with_alpha_and_coherence_with_lambda():
    def published(**settings):
        return run(noisy(2.0 * BANDS), method="dp-mrf", preset="published", **settings)

    assert published(alpha=1e-11).k < published(alpha=10).k
    rough, smooth = (published(alpha=1, lambda_=coupling).labels for coupling in (0, 3))
    assert np.count_nonzero(np.diff(smooth)) < np.count_nonzero(np.diff(rough))


@pytest.mark.parametrize("finish", [None, False])
def test_no_region_reaches_across_an_edge(finish):
    edges = np.zeros((40, 40), bool)
    edges[:, 20] = True
    options = {"method": "ddcrp", "finish": finish, "link_distance": 2, "decay": "exponential"}
    labels = run(noisy(np.zeros(edges.shape)), edges=edges, **options).labels
    assert not set(labels[:, :20].ravel()) & set(labels[:, 21:].ravel())


def test_many_regions_get_wide_labels_and_stay_apart_past_kmax():
    valid = (np.indices((85, 85)) % 5 < 4).all(0)
    result = run(noisy(np.zeros(valid.shape)), valid, method="ddcrp", kmax=5)
    assert (result.k, result.labels.dtype) == (17 * 17, np.uint16)
    assert "289 separate pieces" in result.notes[-1]
    with pytest.raises(ImageError, match="too many for --probabilities"):
        run(noisy(np.zeros(valid.shape)), valid, method="ddcrp", probabilities=True)


@pytest.mark.parametrize(
    ("method", "names"),
    [
        ("dp-mrf", ["gravel"]),
        ("dp-mrf", ["coarse"]),
        ("dp-mrf", ["grass", "waves", "coarse"]),
        ("rddcrp", ["dots", "weave"]),
        ("ddcrp", ["fine", "streaks"]),
    ],
)
def test_textures_of_one_mean_and_deviation(method, names):
    picture, truth = mosaic(names, 200, np.random.default_rng(0))
    result = run(picture, method=method, features="texture")
    assert result.k == len(names)
    assert ari(result, truth) > 0.9


def test_textures_in_a_masked_colour_volume():
    truth = np.ones((24, 32, 64), int)
    truth[..., 33:] = 2
    noise = noisy(np.zeros(truth.shape))
    streaks = gaussian_filter(noise, (3, 0, 0))
    values = np.where(truth == 1, noise, streaks / streaks.std())[..., None] * [1, -1]
    truth[:, :9, 20:50], values[:, :9, 20:50] = 0, np.nan
    result = run(values, truth > 0, colour=True, method="dp-mrf", features="texture")
    assert result.k == 2
    assert ari(result, truth) > 0.9


def test_the_mesh_follows_the_spacing_and_widens_for_large_images(monkeypatch):
    image = Image(np.zeros((10, 40, 40, 1)), spacing=(5.0, 1.0, 1.0))
    assert (parameters.by_axis(image, 2, 1), parameters.by_axis(image, 2, 0)) == (
        (1, 2, 2),
        (0, 2, 2),
    )
    monkeypatch.setitem(parameters.MOST_SITES, "intensity", 500)
    wide, given = (Parameters.of(image, Settings(method="dp", mesh=mesh), 1) for mesh in (None, 1))
    assert (wide.mesh, wide.radius, given.mesh) == (6, 3, 1)


@pytest.mark.parametrize(
    ("decay", "weights"),
    [("window", [1, 1]), ("exponential", np.exp([-0.5, -1])), ("logistic", [0.7310586, 0.5])],
)
def test_decay_functions(decay, weights):
    assert Parameters(decay=decay, decay_scale=2, link_distance=2).link_weights == pytest.approx(
        weights
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": 1}, "--alpha needs --method dp or"),
        ({"finish": False}, "--no-finish needs"),
        ({"method": "dp", "lambda_": 1}, "--lambda needs --method dp-mrf"),
        ({"method": "dp-mrf", "link_distance": 2}, "--link-distance needs"),
        ({"method": "dp", "alpha": 0}, "--alpha must be"),
        ({"method": "dp", "beta": float("nan")}, "--beta must be"),
        ({"method": "dp", "kmin": 2}, "infers K"),
        ({"method": "ddcrp", "decay_scale": 2}, "needs --decay"),
        ({"method": "dp", "preset": "published", "features": "texture"}, "its own features"),
    ],
)
def test_settings_that_would_be_ignored_or_make_no_sense_are_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        Settings(**settings)


def test_slabs_leave_no_seams_in_texture_labels(monkeypatch):
    sites = Sites.cover(np.ones((50, 21), bool), (4, 3))
    scores = np.random.default_rng(0).random((3, *sites.present.shape), np.float32)
    whole = texture_finish._best_by_pixel(sites, scores)
    monkeypatch.setattr(texture_finish, "SLAB", 200)
    assert np.array_equal(texture_finish._best_by_pixel(sites, scores), whole)


@pytest.mark.parametrize("method", ["ddcrp", "rddcrp"])
def test_the_finish_needs_no_long_chain(method):
    truth = np.add.outer(np.arange(96) // 48, np.arange(96) // 32)
    picture = 3 * truth + np.random.default_rng(0).normal(size=truth.shape)
    short, long = (run(picture, method=method, sweeps=sweeps) for sweeps in (None, 60))
    assert short.k == long.k >= 4
    assert np.mean(short.labels == long.labels) > 0.99


def test_a_thousand_regions_are_scored_on_fewer_pixels():
    squares = np.add.outer(np.arange(256) // 8, np.arange(256) // 8) % 2
    picture = 20 * squares + np.random.default_rng(0).normal(size=squares.shape)
    result = run(picture, method="ddcrp")
    assert result.k == 1024
    assert 4096 < result.table[0].n < picture.size / 4
