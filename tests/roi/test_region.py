import numpy as np
import pytest
from scipy import ndimage

from plic_cli.errors import UsageError
from plic_cli.roi.region import region_of_interest
from plic_cli.settings import Settings
from plic_cli.simulate.phantoms import chest_ct, lung_pet
from plic_cli.types import ClassSummary, Image

PET = lung_pet()
CT = chest_ct()
LUNGS = ndimage.binary_fill_holes(CT.truth == 2)


def region(values, labels, spacing=None, **settings):
    classes = tuple(
        ClassSummary(int(label), (own.mean(),), (own.std(),), own.size, own.size / values.size)
        for label in np.unique(labels[labels > 0])
        for own in [values[labels == label]]
    )
    image = Image(values[..., None], spacing=spacing)
    return region_of_interest(image, labels, classes, Settings(**settings))


def lungs(values, cuts=(-1500, -450), **options):
    return region(values, (1 + np.digitize(values, cuts)).astype(np.uint8), roi="lung", **options)


def dice(ours, truth):
    return 2 * (ours & truth).sum() / (ours.sum() + truth.sum())


@pytest.mark.parametrize(
    ("roi", "labels"), [("bright", [3, 4]), ("dark", [1, 2]), ("2", [2]), ("4, 1,9", [1, 4])]
)
def test_roi_picks_classes(roi, labels):
    assert np.array_equal(region(PET.values, PET.truth, roi=roi), np.isin(PET.truth, labels))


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


@pytest.mark.parametrize("roi", ["", "lungs", "0", "3,", "1.5", "-1", "3;4"])
def test_a_bad_roi_is_refused(roi):
    with pytest.raises(UsageError, match="--roi must be"):
        Settings(roi=roi)


def test_shaping_needs_a_region():
    with pytest.raises(UsageError, match="need --roi"):
        Settings(keep=2)


@pytest.mark.parametrize("cuts", [(), (-450,), (-900, -450, -30, 250), (250,)])
def test_lungs_are_found_whatever_the_classes(cuts):
    found = lungs(CT.values, cuts)
    assert dice(found, LUNGS) > 0.96
    assert found[CT.truth == 1].sum() == 0, "the bronchi and the room are not lung"


def test_lungs_need_no_calibration():
    rescaled = CT.values * 2.0**-10 + 7
    assert np.array_equal(lungs(rescaled, (6.5,)), lungs(CT.values, (-512,)))


@pytest.mark.parametrize("padding", [-32768, -3024, -1024, 0])
def test_undeclared_padding_changes_nothing(padding):
    padded = np.pad(CT.values, 70, constant_values=padding)
    assert dice(lungs(padded), np.pad(LUNGS, 70)) > 0.96


@pytest.mark.parametrize("view", [np.s_[:, 55:], np.s_[:, 55:200]])
def test_lungs_that_the_frame_cuts_are_found(view):
    assert dice(lungs(CT.values[view]), LUNGS[view]) > 0.95


def test_a_view_narrower_than_the_chest_knows_the_lungs_by_their_vessels():
    values = CT.values + 500 * (CT.truth == 2) * (
        np.random.default_rng(0).random((256, 256)) < 0.02
    )
    view = np.s_[90:170, 55:200]
    assert dice(lungs(values[view]), LUNGS[view]) > 0.95


def test_lungs_as_empty_as_air_are_found():
    assert dice(lungs(np.where(CT.truth == 2, CT.values - 200, CT.values)), LUNGS) > 0.95


def test_round_padding_off_the_centre_is_not_taken_for_air():
    y, x = np.indices((256, 400))
    noise = np.random.default_rng(0).normal(-3000, 30, y.shape)
    wide = np.pad(CT.values, ((0, 0), (0, 144)), "edge")
    padded = np.where(np.hypot(y - 128, x - 128) < 126, wide, noise)
    assert dice(lungs(padded), np.pad(LUNGS, ((0, 0), (0, 144)))) > 0.96


def test_the_air_around_a_bare_body_is_not_taken_for_padding():
    y, x = np.indices((200, 200)) - 100
    body, tip = np.hypot(x / 90, y / 60) < 1, np.hypot(x - 40, y) < 12
    noise = np.random.default_rng(0).normal(0, 10, body.shape)
    values = np.select([tip, body], [noise - 800, noise], -1000)
    assert dice(lungs(values, (-900, -450)), tip) > 0.9


def test_a_slice_without_lungs_has_an_empty_region():
    belly = np.where(CT.truth == 2, CT.values + 850, CT.values)
    belly[120:135, 60:80] = -1000
    assert not lungs(belly).any()
    assert not lungs(np.zeros((20, 20))).any()


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_volume_may_have_its_axes_in_any_order(axis):
    volume, truth = (np.stack([plane[::2]] * 4, axis) for plane in (CT.values, LUNGS))
    spacing = [2.8, 1.4]
    spacing.insert(axis, 5.0)
    assert dice(lungs(volume, spacing=tuple(spacing)), truth) > 0.95
