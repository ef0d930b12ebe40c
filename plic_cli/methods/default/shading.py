"""A smooth field that brightens some parts of an image: added, multiplied or anything between."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from numpy.polynomial.legendre import legvander

from plic_cli.engine import surroundings
from plic_cli.engine.field import Field
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.regression import Regression, Solution, centred, stiffest
from plic_cli.model.tiles import Sample, Window
from plic_cli.types import Array

DEGREE = 3
_PIXELS = 1 << 13
_PIXELS_PER_TERM = 20
_LEAST_SIDE = 16  # along a shorter axis, the field is level
_ZONES = 4  # along each axis
_STRENGTHS = (0.7, 1, 1.3, 1.7, 2.2, 3)
_LEAST_SCALE = 0.3  # that a field may dim values to
_BINS_PER_DEVIATION = 3
_MOST_BINS = 4096


@dataclass(frozen=True, eq=False)
class Shading:
    """At height h of a polynomial, a value y is seen as y + h (shift + gain y)."""

    box: Window
    coefficients: Array
    shift: Array
    gain: float
    constants: Array
    """Values that fill whole regions, such as padding, which no shading touches."""
    sharpening: float
    """How far removing it lowers the entropy of the image's histogram."""
    significance: float
    """The variance that it explains within classes, over BIC's charge for its terms."""
    reach: float
    """How far it moves the classes, over the gap to their nearest."""

    def height(self, window: Window) -> Array:
        height = self.coefficients
        for part, limit in zip(window, self.box, strict=True):
            height = np.moveaxis(height, 0, -1) @ _basis(limit.start, limit.stop)[part].T
        return height

    def remove(self, field: Field, height: Array) -> None:
        """Correct the field's values in place."""
        height = field.lattice.flatten(height, np.float32)
        for constant in self.constants:
            height[(field.values == constant[:, None]).all(axis=0)] = 0
        field.values[:] -= self.shift.astype(np.float32)[:, None] * height
        field.values[:] /= _scale(np.float32(self.gain) * height)


