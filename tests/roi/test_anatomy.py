import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

import plic_cli
from plic_cli.roi.anatomy import outline
from plic_cli.simulate.phantoms import chest_ct
from plic_cli.types import Image
from tests.chests import CHEST, SPACING, dice

CT = chest_ct()
LUNGS = ndimage.binary_fill_holes(CT.truth == 2)


def lungs(values, spacing=None):
    return outline(Image(values[..., None], spacing=spacing), "lung")[0]


def notes(values):
    return " ".join(outline(Image(values[..., None]), "lung")[1])


def test_lungs_are_found_without_the_bronchi_and_with_no_note():
    found = lungs(CT.values)
    assert dice(found, LUNGS) > 0.96
    assert not found[CT.truth == 1].any()
    assert not notes(CT.values)


def test_lungs_need_no_calibration():
    rescaled = CT.values * 2.0**-10 + 7
    assert np.array_equal(lungs(rescaled), lungs(CT.values))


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
    assert dice(lungs(values), tip) > 0.9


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


@pytest.mark.parametrize(("fill", "reshape"), [(0, False), (0, True), (-3024, True)])
def test_the_fill_around_a_turned_slice_fences_in_no_lung(fill, reshape):
    values = ndimage.rotate(CT.values, 20, reshape=reshape, order=1, cval=fill)
    assert dice(lungs(values), ndimage.rotate(LUNGS, 20, reshape=reshape, order=0)) > 0.96


@pytest.mark.parametrize("margin", [2, ((30, 21), (45, 13))])
def test_a_white_margin_around_a_jpeg_fences_in_no_lung(margin):
    picture = (np.clip((CT.values + 1350) / 1500, 0, 1) * 255).astype(np.uint8)
    saved = imagecodecs.jpeg8_encode(np.pad(picture, margin, constant_values=255), level=85)
    assert dice(lungs(imagecodecs.jpeg8_decode(saved)), np.pad(LUNGS, margin)) > 0.96


@pytest.mark.parametrize("seed", range(3))
def test_heavy_clipped_noise_makes_no_lung_of_the_room(seed):
    noisy = np.maximum(np.random.default_rng(seed).normal(CT.values, 200), -1024)
    assert dice(lungs(noisy), LUNGS) > 0.95


def test_a_table_at_the_rim_of_the_field_is_not_taken_for_padding():
    y, x = np.indices(LUNGS.shape)
    for top in range(208, 228, 2):
        values = np.where((y >= top) & (y < top + 4), 200, CT.values)
        found = lungs(np.where(np.hypot(y - 127.5, x - 127.5) < 127, values, -1024))
        assert dice(found, LUNGS) > 0.96


def test_poorly_aerated_lung_is_kept():
    behind = np.clip((np.indices(LUNGS.shape)[0] - 120) / 40, 0, 1)
    assert dice(lungs(CT.values + 550 * behind * (CT.truth == 2)), LUNGS) > 0.95


def test_a_small_chest_is_found_in_few_pixels_and_in_a_large_room():
    assert dice(lungs(CT.values[::4, ::4]), LUNGS[::4, ::4]) > 0.9
    room = np.random.default_rng(0).normal(-1000, 14, (512, 512))
    room[192:320, 192:320] = CT.values[::2, ::2]
    assert dice(lungs(room), np.pad(LUNGS[::2, ::2], 192)) > 0.95


def test_invalid_pixels_are_no_part_of_the_lungs():
    values = CT.values.astype(float)
    values[120:124, 70:74] = np.nan
    found = lungs(values)
    assert dice(found, LUNGS) > 0.96
    assert not found[np.isnan(values)].any()


def test_a_whole_chest_keeps_an_empty_apex_and_drops_airways_and_bowel_gas():
    found = lungs(CHEST.values, SPACING)
    assert dice(found, CHEST.sides > 0) > 0.96
    assert found[CHEST.bulla].mean() > 0.9
    assert found[CHEST.airways].mean() < 0.1
    assert not found[CHEST.gas].any()


def test_a_lobe_that_consolidation_cuts_off_is_kept():
    values = np.where(CHEST.bulla, CHEST.values + 170, CHEST.values)
    values[31:33][CHEST.sides[31:33] == 1] = 30
    assert lungs(values, SPACING)[33:][CHEST.sides[33:] == 1].mean() > 0.9


def test_an_outline_that_is_no_pair_of_lungs_says_so():
    one = np.where((CT.truth == 2) & (np.indices(LUNGS.shape)[1] > 128), CT.values + 850, CT.values)
    assert "one side" in notes(one)
    assert "no pair of lungs" in " ".join(plic_cli.segment(one, k=2, roi="lung").notes)
    y, x = np.indices(LUNGS.shape)
    pores = (np.hypot(y % 32 - 16, x % 32 - 16) < 8) & (np.hypot(y - 128, x - 128) < 70)
    assert "scattered" in notes(np.where(LUNGS, 40, CT.values) - 850 * pores)
    assert "fills" in notes(np.where(LUNGS, 40, CT.values) - 850 * (np.hypot(y - 128, x - 90) < 6))


def test_the_body_holds_its_lungs_and_not_the_table():
    truth = ndimage.binary_fill_holes(CT.truth == 3)
    body = outline(Image(CT.values[..., None]), "body")[0]
    assert dice(body, truth) > 0.99
    assert not (body & ~ndimage.binary_dilation(truth, iterations=2)).any()
