"""Shading: the slow change in brightness between nearby pixels of the same material.

No classes are needed to see it. Most pixels have neighbours of their own material, and a robust
regression on the differences within such pairs passes over the pairs that cross an edge.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander

from plic_cli.model import tiles
from plic_cli.model.survey import Survey
from plic_cli.model.tiles import Window
from plic_cli.types import Array, Image

DEGREE = 3
BELIEF = (0.18, 0.28)
"""The log of how many more distant pairs agree without the shading. From the first to the second,
none to all of it is removed. Anatomy and land cover reach about 0.15 by chance."""
_REACHES = (1 / 16, 1 / 8, 1 / 3, 2 / 3)  # of the image's sides: how far apart a pair may lie
_SITES = 1 << 11, 1 << 14  # for a first look, and for a field that will be used
_FLATTEST = 4  # a power of the flatness: mixed pixels would pass anatomy off as shading
# Of the kernel, in median differences between close pixels: a wide one gives a steady fit, and a
# narrow one a keen judge of it.
_WIDTHS = 2, 0.5
_PREFERENCE = 1.1  # for shading that scales, as light does, where adding would do about as well
_ROUNDS = 2
_RIDGE = 1e-3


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
        pairs = _Pairs(survey, _SITES[0])
        if not always and all(pairs.fit(kind).belief < BELIEF[0] / 2 for kind in pairs.kinds):
            return None
        pairs = _Pairs(survey, _SITES[1])
        fits = map(pairs.fit, pairs.kinds)
        fit = max(fits, key=lambda fit: fit.gain * (_PREFERENCE if fit.scales else 1))
        weights = fit.weights * (1 if always else np.interp(fit.belief, BELIEF, (0, 1)))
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
    gain: float
    belief: float
    """Less than the gain, unless dark and bright pairs gain alike, as under true shading."""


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
        sites = rng.permutation(stride * np.unique(drawn))
        direction, origin = field.scaling.brightness
        self.unit = float(np.abs(direction).max() or 1)  # keeps squares within range
        direction, origin = direction / self.unit, origin / self.unit
        self.level = direction @ denoised.values[:, sites] + origin
        self.noise = np.linalg.norm(direction) * denoised.noise[sites] / len(direction) ** 0.5
        # Light cannot scale values that are well below zero.
        self.kinds = (False, True) if self.level.min() > -0.1 * self.level.max() else (False,)

        box = np.array([[part.start, part.stop] for part in survey.box])
        places = _unit(survey.locate(sites)[1], *box.T)
        degrees = [range(min(DEGREE + 1, side)) for side in tiles.sides(survey.box)]
        self.powers = np.array([each for each in product(*degrees) if 0 < sum(each) <= DEGREE])
        along = legvander(places, DEGREE)
        self.basis = np.prod([along[:, a, powers] for a, powers in enumerate(self.powers.T)], 0)
        self.pairs = []
        for reach in _REACHES:
            cells = (places / 2 / reach + rng.random(len(box))) // 1 @ 64 ** np.arange(len(box))
            order = np.argsort(cells.astype(np.int32), kind="stable")
            together = cells[order[1:]] == cells[order[:-1]]
            self.pairs.append(np.array([order[1:], order[:-1]])[:, together])

    def fit(self, scales: bool) -> _Fit:
        """Reweight the least squares by Cauchy's kernel, letting in ever more distant pairs."""
        ends = np.cumsum([each.shape[1] for each in self.pairs])
        i, j = np.hstack(self.pairs)
        a, b = self.level[i], self.level[j]
        middle = (a + b) / 2
        usable = (a != b) & (np.minimum(a, b) > 0 if scales else True)
        change = (self.basis[i] - self.basis[j]) * usable[:, None]
        seen = a - b
        if scales:
            change *= middle[:, None]
            seen = middle * np.log(np.where(usable, a, 1) / np.where(usable, b, 1))
        weights, close = np.zeros(change.shape[1]), np.flatnonzero(usable[: ends[1]])
        if len(close) < 10 * len(weights):
            return _Fit(weights, scales, 0, 0)
        noise = 0.1 * np.hypot(self.noise[i], self.noise[j])

        def agreement(left: Array, width: Array) -> Array:
            return np.asarray(1 / (1 + (left / width) ** 2) ** 2)

        for end in np.repeat(ends, _ROUNDS):
            left = seen - change @ weights
            width = _WIDTHS[0] * (
                np.partition(np.abs(left[close]), len(close) // 2)[len(close) // 2] + noise
            )
            weighted = change[:end].T * (agreement(left[:end], width[:end]) / width[:end] ** 2)
            normal = weighted @ change[:end]
            normal += (_RIDGE * normal.trace() / len(normal) + 1e-300) * np.eye(len(normal))
            weights = np.linalg.solve(normal, weighted @ seen[:end])

        # An addend parts padding that was level, which counts against it.
        left = (
            seen - change @ weights if scales else seen - (self.basis[i] - self.basis[j]) @ weights
        )
        distant = (np.arange(len(i)) >= ends[1]) & (usable | (not scales))
        width *= _WIDTHS[1] / _WIDTHS[0]
        after, before = (agreement(each, width) * distant for each in (left, seen))
        bright = middle > np.average(middle, weights=after + before + 1e-300)
        gains = [
            np.log((after[s].sum() + 3) / (before[s].sum() + 3)) for s in (distant, bright, ~bright)
        ]
        return _Fit(weights, scales, gains[0], np.sqrt(max(gains[0], 0) * max(min(gains), 0)))


def _unit(places: Array, start: Array | int, stop: Array | int) -> Array:
    """Map a box's pixels onto -1 to 1."""
    return np.asarray((2 * (places - start) + 1) / (stop - start) - 1)
