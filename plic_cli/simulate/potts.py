"""Scenes that follow the hidden Potts model, with their truth."""

from itertools import product

import numpy as np

from plic_cli.engine.gibbs import sample_potts
from plic_cli.engine.lattice import NEIGHBOURHOODS, USUAL_NEIGHBOURS
from plic_cli.errors import UsageError
from plic_cli.simulate.scene import Scene, rounded
from plic_cli.types import Array

BAND_MEANS = (120, 140)
BAND_NOISE = 10.0
"""The means and deviation of the two-band image in section 4.1 of the PLIC paper."""

SWEEPS = 50
"""Enough to settle locally. Run for ever, a strongly coupled field would end as one class."""

CLASS_GAP = 1000
"""Grey levels between a Potts scene's means: rounding is negligible, and 64 classes fit 16 bits."""


def two_bands(shape: tuple[int, ...] = (40, 40), seed: int = 0) -> Scene:
    """Two bands whose histogram has one peak, so that only their layout tells them apart."""
    truth = np.ones(shape, np.uint8)
    truth[..., shape[-1] // 2 :] = 2
    values = np.random.default_rng(seed).normal(np.take(BAND_MEANS, truth - 1), BAND_NOISE)
    return Scene(rounded(values, np.uint8), truth)


def scrambled_bands(shape: tuple[int, ...] = (40, 40), seed: int = 0) -> Scene:
    """The pixels of `two_bands` in random order, which leaves one class."""
    bands = two_bands(shape, seed).values
    shuffled = np.random.default_rng([seed, 1]).permutation(bands.reshape(-1))
    return Scene(shuffled.reshape(shape), np.ones(shape, np.uint8))


def potts_field(
    shape: tuple[int, ...],
    k: int,
    phi: float,
    neighbours: int | None = None,
    seed: int = 0,
    sweeps: int = SWEEPS,
) -> Array:
    """Labels from 1 to k, drawn by Gibbs sampling with neighbours of equal weight."""
    offsets = neighbour_offsets(len(shape), neighbours)
    return sample_potts(shape, k, phi, offsets, sweeps, np.random.default_rng(seed))


def noisy_classes(truth: Array, noise: float = 0.3, seed: int = 0) -> Scene:
    """Evenly spaced means and Gaussian noise, whose deviation is `noise` times their gap."""
    gaps = truth + np.random.default_rng([seed, 1]).normal(0, noise, truth.shape)
    # Centred in the 16-bit range, so that the tails have room on both sides.
    gaps -= (int(truth.max()) + 1) // 2
    return Scene(rounded(2**15 + CLASS_GAP * gaps, np.uint16), truth)


def neighbour_offsets(ndim: int, neighbours: int | None = None) -> Array:
    """A row for each neighbour. The default is every pixel that touches, by a corner or more."""
    size, sizes = neighbours or USUAL_NEIGHBOURS[ndim], NEIGHBOURHOODS[ndim]
    if size not in sizes:
        choices = ", ".join(map(str, sizes))
        raise UsageError(f"--neighbours must be one of {choices} in {ndim}-D, not {size}")
    reach, most_axes = sizes[size]
    box = product(range(-reach, reach + 1), repeat=ndim)
    return np.array([offset for offset in box if 0 < np.count_nonzero(offset) <= most_axes])
