import numpy as np
import pytest
from numpy.testing import assert_allclose

from plic_cli.engine.scaling import Scaling, spread_sample
from plic_cli.model.channels import MOST_PLANES, mixed_scaling
from plic_cli.types import Image

GREY = np.random.default_rng(0).integers(0, 256, (40, 50, 1))


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (1e-30, 0), (1e30, -1e32), (0.5, 1e9)])
def test_planes_do_not_depend_on_units(gain, offset):
    other = gain * GREY + offset
    ours, theirs = Scaling.of(Image(GREY)), Scaling.of(Image(other))
    assert_allclose(theirs.apply(other), ours.apply(GREY), atol=1e-9)
    assert theirs.step * theirs.span == pytest.approx([gain], rel=1e-6, abs=0)
    assert theirs.log_gain == pytest.approx(ours.log_gain - np.log(gain))


def test_constant_and_repeated_channels_are_left_out():
    values = np.concatenate([0 * GREY, GREY, GREY, GREY[::-1]], axis=-1)
    assert Scaling.of(Image(values)).channels.tolist() == [1, 3]


def test_a_pixel_that_the_sample_misses_still_counts():
    values = np.zeros((600, 600, 2), np.uint8)
    values[0, 1, 0] = values[0, 2, 1] = 9
    assert not spread_sample(Image(values)).any()
    assert Scaling.of(Image(values)).channels.tolist() == [0, 1]


def test_invalid_pixels_have_no_say():
    valid = GREY[..., 0] % 7 > 0
    ours, theirs = (Scaling.of(Image(np.where(valid[..., None], GREY, x), valid)) for x in (1, 1e9))
    assert (ours.centre, ours.span, ours.step) == (theirs.centre, theirs.span, theirs.step)


def test_far_padding_leaves_the_rest_resolved_and_squares_finite():
    values = GREY.astype(np.float32)
    values[:30] = np.finfo(np.float32).min
    planes = Scaling.of(Image(values)).apply(values).astype(np.float32)
    assert np.isfinite(planes**2).all()
    assert len(np.unique(planes)) == len(np.unique(values))


def test_a_sample_finds_a_mask_that_its_stride_steps_over():
    valid = (np.arange(90 * 90) % 5 > 0).reshape(90, 90)
    sample = spread_sample(Image(valid[..., None].astype(np.uint8), valid), 1500)
    assert len(sample) >= 750
    assert sample.all()


def test_many_bands_are_mixed_down_without_losing_the_signal():
    rng = np.random.default_rng(0)
    values = rng.normal(GREY * rng.uniform(0.5, 1, 12), 20)
    planes = mixed_scaling(Image(values)).apply(values)
    assert len(planes) == MOST_PLANES
    assert abs(np.corrcoef(planes[0].ravel(), GREY.ravel())[0, 1]) > 0.99
