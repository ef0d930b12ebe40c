import numpy as np
import pytest
from scipy import ndimage

from plic_cli.errors import UsageError
from plic_cli.roi.region import region_of_interest
from plic_cli.settings import Settings
from plic_cli.simulate.phantoms import lung_pet
from plic_cli.types import ClassSummary, Image

PET = lung_pet()


def region(values, labels, spacing=None, **settings):
    classes = tuple(
        ClassSummary(int(label), (own.mean(),), (own.std(),), own.size, own.size / values.size)
        for label in np.unique(labels[labels > 0])
        for own in [values[labels == label]]
    )
    image = Image(values[..., None], spacing=spacing)
    return region_of_interest(image, labels, classes, Settings(**settings))[0]


@pytest.mark.parametrize(
    ("roi", "labels"), [("bright", [3, 4]), ("dark", [2]), ("2", [2]), ("4, 1,9", [1, 4])]
)
def test_roi_picks_classes(roi, labels):
    assert np.array_equal(region(PET.values, PET.truth, roi=roi), np.isin(PET.truth, labels))


def test_padding_is_found_among_as_many_classes_as_labels_can_hold():
    labels = np.pad(np.arange(2, 62_502, dtype=np.uint16).reshape(250, 250), 1, constant_values=1)
    means = [-1e6, *[0.0] * 31_250, *[1.0] * 31_250]
    sizes = np.bincount(labels.ravel())[1:].tolist()
    classes = tuple(
        ClassSummary(label, (mean,), (0.0,), size, size / labels.size)
        for label, (mean, size) in enumerate(zip(means, sizes, strict=True), start=1)
    )
    dark, _ = region_of_interest(Image(labels[..., None]), labels, classes, Settings(roi="dark"))
    assert np.array_equal(dark, (labels > 1) & (labels <= 31_251))


def test_one_class_is_neither_bright_nor_dark():
    assert not region(PET.values, np.ones_like(PET.truth), roi="bright").any()


def test_the_void_stays_unless_holes_are_filled_and_keep_drops_a_speck():
    labels, lung = PET.truth.copy(), PET.truth > 2
    labels[115, 64] = 4
    assert np.array_equal(region(PET.values, labels, roi="3,4", keep=1), lung)
    filled = region(PET.values, labels, roi="3,4", keep=1, fill_holes=True)
    assert filled.sum() > lung.sum()
    assert np.array_equal(filled, ndimage.binary_fill_holes(lung))


def test_filling_leaves_out_invalid_pixels():
    labels = np.pad(np.zeros((2, 2), np.uint8), 2, constant_values=1)
    assert np.array_equal(region(labels, labels, roi="1", fill_holes=True), labels > 0)


@pytest.mark.parametrize("roi", ["", "lungs", "0", ",", "1.5", "-1", "3;4"])
def test_a_bad_roi_is_refused(roi):
    with pytest.raises(UsageError, match="--roi must be"):
        Settings(roi=roi)


def test_shaping_needs_a_region():
    with pytest.raises(UsageError, match="need --roi"):
        Settings(keep=2)
