"""Turn an image's channels into the few planes that are fitted."""

from typing import Any

import numpy as np

from plic_cli.engine.scaling import Scaling
from plic_cli.types import Array, Image

MOST_PLANES = 5
"""A full covariance for each class costs the square of this, in time and in pixels to fit it."""
WHITE_PLANES = 3
"""The default method's. More found no more classes in satellite scenes."""
WHITENING = 0.1
"""Of the noisiest direction's variance: added to every other's, so none is stretched too far."""
_VALUES, _BAND = 1 << 21, 32
_DEVIATIONS = 3.3  # in one unit of a plane, as in the span of a normal sample
_PLAIN = 0.9  # the share of neighbouring pairs that is taken to lie within a class


def mixed_scaling(image: Image) -> Scaling:
    """Return the image's scaling, onto its first principal components if it has many channels."""
    scaling = Scaling.of(image)
    if scaling.planes <= MOST_PLANES:
        return scaling
    return scaling.mixed(_principal(np.cov(_pairs(image, scaling)[0]), MOST_PLANES))


def whitened_scaling(image: Image) -> Scaling:
    """Return a scaling in which noise is about alike in every direction, so that distances compare.

    This is the minimum noise fraction transform, on the first principal components.
    """
    scaling = Scaling.of(image)
    if scaling.planes < 2:
        return scaling
    pixels, changes = _pairs(image, scaling)
    covariance = np.cov(pixels)
    basis = _principal(covariance, WHITE_PLANES)
    changes = basis.astype(np.float32) @ changes
    sizes = (changes**2).sum(axis=0)
    changes *= sizes <= np.quantile(sizes[:: len(sizes) >> 15 | 1], _PLAIN)
    variances, axes = np.linalg.eigh((changes @ changes.T).astype(float))
    basis = (axes / np.sqrt(variances / max(variances[-1], 1e-300) + WHITENING)).T @ basis
    basis = _principal(basis @ covariance @ basis.T, len(basis)) @ basis
    spread = np.sqrt(max((basis @ covariance @ basis.T).trace(), 0))
    return scaling.mixed(basis / (_DEVIATIONS * spread or 1))


def _pairs(image: Image, scaling: Scaling) -> tuple[Array, Array]:
    """Return the scaled pixels, and the changes between neighbours along the last two axes.

    Pixels that equal their neighbours are left out, since padding would set the axes.
    """
    valid = np.ones(image.shape, bool) if image.valid is None else image.valid
    # Of a large image, bands of columns are enough.
    columns = np.arange(image.shape[-1]) // _BAND % -(-image.values.size // _VALUES) == 0
    values = image.values if columns.all() else image.values[..., columns, :]
    valid = valid[..., columns]
    planes = scaling.apply(values).astype(np.float32, copy=False)
    planes[:, ~valid] = 0
    varied, changes = np.zeros(valid.shape, bool), []
    sides: list[tuple[Any, Any]] = [
        (np.s_[..., 1:, :], np.s_[..., :-1, :]),
        (np.s_[..., 1:], np.s_[..., :-1]),
    ]
    for ends in sides:
        change = planes[ends[0]] - planes[ends[1]]
        differ = change.any(axis=0) & valid[ends[0]] & valid[ends[1]]
        changes.append(change.reshape(len(planes), -1).compress(differ.ravel(), axis=1))
        for end in ends:
            varied[end] |= differ
    pixels = planes.reshape(len(planes), -1)
    if np.count_nonzero(varied) < np.count_nonzero(valid) / 100 + len(planes):  # a drawing
        return pixels[:, valid.ravel()], np.eye(len(planes))
    return pixels.compress(varied.ravel(), axis=1), np.hstack(changes)


def _principal(covariance: Array, count: int) -> Array:
    """Return the first principal axes, scaled so that the first has a variance of 1."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes.T[::-1][:count] / np.sqrt(max(variances[-1], 1e-9)))
