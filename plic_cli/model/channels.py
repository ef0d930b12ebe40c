"""Turn an image's channels into the few planes that are fitted."""

from typing import Any

import numpy as np

from plic_cli.engine.picking import every_few
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Array, Image

MOST_PLANES = 5
"""A full covariance for each class costs the square of this, in time and in pixels to fit it."""
WHITE_PLANES = 3
"""The default method's. More found no more classes in satellite scenes."""
WHITENING = 0.1
"""Of the noisiest direction's variance: added to every other's, so none is stretched too far."""
_VALUES, _BAND = 1 << 21, 32  # of a larger image, bands of so many columns are enough
_DEVIATIONS = 3.3  # in one unit of a plane, as in the span of a normal sample
_PLAIN = 0.9  # the share of neighbouring pairs that is taken to lie within a class
_NEIGHBOURS: list[tuple[Any, Any]] = [
    (np.s_[..., 1:, :], np.s_[..., :-1, :]),
    (np.s_[..., 1:], np.s_[..., :-1]),
]


def mixed_scaling(image: Image) -> Scaling:
    """Return the image's scaling, onto its first principal components if it has many channels."""
    scaling = Scaling.of(image)
    if scaling.planes <= MOST_PLANES:
        return scaling
    return scaling.mixed(_principal(_covariance(*_scaled(image, scaling)), MOST_PLANES))


def whitened_scaling(image: Image) -> Scaling:
    """Return a scaling in which noise is about alike in every direction, so that distances compare.

    This is the minimum noise fraction transform, on the first principal components.
    """
    scaling = Scaling.of(image)
    if scaling.planes < 2:
        return scaling
    planes, valid = _scaled(image, scaling)
    covariance = _covariance(planes, valid)
    basis = _principal(covariance, WHITE_PLANES)
    variances, axes = np.linalg.eigh(_noise(np.tensordot(basis.astype("f4"), planes, 1), valid))
    basis = (axes / np.sqrt(variances / max(variances[-1], 1e-300) + WHITENING)).T @ basis
    basis = _principal(basis @ covariance @ basis.T, len(basis)) @ basis
    spread = np.sqrt(max((basis @ covariance @ basis.T).trace(), 0))
    return scaling.mixed(basis / (_DEVIATIONS * spread or 1))


def _scaled(image: Image, scaling: Scaling) -> tuple[Array, Array]:
    """Return planes that are 0 where the image is invalid, and where it is valid."""
    values, valid = image.values, np.ones(image.shape, bool) if image.valid is None else image.valid
    if (every := -(-values.size // _VALUES)) > 1:
        columns = np.arange(image.shape[-1]) // _BAND % every == 0
        values, valid = values[..., columns, :], valid[..., columns]
    planes = scaling.apply(values).astype(np.float32, copy=False)
    planes[:, ~valid] = 0
    return planes, valid


def _covariance(planes: Array, valid: Array) -> Array:
    """Leave out the pixels that equal all their neighbours, since padding would set the axes."""
    varied = np.zeros_like(valid)
    for here, there in _NEIGHBOURS:
        differ = (planes[here] != planes[there]).any(axis=0) & valid[here] & valid[there]
        varied[here] |= differ
        varied[there] |= differ
    is_noise_free = np.count_nonzero(varied) < np.count_nonzero(valid) / 100 + len(planes)
    counted = (valid if is_noise_free else varied).ravel().astype(np.float32)
    pixels, count = planes.reshape(len(planes), -1), max(float(counted.sum()), 1)
    gaps = pixels - (pixels @ counted / count)[:, None]
    gaps *= counted
    return np.asarray(gaps @ gaps.T / count, float)


def _noise(planes: Array, valid: Array) -> Array:
    """Return the scatter of the changes between neighbours, but for the largest, at edges."""
    changes = []
    for here, there in _NEIGHBOURS:
        change = planes[here] - planes[there]
        change[:, ~(valid[here] & valid[there])] = 0
        changes.append(change.reshape(len(planes), -1))
    sizes = [np.einsum("cn,cn->n", each, each) for each in changes]
    some = np.concatenate([every_few(each, 1 << 14) for each in sizes])
    if not some.any():
        return np.eye(len(planes))
    most, scatter = np.quantile(some[some > 0], _PLAIN), np.zeros((len(planes), len(planes)))
    for change, size in zip(changes, sizes, strict=True):
        change *= size <= most
        scatter += [change @ row for row in change]  # faster than one product of so few rows
    return scatter


def _principal(covariance: Array, count: int) -> Array:
    """Return the first principal axes, scaled so that the first has a variance of 1."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes.T[::-1][:count] / np.sqrt(max(variances[-1], 1e-9)))