@dataclass(frozen=True, eq=False)
class Survey:
    """A spread of an uncorrected scene's pixels, from which its shading is estimated."""

    first: Fit
    sample: Sample
    box: Window

    def is_large_enough(self) -> bool:
        return 0 < _PIXELS_PER_TERM * len(self._powers) <= len(self._pixels)

    def estimate(self, fit: Fit, *, zoned: bool = False, rough: bool = True) -> Shading:
        """Regress the values within each of the fit's classes on a polynomial in their places.

        With `zoned`, a class has its own level in each zone of the image. That is less precise, but
        less misled by labels that follow the shading instead of the materials. A `rough` estimate
        is scaled to the strength that sharpens the histogram most.
        """
        pixels, field, g = self._pixels, self.first.scene.field, fit.gaussians
        labels = fit.labels[pixels].astype(int) - 1
        # Labels bend to the shading near their borders, so only their depths are trusted.
        depth = surroundings.smoothed(field, fit.weights[None], fit.scene.whole, 1)[0]
        weights = depth[pixels].astype(float) ** 4
        zones, cells = (self._zones(labels, count) for count in (_ZONES, 2 * _ZONES))
        groups, finer = (zones, cells) if zoned else (labels, zones)
        basis, values = (
            centred(a, groups, weights) for a in (self._terms, field.values[:, pixels])
        )
        area = np.average(fit.noise_area, weights=fit.sizes) * len(pixels) / field.count
        regression = Regression(labels, finer, weights, basis, values, g.means, max(1, area))
        degrees = self._powers.sum(axis=1)
        sizes = [int(np.count_nonzero(degrees <= degree)) for degree in range(1, DEGREE + 1)]
        best = stiffest(regression, sizes)
        terms, strengths = len(best.terms), _STRENGTHS if rough else (1,)
        sharpening, strength = self._sharpest(best, strengths)
        if fit.k > 1 and sharpening > 0:
            scaled = regression.solve(terms, with_gain=True)
            if (rival := self._sharpest(scaled, strengths))[0] > sharpening:
                best, (sharpening, strength) = scaled, rival

        heights = best.terms @ self._terms[:terms]
        coefficients = np.zeros((DEGREE + 1,) * len(self.box))
        coefficients[*self._powers[:terms].T], coefficients.flat[0] = best.terms, -heights.mean()
        moves = np.linalg.norm(best.shift + best.gain * g.means, axis=1) * heights.std() * strength
        gaps = np.linalg.norm(g.means - g.means[:, None], axis=2) + np.diag(np.full(fit.k, np.inf))
        reach = np.average(moves / np.maximum(gaps.min(axis=1), 1e-9), weights=regression.counts)
        constant = self.first.gaussians
        return Shading(
            self.box,
            coefficients * strength,
            best.shift,
            best.gain,
            constants=constant.means[constant.points].astype(np.float32),
            sharpening=sharpening,
            significance=best.explained / (best.charge * terms),
            reach=float(reach) if np.count_nonzero(~g.points) > 1 else np.inf,
        )

    def _sharpest(self, field: Solution, strengths: tuple[float, ...]) -> tuple[float, float]:
        """Return the most that any multiple of a field lowers the entropy by, and that multiple.

        Labels lean towards whatever field they were drawn under, and the regression with them.
        The histogram knows no labels, so it sets the strength and has the last word.
        """
        heights = field.terms @ self._terms[: len(field.terms)]
        heights -= heights.mean()
        view = self.first.scene.views[1]
        values, weights = view.field.values[:, self._pixels], view.flatness[self._pixels]
        axis = field.shift + field.gain * values.mean(axis=1)
        axis /= np.linalg.norm(axis) + 1e-300
        along, shift = axis @ values, axis @ field.shift
        width = np.sqrt(axis @ self._bin_covariance @ axis) + 1e-30
        middle = np.median(along)

        def entropy(strength: float) -> float:
            scale = _scale(field.gain * strength * heights)
            bins = ((along - shift * strength * heights) / scale - middle) / width + _MOST_BINS / 2
            counts = np.bincount(bins.clip(0, _MOST_BINS).astype(int), weights)
            shares = counts[counts > 0] / counts.sum()
            return float(np.average(np.log(scale), weights=weights) - shares @ np.log(shares))

        least, strength = min((entropy(strength), strength) for strength in strengths)
        return entropy(0) - least, strength

    def _zones(self, labels: Array, count: int) -> Array:
        for place, part in zip(self._places, self.box, strict=True):
            labels = labels * count + (place - part.start) * count // (part.stop - part.start)
        return labels

    @cached_property
    def _bin_covariance(self) -> Array:
        """Bins are narrow beside the classes, but no finer than half the data's levels."""
        first, view = self.first, self.first.scene.views[1]
        within = first.pooled(view.field.gaussians(first.labels, first.k, view.flatness))
        return np.asarray(within / _BINS_PER_DEVIATION**2 + np.diag(first.gaussians.step / 2) ** 2)

    @cached_property
    def _pixels(self) -> Array:
        varied = np.append(False, ~self.first.gaussians.points).take(self.first.labels)
        pixels = np.flatnonzero(varied)
        return pixels[:: len(pixels) // _PIXELS | 1]

    @cached_property
    def _places(self) -> list[Array]:
        """The pixels' coordinates in the whole image."""

        def along(axis: int) -> Array:
            def coordinates(window: Window) -> Array:
                ranges = (np.arange(part.start, part.stop, dtype=np.int32) for part in window)
                return np.asarray(np.meshgrid(*ranges, indexing="ij", copy=False)[axis])

            lattice = self.first.scene.field.lattice
            return np.asarray(
                lattice.flatten(self.sample.gather(coordinates), np.int32)[self._pixels]
            )

        return [along(axis) for axis in range(len(self.box))]

    @cached_property
    def _powers(self) -> Array:
        """Each term's degree along each axis, the stiffest terms first."""
        degrees = (range(DEGREE + 1 if p.stop - p.start >= _LEAST_SIDE else 1) for p in self.box)
        return np.array(sorted((t for t in product(*degrees) if 0 < sum(t) <= DEGREE), key=sum))

    @cached_property
    def _terms(self) -> Array:
        axes = zip(self._places, self.box, self._powers.T, strict=True)
        return np.asarray(
            np.prod(
                [_basis(part.start, part.stop)[place].T[power] for place, part, power in axes], 0
            )
        )


def _scale(rise: Array) -> Array:
    return np.asarray(np.maximum(1 + rise, _LEAST_SCALE))


@lru_cache(maxsize=16)
def _basis(start: int, stop: int) -> Array:
    """Return the polynomials that span `start` to `stop`, at each place from 0 to `stop`."""
    return legvander(2 * (np.arange(stop) + 0.5 - start) / (stop - start) - 1, DEGREE)
