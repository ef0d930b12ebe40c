import numpy as np
import pytest
from scipy import ndimage

from plic_cli.roi.morphology import fill_holes, largest_components
from plic_cli.roi.smoothing import smooth


@pytest.mark.parametrize("shape", [(30, 40), (9, 10, 11)])
def test_smoothing_opens_then_closes_and_keeps_the_border(shape):
    labels = np.random.default_rng(0).choice([1, 2, 3], shape, p=[0.03, 0.07, 0.9]).astype(np.uint8)
    expected = ndimage.grey_closing(ndimage.grey_opening(labels, 3), 3)
    border = ~ndimage.binary_erosion(np.ones(shape, bool))
    result = smooth(labels)
    assert result.dtype == labels.dtype
    assert np.array_equal(result, np.where(border, labels, expected))


def test_smoothing_removes_dark_and_bright_specks_and_keeps_blocks():
    clean = np.full((20, 20), 2, np.uint8)
    clean[3:9, 3:9] = 3
    specked = clean.copy()
    specked[14, 14], specked[14, 4] = 1, 3
    assert np.array_equal(smooth(specked), clean)


def test_invalid_pixels_neither_change_nor_spread():
    labels = np.full((12, 12), 3, np.uint8)
    labels[5, 5] = labels[:, 7] = labels[:, 9] = 0
    assert np.array_equal(smooth(labels), labels)


def test_a_volume_of_two_slices_is_smoothed_and_filled():
    labels = np.ones((2, 9, 9), np.uint8)
    labels[:, 4, 4] = 2
    assert (smooth(labels) == 1).all()
    assert fill_holes(labels == 1).all()


def test_largest_components_join_at_corners_and_never_include_the_rest():
    region = np.zeros((8, 8), bool)
    region[range(4), range(4)] = region[7, :3] = True
    assert np.array_equal(largest_components(region, 1), np.eye(8, dtype=bool) & region)
    assert np.array_equal(largest_components(region, 5), region)


@pytest.mark.parametrize("shape", [(40, 40), (12, 12, 12)])
def test_holes_are_filled_as_scipy_fills_them(shape):
    region = np.random.default_rng(0).random(shape) < 0.7
    assert np.array_equal(fill_holes(region), ndimage.binary_fill_holes(region))
