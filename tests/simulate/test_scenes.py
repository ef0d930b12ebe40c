from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from plic_cli.errors import UsageError
from plic_cli.simulate import phantoms
from plic_cli.simulate.potts import (
    CLASS_GAP,
    neighbour_offsets,
    noisy_classes,
    potts_field,
    scrambled_bands,
    two_bands,
)

FOOTPRINTS = {
    4: ndimage.generate_binary_structure(2, 1),
    8: np.ones((3, 3), bool),
    24: np.ones((5, 5), bool),
    6: ndimage.generate_binary_structure(3, 1),
    18: ndimage.generate_binary_structure(3, 2),
    26: np.ones((3, 3, 3), bool),
}


def test_two_bands_have_the_published_means_and_noise():
    scene = two_bands((200, 200))
    for label, mean in ((1, 120), (2, 140)):
        band = scene.values[scene.truth == label]
        assert (band.size, band.mean(), band.std()) == pytest.approx((20000, mean, 10), abs=0.3)


def test_scrambling_keeps_the_histogram_and_loses_the_bands():
    bands, scrambled = two_bands(seed=3).values, scrambled_bands(seed=3).values
    assert np.array_equal(np.sort(bands, axis=None), np.sort(scrambled, axis=None))
    assert abs(scrambled[:, :20].mean() - scrambled[:, 20:].mean()) < 3


def test_small_fields_follow_the_exact_potts_distribution():
    def agreeing_pairs(field):
        return (field[1:] == field[:-1]).sum() + (field[:, 1:] == field[:, :-1]).sum()

    every = [agreeing_pairs(np.reshape(labels, (2, 3))) for labels in product(range(3), repeat=6)]
    exact = np.bincount(every, np.exp(0.8 * np.array(every)))
    drawn = [agreeing_pairs(potts_field((2, 3), 3, 0.8, 4, seed, 10)) for seed in range(2000)]
    assert np.bincount(drawn) / 2000 == pytest.approx(exact / exact.sum(), abs=0.03)


@pytest.mark.parametrize("neighbours", FOOTPRINTS)
def test_pseudolikelihood_recovers_phi(neighbours):
    ring = FOOTPRINTS[neighbours].astype(int)
    ring.flat[ring.size // 2] = 0
    phi = 1.8 / neighbours
    field = potts_field((150, 150) if ring.ndim == 2 else (28, 28, 28), 2, phi, neighbours)
    spin = 2 * field.astype(int) - 3
    lead = spin * ndimage.correlate(spin, ring, mode="constant")
    grid = phi * np.linspace(0.5, 1.5, 41)
    assert min(grid, key=lambda p: np.logaddexp(0, -p * lead).sum()) == pytest.approx(phi, rel=0.1)


def test_a_neighbourhood_must_suit_the_axes():
    with pytest.raises(UsageError, match="6, 18, 26 in 3-D"):
        neighbour_offsets(3, 8)


def test_noise_is_a_share_of_the_gap_between_means():
    scene = noisy_classes(potts_field((300, 300), 2, 0.0, sweeps=1), noise=0.5)
    low, high = (scene.values[scene.truth == label] for label in (1, 2))
    assert (high.mean() - low.mean()) / CLASS_GAP == pytest.approx(1, abs=0.03)
    assert low.std() / CLASS_GAP == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("phantom", "k"),
    [
        (phantoms.lung_pet, 4),
        (phantoms.chest_ct, 5),
        (phantoms.coast, 4),
        (phantoms.colour_fields, 5),
    ],
)
def test_phantoms_are_seeded_and_number_their_classes_by_rising_mean(phantom, k):
    scene = phantom(seed=1)
    assert np.unique(scene.truth).tolist() == list(range(1, k + 1))
    means = [scene.values[scene.truth == label].mean() for label in range(1, k + 1)]
    assert means == sorted(means)
    assert np.array_equal(scene.values, phantom(seed=1).values)
    assert not np.array_equal(scene.truth, phantom(seed=2).truth)


def test_the_pet_corners_are_constant():
    scene = phantoms.lung_pet()
    assert not scene.values[scene.truth == 1].any()
