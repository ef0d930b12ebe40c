"""Turn an image's channels into the few planes that are fitted."""

import numpy as np

from plic_cli.engine.scaling import Scaling
from plic_cli.types import Array, Image

MOST_PLANES = 5
"""A full covariance for each class costs the square of this, in time and in pixels to fit it."""
WHITE_PLANES = 3
"""The default method's. More found no more classes in satellite scenes."""
WHITENING = 0.1
"""Of the noisiest direction's variance: added to every other's, so none is stretched too far."""
_PAIRS = 1 << 15
_DEVIATIONS = 3.3  # in one unit of a plane, as in the span of a normal sample
_PLAIN = 0.9  # the share of neighbouring pairs that is taken to lie within a class


def mixed_scaling(image: Image) -> Scaling:
    """Return the image's scaling, onto its first principal components if it has many channels."""
    scaling = Scaling.of(image)
    if scaling.planes <= MOST_PLANES:
        return scaling
    return scaling.mixed(_principal(_pairs(image, scaling)[0], MOST_PLANES))


def whitened_scaling(image: Image) -> Scaling:
    """Return a scaling in which noise is about alike in every direction, so that distances compare.

    This is the minimum noise fraction transform, on the first principal components.
    """
    scaling = Scaling.of(image)
    if scaling.planes < 2:
        return scaling
    pixels, changes = _pairs(image, scaling)
    basis = _principal(pixels, WHITE_PLANES)
    changes = basis @ changes
    sizes = (changes**2).sum(axis=0)
    changes = changes[:, sizes <= np.quantile(sizes, _PLAIN)]
    variances, axes = np.linalg.eigh(changes @ changes.T)
    basis = (axes / np.sqrt(variances / max(variances[-1], 1e-300) + WHITENING)).T @ basis
    basis = _principal(basis @ pixels, len(basis)) @ basis
    spread = np.sqrt((basis @ pixels).var(axis=1).sum())
    return scaling.mixed(basis / (_DEVIATIONS * spread or 1))


def _pairs(image: Image, scaling: Scaling) -> tuple[Array, Array]:
    """Return scaled pixels from all over the image, and the change to a neighbour of each.

    Pixels that equal their neighbour are left out, since padding would set the axes.
    """
    pixels = image.values.reshape(-1, image.channels)
    valid = np.ones(len(pixels), bool) if image.valid is None else image.valid.ravel()
    places = np.flatnonzero(valid)
    places = places[:: len(places) // _PAIRS | 1]
    # Along the last two axes in turn, so that a turned image gives the same noise.
    others = (places + np.resize([1, image.shape[-1]], len(places))) % len(pixels)
    own, beside = (scaling.apply(pixels[each]) for each in (places, others))
    varied = valid[others] & (own != beside).any(axis=0)
    if np.count_nonzero(varied) < len(places) / 100 + len(own):  # a drawing, with no noise
        return own, np.eye(len(own))
    return own[:, varied], (beside - own)[:, varied]


def _principal(pixels: Array, count: int) -> Array:
    """Return the first principal axes, scaled so that the first has a variance of 1."""
    variances, axes = np.linalg.eigh(np.cov(pixels))
    return np.asarray(axes.T[::-1][:count] / np.sqrt(max(variances[-1], 1e-9)))
