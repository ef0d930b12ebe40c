"""Give each pixel a texton: the nearest of a few local patterns, learnt from the image.

At each scale a pixel is described by the local energy of slopes and of curvatures in several
directions. Energies do not depend on where in a pattern's period the pixel lies.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from plic_cli.engine.dirichlet.centres import CHUNK, SAMPLE, fit_centres
from plic_cli.engine.dirichlet.sites import Coding
from plic_cli.engine.lloyd import nearest
from plic_cli.engine.scaling import Scaling, spread_sample
from plic_cli.types import Array, Image, Window

SCALES = (1, 2, 4)
"""The steps, in pixels, over which differences are taken."""
POOLING = 0.8
"""Energy is averaged over a Gaussian of this many pixels, times the root of the scale."""
FLOOR = 0.05
"""This share of the mean energy is added before the logarithm, so flat patches are all alike."""
CONTRAST = 0.4
"""The weight of a pixel's mean log energy. It is below 1 because lighting changes that mean more
than it changes the differences between directions."""
BLOCK = 1 << 18
"""The pixels whose energies are held at once, besides the margins."""
TRUNCATE = 3.0
"""Deviations at which a Gaussian is cut off, which sets the blocks' margins."""


def code_textons(image: Image, scaling: Scaling, bins: int, rng: Generator) -> list[Coding]:
    """Return a coding for each scale."""
    grey = _first_component(image, scaling)
    share = SAMPLE / np.count_nonzero(~np.isnan(grey))
    # Energies vary slowly, so the sample can come from a coarser grid, which is less to blur.
    stride = max(1, int(share ** (-1 / grey.ndim)) // 2)
    share *= stride**grey.ndim
    codings = []
    for scale in SCALES:
        drawn = (e[:, rng.random(e.shape[1]) < share] for _, e in _energies(grey, scale, stride))
        sample = np.concatenate(list(drawn), axis=1)
        floor = np.float32(FLOOR * sample.mean() or 1)
        codebook = fit_centres(_log_energies(sample, floor), bins, rng)
        codes = np.full(grey.shape, bins, np.uint8)
        for box, energies in _energies(grey, scale, 1):
            chunks = np.array_split(energies, 1 + energies.shape[1] // CHUNK, axis=1)
            found = [nearest(_log_energies(chunk, floor), codebook)[0] for chunk in chunks]
            codes[box][~np.isnan(grey[box])] = np.concatenate(found)
        codings.append(Coding(codes, bins))
    return codings


def _first_component(image: Image, scaling: Scaling) -> Array:
    """Return the first principal component of the channels, with NaN for invalid pixels."""
    sample = scaling.apply(spread_sample(image, SAMPLE))
    axis = np.linalg.eigh(np.atleast_2d(np.cov(sample, bias=True)))[1][:, -1]
    grey = np.empty(image.shape, np.float32)
    for plane, values in zip(grey, image.values, strict=True):
        plane[:] = np.tensordot(axis, scaling.apply(values), 1)
    if image.valid is not None:
        grey[~image.valid] = np.nan
    return grey


def _energies(grey: Array, scale: int, stride: int) -> Iterator[tuple[Window, Array]]:
    """Yield each block, and the energies of valid pixels `stride` apart, as (filters, pixels)."""
    # One of each pair of opposite directions: along the axes and the diagonals between two.
    steps = product((0, scale, -scale), repeat=grey.ndim)
    directions = [s for s in steps if s > (0,) * grey.ndim and np.count_nonzero(s) <= 2]
    smoothing, pooling = scale // 2, POOLING * math.sqrt(scale)
    margin = scale + math.ceil(TRUNCATE * smoothing) + math.ceil(TRUNCATE * pooling)
    for box in _blocks(grey.shape):
        if np.isnan(grey[box]).all():
            continue
        wide = tuple(slice(max(0, side.start - margin), side.stop + margin) for side in box)
        # The grid runs through a valid pixel, so that it cannot miss a thin mask.
        first = np.unravel_index(np.isnan(grey[box]).argmin(), grey[box].shape)
        inner = tuple(
            slice(side.start - outer.start + at % stride, side.stop - outer.start, stride)
            for side, outer, at in zip(box, wide, first, strict=True)
        )
        block, whole = grey[wide], (slice(None),) * grey.ndim
        centre = np.where(np.isnan(block), np.nan, _blur(block, smoothing, whole))
        padded = np.pad(centre, scale, "symmetric")
        valid = ~np.isnan(block[inner])
        energies = np.empty((len(directions), 2, np.count_nonzero(valid)), np.float32)
        for step, pair in zip(directions, energies, strict=True):
            ahead, behind = (_shifted(padded, scale, sign * np.array(step)) for sign in (1, -1))
            slope, curvature = ahead - behind, ahead + behind - 2 * centre
            for out, response in zip(pair, (slope, curvature), strict=True):
                out[:] = _blur(np.abs(response), pooling, inner)[valid]
        yield box, energies.reshape(2 * len(directions), -1)


def _blocks(shape: tuple[int, ...]) -> Iterator[Window]:
    """Boxes that are as near to cubes as may be, and so have the least margin."""
    parts = np.ones(len(shape), int)
    while math.prod(shape) > BLOCK * parts.prod():
        parts[np.argmax(shape / parts)] += 1
    cuts = (np.arange(count + 1) * side // count for side, count in zip(shape, parts, strict=True))
    return product(*([slice(*ends) for ends in pairwise(each.tolist())] for each in cuts))


def _shifted(padded: Array, pad: int, step: Array) -> Array:
    return padded[tuple(map(slice, pad + step, np.array(padded.shape) - pad + step))]


def _blur(values: Array, sd: float, wanted: Window) -> Array:
    """Average over the values that are not NaN, so that a mask's outline is no pattern."""
    if not sd:
        return values[wanted]

    def smooth(array: Array) -> Array:
        for axis, side in enumerate(wanted):
            array = gaussian_filter1d(array, sd, axis, output=np.float32, truncate=TRUNCATE)
            array = array[(*[slice(None)] * axis, side)]
        return array

    unknown = np.isnan(values)
    if not unknown.any():
        return smooth(values)
    total, weight = smooth(np.where(unknown, 0, values)), smooth(~unknown)
    return np.asarray(np.divide(total, weight, out=total, where=weight > 0))


def _log_energies(energies: Array, floor: np.float32) -> Array:
    """Return the vectors that are clustered: log energies, with their mean scaled by CONTRAST."""
    logs = np.log(energies + floor)
    return np.asarray(logs - (1 - CONTRAST) * logs.mean(0))
