"""A simulated whole chest, with axes towards the head, the back and the patient's left."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

SPACING = (6.0, 3.0, 3.0)


class Chest(NamedTuple):
    values: np.ndarray
    sides: np.ndarray
    """1 in the left lung and 2 in the right, which touch in front."""
    bulla: np.ndarray
    airways: np.ndarray
    gas: np.ndarray


def _chest():
    z, y, x = np.indices((44, 100, 128)) * np.reshape(SPACING, (3, 1, 1, 1))
    y, x = y - 150, x - 190.5

    def ball(centre, radii):
        return sum(((v - c) / r) ** 2 for v, c, r in zip((z, y, x), centre, radii, strict=True)) < 1

    middle = (abs(x) < 28) & (y > -25)
    left = ball((135, 0, 62), (100, 80, 70)) & (x > 0) & ~middle
    right = ball((135, 0, -66), (105, 85, 76)) & (x < 0) & ~middle
    tubes = np.hypot(y, abs(x) - np.clip(170 - z, 0, None)) < 9
    airways = tubes & (z > 125) & ~left & ~right
    bulla, gas = right & (z > 215), ball((10, -20, 60), (15, 25, 30))
    body = (x / 170) ** 2 + (y / 120) ** 2 < 1
    values = np.select([airways | bulla | gas, left | right, body], [-1000.0, -830, 30], -1000)
    values = np.random.default_rng(0).normal(ndimage.gaussian_filter(values, (0, 0.5, 0.5)), 15)
    return Chest(values.round().astype(np.int16), left + 2 * right, bulla, airways, gas)


CHEST = _chest()


def dice(ours, truth):
    return 2 * (ours & truth).sum() / (ours.sum() + truth.sum())
