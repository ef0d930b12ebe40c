"""Exact statistics of values that come in pieces, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from plic_cli.types import Array

PERCENTILES = {"min": 0, "p5": 5, "p15": 15, "p25": 25, "median": 50, "p75": 75, "p95": 95}
PERCENTILES |= {"max": 100}
MOST_BINS = 2**16
"""The distinct values that a pass counts: enough for integers of 16 bits to take one pass."""


class Distribution:
    """Give every piece to `add`, and do so again for as long as `end_pass` asks.

    Percentiles come from a radix selection. A pass counts each distinct value. If there are too
    many, it bins them by their leading bits, and the next pass looks only into the few bins that
    hold a percentile.
    """

    def __init__(self, below: Sequence[float] = (), above: Sequence[float] = ()) -> None:
        self.count, self.mean, self._squares = 0, 0.0, 0.0
        self.below, self.above = dict.fromkeys(below, 0), dict.fromkeys(above, 0)
        """How many values lie strictly beyond each threshold."""
        self.percentiles: dict[str, float] = {}
        self._key_counts = _KeyCounts()
        self._narrowed: tuple[Array, int, Array] | None = None
        """The last pass's bins that hold a percentile, their shift, and the ranks within them."""

    @property
    def sd(self) -> float:
        return float(np.sqrt(self._squares / self.count))

    def add(self, values: Array) -> None:
        """Take in a one-dimensional piece of finite values."""
        if self.percentiles or not values.size:
            return
        keys = _keys(values)
        self._dtype = values.dtype
        if self._narrowed is None:
            self._add_moments(values.astype(np.float64))
        else:
            keys = keys[np.isin(keys >> self._narrowed[1], self._narrowed[0])]
        self._key_counts.add(keys)

    def end_pass(self) -> bool:
        """Set the percentiles if this pass settles them. Return whether another pass is needed."""
        if self.percentiles or not self.count:
            return False
        # Each percentile is interpolated between the values of two adjacent ranks.
        places = np.array([*PERCENTILES.values()]) / 100 * (self.count - 1)
        ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
        ranks = ranks if self._narrowed is None else self._narrowed[2]
        counted, self._key_counts = self._key_counts, _KeyCounts()
        ends = counted.counts.cumsum()
        bins = np.searchsorted(ends, ranks, side="right")
        if counted.shift:
            kept = np.unique(bins)
            # The next pass sees only the kept bins, so ranks fall by the values dropped below them.
            dropped = ends[kept] - counted.counts[kept].cumsum()
            ranks = ranks - dropped[kept.searchsorted(bins)]
            self._narrowed = counted.keys[kept], counted.shift, ranks
            return True
        low, high = _values(counted.keys[bins], self._dtype).astype(np.float64)
        between = low + (high - low) * (places % 1)
        self.percentiles = dict(zip(PERCENTILES, between.tolist(), strict=True))
        return False

    def _add_moments(self, values: Array) -> None:
        """Update mean and sum of squares by Chan's formula, which a large mean cannot spoil."""
        for threshold in self.below:
            self.below[threshold] += int(np.count_nonzero(values < threshold))
        for threshold in self.above:
            self.above[threshold] += int(np.count_nonzero(values > threshold))
        mean, total = float(values.mean()), self.count + values.size
        values -= mean
        gap = mean - self.mean
        self._squares += float(np.square(values, out=values).sum())
        self._squares += gap * (gap * self.count * values.size / total)
        self.mean += gap * (values.size / total)
        self.count = total


class _KeyCounts:
    """Sorted distinct keys, without their last `shift` bits, and their counts."""

    def __init__(self) -> None:
        self.keys, self.counts, self.shift = np.empty(0, np.uint8), np.empty(0, np.int64), 0

    def add(self, keys: Array) -> None:
        while len(self.keys) > MOST_BINS:
            self.shift += 2
            self._merge(self.keys >> 2, self.counts)
        if keys.itemsize <= 2 and keys.size > MOST_BINS and not self.shift:  # quicker than sorting
            counts = np.bincount(keys)
            keys, counts = counts.nonzero()[0].astype(keys.dtype), counts[counts > 0]
        else:
            keys, counts = np.unique(keys >> self.shift, return_counts=True)
        if self.keys.size:
            self._merge(np.append(self.keys, keys), np.append(self.counts, counts))
        else:
            self.keys, self.counts = keys, counts

    def _merge(self, keys: Array, counts: Array) -> None:
        self.keys, places = np.unique(keys, return_inverse=True)
        self.counts = np.bincount(places, counts).astype(np.int64)


def _keys(values: Array) -> Array:
    """Unsigned integers in the same order as the values.

    Flipping the sign bit puts negative numbers first. Negative floats also run backwards, so all
    their bits are flipped.
    """
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << (8 * values.itemsize - 1))
    if values.dtype.kind == "f":
        return np.where(bits >= sign, ~bits, bits ^ sign)
    return np.asarray(bits ^ sign if values.dtype.kind == "i" else bits)


def _values(keys: Array, dtype: np.dtype[np.generic]) -> Array:
    """The inverse of `_keys`."""
    sign = keys.dtype.type(1 << (8 * keys.itemsize - 1))
    if dtype.kind == "f":
        keys = np.where(keys >= sign, keys ^ sign, ~keys)
    return np.asarray(keys ^ sign if dtype.kind == "i" else keys).view(dtype)
