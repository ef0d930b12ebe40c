"""The denoiser against a plain one, and what it promises."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plic_cli.engine import denoising
from plic_cli.model.survey import Survey
from plic_cli.types import Image
from tests.cases import bands


def shifted(array, offset):
    """Return each pixel's neighbour at an offset along the first axes; NaN beyond the edge."""
    wide = [(4, 4)] * len(offset) + [(0, 0)] * (array.ndim - len(offset))
    window = tuple(slice(4 + o, 4 + o + n) for o, n in zip(offset, array.shape, strict=False))
    return np.pad(array, wide, constant_values=np.nan)[window]


def plainly_denoised(values, least):
    """`values` is (*spatial, planes), with NaN where invalid."""
    axes = values.ndim - 1
    around = [
        np.array(o) for o in product((-1, 0, 1), repeat=axes) if 0 < np.abs(o).sum() <= 4 - axes
    ]
    around = around or [sign * np.eye(axes, dtype=int)[a] for a in range(axes) for sign in (-1, 1)]
    bends = []
    for o in around:
        sides = np.array([shifted(values, o) - values, shifted(values, -o) - values])
        known = ~np.isnan(sides).all(axis=(0, -1))
        bends.append(np.where(known, np.linalg.norm(np.nansum(sides, axis=0), axis=-1), np.inf))
    noise = np.where(np.isnan(values[..., 0]), np.nan, np.min(bends, axis=0))
    noise = np.minimum(noise, denoising.NOISE_CAP * np.quantile(noise[noise > 0], 0.9))
    for lag, step in product(denoising.LAGS[1:], np.eye(axes, dtype=int)):
        noise += np.nansum([shifted(noise, s * lag * step) - noise for s in (-1, 1)], axis=0) / 3

    near = np.array([shifted(values, o) for o in around])
    low, high = np.sort(near, axis=0)[1], -np.sort(-near, axis=0)[1]
    values = np.where(low <= high, np.clip(values, low, high), values)
    for done, lag in enumerate(denoising.LAGS):
        reach = (noise**2 + least**2) * denoising.TOLERANCE**2 / denoising.DECAY**done
        gaps = np.array([shifted(values, lag * o) - values for o in around])
        weights = np.maximum(1 - (gaps**2).sum(axis=-1) / reach, 0)[..., None] ** 2
        values = values + np.nansum(weights * gaps, axis=0) / (1 + np.nansum(weights, axis=0))
    return values, noise


def denoised(values, valid=None):
    survey = Survey.of(Image(values, valid))
    return survey.observed, survey.denoised, survey.observed.lattice.view


@pytest.mark.parametrize("shape", [(23, 31), (9, 11, 13)], ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_it_matches_a_plain_denoiser(shape, channels):
    values, _ = bands(np.outer([0, 9, 4], np.ones(channels)), shape)
    valid = np.ones(shape, bool)
    valid[3:6, 4:8] = False
    observed, ours, view = denoised(values, valid)
    planes = np.where(valid[..., None], np.moveaxis(view(observed.values), 0, -1), np.nan)
    smooth, noise = plainly_denoised(planes.astype(float), ours.least_noise)
    assert_allclose(view(ours.noise)[valid], noise[valid], atol=1e-5)
    assert_allclose(np.moveaxis(view(ours.values), 0, -1)[valid], smooth[valid], atol=1e-4)


@pytest.mark.parametrize("move", [np.fliplr, np.flipud, np.rot90])
def test_a_moved_image_gives_the_moved_result(move):
    values = bands((0, 3, 6))[0][..., None]
    _, ours, view = denoised(values)
    _, moved, its_view = denoised(np.ascontiguousarray(move(values)))
    assert_allclose(its_view(moved.values)[0], move(view(ours.values)[0]), atol=1e-5)


def test_noise_goes_and_an_edge_stays():
    values, truth = bands((0, 10), (64, 64))
    observed, ours, view = denoised(values[..., None])
    smooth = view(ours.values)[0] * observed.scaling.span + observed.scaling.centre
    assert np.std(smooth - 10 * (truth - 1)) < 0.3
    assert view(ours.flatness)[:, 31:33].max() < 0.1 < 0.8 < np.median(view(ours.flatness))
