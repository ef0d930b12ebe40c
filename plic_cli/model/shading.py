"""Shading: the slow change in brightness between nearby pixels of the same material.

No classes are needed to see it. Most pixels have neighbours of their own material, and a robust
regression on the differences within such pairs passes over the pairs that cross an edge.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander

from plic_cli.model import tiles
from plic_cli.model.survey import Survey
from plic_cli.types import Array, Image, Window

DEGREE = 3
BELIEF = (0.17, 0.22)
"""The log of how many more distant pairs agree without the shading. From the first to the second,
none to all of it is removed. Anatomy and land cover reach about 0.15 by chance."""
FEW_PIXELS = 2500
"""With this many, a polynomial follows the scene itself so well that it is believed half."""
_REACHES = (1 / 16, 1 / 8, 1 / 3, 2 / 3)  # of the image's sides: how far apart a pair may lie
_ENOUGH_SITES = 1 << 13  # to tell shading that scales from shading that adds
# Ever closer looks, in a plane and in a volume: how many pixels, and what share of the least belief
# it takes to go on. Most images end at the first.
_LOOKS = {2: ((1 << 11, 0.4), (1 << 13, 0.7), (1 << 15, 1)), 3: ((1 << 13, 0.4), (1 << 15, 1))}
_FLATTEST = 4  # a power of the flatness: mixed pixels would pass anatomy off as shading
# Of the kernel, in median differences between close pixels: a wide one gives a steady fit, and a
# narrow one a keen judge of it.
_WIDTHS = 2, 0.5
_PREFERENCE = 1.3  # for shading that scales, as light does, where adding would do about as well
_ROUNDS = 2  # of reweighting, at each reach
_PAIRINGS = 2  # of the sites at each distant reach, to judge a fit by
_REMNANT = 0.07  # of the noise, in a denoised pixel
_RIDGE = 1e-3  # keeps the polynomial tame where a mask leaves it no pixels


@dataclass(frozen=True, eq=False)
class Shading:
    """A polynomial over a box, which adds to the values or, as an exponent, scales them."""

    box: Window
    coefficients: Array
    """Of Legendre polynomials, with an axis for each of the image's."""
    scales: bool
    depth: float
    """From the dimmest place to the brightest, in the image's units at its mean level."""

    @classmethod
    def of(cls, survey: Survey, always: bool = False) -> Self | None:
        """Estimate the shading, and shrink it by the doubt that there is any, unless `always`."""
        doubt, kinds = 1 + FEW_PIXELS / survey.field.count, None
        for sites, share in _LOOKS[len(survey.box)]:
            pairs = _Pairs(survey, sites)
            fits = [
                (pairs.belief(fit) / doubt, fit) for fit in map(pairs.fit, kinds or pairs.kinds)
            ]
            belief, fit = max(
                fits, key=lambda each: each[0] * (_PREFERENCE if each[1].scales else 1)
            )
            if not always and belief < share * BELIEF[0]:
                return None
            kinds = (fit.scales,) if sites >= _ENOUGH_SITES else None
        weights = fit.weights * (1 if always else np.interp(belief, BELIEF, (0, 1)))
        if not weights.any():
            return None
        weights *= 1 if fit.scales else pairs.unit
        heights = pairs.basis @ weights
        coefficients = np.zeros((DEGREE + 1,) * len(survey.box))
        coefficients[*pairs.powers.T] = weights
        coefficients.flat[0] = -heights.mean()
        depth = np.ptp(heights) * (pairs.level.mean() * pairs.unit if fit.scales else 1)
        return cls(survey.box, coefficients, fit.scales, float(depth))

    def over(self, window: Window) -> Array:
        """Return the factor or the addend at each pixel of a window."""
        heights = self.coefficients
        for part, whole in zip(window, self.box, strict=True):
            places = _unit(np.arange(part.start, part.stop), whole.start, whole.stop)
            heights = np.tensordot(heights, legvander(places.clip(-1, 1), DEGREE), (0, 1))
        return np.exp(heights) if self.scales else heights

    def removed(self, block: Image, window: Window) -> Image:
        field = self.over(window)[..., None]
        with np.errstate(all="ignore"):  # invalid pixels may hold anything
            values = block.values / field if self.scales else block.values - field
        return replace(block, values=values)


class _Fit(NamedTuple):
    weights: Array
    scales: bool
    typical: float
    """What is left of the difference between close pixels."""


