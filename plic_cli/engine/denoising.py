"""Smooth away noise but not edges, by as much as the noise around each pixel calls for.

Every step treats all directions alike and looks only at nearby pixels, so a mirrored image gives
the mirrored result, and a noisy class lends no noise to a quiet one. Arrays are flat, as in `rows`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import float32, uint64

from plic_cli.engine import lattice
from plic_cli.engine.filters import blur_along
from plic_cli.engine.jit import helper, kernel
from plic_cli.engine.observed import Observed
from plic_cli.types import Array

RUN = uint64(lattice.RUN)
LAGS = (1, 1, 2, 4)
"""How far each pass reaches for its neighbours. Doubling covers a wide area in few passes."""
TOLERANCE = 4
"""Differences of up to this many times the local noise are averaged in the first pass."""
DECAY = 3
"""Each pass leaves about this many times less variance, and so tolerates less."""
LEVEL_NOISE = 0.7
"""The least noise, in steps between levels, so that sparse counts are smoothed like any others."""
STEEPNESS = 2
"""A pixel is half flat where it differs from its neighbours by the noise over this."""
NOISE_CAP = 4
"""One pixel's estimate of the noise counts as at most this many times the ninth decile of all."""
_FAR = float32(1e30)


@dataclass(frozen=True, eq=False)
class Denoised:
    values: Array
    noise: Array
    """About 0.6 of the deviation of white noise. Edges, ramps and lines add next to nothing."""
    flatness: Array
    """1 inside a class, falling towards 0 where values change by more than the noise."""
    least_noise: float

    @classmethod
    def of(cls, observed: Observed) -> Self:
        grid, mass, runs = observed.lattice, observed.mass, observed.runs
        noise, spare = np.zeros((2, grid.size), float32)
        _local_noise(observed.values, mass, runs, grid.steps[grid.weights > 0.5], noise)
        # Hot pixels and the corners of steep edges have huge second differences, but are no noise.
        some = noise[:: observed.count >> 16 | 1]
        if len(some := np.sort(some[some > 0])):
            np.minimum(noise, NOISE_CAP * some[9 * len(some) // 10], out=noise)
        for lag in LAGS[1:]:
            for stride, stretch in zip(grid.strides, grid.stretch, strict=True):
                blur_along(
                    noise, mass, runs, uint64(lag * stride), float32(1 / 3 / stretch**2), spare
                )
                noise, spare = spare, noise
        least = float32(LEVEL_NOISE * np.linalg.norm(observed.scaling.step))
        variance = noise**2 + least**2

        values, target = np.zeros((2, *observed.values.shape), float32)
        _clip_to_neighbours(observed.values, mass, runs, grid.steps, values)
        for done, lag in enumerate(LAGS):
            steps, reach = grid.steps * uint64(lag), float32(TOLERANCE**2 / DECAY**done)
            _bilateral(values, mass, runs, steps, grid.weights**2, variance, reach, target)
            values, target = target, values
        flatness = roughness(observed, values, 1)  # in place, since the arrays outgrow the cache
        flatness *= STEEPNESS**2
        flatness += variance
        np.divide(variance, flatness, out=flatness)
        flatness *= mass
        return cls(values, noise, flatness, float(least))


def roughness(observed: Observed, values: Array, lag: int) -> Array:
    """Return each pixel's mean squared difference from its neighbours at a lag."""
    grid, out = observed.lattice, np.zeros(observed.lattice.size, float32)
    _roughness(values, observed.mass, observed.runs, grid.steps * uint64(lag), grid.weights**2, out)
    return out


@helper
def _squared_distances(values: Array, planes: int, at: uint64, step: uint64, out: Array) -> None:
    """Sum the squared differences from the two neighbours at a step, over the first planes."""
    for c in range(planes):
        for x in range(RUN):
            back, ahead = _differences(values, c, at + x, step)
            out[0, x] = back * back + (out[0, x] if c else float32(0))
            out[1, x] = ahead * ahead + (out[1, x] if c else float32(0))


@helper
def _differences(values: Array, c: int, i: uint64, step: uint64) -> tuple[float32, float32]:
    return values[c, i - step] - values[c, i], values[c, i + step] - values[c, i]


@helper
def _biweight(square: float32) -> float32:
    likeness = max(float32(1) - square, float32(0))
    return likeness * likeness


@kernel
def _local_noise(values: Array, mass: Array, runs: Array, steps: Array, out: Array) -> None:
    """Give each pixel its least second difference in any direction, as along an edge."""
    squares, least = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    for at in runs:
        for x in range(RUN):
            least[x] = _FAR
        for step in steps:
            before, after = at - step, at + step
            for x in range(RUN):
                squares[x] = 0 if mass[before + x] + mass[after + x] > 0 else _FAR
            for c in range(len(values)):
                for x in range(RUN):
                    own = values[c, at + x]
                    back = (values[c, before + x] - own) * mass[before + x]
                    squares[x] += (back + (values[c, after + x] - own) * mass[after + x]) ** 2
            for x in range(RUN):
                least[x] = np.minimum(least[x], squares[x])
        for x in range(RUN):
            out[at + x] = np.sqrt(least[x] if least[x] < _FAR else float32(0)) * mass[at + x]


@kernel
def _clip_to_neighbours(values: Array, mass: Array, runs: Array, steps: Array, out: Array) -> None:
    """Bring each pixel within the range of all its neighbours but the two most extreme.

    That removes hot pixels, alone or in pairs, and keeps lines.
    """
    # The high ones are kept negated, so that one helper finds both ends.
    low, lowest, high, highest = np.empty((4, lattice.RUN), float32)
    for c in range(len(values)):
        for at in runs:
            for x in range(RUN):
                low[x], lowest[x], high[x], highest[x] = _FAR, _FAR, _FAR, _FAR
            for step in steps:
                for x in range(RUN):
                    i, j = at + x - step, at + x + step
                    a, b = values[c, i], values[c, j]
                    p, q = _FAR * (float32(1) - mass[i]), _FAR * (float32(1) - mass[j])
                    lowest[x], low[x] = _least_two(lowest[x], low[x], a + p, b + q)
                    highest[x], high[x] = _least_two(highest[x], high[x], p - a, q - b)
            for x in range(RUN):
                own = values[c, at + x]
                out[c, at + x] = min(max(own, low[x]), -high[x]) if low[x] <= -high[x] else own


@helper
def _least_two(first: float32, second: float32, a: float32, b: float32) -> tuple[float32, float32]:
    """Bring the least and the second least value up to date with two more."""
    less, more = min(a, b), max(a, b)
    return np.minimum(less, first), min(max(first, less), min(second, more))


@kernel
def _bilateral(
    values: Array,
    mass: Array,
    runs: Array,
    steps: Array,
    weights: Array,
    variance: Array,
    reach: float32,
    out: Array,
) -> None:
    """Average each pixel with the neighbours of like value, by Tukey's biweight.

    `p` and `q` are the shares of the neighbours a step back and ahead. The loop that finds them
    also does the last plane, whose shift is `moved`, so that a grey image needs no other.
    """
    squares = np.zeros((2, lattice.RUN), float32)
    p, q, total, precision, moved = np.empty((5, lattice.RUN), float32)
    last = len(values) - 1
    shift = np.empty((last, lattice.RUN), float32)
    for at in runs:
        for x in range(RUN):
            total[x], moved[x], precision[x] = 1, 0, float32(1) / (reach * variance[at + x])
        for n in range(len(steps)):
            step, weight = steps[n], weights[n]
            _squared_distances(values, last, at, step, squares)
            for x in range(RUN):
                i = at + x
                back, ahead = _differences(values, last, i, step)
                a, b = weight * mass[i - step], weight * mass[i + step]
                a *= _biweight((squares[0, x] + back * back) * precision[x])
                b *= _biweight((squares[1, x] + ahead * ahead) * precision[x])
                p[x], q[x] = a, b
                total[x] += a + b
                moved[x] += a * back + b * ahead
            for c in range(last):
                for x in range(RUN):
                    back, ahead = _differences(values, c, at + x, step)
                    shift[c, x] = p[x] * back + q[x] * ahead + (shift[c, x] if n else float32(0))
        for c in range(len(values)):
            for x in range(RUN):
                weighted = shift[c, x] if c < last else moved[x]
                out[c, at + x] = values[c, at + x] + weighted / total[x]


@kernel
def _roughness(
    values: Array, mass: Array, runs: Array, steps: Array, weights: Array, out: Array
) -> None:
    squares, total = np.empty((2, lattice.RUN), float32)
    for at in runs:
        for x in range(RUN):
            squares[x], total[x] = 0, 1e-9
        for n in range(len(steps)):
            step, weight = steps[n], weights[n]
            for c in range(len(values)):
                for x in range(RUN):
                    back, ahead = _differences(values, c, at + x, step)
                    p, q = weight * mass[at + x - step], weight * mass[at + x + step]
                    squares[x] += p * back * back + q * ahead * ahead
                    total[x] += p + q
        for x in range(RUN):  # the total has counted each weight once for each plane
            out[at + x] = squares[x] * mass[at + x] * float32(len(values)) / total[x]
