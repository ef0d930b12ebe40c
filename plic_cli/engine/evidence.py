"""What a pixel's value says for each class, in the 16-bit integers that `relaxation` works in.

Evidence is a log density less that of the best class. Arrays are flat, as in `rows`.
"""

import numpy as np
from numpy import float32, int16, int32, uint64

from plic_cli.engine import lattice
from plic_cli.engine.jit import helper, kernel
from plic_cli.engine.observed import Observed
from plic_cli.engine.rows import Classes
from plic_cli.types import Array

NAT = 64
"""The unit of log odds."""
STRONGEST = 200
"""In log odds. With as much again from the neighbours, a score fits in 16 bits."""
TAIL = 2.5
"""Deviations beyond which a robust density falls only exponentially."""
BLUR = 0.25
"""On a slope, every class's variance is at least this share of the squared rise in one pixel,
since a pixel on a blurred edge may hold any mixture of the two sides."""
STRAY = 9
"""The most that robust evidence says against a class, since any pixel may be a hot one."""
RUN = uint64(lattice.RUN)
_THICK = 1.5  # times the least spacing, from which an axis no longer counts as in-plane


def of_densities(observed: Observed, densities: Array) -> Array:
    """Return the evidence in a plane of log densities for each class."""
    out = np.empty(densities.shape, int16)
    _of_densities(densities, observed.runs, out)
    return out


def robust(observed: Observed, classes: Classes) -> Array:
    """Return the evidence in Huber's long-tailed densities, which widen on a blurred edge."""
    grid, precisions = observed.lattice, np.square(classes[1]).sum(axis=-1)
    out = np.empty((len(precisions), grid.size), int16)
    _robust(
        observed.values,
        observed.valid,
        observed.runs,
        grid.strides[grid.stretch < _THICK].astype(uint64),
        classes,
        (precisions ** float32(-0.5), np.log(precisions)),
        (float32(BLUR), float32(TAIL), float32(STRAY)),
        out,
    )
    return out


@helper
def _quantise(
    densities: Array, start: uint64, most: float32, top: Array, out: Array, at: uint64
) -> None:
    """Turn the run of densities at `start` into the evidence at `at`. `top` is scratch space."""
    for x in range(RUN):
        top[x] = densities[0, start + x]
    for k in range(1, len(out)):
        for x in range(RUN):
            top[x] = np.maximum(top[x], densities[k, start + x])
    for k in range(len(out)):
        for x in range(RUN):
            behind = max(densities[k, start + x] - top[x], -most)
            out[k, at + x] = int16(int32(behind * float32(NAT) - float32(0.5)))


@kernel
def _of_densities(densities: Array, runs: Array, out: Array) -> None:
    top = np.empty(lattice.RUN, float32)
    for at in runs:
        _quantise(densities, at, float32(STRONGEST), top, out, at)


@helper
def _rough_log(x: float32) -> float32:
    """Return log(x) to within half a unit of evidence, since a float's bits rise like it."""
    twos = float32(float32(x).view(int32)) * float32(2.0**-23) - float32(127)
    part = twos - np.floor(twos)
    return float32((twos + float32(0.3466) * part * (float32(1) - part)) * float32(np.log(2)))


@helper
def _add_rise(
    values: Array, valid: Array, at: uint64, stride: uint64, spare: Array, out: Array
) -> None:
    """Add each pixel's squared rise along an axis, if it lies on a steady slope.

    That holds on a blurred edge, but not at a sharp one or on a thin line.
    """
    before, after, last = at - stride, at + stride, len(values) - 1
    for c in range(last):  # the last channel is added on the way out, so grey takes one loop
        for x in range(RUN):
            value = values[c, at + x]
            back, ahead = value - values[c, before + x], values[c, after + x] - value
            spare[0, x] = back * back + (spare[0, x] if c else float32(0))
            spare[1, x] = ahead * ahead + (spare[1, x] if c else float32(0))
            spare[2, x] = back * ahead + (spare[2, x] if c else float32(0))
    for x in range(RUN):
        value = values[last, at + x]
        back, ahead = value - values[last, before + x], values[last, after + x] - value
        steady = min(
            back * back + spare[0, x], ahead * ahead + spare[1, x], back * ahead + spare[2, x]
        )
        out[x] += max(steady, float32(0)) * float32(valid[before + x] & valid[after + x])


@kernel
def _robust(
    values: Array,
    valid: Array,
    runs: Array,
    strides: Array,
    classes: Classes,
    spreads: tuple[Array, Array],
    limits: tuple[float32, float32, float32],
    out: Array,
) -> None:
    """`spreads` holds the deviations and the log precisions along each class's axes."""
    (means, whiteners, peaks), (blur, tail, stray) = classes, limits
    z, rise = np.zeros(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    narrowing, log_least = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    spare, score = np.zeros((3, lattice.RUN), float32), np.empty((len(out), lattice.RUN), float32)
    half, last = float32(0.5), len(values) - 1
    for at in runs:
        for x in range(RUN):
            rise[x] = 0
        for stride in strides:
            _add_rise(values, valid, at, stride, spare, rise)
        for x in range(RUN):
            least = blur * rise[x] + float32(1e-30)
            narrowing[x], log_least[x] = float32(1) / np.sqrt(least), _rough_log(least)
        for k in range(len(out)):
            for row in range(len(values)):
                for c in range(last):  # as in `_add_rise`, the last channel is added below
                    mean, gain = means[k, c], whiteners[k, row, c]
                    for x in range(RUN):
                        z[x] = gain * (values[c, at + x] - mean) + (z[x] if c else float32(0))
                mean, gain, peak = means[k, last], whiteners[k, row, last], peaks[k]
                deviation, log_precision = spreads[0][k, row], spreads[1][k, row]
                for x in range(RUN):
                    distance = abs(z[x] + gain * (values[last, at + x] - mean))
                    distance *= min(deviation * narrowing[x], float32(1))
                    bend = min(distance, tail)
                    widening = max(log_precision + log_least[x], float32(0))
                    so_far = score[k, x] if row else peak
                    score[k, x] = so_far - bend * (distance - half * bend) - half * widening
        _quantise(score, uint64(0), stray, rise, out, at)
