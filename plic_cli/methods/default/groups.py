"""Groups of histogram bins, which become classes, and the whole that they are measured against."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from plic_cli.engine.histogram import Histogram
from plic_cli.types import Array


@dataclass(frozen=True, eq=False)
class Group:
    """Some bins: their numbers, and their part of each array of the `Histogram`."""

    bins: Array
    count: Array
    flat: Array
    width: Array
    grain: Array
    residual: Array
    level: Array

    @classmethod
    def of(cls, h: Histogram) -> Self:
        return cls(np.arange(len(h.flat)), h.count, h.flat, h.width, h.grain, h.residual, h.level)

    def __getitem__(self, chosen: Array) -> "Group":
        which = np.flatnonzero(chosen)
        return Group(*(part.take(which, axis=0) for part in self._parts))

    def __add__(self, other: "Group") -> "Group":
        return Group(*map(np.concatenate, zip(self._parts, other._parts, strict=True)))

    @property
    def _parts(self) -> tuple[Array, ...]:
        return self.bins, self.count, self.flat, self.width, self.grain, self.residual, self.level

    @cached_property
    def pixels(self) -> float:
        return float(self.count.sum())

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.count @ self.level / self.pixels)

    @cached_property
    def scatter(self) -> float:
        """The denoised pixels' sum of squares about their mean."""
        return float((self.count @ (self.level - self.mean) ** 2).sum())

    @cached_property
    def raw_scatter(self) -> float:
        """The same with the noise put back."""
        return self.scatter + float(self.count @ self.residual)

    @cached_property
    def centre(self) -> Array:
        """The mean of the flat pixels, which `covariance` and `noise` describe too."""
        return np.asarray(self.flat @ self.level / self.flat.sum())

    @cached_property
    def covariance(self) -> Array:
        gaps = self.level - self.centre
        return np.asarray((gaps.T * self.flat) @ gaps / self.flat.sum())

    @cached_property
    def noise(self) -> float:
        """The variance that denoising took away."""
        return float(self.flat @ self.residual / self.flat.sum())


def labels_of_bins(groups: list[Group]) -> Array:
    """Return each bin's group, from 1."""
    labels = np.zeros(sum(len(group.bins) for group in groups), np.uint16)
    for label, group in enumerate(groups, 1):
        labels[group.bins] = label
    return labels


class Whole(NamedTuple):
    pixels: float
    least_noise: float
    spread: float
    """The range of nine tenths of the pixels, without padding."""
    raw: float
    denoised: float
    """Like `raw`, a sum of squares."""

    @classmethod
    def of(cls, histogram: Histogram) -> Self:
        everything = Group.of(histogram)
        weights = histogram.count * (histogram.residual > 0) + 1e-9
        ends = np.quantile(
            histogram.level[:, 0], (0.05, 0.95), weights=weights, method="inverted_cdf"
        )
        scatters = everything.raw_scatter + 1e-30, everything.scatter + 1e-30
        return cls(everything.pixels, histogram.least_noise, float(np.ptp(ends)), *scatters)
