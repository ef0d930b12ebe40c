"""The fractions and the corrected image."""

import numpy as np
import pytest

from plic_cli import segment


def disc(axes):
    """The share of each pixel that a ball covers."""
    fine = np.linalg.norm(np.indices((160,) * axes) - 77.3, axis=0) < 50
    return fine.reshape((40, 4) * axes).mean(axis=tuple(range(1, 2 * axes, 2)))


@pytest.mark.parametrize(("axes", "method"), [(2, "plic"), (3, "plic"), (2, "classic")])
def test_fractions_are_the_covered_shares(axes, method):
    share = disc(axes)
    image = np.random.default_rng(0).normal(100 + 400 * share, 8)
    mask = np.indices(share.shape)[0] > 2
    result = segment(image, k=2, method=method, mask=mask, fractions=True)
    np.testing.assert_allclose(result.fractions.sum(axis=0), mask, atol=1e-5)
    assert np.abs(result.fractions[1] - share)[share % 1 > 0].mean() < 0.04
    assert result.partial_pixels[1] == pytest.approx(share.sum(), rel=0.005)


def test_a_blend_of_dark_and_bright_is_not_the_class_between_them():
    image = np.repeat([0.0, 50, 100, 50], [20, 1, 20, 20]) * np.ones((40, 1))
    image += np.random.default_rng(0).normal(0, 2, image.shape)
    shares = segment(image, k=3, fractions=True).fractions[:, :, 20].mean(axis=1)
    np.testing.assert_allclose(shares, [0.5, 0, 0.5], atol=0.06)


def test_a_blank_image_is_wholly_its_one_class():
    result = segment(np.full((9, 9), 3), fractions=True, corrected=True)
    assert (result.fractions.shape, result.fractions.min()) == ((1, 9, 9), 1)
    assert (result.corrected == 3).all()


@pytest.mark.parametrize("kind", ["factor", "addend"])
def test_the_shading_and_the_corrected_image_make_up_the_image(kind):
    y, x = np.indices((150, 200))
    scene = np.random.default_rng(0).normal(
        400 + 400 * ((y // 25 + x // 25) % 2), 10, (2, *x.shape)
    )
    ramp = (x - x.mean()) / 400
    image = scene * np.exp(ramp) if kind == "factor" else scene + 500 * ramp
    result = segment(image, channel_axis=0, corrected=True)
    assert result.shading_kind == kind
    undo = np.multiply if kind == "factor" else np.add
    np.testing.assert_allclose(undo(result.corrected, result.shading), image, rtol=1e-5)
    assert np.std(result.corrected / scene) < 0.01
