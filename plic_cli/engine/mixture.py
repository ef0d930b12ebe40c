"""Gaussian mixtures fitted by EM to pixel values alone (section 3.3 of the PLIC paper)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from plic_cli.engine import rows
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import RUN
from plic_cli.engine.observed import NO_COUPLING, Observed
from plic_cli.engine.picking import every_few
from plic_cli.types import Array

_GREY_BINS = 256  # of equal width, and as many of equal count, when there are more levels than that
COLOUR_SAMPLE = 4096
_TRIAL_ROUNDS = 15  # what each start gets before the best one goes on
_MOST_ROUNDS = 300
_LEAST_GAIN = 1e-6  # in log likelihood a pixel, for EM to go on
_SPIKE = 4  # times as common as the next bin


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted values that stand for an image's pixels: a histogram, or a sample for colour."""

    values: Array
    mass: Array
    step: Array

    @classmethod
    def of(cls, observed: Observed, colours: int = COLOUR_SAMPLE) -> Self:
        if len(observed.values) == 1:
            values, mass = _histogram(observed.values[0][observed.valid])
        else:
            pixels = observed.values[:, every_few(np.flatnonzero(observed.valid), colours)]
            pixels = pixels[:, np.lexsort(pixels[::-1])]  # several times as fast as np.unique
            firsts = np.flatnonzero(np.append(True, np.diff(pixels).any(axis=0)))
            values, mass = pixels[:, firsts], np.diff(firsts, append=pixels.shape[1])
        spare = -len(mass) % RUN
        values = np.pad(values, ((0, 0), (0, spare)), "edge")
        return cls(
            values.astype("f4", "C"), np.pad(mass, (0, spare)).astype("f4"), observed.scaling.step
        )

    def gaussians(self, beliefs: Array) -> Gaussians:
        """The M step, from each class's mass at each point."""
        beliefs = beliefs.astype(float)
        counts = beliefs.sum(axis=1)
        shares = beliefs / np.maximum(counts, 1e-300)[:, None]
        means = shares @ self.values.T
        gaps = self.values - means[:, :, None]
        return Gaussians(counts, means, (gaps * shares[:, None]) @ gaps.mT, self.step)

    def partition(self, labels: Array, k: int) -> Gaussians:
        return self.gaussians((labels == np.arange(k)[:, None]) * self.mass)


def climb(points: Points, mixture: Gaussians) -> Iterator[tuple[float, Gaussians]]:
    """Yield the mean log likelihood and the mixture at each round of EM, until it levels off."""
    beliefs = np.empty((len(mixture), len(points.mass)), np.float32)
    labels = np.zeros(len(points.mass), np.uint16)
    runs = np.arange(0, len(points.mass), RUN, dtype=np.uint64)
    total, last = float(points.mass.sum()), -np.inf
    while True:
        rows.log_densities(points.values, runs, mixture.mixture, beliefs)
        evidence, _ = rows.mean_field_sweep(
            beliefs, points.mass, runs, *NO_COUPLING, beliefs, beliefs, labels
        )
        yield evidence / total, mixture
        if abs(evidence - last) < _LEAST_GAIN * total:
            return
        last, mixture = evidence, points.gaussians(beliefs)


def improve(
    points: Points, start: Gaussians, rounds: int = _MOST_ROUNDS
) -> tuple[float, Gaussians]:
    """Return where EM stands after at most so many rounds."""
    *_, last = islice(climb(points, start), rounds)
    return last


def fit(points: Points, k: int) -> Gaussians:
    """Return the best mixture from a few deterministic starts."""
    trials = [improve(points, points.partition(s, k), _TRIAL_ROUNDS) for s in _starts(points, k)]
    _, best = max(trials, key=lambda trial: trial[0])
    return improve(points, best)[1]


def _starts(points: Points, k: int) -> Iterator[Array]:
    """Yield partitions of the points. Where one value stands out, some give it a class."""
    yield from _partitions(points.values, points.mass, k)
    mass = points.mass.copy()
    spikes = [i for i in np.argsort(-mass, kind="stable")[: k - 1] if _is_spike(mass, i)]
    for count in sorted({min(1, len(spikes)), len(spikes)} - {0}):
        mass[spikes[:count]] = 0
        if mass.any():
            for labels in _partitions(points.values, mass, k - count):
                labels[spikes[:count]] = np.arange(k - count, k)
                yield labels


def _is_spike(mass: Array, i: int) -> bool:
    beside = np.delete(mass[max(i - 1, 0) : i + 2], min(i, 1))
    return bool(mass[i] > _SPIKE * max(beside.max(), 1))


def _partitions(values: Array, mass: Array, k: int) -> Iterator[Array]:
    """Yield equal shares along the widest axis, and then groups split off widest first."""
    along = _widest_axis(values, mass)[0]
    order = np.argsort(along, kind="stable")
    below = np.empty(len(mass))
    below[order] = np.cumsum(mass[order], dtype=float) - mass[order] / 2
    yield np.minimum(k * below / mass.sum(dtype=float), k - 1).astype(int)
    labels = np.zeros(len(mass), int)
    for new in range(1, k):
        axes = [_widest_axis(values, mass * (labels == old)) for old in range(new)]
        old = int(np.argmax([scatter for _, scatter in axes]))
        labels[(labels == old) & (axes[old][0] > 0)] = new
    yield labels


def _widest_axis(values: Array, mass: Array) -> tuple[Array, float]:
    """Return the points' positions along their first principal axis, and their scatter on it."""
    mass = mass.astype(float)
    gaps = values - (values @ mass / max(mass.sum(), 1))[:, None]
    scatters, axes = np.linalg.eigh((gaps * mass) @ gaps.T)
    return axes[:, -1] @ gaps, float(scatters[-1])


def _histogram(pixels: Array) -> tuple[Array, Array]:
    """Return the levels and their counts, in bins if there are many. A spike keeps its own."""
    pixels.sort()
    if np.count_nonzero(pixels[1:] != pixels[:-1]) < 2 * _GREY_BINS:
        edges = np.flatnonzero(pixels[1:] != pixels[:-1]) + 1
    else:
        even = np.linspace(pixels[0], pixels[-1], _GREY_BINS, dtype=np.float32)
        common = pixels[:: len(pixels) // _GREY_BINS]
        repeated = common[1:][common[1:] == common[:-1]]
        edges = np.concatenate(
            [pixels.searchsorted(np.append(even, common)), pixels.searchsorted(repeated, "right")]
        )
    edges = np.unique(np.concatenate([[0], edges, [len(pixels)]]))
    counts = np.diff(edges)
    return (np.add.reduceat(pixels, edges[:-1], dtype=float) / counts)[None], counts
