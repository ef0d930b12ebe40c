"""A sparse histogram of denoised pixels, and what cutting it along a line would give."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import float32, int32, int64, uint64

from plic_cli.engine import lattice
from plic_cli.engine.denoising import Denoised
from plic_cli.engine.jit import helper, kernel
from plic_cli.engine.observed import Observed
from plic_cli.types import Array

RUN = uint64(lattice.RUN)
PLACES = 128
"""The cuts that are tried along a line."""
_ONE = 127 << 23  # the bits of 1.0. Those of a larger float rise like its logarithm
_FINEST, _COLOUR_BIN = 10, 17  # bins of 2^-13 and 2^-6 in a plane's units, as shifts of the bits
_KEYED_PLANES = 3
_FIRST_SLOTS = 1 << 13  # of the hash table: a power of 2
HOT = 8
"""Times the noise: a hot pixel counts as no farther than this from its denoised value."""
_FARTHEST = 30  # deviations from the mean: what lies beyond shares the end of the line


@dataclass(frozen=True, eq=False)
class Histogram:
    """Some occupied bins. All but `bins`, `count` and `flat` are means over a bin's pixels."""

    bins: Array
    """Their numbers, from 0."""
    count: Array
    flat: Array
    """The sum of the pixels' flatness: a count of those that lie inside a class."""
    width: Array
    """Of the bin itself."""
    log_noise: Array
    """For grey images, whose bins tell noisy pixels from quiet ones. For colour it is 0."""
    residual: Array
    """The square of what denoising took away."""
    level: Array
    """Shape (planes, bins)."""

    @classmethod
    def of(cls, observed: Observed, denoised: Denoised) -> tuple[Self, Array]:
        """Return the histogram, and each pixel's bin from 1."""
        planes = len(observed.values)
        sums, bins = np.zeros((observed.count, 5 + planes)), np.zeros(observed.lattice.size, int32)
        used = _tally(
            observed.values,
            denoised.values,
            denoised.noise,
            denoised.flatness,
            observed.runs,
            float32(denoised.least_noise),
            np.empty(observed.count + 1, int64),
            sums,
            bins,
        )
        columns = sums[:used].T.copy()
        columns[3:] /= columns[0]
        (count, flat, width, log_noise, residual), level = columns[:5], columns[5:]
        width *= 1 + np.abs(level[:_KEYED_PLANES]).max(axis=0)
        return cls(np.arange(used), count, flat, width, log_noise, residual, level), bins

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (
            self.bins,
            self.count,
            self.flat,
            self.width,
            self.log_noise,
            self.residual,
            self.level,
        )

    def __getitem__(self, chosen: Array) -> Self:
        which = np.flatnonzero(chosen)
        return type(self)(*(array.take(which, axis=-1) for array in self.arrays))

    def __add__(self, other: Self) -> Self:
        pairs = zip(self.arrays, other.arrays, strict=True)
        return type(self)(*(np.concatenate(pair, axis=-1) for pair in pairs))


class Profile(NamedTuple):
    """For each cut along a line. Densities are of flat pixels, and err towards no dip at all."""

    place: Array
    valley: Array
    """The log of the lower of the two sides' peaks over the density at the cut."""
    dent: Array
    """How far the log density at the cut lies below the chord between the two sides' means."""
    scatter: Array
    """The sum of squares between the two sides: what Ward's criterion weighs."""
    flat_scatter: Array
    """The same among the flat pixels, as if all were flat."""
    lesser: Array
    """Which side has the lower peak: -1 or 1."""
    gap: Array
    """Between the means of the two sides' flat pixels."""
    fewest: Array
    """The pixels on the smaller side."""

    @classmethod
    def of(
        cls, along: Array, count: Array, flat: Array, width: Array, smoothing: float, doubt: float
    ) -> Self:
        """Smooth by a share of the gap between the sides, but by no less than the bins' `width`.

        `doubt` is what the square root of a count may be off by.
        """
        out = np.zeros((8, PLACES - 1))
        _profile(along, count, flat, width, smoothing, doubt, out)
        return cls(*out)


@helper
def _logarithmic(value: float32) -> int32:
    """Return an integer that follows a value closely near 0, and its logarithm far away."""
    size = int32(float32(float32(1) + abs(value)).view(int32) - int32(_ONE))
    return size if value >= 0 else int32(-size)


@helper
def _slot(table: Array, keys: Array, key: int64) -> uint64:
    """Return the slot that holds the number of a key's bin, or else an empty one."""
    last = uint64(len(table) - 1)
    slot = uint64(key) * uint64(0x9E3779B97F4A7C15) >> uint64(36) & last
    while table[slot] and keys[uint64(table[slot])] != key:
        slot = slot + uint64(1) & last
    return slot


