"""Gain: how much brighter one image is than others of its kind, seen from their histograms."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from plic_cli.engine.picking import evenly
from plic_cli.engine.scaling import spread_sample
from plic_cli.types import Array, Image

QUANTILES = 256
SAME = 0.015
"""In the log of the gain: histograms that match this near to a gain of 1 need none."""
LIKELIER = 2.5
"""How many times better another gain must match, to be preferred to that."""
CLOSER = 6
"""If the image has three peaks or more, a gain also wins by a mismatch this many times smaller."""
_SMOOTHING = 9  # so wide that, where contrast differs too, no one peak decides
_NEAREST = QUANTILES // 16  # neighbours of a quantile, whose reach sets its width
_WIDEST = 140  # bins
_BIN = 0.005  # in the log of the brightness
_SIGNED = 0.02  # the share of negative values past which zero is not the absence of light


class _Roots(NamedTuple):
    """The square root of a smooth histogram of logs."""

    heights: Array
    first_bin: int


def is_signed(image: Image) -> bool:
    """Whether so many values are negative that they cannot be amounts of light."""
    return _are_signed(_levels(image))


def brightness(image: Image) -> Array | None:
    """Return quantiles of the mean over the channels, or None if a gain would mean nothing."""
    levels = _levels(image)
    if image.calibrated or _are_signed(levels) or not (levels > 0).any() or not np.ptp(levels):
        return None
    return evenly(np.sort(levels[levels > 0]), QUANTILES)


def gain(own: Array, usual: Array) -> float:
    """Return the factor that best lays the usual histogram over an image's own.

    The match is Bhattacharyya's, which cares where the peaks are more than how high.
    """
    ours = _root_histogram(own, 1)
    logs, match = _matches(ours, _root_histogram(usual, 1))
    peaks = (match >= np.roll(match, 1)) & (match >= np.roll(match, -1))
    as_it_is, best = match[peaks & (np.abs(logs) <= SAME)].max(initial=0), min(match.max(), 1)
    # Any gain lays one peak on another, and a second may follow by chance. A third hardly does.
    well_marked = _count_peaks(ours.heights) >= 3
    compelling = well_marked and 1 - as_it_is > CLOSER * (1 - best)
    if LIKELIER * as_it_is >= best and not compelling:
        return 1.0
    if not well_marked:
        logs, match = _matches(*(_root_histogram(each, _SMOOTHING) for each in (own, usual)))
    return float(np.exp(logs[match.argmax()]))


def _are_signed(levels: Array) -> bool:
    return bool(np.mean(levels < 0) > _SIGNED)


def _levels(image: Image) -> Array:
    return np.asarray(spread_sample(image, 1 << 16).mean(axis=1, dtype=float))


def _count_peaks(heights: Array) -> int:
    """Count the stretches of brightness that are crowded, and parted by sparse ones."""
    tops = np.flatnonzero((heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1)))
    tops = tops[heights[tops] > heights.max() / 4]
    valleys = [heights[a:b].min() / heights[[a, b]].min() for a, b in pairwise(tops)]
    return 1 + int(np.sum(np.less(valleys, 0.8)))


def _matches(ours: _Roots, theirs: _Roots) -> tuple[Array, Array]:
    """Return the logs of all gains, and how well each matches."""
    match = np.correlate(ours.heights, theirs.heights, "full")
    least = ours.first_bin - (theirs.first_bin + len(theirs.heights) - 1)
    return (least + np.arange(len(match))) * _BIN, match


def aligned(each: Sequence[Array]) -> tuple[list[float], Array]:
    """Return the gain of each image of a study, and the usual brightness that they refer to."""
    usual = sorted(each, key=np.median)[len(each) // 2]
    for _ in range(2):
        gains = [gain(own, usual) for own in each]
        pooled = np.sort(np.concatenate([own / g for own, g in zip(each, gains, strict=True)]))
        usual = pooled[len(each) // 2 :: len(each)]
    return gains, usual


def _root_histogram(quantiles: Array, smoothing: float) -> _Roots:
    logs = np.log(quantiles) / _BIN
    # Each quantile is spread as wide as its neighbours are far, so peaks and tails both are smooth.
    around = sliding_window_view(np.pad(logs, _NEAREST, constant_values=np.inf), 2 * _NEAREST + 1)
    widths = np.clip(smoothing * np.sort(np.abs(around - logs[:, None]))[:, _NEAREST], 1, _WIDEST)
    same = np.unique(logs)
    if len(same) > 1:  # smooth over the gaps between whole numbers, or those would be matched
        widths = np.maximum(widths, np.interp(logs, same, np.gradient(same)).clip(max=40) / 2)
    start, stop = int((logs - 3 * widths).min()) - 1, int((logs + 3 * widths).max()) + 2
    # In place and in single precision, since every image of a study pays for this.
    bumps = np.arange(stop - start, dtype="f4") - (logs - start).astype("f4")[:, None]
    bumps *= bumps
    bumps *= (-0.5 / widths**2).astype("f4")[:, None]
    np.exp(np.maximum(bumps, -50, out=bumps), out=bumps)
    density = np.einsum("q,qb->b", (1 / widths).astype("f4"), bumps).astype(float)
    return _Roots(np.sqrt(density / density.sum()), start)
