"""Prepare a field for labelling, so that hot pixels and blurred edges make no classes."""

from dataclasses import replace

import numpy as np

from plic_cli.engine import surroundings
from plic_cli.engine.field import Field
from plic_cli.types import Array

_TAIL = 0.1  # of the pixels at each end of a plane's range, among which hot ones are looked for
_SUPPORTED = 0.2  # a level is real if this share of the pixels beyond it have company
_MARGIN = 0.5  # of the real levels' range, on each side
_NOISE_PASSES = 3
_NOISE_RAMPS = 4  # noise alone seldom makes a ramp of more than this many times its mean square


def usual_range(field: Field) -> Array:
    """Return (2, planes): the least and greatest values that are more than single stray pixels."""
    inside = np.flatnonzero(field.valid)
    limits = np.empty((2, len(field.values)))
    for c, plane in enumerate(field.values):
        pixels = plane[inside]
        if np.count_nonzero((pixels != pixels.min()) & (pixels != pixels.max())) == 0:
            limits[:, c] = pixels.min(), pixels.max()  # two values: each is a class
            continue
        for side, sign in enumerate((-1, 1)):
            count = max(1, int(_TAIL * len(pixels)))
            tail = inside[np.argpartition(-sign * pixels, count - 1)[:count]]
            own = sign * plane[tail]
            company = np.sort(np.nan_to_num(sign * _around(field, plane, tail), nan=-np.inf), 0)[-2]
            support, levels = np.sort(np.minimum(own, company)), np.sort(own)
            beyond = count - levels.searchsorted(levels)
            real = count - support.searchsorted(levels) >= _SUPPORTED * beyond
            limits[side, c] = sign * (levels[real][-1] if real.any() else levels[0])
    limits += _MARGIN * np.array([[-1], [1]]) * np.ptp(limits, axis=0)
    return limits


def without_hot_pixels(field: Field, limits: Array) -> Field:
    """Give each lone pixel beyond the limits the median of its neighbours, in place."""
    for plane, (low, high) in zip(field.values, limits.T.astype(np.float32), strict=True):
        stray = np.flatnonzero(((plane < low) | (plane > high)) & field.valid)
        around = _around(field, plane, stray)
        known = np.count_nonzero(~np.isnan(around), axis=0)
        lone = (np.count_nonzero((around < low) | (around > high), axis=0) < len(around) / 2) & (
            known > 0
        )
        middle = np.sort(around, axis=0)[(known - 1) // 2, np.arange(len(stray))]
        plane[stray[lone]] = middle[lone]
    return field


def with_blur(field: Field) -> Field:
    """Let a pixel on a blurred edge stray from its class by the edge's rise in one pixel."""
    least, ramp = surroundings.differences(field, 1)
    whole = field.valid.astype(np.uint16)
    noise = surroundings.smoothed(field, (least - ramp)[None], whole, _NOISE_PASSES)[0]
    return replace(field, blur=np.maximum(ramp - _NOISE_RAMPS * noise, 0))


def _around(field: Field, plane: Array, pixels: Array) -> Array:
    """Return (8, pixels): the values of the neighbours across the last two axes, or NaN."""
    row = field.lattice.strides[-2]
    places = pixels + np.array([-row - 1, -row, -row + 1, -1, 1, row - 1, row, row + 1])[:, None]
    return np.where(field.valid[places], plane[places], np.nan)
