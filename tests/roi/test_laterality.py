import numpy as np
import pytest

from plic_cli.roi import laterality
from plic_cli.roi.laterality import LEFT, RIGHT, left_and_right
from plic_cli.types import Image
from tests.chests import CHEST, SPACING

IMAGE = Image(CHEST.values[..., None], spacing=SPACING)
LUNGS = CHEST.sides > 0


@pytest.mark.parametrize("coarse", [laterality.COARSE, 20_000])
def test_lungs_that_touch_are_parted(coarse, monkeypatch):
    monkeypatch.setattr(laterality, "COARSE", coarse)
    found = left_and_right(IMAGE, LUNGS, np.array([0, 0, 3]))
    assert np.array_equal(found > 0, LUNGS)
    assert np.mean(found[LUNGS] == CHEST.sides[LUNGS]) > 0.99


def test_the_orientation_decides_which_is_left():
    found = left_and_right(IMAGE, LUNGS, np.array([0, 0, -3]))
    assert np.mean(found[CHEST.sides == LEFT] == RIGHT) > 0.99


def test_a_single_lung_that_bulges_over_the_midline_stays_whole():
    lung = np.roll(CHEST.sides == RIGHT, 8, axis=2)
    assert np.array_equal(left_and_right(IMAGE, lung, np.array([0, 0, 3])), RIGHT * lung)