@kernel
def _tally(
    raw: Array,
    values: Array,
    noise: Array,
    flatness: Array,
    runs: Array,
    least_noise: float32,
    keys: Array,
    sums: Array,
    bins: Array,
) -> int:
    """Add each pixel to its bin, which a hash table finds; return how many bins are in use.

    Grey bins are about a tenth of the local noise wide, so they resolve dim and bright alike.
    """
    planes, used, table = len(values), 0, np.zeros(_FIRST_SLOTS, int32)
    key, shift = np.empty(lattice.RUN, int64), np.empty(lattice.RUN, int32)
    noise_bits, residual = np.empty(lattice.RUN, int32), np.empty(lattice.RUN, float32)
    for at in runs:
        if 4 * (used + lattice.RUN) > len(table):  # it starts small, to stay in the cache
            table = np.zeros(4 * len(table), int32)
            for number in range(1, used + 1):
                table[_slot(table, keys, keys[number])] = number
        for x in range(RUN):
            bits = float32(noise[at + x] + least_noise * float32(0.25)).view(int32)
            noise_bits[x] = bits if planes == 1 else _ONE
            eighth = int32((bits >> 23) - 127 + 23 - 3)  # of the noise, as a shift of the bits
            shift[x] = max(eighth, int32(_FINEST)) if planes == 1 else int32(_COLOUR_BIN)
            key[x], residual[x] = noise_bits[x] >> 21, 0
        for c in range(min(planes, _KEYED_PLANES)):
            for x in range(RUN):
                place = int32(_logarithmic(values[c, at + x]) + int32(int32(1) << shift[x] - 1))
                key[x] = (key[x] << 20) + int32(place >> shift[x])
        for c in range(planes):
            for x in range(RUN):
                most = float32(HOT) * (noise[at + x] + least_noise)
                residual[x] += min(abs(raw[c, at + x] - values[c, at + x]), most) ** 2
        for x in range(RUN):
            if flatness[at + x] <= 0:
                continue
            slot = _slot(table, keys, key[x])
            if not table[slot]:
                sums[used, 2] = (1 << shift[x]) / (1 << 23)
                used += 1
                table[slot], keys[used] = used, key[x]
            bins[at + x] = table[slot]
        for x in range(RUN):  # a loop of its own, so that the sums need not wait for the search
            if not bins[at + x]:
                continue
            row = uint64(bins[at + x] - 1)
            sums[row, 0] += 1
            sums[row, 1] += flatness[at + x]
            sums[row, 3] += (noise_bits[x] - _ONE) * (np.log(2) / (1 << 23))
            sums[row, 4] += residual[x]
            sums[row, 5] += values[0, at + x]
            for c in range(1, planes):
                sums[row, 5 + c] += values[c, at + x]
    return used


@kernel
def _profile(
    along: Array,
    count: Array,
    flat: Array,
    width: Array,
    smoothing: float,
    doubt: float,
    out: Array,
) -> None:
    low, high, total, mean, square = along[0], along[0], 0.0, 0.0, 0.0
    for i in range(len(along)):
        low, high, gap = min(low, along[i]), max(high, along[i]), along[i] - along[0]
        total, mean, square = total + flat[i], mean + flat[i] * gap, square + flat[i] * gap * gap
    reach = _FARTHEST * np.sqrt(max(square / total - (mean / total) ** 2, 0.0))
    mean = along[0] + mean / total
    low, high = max(low, mean - reach), min(high, mean + reach)
    if high - low < 1e-12:
        return
    gain = (PLACES - 1) / (high - low)
    # Running sums give each side's means, and twice over they give a triangular smoothing.
    below, ramp = np.zeros((PLACES, 5)), np.zeros(3 * PLACES + 2)
    for i in range(len(along)):
        x = (along[i] - low) * gain
        inside = min(max(x, 0.0), PLACES - 1.0)
        j = int(inside)
        ramp[PLACES + 1 + j] += flat[i] * (j + 1 - inside)
        ramp[PLACES + 2 + j] += flat[i] * (inside - j)
        j = int(inside + 0.5)
        below[j, 0] += count[i]
        below[j, 1] += count[i] * x
        below[j, 2] += flat[i]
        below[j, 3] += flat[i] * x
        below[j, 4] += flat[i] / (width[i] * gain + 1e-9)
    for j in range(1, PLACES):
        for column in range(5):
            below[j, column] += below[j - 1, column]
    for _ in range(2):
        for j in range(1, len(ramp)):
            ramp[j] += ramp[j - 1]

    root, whole = np.empty(PLACES), below[PLACES - 1]
    for cut in range(PLACES - 1):
        part = below[cut]
        n, m, f, g = part[0], whole[0] - part[0], part[2], whole[2] - part[2]
        if min(n, m) < 1 or min(f, g) <= 0:
            continue
        a, b = part[3] / f, (whole[3] - part[3]) / g
        least = 0.75 * (f / part[4] + g / (whole[4] - part[4]))  # a bin and a half
        span = min(max(np.sqrt((smoothing * (b - a)) ** 2 + least**2), 1.5), PLACES - 2.0)
        near = uint64(span)
        rest, left, right = span - near, 0.0, 0.0
        for j in range(uint64(PLACES)):
            up, down, one = uint64(PLACES) + j + near, uint64(PLACES) + j - near, uint64(1)
            inner, outer = ramp[up] + ramp[down], ramp[up + one] + ramp[down - one]
            bend = (1 - rest) * inner + rest * outer - 2 * ramp[uint64(PLACES) + j]
            root[j] = np.sqrt(max(bend / span, 0.0))
        for j in range(cut + 1):
            left = max(left, root[j])
        for j in range(cut + 1, PLACES):
            right = max(right, root[j])
        floor = np.log((root[cut] + root[cut + 1]) / 2 + doubt)
        out[4, cut] = f * g / (f + g) ** 2 * (n + m) * ((b - a) / gain) ** 2
        at_a = np.log(max(root[int(min(max(a + 0.5, 0.0), PLACES - 1.0))], doubt))
        at_b = np.log(max(root[int(min(max(b + 0.5, 0.0), PLACES - 1.0))], doubt))
        share = min(max((cut + 0.5 - a) / (b - a), 0.0), 1.0)
        out[0, cut] = low + (cut + 0.5) / gain
        out[1, cut] = 2 * (np.log(max(min(left, right) - doubt, 1e-9)) - floor)
        out[2, cut] = 2 * (at_a + share * (at_b - at_a) - floor)
        out[3, cut] = n * m / (n + m) * (((whole[1] - part[1]) / m - part[1] / n) / gain) ** 2
        out[5, cut] = 1 if left > right else -1
        out[6, cut] = (b - a) / gain
        out[7, cut] = min(n, m)
