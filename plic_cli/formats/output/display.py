"""Scale any image to 8 bits for the eye."""

import numpy as np

from plic_cli.formats.output.colours import label_colours
from plic_cli.types import Array

PERCENTILES = (0.5, 99.5)
"""A few stuck or saturated pixels must not darken the rest."""
SAMPLE_SIZE = 100_000
OPACITY = 0.4

Limits = tuple[Array, Array]
"""For each shown channel, the values that become black and white."""


def display_window(values: Array, valid: Array | None = None) -> Limits:
    """The window of (*spatial, channels) values, from an even sample of the valid ones."""
    step = max(1, round((values[..., 0].size / SAMPLE_SIZE) ** (1 / (values.ndim - 1))))
    grid = (slice(None, None, step),) * (values.ndim - 1)
    sample = _shown_channels(values[grid]).astype(np.float64)
    usable = np.isfinite(sample).all(-1)
    sample = sample[usable if valid is None else usable & valid[grid]]
    if len(sample) == 0:
        return np.zeros(1), np.ones(1)
    low, high = np.percentile(sample, PERCENTILES, axis=0)
    sparse = low == high  # such as a few bright cells on an even ground
    low, high = np.where(sparse, sample.min(0), low), np.where(sparse, sample.max(0), high)
    if values.shape[-1] == 3 and values.dtype == np.uint8:  # one window keeps a photo's hues
        return low.min(keepdims=True), high.max(keepdims=True)
    return low, high


def to_display(values: Array, valid: Array | None = None, window: Limits | None = None) -> Array:
    """RGB bytes of shape (*spatial, 3) for (*spatial, channels) values; invalid pixels are black.

    Cut or shrink a large image first, and pass the window of the whole.
    """
    low, high = window or display_window(values, valid)
    with np.errstate(all="ignore"):
        scaled = (_shown_channels(values) - low) / np.where(high > low, high - low, 1)
    shown = np.rint(255 * np.nan_to_num(scaled, posinf=0).clip(0, 1)).astype(np.uint8)
    if valid is not None:
        shown[~valid] = 0
    return np.asarray(shown if shown.shape[-1] == 3 else shown.repeat(3, axis=-1))


def overlay(shown: Array, labels: Array, opacity: float = OPACITY) -> Array:
    """Tint RGB bytes with the labels' colours. Label 0 is left as it is."""
    tint = label_colours(int(labels.max()))[labels]
    weight = np.float32(opacity) * (labels > 0)[..., None]
    return np.asarray(np.rint((1 - weight) * shown + weight * tint), np.uint8)


def _shown_channels(values: Array) -> Array:
    """Two channels show as magenta and green; of many, the first, middle and last are taken."""
    count = values.shape[-1]
    if count in (1, 3):
        return values
    return values[..., [0, 1, 0] if count == 2 else [0, count // 2, count - 1]]