class _Pairs:
    """Pixels from all over a survey, each paired with another at every reach."""

    def __init__(self, survey: Survey, count: int) -> None:
        field, denoised, rng = survey.field, survey.denoised, np.random.default_rng(0)
        # The flatter a pixel, the likelier it is drawn: at even steps along the running total.
        stride = field.count // (16 * count) | 1
        total = np.cumsum(denoised.flatness[::stride] ** _FLATTEST, dtype=float)
        drawn = total.searchsorted(
            (np.arange(count) + rng.random(count)) / count * total[-1], "right"
        )
        sites = stride * np.unique(drawn)
        direction, origin = field.scaling.brightness
        self.unit = float(np.abs(direction).max() or 1)  # keeps squares within range
        direction, origin = direction / self.unit, origin / self.unit
        self.level = direction @ denoised.values[:, sites] + origin
        self.noise = np.linalg.norm(direction) * denoised.noise[sites] / len(direction) ** 0.5
        # Light cannot scale values that are well below zero.
        self.kinds = (False, True) if self.level.min() > -0.02 * self.level.max() else (False,)

        box = np.array([[part.start, part.stop] for part in survey.box])
        places = _unit(survey.locate(sites)[1], *box.T)
        degrees = [range(min(DEGREE + 1, side)) for side in tiles.sides(survey.box)]
        self.powers = np.array([each for each in product(*degrees) if 0 < sum(each) <= DEGREE])
        along = legvander(places, DEGREE)
        self.basis = np.prod([along[:, a, powers] for a, powers in enumerate(self.powers.T)], 0)
        self.basis = np.ascontiguousarray(self.basis, np.float32)
        self.places, self.rng = places, rng
        self.pairs = [self._paired(reach) for reach in _REACHES]

    def _paired(self, reach: float) -> Array:
        """Chain the sites that share a cell of a randomly placed grid, as (2, pairs)."""
        axes = self.places.shape[1]
        cells = (self.places / 2 / reach + 0.5 / reach + self.rng.random(axes)).astype(np.int16)
        cells = cells @ (20 ** np.arange(axes)).astype(np.int16)
        order = self.rng.permutation(len(cells))
        order = order[np.argsort(cells[order], kind="stable")]
        return np.array([order[1:], order[:-1]])[:, cells[order[1:]] == cells[order[:-1]]]

    def fit(self, scales: bool) -> _Fit:
        """Reweight the least squares by Cauchy's kernel, letting in ever more distant pairs."""
        ends = np.cumsum([each.shape[1] for each in self.pairs])
        i, j = np.hstack(self.pairs)
        seen, lever, noise = self._differences(self._values(scales), i, j, scales)
        change = self.basis.take(i, axis=0) - self.basis.take(j, axis=0)
        change *= (lever * (seen != 0)).astype(np.float32)[:, None]
        weights, close = np.zeros(change.shape[1]), np.flatnonzero(seen[: ends[1]])
        if len(close) < 10 * len(weights):
            return _Fit(weights, scales, 0)
        for end in np.repeat(ends[ends >= len(weights)], _ROUNDS):
            reach = max(end, ends[1])
            left = seen[:reach] - change[:reach] @ weights.astype(np.float32)
            typical = np.partition(np.abs(left[close]), len(close) // 2)[len(close) // 2]
            width = _WIDTHS[0] * (typical + noise[:end]) + 1e-30
            trust = _cauchy(left[:end] / width) * (width.min() / width) ** 2
            weighted = change[:end].T * trust.astype(np.float32)
            normal = (weighted @ change[:end]).astype(float)
            normal += (_RIDGE * normal.trace() / len(normal) + 1e-300) * np.eye(len(normal))
            weights = np.linalg.solve(normal, weighted @ seen[:end].astype(np.float32))
        return _Fit(weights, scales, typical)

    def belief(self, fit: _Fit) -> float:
        """Return the log of how many more distant pairs agree once the shading is gone.

        It is less unless dark and bright pairs gain alike, as they do under true shading.
        """
        i, j = self._distant
        values, middle = self._values(fit.scales), self.level[i] + self.level[j]
        seen, lever, noise = self._differences(values, i, j, fit.scales)
        left = self._differences(values - self.basis @ fit.weights, i, j, fit.scales)[0]
        # Padding agrees either way if the shading scales; an addend parts it, to its discredit.
        counts = (lever > 0) & ((seen != 0) | (not fit.scales))
        width = _WIDTHS[1] * (fit.typical + noise) + 1e-30
        after, before = (_cauchy(each / width) * counts for each in (left, seen))
        bright = middle > np.average(middle, weights=after + before + 1e-300)
        gains = [np.log((after @ s + 9) / (before @ s + 9)) for s in (counts, bright, ~bright)]
        return float(np.sqrt(max(gains[0], 0) * max(min(gains), 0)))

    @cached_property
    def _distant(self) -> Array:
        return np.hstack([self._paired(reach) for reach in _REACHES[2:] * _PAIRINGS])

    def _values(self, scales: bool) -> Array:
        return np.log(np.where(self.level > 0, self.level, 1)) if scales else self.level

    def _differences(self, values: Array, i: Array, j: Array, scales: bool) -> tuple[Array, ...]:
        """Return pairs' differences in the image's units, the factor to those, and their noise."""
        a, b = self.level[i], self.level[j]
        lever = (a + b) / 2 * (np.minimum(a, b) > 0) if scales else np.ones(len(a))
        return (values[i] - values[j]) * lever, lever, (self.noise[i] + self.noise[j]) * _REMNANT


def _cauchy(distance: Array) -> Array:
    return np.asarray(1 / (1 + distance**2) ** 2)


def _unit(places: Array, start: Array | int, stop: Array | int) -> Array:
    """Map a box's pixels onto -1 to 1."""
    return np.asarray((2 * (places - start) + 1) / (stop - start) - 1)
