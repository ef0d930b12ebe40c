import numpy as np
import pytest

from plic_cli.model import tiles
from plic_cli.model.survey import Survey
from plic_cli.types import Image
from tests.cases import bands

BUDGET = 1 << 16


def sampled(image):
    return Survey.of(image, BUDGET)


def numbered(shape, valid=None):
    return Image(np.arange(1, np.prod(shape) + 1).reshape(*shape, 1), valid)


def test_a_small_image_is_its_own_sample_less_its_margins():
    valid = np.zeros((900, 900), bool)
    valid[100:130, 500:540] = True
    image = numbered(valid.shape, valid)
    assert np.array_equal(sampled(image).image.values, image.values[100:130, 500:540])


@pytest.mark.parametrize(
    "shape", [(700, 900), (3, 90_000), (90_000, 3), (70, 80, 90), (2, 500, 500)]
)
def test_a_large_image_gives_a_bounded_sample_from_all_over(shape):
    image = numbered(shape)
    sample, budget = sampled(image), BUDGET
    taken = sample.image.values[sample.image.valid, 0]
    assert 0.8 * budget < len(taken) < 1.3 * budget
    for places, side in zip(np.unravel_index(taken - 1, shape), shape, strict=True):
        assert places.mean() == pytest.approx((side - 1) / 2, rel=0.3)
    assert np.array_equal(sample.gather(image.values), sample.image.values)


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_class_is_in_the_sample(seed):
    values, _ = bands((0, 5), (1000, 1000), seed=seed)
    y, x = np.random.default_rng(seed).integers(0, 980, 2)
    values[y : y + 20, x : x + 20] = 20
    assert (sampled(Image(values[..., None])).image.values == 20).sum() >= 100


def test_a_sample_keeps_to_the_mask():
    y, x = np.indices((1000, 1000))
    image = numbered(y.shape, abs(y - x) < 60)
    sample = sampled(image).image
    taken = sample.values[sample.valid]
    assert image.valid.ravel()[taken - 1].all()
    assert len(taken) > BUDGET / 2


def test_windows_cover_a_box_once():
    box, covered = (slice(3, 50), slice(0, 20)), np.zeros((60, 30), int)
    for window in tiles.cover(box, (10, 20)):
        assert covered[window].shape <= (10, 20)
        covered[window] += 1
    assert covered[box].all()
    assert covered.sum() == 47 * 20


def test_joined_images_keep_their_values_and_do_not_touch():
    parts = [Image(np.full((4, 2, 1), 200, np.uint8)), Image(np.full((3, 2, 1), -0.5))]
    joined = tiles.side_by_side(parts)
    assert joined.valid[0].tolist() == [1, 1, 0, 0, 0, 0, 1, 1]
    assert sorted(joined.values[joined.valid, 0]) == [-0.5] * 6 + [200] * 8
