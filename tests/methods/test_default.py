"""The default method finds the classes that a person would, and says why it passed over others."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.metrics import adjusted_rand_score

from plic_cli import segment
from tests import scenes

SHAPE = (112, 128)
Y, X = np.indices(SHAPE)


def agreement(result, truth):
    return adjusted_rand_score(truth.ravel(), result.labels.ravel())


def assert_finds(image, truth, least=0.9, **options):
    result = segment(image, channel_axis=-1 if image.ndim > truth.ndim else None, **options)
    assert result.k == len(np.unique(truth))
    assert agreement(result, truth) >= least
    return result


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def three(rng):
    return scenes.patches(SHAPE, 3, rng)


@pytest.mark.parametrize("noise", scenes.NOISES)
def test_k_is_right_in_nearly_every_scene_of_a_kind(noise):
    right, agreements = [], []
    for layout in scenes.LAYOUTS:
        for k in (1, 2, 3, 4):
            rng = np.random.default_rng([1, k])
            truth = layout(SHAPE, k, rng)
            image = noise(truth, rng)
            result = segment(image, channel_axis=-1 if image.ndim > 2 else None)
            right.append(result.k == k)
            agreements.append(agreement(result, truth))
    assert sum(right) >= (9 if noise is scenes.vignetted else 11)
    assert np.mean(agreements) > (0.8 if noise is scenes.vignetted else 0.92)


@pytest.mark.parametrize("noise", [scenes.normal, scenes.poisson, scenes.rician, scenes.bands])
@pytest.mark.parametrize("spacing", [None, (3, 1, 1)])
def test_volumes(noise, spacing, rng):
    truth = scenes.patches((24, 40, 40), 4, rng)
    assert_finds(noise(truth, rng), truth, spacing=spacing)


def test_classes_one_deviation_apart(three, rng):
    assert_finds(scenes.normal(three, rng, 1), three, 0.8)


def test_classes_that_differ_only_in_spread(rng):
    truth = scenes.patches(SHAPE, 2, rng)
    assert_finds(rng.normal(0, 1 + 2 * truth), truth)


def test_classes_that_differ_only_in_hue(three, rng):
    hues = np.array([[3, 0, 0], [0, 3, 0], [0, 0, 3]])
    brightness = 5 * rng.normal(size=(*SHAPE, 1))
    assert_finds(rng.normal(hues[three]) + brightness, three)


def test_three_telling_bands_among_two_hundred(three, rng):
    image = rng.normal(size=(*SHAPE, 200))
    image[..., 50:53] += 3 * three[..., None]
    assert_finds(image, three)


@pytest.mark.parametrize(("side", "step"), [(3, 10), (4, 6), (6, 4), (14, 2)])
def test_one_small_object(side, step, rng):
    truth = np.zeros(SHAPE, int)
    truth[40 : 40 + side, 50 : 50 + side] = 1
    assert_finds(scenes.normal(truth, rng, step), truth, 0.8)


@pytest.mark.parametrize("level", [1, 4])
def test_a_rare_class_in_an_image_that_is_sampled(level, rng):
    truth = 2 * np.kron(scenes.clouds((100, 100), 2, rng, 3), np.ones((8, 8), int))
    truth[500:520, 300:320] = level
    result = assert_finds(scenes.normal(truth, rng, 4), truth)
    assert np.ptp(result.labels[503:517, 303:317]) == 0


def test_a_thin_diagonal_line_is_a_class_but_hot_pixels_are_not(rng):
    line = np.eye(*SHAPE, dtype=int)
    assert_finds(scenes.normal(line, rng, 8), line)
    assert segment(scenes.normal(rng.random(SHAPE) < 0.01, rng, 8)).k == 1


def test_correlated_noise_is_one_class(rng):
    result = segment(gaussian_filter(rng.normal(size=SHAPE), 1))
    assert result.k == 1
    assert max(row.plic for row in result.table) > result.table[0].plic


def test_a_blurred_border_is_no_class(rng):
    truth = scenes.patches(SHAPE, 2, rng)
    assert_finds(rng.normal(gaussian_filter(30.0 * truth, 1.5)), truth)


def test_a_smooth_hill_is_neither_one_class_nor_rings(rng):
    hill = 20 * np.exp(-(np.hypot(Y - 56, X - 64) ** 2) / 500)
    result = segment(rng.normal(hill))
    assert result.k == 2


@pytest.mark.parametrize("padding", [-3e38, -2000, 0, 1e6])
def test_undeclared_padding_is_one_more_class(padding, three, rng):
    outside = np.hypot(Y - 56, X - 64) > 56
    image = np.where(outside, padding, 100 + 10 * scenes.normal(three, rng)).astype(np.float32)
    result = assert_finds(image, np.where(outside, 3, three), 0.97)
    assert np.ptp(result.labels[outside]) == 0


def test_a_thick_graded_class_beside_a_zeroed_background_is_no_edge(rng):
    """As grey matter lies between a stripped skull and white matter."""
    radius = np.hypot(Y - 56, X - 64) + 3 * np.sin(7 * np.arctan2(Y - 56, X - 64))
    truth = np.digitize(-radius, (-50, -34))
    tissue = np.interp(radius, (32, 36, 44, 50), (112, 88, 82, 45)) + rng.normal(0, 2, SHAPE)
    assert_finds(tissue.round() * (truth > 0), truth)


def test_far_values_in_every_channel_leave_covariances_invertible():
    pairs = [(2, -14, -1), (5, -10, 13), (3, -12, 7), (1, -13, 6), (2, -11, 4), (4, -9, 2)]
    image = np.reshape([(60000,) * 3] * 2 + pairs + [(6, -9, -1), (5, -9, 5)], (5, 2, 3))
    result = segment(image, channel_axis=-1)
    assert result.labels.all()
    assert np.isfinite([row.plic for row in result.table if row.status != "empty"]).all()


def test_clipping_makes_no_class(three, rng):
    assert_finds(np.clip(scenes.normal(three, rng) * 10, 0, 55).round(), three)


@pytest.mark.parametrize("side", [64, 700])
def test_noise_free_images_come_back_exactly(side):
    dot = np.zeros((side, side), np.uint8)
    dot[side // 3, 5] = 9
    ramp = np.tile(np.arange(side) * 12 // side, (side, 1))
    for image in (dot, np.eye(side), ramp):
        assert_finds(image, np.unique(image, return_inverse=True)[1], 1, kmax=16)


def test_low_counts_are_noise_not_levels(three, rng):
    assert_finds(rng.poisson(np.array([0.02, 1, 6])[three]), three)


class TestShading:
    @pytest.fixture
    def shaded(self, three, rng):
        return scenes.normal(three, rng, 4) + 6 * X / SHAPE[1]

    def test_is_removed(self, shaded, three):
        result = assert_finds(shaded, three, 0.98)
        assert result.shading_range == pytest.approx(6, rel=0.1)
        assert not result.notes

    def test_off_leaves_it(self, shaded, three):
        assert agreement(segment(shaded, k=3, shading="off"), three) < 0.9

    def test_alone_is_one_class(self, rng):
        assert segment(rng.normal(8 * X / SHAPE[1])).k == 1

    def test_is_not_seen_in_a_staircase_of_classes(self, rng):
        assert not assert_finds(scenes.normal(X // 32, rng, 2), X // 32).shading_range

    def test_on_does_no_harm_without_any(self, three, rng):
        result = assert_finds(scenes.normal(three, rng), three, shading="on")
        assert result.shading_range < 1

    def test_reaches_every_block_of_a_large_image(self, rng):
        truth = np.kron(scenes.clouds((80, 80), 3, rng, 2), np.ones((8, 8), int))
        light = 1 + 0.5 * np.linspace(-0.5, 0.5, 640)
        assert_finds(rng.normal((100 + 25 * truth) * light, 5), truth, 0.98)


@pytest.mark.parametrize("seed", range(6))
def test_the_chosen_row_is_the_last_ok_row(seed):
    rng = np.random.default_rng(seed)
    truth = scenes.clouds(SHAPE, 2 + seed % 4, rng)
    result = segment(scenes.NOISES[seed](truth, rng))
    assert [row.k for row in result.table] == list(range(1, 9))
    last = [row for row in result.table if row.status == "ok"][-1]
    assert [row.k for row in result.table if row.chosen] == [last.k] == [result.k]
    assert last.phi == result.phi
    assert sum(row.posterior for row in result.table) == pytest.approx(1)


@pytest.mark.parametrize("k", [1, 2, 5, 8, 20])
def test_a_given_k_is_delivered(k, three, rng):
    result = segment(scenes.normal(three, rng), k=k)
    assert result.k == len(np.unique(result.labels)) == k
    assert any("are not distinct" in note for note in result.notes) == (k > 3)


def test_reaching_kmax_is_noted(rng):
    result = segment(scenes.normal(scenes.patches(SHAPE, 6, rng), rng), kmax=4)
    assert result.k == 4
    assert any("--kmax" in note for note in result.notes)


def test_a_given_phi_sets_the_smoothing(three, rng):
    image = scenes.normal(three, rng, 2)
    rough, smooth = (segment(image, k=3, phi=phi) for phi in (0, 1))
    assert (rough.phi, smooth.phi) == (0, 1)
    assert agreement(rough, three) < 0.6 < 0.95 < agreement(smooth, three)


def test_probabilities_match_the_labels_and_the_mask(three, rng):
    mask = X > 10
    result = segment(scenes.normal(-three, rng, 2), mask=mask, probabilities=True)
    assert np.allclose(result.probabilities.sum(axis=0), mask, atol=1e-5)
    assert np.array_equal((1 + result.probabilities.argmax(axis=0)) * mask, result.labels)


def test_two_hot_pixels_close_together_are_no_structure(rng):
    values = rng.normal(size=SHAPE)
    values[50, [60, 64]] = 400
    assert segment(values).k == 1
