"""What every sampler is given, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plic_cli.engine.jit import kernel
from plic_cli.types import Array

MOST_SAMPLED = 255
"""The classes that a sampler holds at once, so that a site's class fits a byte."""
NEGLIGIBLE = -60.0
"""Log odds too low for a 53-bit draw ever to pick, even times the size of the largest class."""


class Graph(NamedTuple):
    """Symmetric links as compressed sparse rows: site i's are at starts[i]:starts[i + 1]."""

    starts: Array
    targets: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Histograms:
    """The data and their likelihood: multinomial counts under a symmetric Dirichlet prior."""

    counts: Array
    """Shape (sites, bins), uint16."""
    prior: float
    """The pseudo-count of each bin."""
    temper: float = 1.0
    """The power to which the likelihood is raised. Below 1 it makes up for windows that overlap."""

    def pooled(self, labels: Array) -> Array:
        """Return the summed counts of the sites that carry each label from 0 up."""
        sums = np.zeros((labels.max() + 1, self.counts.shape[1]))
        _pool(self.counts, labels.astype(np.int32), sums)
        return sums

    def log_probabilities(self, labels: Array) -> Array:
        """Return each label's log probability of each bin, at the posterior mean."""
        weights = self.prior + self.temper * self.pooled(labels)
        return np.asarray(np.log(weights / weights.sum(1, keepdims=True)), np.float32)


@dataclass(frozen=True, eq=False)
class Chain:
    """A sampler's run."""

    slots: Array
    """Shape (kept sweeps, sites): sites with the same number share a class in that sweep."""
    k: Array
    """The number of classes after every sweep."""

    @property
    def sampled_k(self) -> dict[int, float]:
        """The share of the later half of the sweeps spent at each K."""
        ks, sweeps = np.unique(self.k[len(self.k) // 2 :], return_counts=True)
        return dict(zip(ks.tolist(), (sweeps / sweeps.sum()).tolist(), strict=True))


def renumber(labels: Array) -> Array:
    """Return the same partition, numbered from 0 without gaps."""
    return np.asarray(np.cumsum(np.bincount(labels) > 0, dtype=np.int32)[labels] - 1)


@kernel
def _pool(counts: Array, labels: Array, sums: Array) -> None:
    for site in range(len(counts)):
        for b in range(counts.shape[1]):
            sums[labels[site], b] += counts[site, b]
