"""Shading: the slow change in brightness between nearby pixels of the same material.

No classes are needed to see it. Most pixels have neighbours of their own material, and a robust
regression on the differences within such pairs passes over the pairs that cross an edge.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import DTypeLike

from plic_cli.engine.picking import every_few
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
# Ever larger samples, in a plane and in a volume: how many pixels, and what share of the least
# belief it takes to go on to the next. Most images end at the first.
_SAMPLES = {2: ((1 << 11, 0.4), (1 << 13, 0.7), (1 << 15, 1)), 3: ((1 << 13, 0.4), (1 << 15, 1))}
# Of the kernel, in median differences between close pixels: a wide one gives a steady fit, and a
# narrow one a keen judge of it.
_WIDTHS = 2, 0.5
_PREFERENCE = 1.3  # for shading that scales, as light does, where adding would do about as well
_ROUNDS = 2  # of reweighting, at each reach
_LEAST_WIDTH = 1e-12  # keeps squared residuals finite in an image without noise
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
        doubt, kinds = 1 + FEW_PIXELS / survey.observed.count, None
        for sites, share in _SAMPLES[len(survey.box)]:
            if sites > max(survey.observed.count // 4, _ENOUGH_SITES):
                break  # they would lie so close together that they tell little more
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
        heights = weights @ pairs.basis
        coefficients = np.zeros((DEGREE + 1,) * len(survey.box))
        coefficients[*pairs.powers.T] = weights
        coefficients.flat[0] = -heights.mean()
        depth = np.ptp(heights) * (pairs.level.mean() * pairs.unit if fit.scales else 1)
        return cls(survey.box, coefficients, fit.scales, float(depth))

    def over(self, window: Window, dtype: DTypeLike = np.float32) -> Array:
        """Return the factor or the addend at each pixel of a window."""
        heights = self.coefficients.astype(dtype)
        for part, side in zip(window, self.box, strict=True):
            places = _unit(np.arange(part.start, part.stop), side).clip(-1, 1)
            heights = np.tensordot(heights, legvander(places, DEGREE).astype(dtype), (0, 1))
        return np.exp(heights) if self.scales else heights

    def removed(self, block: Image, window: Window) -> Image:
        field = self.over(window, np.result_type(block.values.dtype, np.float32))[..., None]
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
        observed, denoised, self.rng = survey.observed, survey.denoised, np.random.default_rng(0)
        sites = self._flat_sites(survey, count)
        direction, origin = observed.scaling.brightness
        self.unit = float(np.abs(direction).max() or 1)  # keeps squares within range
        direction, origin = direction / self.unit, origin / self.unit
        self.level = np.dot(direction, denoised.values.take(sites, axis=1)) + origin
        self.noise = denoised.noise[sites] * float(np.sqrt(np.mean(direction**2)) * _REMNANT)
        # Light cannot scale values that are well below zero.
        self.kinds = (False, True) if self.level.min() > -0.02 * self.level.max() else (False,)

        places = zip(survey.locate(sites)[1].T, survey.box, strict=True)
        self.places = np.array([_unit(along, side) for along, side in places], np.float32)
        degrees = [range(min(DEGREE + 1, side)) for side in tiles.sides(survey.box)]
        self.powers = np.array([each for each in product(*degrees) if 0 < sum(each) <= DEGREE])
        factors = zip(self.places, self.powers.T, strict=True)
        self.basis = reduce(np.multiply, (legvander(at, DEGREE).T[p] for at, p in factors))

        pairs = [self._paired(reach, 1) for reach in _REACHES]
        self.ends, self.pairs = np.cumsum([each.shape[1] for each in pairs]), np.hstack(pairs)
        # A row for each term's change within each pair, and one for the values' own.
        self.changes = np.empty((len(self.basis) + 1, self.ends[-1]), np.float32)
        for term, change in zip(self.basis, self.changes, strict=False):
            np.subtract(term.take(self.pairs[0]), term.take(self.pairs[1]), out=change)
        # A fit is judged on other pairs than those that it has seen.
        self.distant = np.hstack([self._paired(r, lag) for r in _REACHES[2:] for lag in (2, 3)])

    def _flat_sites(self, survey: Survey, count: int) -> Array:
        """Draw pixels by the fourth power of their flatness, and return them in a random order.

        Mixed pixels would pass anatomy off as shading.
        """
        stride = survey.observed.count // (8 * count) | 1
        total = np.cumsum(np.square(survey.denoised.flatness[::stride] ** 2), dtype=float)
        steps = (np.arange(count) + self.rng.random(count)) / count * total[-1]
        drawn = total.searchsorted(steps, "right")
        return self.rng.permutation(stride * drawn[np.diff(drawn, prepend=-1) > 0])

    def _paired(self, reach: float, lag: int) -> Array:
        """Pair each site with the `lag`-th next in its cell of a grid.

        The sites are dealt to grids at many offsets, so that it hardly matters where any one lies.
        """
        (axes, count), side = self.places.shape, math.ceil(1 / reach) + 1
        grids = min(max(count // (8 * side**axes), 1), 64)
        cells = own = np.arange(count, dtype=np.int16) % np.int16(grids)
        for along in self.places:
            offsets = (self.rng.permutation(grids).astype(np.float32) + 0.5) / grids
            cells = side * cells + ((along + 1) / (2 * reach) + offsets.take(own)).astype(np.int16)
        order = np.argsort(cells, kind="stable")
        cells = cells[order]
        first = np.flatnonzero(cells[lag:] == cells[:-lag])
        return order.take([first, first + lag])

    def fit(self, scales: bool) -> _Fit:
        """Reweight the least squares by Cauchy's kernel, letting in ever more distant pairs."""
        changes, ends = self.changes, self.ends
        changes[-1], lever, noise = self._differences(self.pairs, scales)
        lever *= changes[-1] != 0  # padding says nothing of the light
        weights = np.zeros(len(self.basis))
        close = every_few(np.flatnonzero(lever[: ends[1]]), 1 << 12)  # enough for a median
        if len(close) < 10 * len(weights):
            return _Fit(weights, scales, 0)
        for end in np.repeat(ends[ends >= len(weights)], _ROUNDS):
            reach = max(end, ends[1])
            left = np.append(-weights, 1).astype(np.float32) @ changes[:, :reach] * lever[:reach]
            typical = np.partition(np.abs(left[close]), len(close) // 2)[len(close) // 2]
            width = _WIDTHS[0] * (typical + noise[:end]) + _LEAST_WIDTH
            root = _root_of_cauchy(left[:end] / width) * lever[:end] * (width.min() / width)
            weighted = changes[:, :end] * (root / (root.max() or 1))
            sums = (weighted @ weighted.T).astype(float)
            normal = sums[:-1, :-1]
            normal += (_RIDGE * normal.trace() / len(normal) + 1e-300) * np.eye(len(normal))
            weights = np.linalg.solve(normal, sums[-1, :-1])
        return _Fit(weights, scales, typical)

    def belief(self, fit: _Fit) -> float:
        """Return the log of how many more distant pairs agree once the shading is gone.

        It is less unless dark and bright pairs gain alike, as they do under true shading. Nine
        pairs are added to each count, so that a handful cannot decide.
        """
        seen, lever, noise = self._differences(self.distant, fit.scales)
        left = seen - np.subtract(*(fit.weights.astype(np.float32) @ self.basis).take(self.distant))
        # Two pixels of padding agree under any factor, so they are left out. An addend would make
        # them differ, which rightly counts against it.
        counts = (lever > 0) & ((seen != 0) | (not fit.scales))
        keenness = lever / (_WIDTHS[1] * (fit.typical + noise) + _LEAST_WIDTH)
        agreement = np.array(
            [_root_of_cauchy(each * keenness) ** 2 * counts for each in (left, seen)]
        )
        middle, weights = np.add(*self.level.take(self.distant)), agreement.sum(axis=0)
        bright = middle > middle @ weights / (weights.sum() or 1)
        sums = (agreement @ side.astype(np.float32) + 9 for side in (counts, bright, ~bright))
        gains = [np.log(after / before) for after, before in sums]
        return float(np.sqrt(max(gains[0], 0) * max(min(gains), 0)))

    def _differences(self, pairs: Array, scales: bool) -> tuple[Array, Array, Array]:
        """Return pairs' differences, the factor from those to the image's units, and their noise.

        For shading that scales, they are differences of logarithms.
        """
        a, b = levels = self.level.take(pairs)
        lever = np.ones(len(a))
        if scales:
            lever = (a + b) / 2 * (np.minimum(a, b) > 0)
            levels = np.log(np.where(self.level > 0, self.level, 1)).take(pairs)
        noise = np.add(*self.noise.take(pairs))
        return np.subtract(*levels).astype("f4"), lever.astype("f4"), noise


def _root_of_cauchy(distance: Array) -> Array:
    """Return the square root of the weight that a residual gets."""
    return np.asarray(1 / (1 + distance**2))


def _unit(places: Array, side: slice) -> Array:
    """Map the pixels along a box's side onto -1 to 1."""
    return np.asarray((2 * (places - side.start) + 1) / (side.stop - side.start) - 1)
