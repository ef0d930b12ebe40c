"""Small noisy images with known classes, for the tests of the engine and the methods."""

from dataclasses import astuple, dataclass
from itertools import product

import numpy as np

from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Image
from tests import naive

K = 3
POTTS_METHODS = ("classic", "mmic", "plic")


@dataclass(frozen=True)
class Case:
    """One labelled image, both as the kernels take it and as the references do."""

    observed: Observed
    flat: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    around: dict

    @classmethod
    def of(cls, neighbours, channels, irregular, seed=0):
        """An irregular image has holes and unequal spacing. Each spans several runs."""
        rng = np.random.default_rng([seed, neighbours, channels])
        shape = (23, 31) if neighbours in (4, 8, 24) else (7, 9, 14)
        labels = sum(np.indices(shape)) // 5 % K + 1
        labels = np.where(rng.random(shape) < 0.15, rng.integers(1, K + 1, shape), labels)
        mixing = np.eye(channels) + 0.4 * rng.random((channels, channels))
        values = rng.normal(labels[..., None], 0.6, (*shape, channels)) @ mixing
        spacing = (2.0, 0.7, 0.5)[-len(shape) :] if irregular else None
        if irregular:
            labels[rng.random(shape) < 0.03] = 0
            values[labels == 0] = np.nan
        image = Image(values, labels > 0, spacing)
        lattice = Lattice(shape, spacing, neighbours, margin=3)
        same = Scaling(np.arange(channels), *np.outer([0, 1, 1e-4], np.ones(channels)))
        observed, flat = Observed.of(image, same, lattice), lattice.flatten(labels, np.uint16)
        around = naive.neighbourhood(neighbours, spacing)
        return cls(observed, flat, np.nan_to_num(values), labels, around)

    @property
    def valid(self):
        return self.labels > 0

    @property
    def gaussians(self):
        return self.observed.gaussians(self.flat, K)

    @property
    def densities(self):
        return naive.log_densities(self.values, *naive.moments(self.values, self.labels, K)[1:])

    def pixels(self, flat):
        """The valid pixels of a flat plane, or of several as (pixels, planes)."""
        return self.observed.lattice.view(flat)[..., self.valid].T


CASES = list(product((4, 8, 24, 6, 18, 26), (1, 3), (False, True)))


def bands(means, shape=(40, 48), noise=1.0, seed=0):
    """Return upright bands of equal width under normal noise, and their labels."""
    truth = np.broadcast_to(np.arange(shape[-1]) * len(means) // shape[-1], shape)
    return np.random.default_rng(seed).normal(np.array(means, float)[truth], noise), truth + 1


def assert_sound(result):
    """Check what holds of every result: it is finite, and its parts agree."""
    rows = [cell for row in result.table for cell in astuple(row) if isinstance(cell, float)]
    moments = [x for c in result.classes for x in (*c.mean, *c.sd, c.fraction)]
    assert np.isfinite([*rows, *moments, result.phi or 0]).all()
    counts = np.bincount(result.labels.ravel(), minlength=result.k + 1)[1:]
    assert [c.pixels for c in result.classes] == counts.tolist()
    assert sum(row.chosen for row in result.table) == 1
    if result.probabilities is not None:
        assert result.probabilities.shape == (result.k, *result.labels.shape)
        assert result.probabilities.min() >= 0
        np.testing.assert_allclose(result.probabilities.sum(axis=0), result.labels > 0, atol=1e-3)
