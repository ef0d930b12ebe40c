"""Each rule of the default has a scene that comes out right with it, and wrong without it."""

from importlib import import_module

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import rankdata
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


def hues(rng):
    truth = scenes.patches(SHAPE, 3, rng)
    return rng.normal(2 * np.eye(3)[truth]) + 8 * rng.normal(size=(*SHAPE, 1)), truth


def saturated_among_dim(rng):
    truth = discs(*[1] * 15, 2, radius=9)
    texture = np.exp(gaussian_filter(rng.normal(size=SHAPE), 2) * 3)
    return rng.normal(gaussian_filter(np.take([0, 8, 300], truth) * texture, 1.5)), truth


def mottle(rng, shape=SHAPE, scale=1.5):
    """Texture with a deviation of 1, which denoising leaves in."""
    texture = gaussian_filter(rng.normal(size=shape), scale)
    return texture / texture.std()


def glowing_spots(rng):
    """A tail of ever brighter pixels with no peak of its own, beside a dark margin."""
    glow = 60 * gaussian_filter(1.0 * discs(*[1] * 16, radius=3), 2.5)
    return rng.normal(glow - 50 * (X > 116)), np.where(X > 116, 2, glow > 10)


def overlapping_levels(rng):
    truth = X * 3 // SHAPE[1]
    return rng.normal(np.take([0, 3, 7.2], truth) + mottle(rng), 0.2), truth


def mottled_pair(rng):
    truth = scenes.patches(SHAPE, 2, rng)
    return rng.normal(2.8 * truth + mottle(rng, scale=2), 0.2), truth


def flat_histogram(rng):
    """No cut is much better than its neighbours."""
    ranks = rankdata(mottle(rng, scale=2)).reshape(SHAPE) / X.size
    return rng.normal(np.where(X > 96, 1.5, ranks), 0.02), np.where(X > 96, 2, ranks > 0.5)


def mottled_shades(rng):
    truth = discs(*[1] * 16, radius=10)
    return rng.normal(40 * truth + 3 * (X > 64) + mottle(rng), 0.2), truth


def parted_along_the_narrowest_axis(rng):
    """Only a first, poor cut brings that axis to the fore."""
    truth = np.where(X > 112, 2, Y > 56)
    wide = 5 * mottle(rng, scale=4) + 30 * (truth == 2), 5 * mottle(rng, scale=4)
    return rng.normal(np.stack([*wide, 5 * (truth == 1)], -1), 0.5), truth


def noisy_air(rng):
    truth = np.where(np.hypot(Y - 56, X - 64) > 48, 3, scenes.patches(SHAPE, 3, rng))
    return np.where(truth == 3, rng.uniform(0, 40, SHAPE), rng.normal(4 + 12 * truth)), truth


def skin(rng):
    """Each bright disc's blurred edge has the level of a third class."""
    truth = np.where(Y >= 88, 1, 2 * discs(*[1] * 12, radius=9))
    return rng.normal(gaussian_filter(12.0 * truth, 0.6)), truth


def thin_sheets(rng):
    truth = np.abs(mottle(rng, (28, 30, 32), 3)) < 0.15
    return rng.normal(4.0 * truth), truth


def textured_discs(rng):
    """A quiet background would lose the whole of each blurred edge to the wide class."""
    truth = discs(*[1] * 16, radius=9)
    return rng.normal(gaussian_filter(truth * (20 + 5 * mottle(rng)), 1), 0.3), truth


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


def hot_noise(rng):
    """Two hot pixels happen to lie as far apart as structure is looked for."""
    values = rng.normal(size=SHAPE)
    values[50, [60, 64]] = 5000
    return values, 0 * X


def score(scene, seeds=range(3)):
    """The mean adjusted Rand index, where a wrong K counts as 0."""
    scores = []
    for seed in seeds:
        values, truth = scene(np.random.default_rng(seed))
        result = segment(values, channel_axis=-1 if values.ndim > truth.ndim else None)
        index = adjusted_rand_score(truth.ravel(), result.labels.ravel())
        scores.append(index if result.k == len(np.unique(truth)) else 0)
    return np.mean(scores)


RULES = [
    ("engine.denoising", "LAGS", (1,), three_levels),
    ("engine.denoising", "TOLERANCE", 1e3, six_levels),
    ("engine.denoising", "DECAY", 1, faint_discs),
    ("engine.denoising", "LEVEL_NOISE", 0.01, few_photons),
    ("engine.denoising", "STEEPNESS", 0, saturated_among_dim),
    ("engine.denoising", "NOISE_CAP", 1e9, salted),
    ("engine.evidence", "TAIL", 1e3, salted),
    ("methods.default", "STRUCTURE", -1, blurred_noise),
    ("methods.default", "EXPLAINED", -1, smooth_clouds),
    ("methods.default.classes", "OWN_SPREAD", 1, textured_discs),
    ("methods.default.cuts", "VALLEY", 0, three_levels),
    ("methods.default.cuts", "TAIL", 0, glowing_spots),
    ("methods.default.cuts", "BULK", 0, overlapping_levels),
    ("methods.default.cuts", "CONTRAST", 0, mottled_shades),
    ("methods.default.cuts", "FAINT", 1e-6, shades_of_a_background),
    ("methods.default.cuts", "SMOOTHING", 0, mottled_pair),
    ("methods.default.cuts", "SUMMIT", 0.999, flat_histogram),
    ("methods.default.cuts", "STRIP", 1e-9, noisy_air),
    ("methods.default.tree", "HOPEFUL", 1, parted_along_the_narrowest_axis),
    ("engine.evidence", "BLUR", 0, skin),
    ("engine.relaxation", "WARM_UP", 1, smooth_clouds),
    ("model.model", "VOLUME_DAMPING", 1, thin_sheets),
    ("model.shading", "BELIEF", (0, 1e-9), far_padding),
    ("methods.default", "HOT", 1e9, hot_noise),
    ("methods.default.cuts", "LEAST_CONTRAST", 0, dim_beside_bright),
    ("engine.denoising", "NOISE_CAP", 1e9, far_padding),
    ("methods.default.cuts", "DOUBT", 0.01, blurred_noise),
    ("methods.default.cuts", "SPECK", 0, hot_pixels),
    ("methods.default.cuts", "NOISIER", 1e9, two_spreads),
    ("methods.default.cuts", "PURE", 1e-9, partly_textured),
    ("methods.default.scorer", "MOST_COUPLING", 40, faint_discs),
    ("model.channels", "WHITENING", 1e3, hues),
    ("engine.evidence", "STRAY", 200, hot_pixels),
]


@pytest.mark.parametrize(("module", "name", "off", "scene"), RULES, ids=[rule[1] for rule in RULES])
def test_a_rule_earns_its_place(monkeypatch, module, name, off, scene):
    with_it = score(scene)
    monkeypatch.setattr(import_module(f"plic_cli.{module}"), name, off)
    assert with_it > max(0.5, score(scene) + 0.003)


def test_classes_that_are_asked_for_halve_the_bulk_and_not_a_tail(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(mottle(rng, scale=3) ** 3 + 40 * (X > 100), 0.1)

    def smallest_share():
        return min(each.fraction for each in segment(values, k=5).classes)

    with_it = smallest_share()
    monkeypatch.setattr("plic_cli.methods.default.cuts.FORCED_BULK", 1e-9)
    assert with_it > 2 * smallest_share()
