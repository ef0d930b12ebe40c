"""Put every pixel in a bin: by its grey level, or by the nearest of a few learnt colours."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.centres import CHUNK, SAMPLE, fit_centres
from plic_cli.engine.dirichlet.sites import Coding
from plic_cli.engine.lloyd import nearest
from plic_cli.engine.scaling import Scaling, spread_sample
from plic_cli.types import Array, Image

BULK = (0.5, 99.5)
"""The percentiles that set the bins' range, so that a few hot pixels cannot stretch it."""


def code_values(
    image: Image, scaling: Scaling, bins: int, rng: Generator, margin: float | None
) -> Coding:
    """Bin the pixels of an image that is not constant.

    Grey bins are equally wide. They span the bulk of the values and `margin` times as much on each
    side, where a rare class can have bins to itself. With None they span the least to the greatest.
    """
    sample = scaling.apply(spread_sample(image, SAMPLE))
    classify: Callable[[Array], Array]
    if scaling.planes > 1:
        classify = partial(_colour_bin, palette=fit_centres(sample, bins, rng))
    elif margin is None:
        grey = image.values if image.valid is None else image.values[image.valid]
        grey = grey.reshape(-1, image.channels)
        low, high = scaling.apply(np.stack([grey.min(0), grey.max(0)]))[0]
        classify = partial(_grey_bin, low=low, high=high, bins=bins)
    else:
        low, high = np.percentile(sample, BULK)
        extra = margin * (high - low) if high > low else 1.0
        classify = partial(_grey_bin, low=low - extra, high=high + extra, bins=bins)

    pixels = image.values.reshape(-1, image.channels)
    codes = np.empty(len(pixels), np.uint8)
    for first in range(0, len(pixels), CHUNK):
        planes = np.nan_to_num(scaling.apply(pixels[first : first + CHUNK]), copy=False)
        codes[first : first + CHUNK] = classify(planes)
    if image.valid is not None:
        codes[~image.valid.ravel()] = bins
    return Coding(codes.reshape(image.shape), bins)


def _grey_bin(planes: Array, low: float, high: float, bins: int) -> Array:
    return np.asarray(((planes[0] - low) * (bins / (high - low))).clip(0, bins - 1))


def _colour_bin(planes: Array, palette: Array) -> Array:
    return nearest(planes, palette)[0]
