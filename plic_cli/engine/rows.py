"""The kernels of the hidden Potts model. Each takes a run of pixels at a time, class by class.

`values` has a flat plane for each channel. `labels` run from 1, and 0 is invalid. `runs` says where
the runs start, and `steps` and `couplings` give the neighbours and their weight times phi.
`classes` holds means, whitening matrices and the logs of the densities' peaks.

Indices are unsigned, because the test for a negative one keeps a loop from vectorising. A running
maximum uses `np.maximum`, because `max` becomes a masked store, which is six times slower.
"""

import numpy as np
from numpy import float32, int32, uint16, uint64

from plic_cli.engine import lattice
from plic_cli.engine.jit import helper, kernel
from plic_cli.types import Array

Classes = tuple[Array, Array, Array]
RUN = uint64(lattice.RUN)
_NEGLIGIBLE = float32(-30)  # exp of less than this is 0, which also avoids slow subnormals


@helper
def _exp(x: float32) -> float32:
    """Return exp(x) for x <= 0 to single precision. Unlike np.exp, this vectorises."""
    twos = max(x, _NEGLIGIBLE) * float32(1.4426950409)
    whole = np.floor(twos + float32(0.5))
    r = (twos - whole) * float32(0.6931471806)
    series = float32(1 / 24) + r * (float32(1 / 120) + r * float32(1 / 720))
    series = float32(1) + r * (float32(1) + r * (float32(0.5) + r * (float32(1 / 6) + r * series)))
    power: float32 = int32((int32(whole) + int32(127)) << int32(23)).view(float32)
    return series * power if x > _NEGLIGIBLE else float32(0)


@helper
def _log(x: float32) -> float32:
    """Return log(x) for x > 0 to single precision, from x = m 2^e with m near 1."""
    bits = float32(x).view(int32)
    twos = int32(int32(bits - int32(0x3F3504F3)) >> int32(23))
    m = int32(bits - int32(twos << int32(23))).view(float32)
    t = (m - float32(1)) / (m + float32(1))
    s = t * t
    series = float32(2) + s * (float32(2 / 3) + s * (float32(2 / 5) + s * float32(2 / 7)))
    return float32(float32(twos) * float32(0.6931471806) + t * series)


@helper
def _whiten(values: Array, at: uint64, means: Array, gains: Array, z: Array) -> None:
    """Set z to one coordinate of the pixels' whitened distance from a class's mean."""
    for x in range(RUN):
        z[x] = gains[0] * (values[0, at + x] - means[0])
    for c in range(1, len(values)):
        mean, gain = means[c], gains[c]
        for x in range(RUN):
            z[x] += gain * (values[c, at + x] - mean)


@helper
def _add_log_densities(values: Array, at: uint64, classes: Classes, score: Array, z: Array) -> None:
    means, whiteners, peaks = classes
    for k in range(len(means)):
        for row in range(len(values)):
            _whiten(values, at, means[k], whiteners[k, row], z)
            peak = peaks[k] if row == 0 else float32(0)
            for x in range(RUN):
                score[k, x] += peak - float32(0.5) * z[x] * z[x]


@helper
def _agreement(
    labels: Array, at: uint64, steps: Array, couplings: Array, score: Array, alike: Array
) -> None:
    """Set each class's score to the coupling to the neighbours that have it: phi U in eq. 2.

    Successive steps of one coupling are first counted in `alike`, since 16-bit sums are faster.
    """
    for k in range(len(score)):
        label = uint16(k + 1)
        for x in range(RUN):
            score[k, x], alike[x] = 0, 0
        for n in range(len(steps)):
            before, after, coupling = at - steps[n], at + steps[n], couplings[n]
            for x in range(RUN):
                alike[x] += uint16(labels[before + x] == label) + uint16(labels[after + x] == label)
            if n + 1 == len(steps) or couplings[n + 1] != coupling:
                for x in range(RUN):
                    score[k, x] += coupling * float32(alike[x])
                    alike[x] = 0


@helper
def _best(score: Array, top: Array, best: Array) -> None:
    for x in range(RUN):
        top[x], best[x] = score[0, x], 1
    for k in range(1, len(score)):
        label = uint16(k + 1)
        for x in range(RUN):
            held, rival = top[x], score[k, x]
            # A store on one branch only would not vectorise, and labels rise with k.
            best[x] = max(best[x], label if rival > held else uint16(0))
            top[x] = np.maximum(held, rival)


