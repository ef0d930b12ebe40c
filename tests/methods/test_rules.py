"""Each rule of the default has a scene that comes out right with it, and wrong without it."""

from importlib import import_module

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.metrics import adjusted_rand_score

from plic_cli import segment
from tests import scenes

SHAPE = (112, 128)
Y, X = np.indices(SHAPE)


def discs(*levels, radius=7):
    """Return a disc for each level on a background of 0, and each disc's label."""
    truth = np.zeros(SHAPE, int)
    for index, label in enumerate(levels):
        truth[np.hypot(Y - 16 - 26 * (index // 4), X - 18 - 30 * (index % 4)) < radius] = label
    return truth


def three_levels(rng):
    truth = scenes.patches(SHAPE, 3, rng)
    return scenes.normal(truth, rng, 2), truth


def six_levels(rng):
    truth = scenes.clouds(SHAPE, 6, rng, 6)
    return scenes.normal(truth, rng, 2), truth


def faint_discs(rng):
    truth = discs(1, 1, 1, 2, 2, 2)
    return scenes.normal(truth, rng, 1.5), truth


def dim_beside_bright(rng):
    truth = X * 3 // SHAPE[1]
    return rng.normal(np.take([100, 150, 40000], truth), np.take([5, 5, 2000], truth)), truth


def blurred_noise(rng):
    return gaussian_filter(rng.normal(size=SHAPE), 1), 0 * X


def few_photons(rng):
    truth = np.hypot(Y - 56, X - 64) < 34
    return rng.poisson(0.02 + 0.4 * truth), truth


def salted(rng):
    truth = scenes.patches(SHAPE, 3, rng)
    return scenes.salted(truth, rng), truth


def two_spreads(rng):
    truth = scenes.patches(SHAPE, 2, rng)
    return rng.normal(0, 1 + 3 * truth), truth


def far_padding(rng):
    truth = np.where(np.hypot(Y - 56, X - 64) > 56, 3, scenes.patches(SHAPE, 3, rng))
    return np.where(truth == 3, 1e6, scenes.normal(truth, rng)), truth


def blurred_edges(rng):
    truth = scenes.patches(SHAPE, 3, rng)
    return rng.normal(gaussian_filter(12.0 * truth, 1.2)), truth


def hues(rng):
    truth = scenes.patches(SHAPE, 3, rng)
    return rng.normal(2 * np.eye(3)[truth]) + 8 * rng.normal(size=(*SHAPE, 1)), truth


def saturated_among_dim(rng):
    truth = discs(*[1] * 15, 2, radius=9)
    texture = np.exp(gaussian_filter(rng.normal(size=SHAPE), 2) * 3)
    return rng.normal(gaussian_filter(np.take([0, 8, 300], truth) * texture, 1.5)), truth


def bone(rng):
    """Air, soft tissue, and a tail of ever denser bone with no peak of its own."""
    truth = np.where(discs(0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, radius=6) > 0, 2, X > 30)
    density = 3 + rng.exponential(40, SHAPE)
    return rng.normal(np.choose(truth, [-100, 0, gaussian_filter(density, 0.5)]), 1), truth


def shades_of_a_background(rng):
    truth = discs(*[1] * 16, radius=10)
    return rng.normal(100 * truth + 0.7 * (X > 64), 1), truth


def smooth_clouds(rng):
    """Structure with a normal histogram."""
    smooth = gaussian_filter(rng.normal(size=(256, 256)), 3)
    return smooth / smooth.std() + rng.normal(0, 1, smooth.shape), smooth > 0


def partly_textured(rng):
    truth = X > 90
    texture = gaussian_filter(rng.normal(size=SHAPE), 0.8) * 12 * (Y > 56)
    return 100 * truth + texture + rng.normal(0, 0.3, SHAPE), truth


def hot_pixels(rng):
    truth = X > 64
    return rng.normal(4.0 * truth) + 500 * (rng.random(SHAPE) < 0.02), truth


def score(scene):
    values, truth = scene(np.random.default_rng(0))
    result = segment(values, channel_axis=-1 if values.ndim == 3 else None)
    return (result.k == len(np.unique(truth))) * adjusted_rand_score(
        truth.ravel(), result.labels.ravel()
    )


RULES = [
    ("engine.denoising", "LAGS", (1,), three_levels),
    ("engine.denoising", "TOLERANCE", 1e3, six_levels),
    ("engine.denoising", "DECAY", 1, faint_discs),
    ("engine.denoising", "LEVEL_NOISE", 0.01, few_photons),
    ("engine.denoising", "STEEPNESS", 0, saturated_among_dim),
    ("engine.denoising", "GRAIN_CAP", 1e9, salted),
    ("engine.field", "TAIL", 1e3, salted),
    ("methods.default", "STRUCTURE", -1, blurred_noise),
    ("methods.default", "EXPLAINED", -1, smooth_clouds),
    ("methods.default.classes", "OWN_SPREAD", 1, blurred_edges),
    ("methods.default.cuts", "VALLEY", 0, three_levels),
    ("methods.default.cuts", "CONTRAST", 0, partly_textured),
    ("methods.default.cuts", "LEAST_CONTRAST", 0, dim_beside_bright),
    ("engine.denoising", "GRAIN_CAP", 1e9, far_padding),
    ("methods.default.cuts", "DOUBT", 0.01, blurred_noise),
    ("methods.default.cuts", "SPECK", 0, hot_pixels),
    ("methods.default.cuts", "GRAINIER", 1e9, two_spreads),
    ("methods.default.cuts", "PURE", 1e-9, partly_textured),
    ("methods.default.table", "MOST_PULL", 40, faint_discs),
    ("model.channels", "WHITENING", 1e3, hues),
    ("model.labelling", "STRAY", 1e3, hot_pixels),
]


@pytest.mark.parametrize(("module", "name", "off", "scene"), RULES, ids=[rule[1] for rule in RULES])
def test_a_rule_earns_its_place(monkeypatch, module, name, off, scene):
    with_it = score(scene)
    monkeypatch.setattr(import_module(f"plic_cli.{module}"), name, off)
    assert with_it > max(0.6, score(scene) + 0.003)
