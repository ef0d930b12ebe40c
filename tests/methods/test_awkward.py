"""What every Potts method owes to awkward images, and to changes that mean nothing."""

import numpy as np
import pytest

import plic_cli
from plic_cli.errors import ImageError
from tests.cases import POTTS_METHODS, assert_sound, bands

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(params=POTTS_METHODS)
def segment(request):
    def run(values, k=None, **options):
        options = {"kmax": 4, "probabilities": True, **options}
        result = plic_cli.segment(values, k, method=request.param, **options)
        assert_sound(result)
        return result

    return run


@pytest.mark.parametrize("seed", range(4))
def test_labels_survive_a_change_of_scale_and_offset(segment, seed):
    rng = np.random.default_rng(seed)
    shape = (40, 48) if seed < 3 else (8, 15, 18)
    means = [(0, 0), (30, 5), (10, 40)] if seed == 2 else [(0,), (30,), (65,)]
    values = bands(means, shape, 10, seed)[0].round(6 * (seed % 2))
    gain = 10 ** rng.uniform(-6, 6)
    before, after = (
        segment(each, channel_axis=-1) for each in (values, gain * (values + rng.normal(0, 1e4)))
    )
    assert before.k > 1
    assert np.mean(before.labels == after.labels) > 0.998
    old, new = (result.table[before.k - 1] for result in (before, after))
    assert new.log_pl + new.n * len(means[0]) * np.log(gain) == pytest.approx(old.log_pl, rel=1e-4)


def test_threads_do_not_change_the_result(segment):
    values, _ = bands((0, 3, 6), (330, 340))
    one, three = segment(values), segment(values, threads=3)
    assert (one.table, one.classes) == (three.table, three.classes)
    assert np.array_equal(one.labels, three.labels)
    assert np.array_equal(one.probabilities, three.probabilities)


@pytest.mark.parametrize("k", [None, 3])
def test_a_constant_image_has_one_class_and_no_scores(segment, k):
    values = np.full((12, 12), -2.5)
    values[0] = np.nan
    result = segment(values, k)
    assert (result.k, result.phi) == (1, None)
    assert (result.classes[0].mean, result.classes[0].sd) == ((-2.5,), (0,))
    assert np.array_equal(result.labels, np.isfinite(values))
    assert all(row.plic is None for row in result.table)


def test_a_constant_region_is_a_class(segment):
    values, truth = bands((100, 160), noise=8)
    values[:10], truth = 0, np.where(np.arange(40)[:, None] < 10, 1, truth + 1)
    result = segment(values.round().astype(np.uint8))
    assert np.mean(result.labels == truth) > 0.995
    assert result.classes[0].sd == (0,)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_thin_line_in_a_two_valued_image_survives(segment, dtype):
    line = np.eye(30, dtype=bool)
    assert np.array_equal(segment(line.astype(dtype)).labels, line + 1)


@pytest.mark.parametrize("side", [20, 700])
@pytest.mark.parametrize("value", [1, 255])
def test_one_odd_pixel_in_a_blank_image(segment, side, value):
    values = np.zeros((side, side), np.uint8)
    values[-1, -2] = value
    result = segment(values)
    assert (result.labels[values == 0] == 1).all()
    assert result.k <= 2


@pytest.mark.parametrize("segment", ["classic", "plic"], indirect=True)
def test_a_small_exact_class_is_not_swallowed(segment):
    """By values alone, as `mmic` goes, it could be the tail of the level below."""
    values, _ = bands((0, 100), (200, 200), noise=0)
    values[9:17, 9:17] = 200
    assert np.array_equal(segment(values).labels, 1 + values / 100)


@pytest.mark.parametrize("padding", [-999_999, np.finfo(np.float32).min])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_far_padding_does_not_merge_a_few_levels(segment, padding, noise):
    values, truth = bands((0, 1, 2), noise=noise)
    values[:5], truth[:5] = padding, 0
    assert np.array_equal(segment(values.astype(np.float32)).labels, truth + 1)


def test_a_hot_pixel_does_not_hide_the_classes(segment):
    values, truth = bands((0, 8))
    values[5, 40] = 1e12
    assert np.mean(np.minimum(segment(values).labels, 2) == truth) > 0.995


@pytest.mark.parametrize("options", [{"k": 5, "kmax": 5}, {"kmin": 4, "kmax": 6}], ids=str)
def test_fewer_levels_than_classes(segment, options):
    values, truth = bands((1, 2, 7), noise=0)
    result = segment(values, **options)
    assert np.array_equal(result.labels, truth)
    assert any("only 3 of the" in note for note in result.notes)


def test_what_is_not_finite_is_left_out_as_if_masked(segment):
    values, _ = bands((0, 5))
    holed = values.copy()
    holed[3:9, 20:30], holed[0, 0], holed[20, 7] = np.nan, np.inf, -np.inf
    ours, masked = segment(holed), segment(values, mask=np.isfinite(holed))
    assert np.array_equal(ours.labels > 0, np.isfinite(holed))
    assert np.array_equal(ours.labels, masked.labels)
    assert (ours.table, ours.classes) == (masked.table, masked.classes)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("f4", 1e-38, 0),
        ("f4", 1e37, 0),
        ("f8", 1e-200, 0),
        ("f8", 1e200, 0),
        ("f8", 1, -1e12),
        ("i1", 12, -70),
        ("i2", 3000, -15000),
        ("u4", 1e8, 2e9),
        ("i8", 1e17, 0),
    ],
)
@pytest.mark.parametrize("shape", [(40, 48), (270, 270)], ids=str)
def test_negative_tiny_and_huge_values(segment, dtype, gain, offset, shape):
    values, truth = bands((0, 11), shape)
    stored = (gain * values.clip(-4, 15) + offset).astype(dtype)
    result = segment(stored, 2)
    assert np.mean(result.labels == truth) > 0.999
    assert [(c.mean[0] - offset) / gain for c in result.classes] == pytest.approx([0, 11], abs=0.15)
    assert [c.sd[0] / gain for c in result.classes] == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("shape", [(3, 3), (1, 9), (40, 1), (2, 2, 3), (1, 1, 30), (5, 1, 6)])
def test_the_smallest_and_thinnest_images_are_labelled(segment, shape):
    result = segment(np.random.default_rng(0).normal(size=shape))
    assert result.labels.shape == shape
    assert result.labels.all()


def test_pixels_with_no_valid_neighbour_are_labelled(segment):
    values, truth = bands((0, 12))
    mask = (np.indices(values.shape) % 4 == 0).all(axis=0)
    assert np.array_equal(segment(values, 2, mask=mask).labels, truth * mask)


@pytest.mark.parametrize(
    "values", [np.eye(2), np.ones((1, 1)), np.ones((0, 7)), np.full((9, 9), np.nan)]
)
def test_too_few_pixels_are_refused(segment, values):
    with pytest.raises(ImageError, match="too small to score"):
        segment(values)


def test_channels_that_add_nothing_change_nothing(segment):
    values, _ = bands((0, 5))
    colour = segment(np.dstack([values, values, np.full_like(values, 255)]), channel_axis=-1)
    assert colour.table == segment(values).table
    assert [(c.mean[2], c.sd[2]) for c in colour.classes] == [(255, 0)] * colour.k


def test_a_channel_that_follows_from_another_does_no_harm(segment):
    values, truth = bands((0, 8))
    result = segment(np.dstack([values, 3 * values + 1]), channel_axis=-1)
    assert np.mean(result.labels == truth) > 0.995
