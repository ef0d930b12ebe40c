"""Blurs that keep to the valid pixels, and distances in the space of many filters.

Arrays are flat, as in `rows`.
"""

from collections.abc import Sequence

import numpy as np
from numpy import float32, uint64

from plic_cli.engine import lattice
from plic_cli.engine.jit import helper, kernel
from plic_cli.engine.observed import Observed
from plic_cli.types import Array

RUN = uint64(lattice.RUN)
_FAR = float32(1e9)  # its fourth power is still finite


def blur(observed: Observed, planes: Array, lags: Sequence[int], out: Array) -> None:
    """Average with the pixels at each lag in turn, 1:2:1, and less where the spacing is wide."""
    grid = observed.lattice
    steps = np.outer(lags, grid.strides).ravel().astype(uint64)
    rates = np.tile(0.25 / grid.stretch**2, len(lags)).astype(float32)
    spare = np.zeros((2, grid.size), float32)
    for plane, target in zip(planes, out, strict=True):
        for done, (step, rate) in enumerate(zip(steps, rates, strict=True), 1):
            after = target if done == len(steps) else spare[done % 2]
            blur_along(plane, observed.mass, observed.runs, step, rate, after)
            plane = after


@kernel
def blur_along(
    plane: Array, mass: Array, runs: Array, step: uint64, rate: float32, out: Array
) -> None:
    """Smooth along one axis. A rate of 1/3 averages three pixels."""
    for at in runs:
        before, after = at - step, at + step
        for x in range(RUN):
            own = plane[at + x]
            back = (plane[before + x] - own) * mass[before + x]
            out[at + x] = own + rate * (back + (plane[after + x] - own) * mass[after + x])


@kernel
def changes(ours: Array, theirs: Array, mass: Array, runs: Array, step: uint64, out: Array) -> None:
    """Add each pixel's mean absolute difference from the two at a step, over all planes."""
    for c in range(len(ours)):
        for at in runs:
            before, after = at - step, at + step
            for x in range(RUN):
                own, back, ahead = ours[c, at + x], mass[before + x], mass[after + x]
                total = abs(theirs[c, before + x] - own) * back
                total += abs(theirs[c, after + x] - own) * ahead
                out[at + x] += total / max(back + ahead, float32(1))


@helper
def _four_terms(weights: tuple[float32, ...], rows: Array, d: int, x: int) -> float32:
    """Return a part of a dot product. Four terms in a loop take little longer than one."""
    p, q, r, s = weights
    return float32(p * rows[d, x] + q * rows[d + 1, x] + r * rows[d + 2, x] + s * rows[d + 3, x])


@kernel
def add_nearness(
    planes: Array,
    runs: Array,
    owners: Array,
    means: Array,
    whiteners: Array,
    floors: Array,
    first: int,
    cap: float32,
    out: Array,
) -> None:
    """For each mean, add to its owner's plane (floor + squared distance) to the power of -4.

    The planes after the `first` few can raise that sum at most `cap` times. The whiteners are
    lower triangular, with three more columns of zeros.
    """
    count = len(planes)
    gaps = np.zeros((count + 3, lattice.RUN), float32)  # read four rows at a time
    along, total = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    most = np.empty(lattice.RUN, float32)
    for at in runs:
        for j in range(len(means)):
            for x in range(RUN):
                total[x], along[x] = floors[j], 0
            for c in range(count):
                mean = means[j, c]
                for x in range(RUN):
                    gaps[c, x] = planes[c, at + x] - mean
            for c in range(count):
                row, last = whiteners[j, c], c // 4 * 4
                for d in range(0, last, 4):
                    weights = row[d], row[d + 1], row[d + 2], row[d + 3]
                    for x in range(RUN):
                        along[x] += _four_terms(weights, gaps, d, x)
                # The last four terms are added on the way out, which saves a loop.
                weights = row[last], row[last + 1], row[last + 2], row[last + 3]
                for x in range(RUN):
                    total[x] += (along[x] + _four_terms(weights, gaps, last, x)) ** 2
                    along[x] = 0
                if c == first - 1:
                    for x in range(RUN):
                        most[x] = min(cap * total[x], _FAR)
            owner = owners[j]
            for x in range(RUN):
                square = min(total[x], most[x]) ** 2
                out[owner, at + x] += float32(1) / (square * square)
