"""Groups of histogram bins, which become classes, and the whole that they are measured against."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from plic_cli.engine.histogram import Histogram
from plic_cli.types import Array


class Group(Histogram):
    """The bins that may become one class, and their statistics."""

    @cached_property
    def pixels(self) -> float:
        return float(self.count.sum())

    @cached_property
    def mean(self) -> Array:
        return np.asarray(self.level @ self.count / self.pixels)

    @cached_property
    def scatter(self) -> float:
        """The denoised pixels' sum of squares about their mean."""
        return float(((self.level - self.mean[:, None]) ** 2 @ self.count).sum())

    @cached_property
    def raw_scatter(self) -> float:
        """The same with the noise put back."""
        return self.scatter + float(self.count @ self.residual)

    @cached_property
    def centre(self) -> Array:
        """The mean of the flat pixels, which `covariance` and `noise` describe too."""
        return np.asarray(self.level @ self.flat / self.flat.sum())

    @cached_property
    def covariance(self) -> Array:
        gaps = self.level - self.centre[:, None]
        return np.asarray((gaps * self.flat) @ gaps.T / self.flat.sum())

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
    """What rounding to whole levels may pass for."""
    spread: float
    """The range of nine tenths of the pixels, without padding."""
    raw: float
    denoised: float
    """Like `raw`, a sum of squares."""
    unpadded: float
    """The share of those that is left without padding, whose value is arbitrary."""
    has_structure: bool = True
    """If not, as in blurred noise, a broad histogram is no sign of two classes."""

    @classmethod
    def of(cls, everything: Group, least_noise: float = 0) -> Self:
        # Padding has no noise, though a few pixels from its rim may share its bin.
        noisy = everything.residual > (least_noise / 10) ** 2
        measured = everything[noisy] if noisy.any() else everything
        ends = np.quantile(
            measured.level[0], (0.05, 0.95), weights=measured.count, method="inverted_cdf"
        )
        raw, denoised = everything.raw_scatter + 1e-30, everything.scatter + 1e-30
        unpadded = (measured.raw_scatter + 1e-30) / measured.pixels / (raw / everything.pixels)
        return cls(
            everything.pixels, least_noise, float(np.ptp(ends)), raw, denoised, min(unpadded, 1)
        )