@helper
def _exponentiate(score: Array, top: Array, total: Array, out: Array) -> None:
    """Set `out` to exp(score - top), and `total` to its sum over the classes."""
    for x in range(RUN):
        total[x] = 0
    for k in range(len(score)):
        for x in range(RUN):
            term = _exp(score[k, x] - top[x])
            out[k, x] = term
            total[x] += term


@helper
def _add_pixel(values: Array, i: uint64, weight: float, origin: Array, sums: Array) -> None:
    """Add a pixel to a class's sums of [y - origin, 1] times itself, in the lower triangle."""
    channels = len(values)
    for c in range(channels):
        term = weight * (np.float64(values[c, i]) - origin[c])
        sums[channels, c] += term
        for d in range(c + 1):
            sums[c, d] += term * (np.float64(values[d, i]) - origin[d])
    sums[channels, channels] += weight


@kernel
def take_logs(planes: Array, floor: float32, scale: float32) -> None:
    """Replace each x by scale log(max(x, floor)), several times as fast as numpy does."""
    for c in range(len(planes)):
        for i in range(uint64(planes.shape[1])):
            planes[c, i] = scale * _log(max(planes[c, i], floor))


@kernel
def class_sums(values: Array, labels: Array, origins: Array, sums: Array) -> None:
    """Add the pixels to their classes' sums, as `_add_pixel` does.

    A class's origin is its first pixel, so that a class of one value has no spread at all.
    """
    channels = len(values)
    for start in range(0, len(labels), lattice.RUN):
        at, length = uint64(start), uint64(min(lattice.RUN, len(labels) - start))
        for k in range(len(sums)):
            label, found = uint16(k + 1), uint16(0)
            for x in range(length):
                found = uint16(found + uint16(labels[at + x] == label))
            if found == 0:
                continue
            if sums[k, channels, channels] == 0:
                first = start
                while labels[first] != label:
                    first += 1
                for c in range(channels):
                    origins[k, c] = values[c, first]
            sums[k, channels, channels] += found
            for c in range(channels):
                origin, total, square = origins[k, c], 0.0, 0.0
                for x in range(length):
                    gap = values[c, at + x] - origin
                    gap = gap if labels[at + x] == label else 0.0  # other pixels may hold NaN
                    total += gap
                    square += gap * gap
                sums[k, channels, c] += total
                sums[k, c, c] += square
                for d in range(c):
                    other, total = origins[k, d], 0.0
                    for x in range(length):
                        product = (values[c, at + x] - origin) * (values[d, at + x] - other)
                        total += product if labels[at + x] == label else 0.0
                    sums[k, c, d] += total


@kernel
def log_densities(values: Array, runs: Array, classes: Classes, out: Array) -> None:
    """Give each class a plane of its normal log density."""
    z, score = np.empty(lattice.RUN, float32), np.empty((len(out), lattice.RUN), float32)
    for at in runs:
        for k in range(len(out)):
            for x in range(RUN):
                score[k, x] = 0
        _add_log_densities(values, at, classes, score, z)
        for k in range(len(out)):
            for x in range(RUN):
                out[k, at + x] = score[k, x]


@kernel
def icm_sweep(
    values: Array,
    labels: Array,
    runs: Array,
    steps: Array,
    couplings: Array,
    classes: Classes,
    origins: Array,
    sums: Array,
) -> int:
    """Give each pixel in turn its best class, keep `sums` current, and count the changes."""
    score = np.empty((len(origins), lattice.RUN), float32)
    top, best = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, uint16)
    changes = 0
    for at in runs:
        _agreement(labels, at, steps, couplings, score, best)
        _add_log_densities(values, at, classes, score, top)
        _best(score, top, best)
        for x in range(RUN):
            old = labels[at + x]
            if best[x] == old or old == 0:
                continue
            new = old
            for k in range(len(score)):
                if score[k, x] > score[new - 1, x]:
                    new = uint16(k + 1)
            if new == old:
                continue
            labels[at + x] = new
            changes += 1
            _add_pixel(values, at + x, -1.0, origins[old - 1], sums[old - 1])
            _add_pixel(values, at + x, 1.0, origins[new - 1], sums[new - 1])
            # Later pixels of this run were scored with the old label, so they get a second look.
            for n in range(len(steps)):
                later = x + steps[n]
                if later < RUN:
                    score[old - 1, later] -= couplings[n]
                    score[new - 1, later] += couplings[n]
                    best[later] = 0
    return changes


@kernel
def mean_field_sweep(
    densities: Array,
    mass: Array,
    runs: Array,
    steps: Array,
    couplings: Array,
    beliefs: Array,
    updated: Array,
    labels: Array,
) -> tuple[float, int]:
    """Update each pixel's class probabilities from its log densities and its neighbours' beliefs.

    They go to `updated`, which may be `beliefs` itself, scaled by the pixel's `mass`. Return the
    number of labels that changed and, with no neighbours, the log likelihood: a mixture's E step.
    """
    score = np.empty((len(beliefs), lattice.RUN), float32)
    terms = np.empty((len(beliefs), lattice.RUN), float32)
    top, total = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    best = np.empty(lattice.RUN, uint16)
    evidence, changes = 0.0, 0
    for at in runs:
        for k in range(len(score)):
            for x in range(RUN):
                score[k, x] = densities[k, at + x]
            for n in range(len(steps)):
                before, after, coupling = at - steps[n], at + steps[n], couplings[n]
                for x in range(RUN):
                    score[k, x] += coupling * (beliefs[k, before + x] + beliefs[k, after + x])
        _best(score, top, best)
        _exponentiate(score, top, total, terms)
        if len(steps) == 0:
            for x in range(RUN):
                evidence += mass[at + x] * (np.float64(top[x]) + _log(total[x]))
        for x in range(RUN):
            total[x] = mass[at + x] / total[x]
        changed = uint16(0)
        for x in range(RUN):
            label = uint16(best[x] * uint16(total[x] > 0))
            changed = uint16(changed + uint16(label != labels[at + x]))
            labels[at + x] = label
        changes += int(changed)
        for k in range(len(score)):
            for x in range(RUN):
                updated[k, at + x] = terms[k, x] * total[x]
    return evidence, changes


@kernel
def log_pseudolikelihood(
    values: Array,
    labels: Array,
    scored: Array,
    runs: Array,
    steps: Array,
    couplings: Array,
    classes: Classes,
) -> float:
    """Return the log of Qian and Titterington's pseudolikelihood (eq. 11) over `scored`."""
    score = np.empty((len(classes[0]), lattice.RUN), float32)
    terms = np.empty((len(classes[0]), lattice.RUN), float32)
    top, total = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    best = np.empty(lattice.RUN, uint16)
    result = 0.0
    for at in runs:
        _agreement(labels, at, steps, couplings, score, best)
        for sign in (-1.0, 1.0):  # the prior's normaliser, then the sum with the densities in it
            if sign > 0:
                _add_log_densities(values, at, classes, score, top)
            _best(score, top, best)
            _exponentiate(score, top, total, terms)
            for x in range(RUN):
                term = np.float64(top[x]) + _log(total[x])
                result += sign * term if scored[at + x] else 0.0
    return result


@kernel
def phi_derivatives(
    labels: Array, scored: Array, runs: Array, steps: Array, couplings: Array, count: int
) -> tuple[float, float]:
    """Return the slope and the downward curvature of the labels' log pseudolikelihood (eq. 2).

    They are with respect to a factor on `couplings`, at a factor of 1.
    """
    score = np.empty((count, lattice.RUN), float32)
    terms = np.empty((count, lattice.RUN), float32)
    top, total = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    own, best = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, uint16)
    first, second = np.empty(lattice.RUN, float32), np.empty(lattice.RUN, float32)
    slope = curvature = np.float64(0)
    for at in runs:
        _agreement(labels, at, steps, couplings, score, best)
        _best(score, top, best)
        _exponentiate(score, top, total, terms)
        for x in range(RUN):
            own[x] = first[x] = second[x] = 0
        for k in range(count):
            label = uint16(k + 1)
            for x in range(RUN):
                gap = score[k, x] - top[x]
                own[x] += gap if labels[at + x] == label else float32(0)
                first[x] += terms[k, x] * gap
                second[x] += terms[k, x] * gap * gap
        for x in range(RUN):
            share = float32(1) / total[x]
            mean = first[x] * share
            rise, bend = own[x] - mean, second[x] * share - mean * mean
            slope += rise if scored[at + x] else float32(0)
            curvature += bend if scored[at + x] else float32(0)
    return slope, curvature
