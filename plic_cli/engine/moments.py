"""Each class's mean and deviation in an image's own units, a slab at a time."""

import numpy as np

from plic_cli.engine import rows
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.observed import SLAB
from plic_cli.types import Array

_HUGE = 2.0**600  # brings a double whose square would overflow, or vanish, back within range
_MINUTE = 1e-140


def channel_moments(values: Array, labels: Array, k: int) -> tuple[Array, Array, Array]:
    """Return each class's count, and its mean and deviation in each channel."""
    with np.errstate(all="ignore"):
        counts, means, deviations = _moments(values, labels, k, 1)
        overflowed = ~np.isfinite(means + deviations)
        vanished = (np.abs(means) < _MINUTE) & (means != 0)
        for lost, unit in ((overflowed, _HUGE), (vanished, 1 / _HUGE)):
            if lost.any():
                again = _moments(values, labels, k, unit)
                means[lost], deviations[lost] = again[1][lost], again[2][lost]
    return counts, means, deviations


def _moments(values: Array, labels: Array, k: int, unit: float) -> tuple[Array, Array, Array]:
    channels = values.shape[-1]
    origins, sums = np.zeros((channels, k, 1)), np.zeros((channels, k, 2, 2))
    exact = np.result_type(values.dtype, np.float32)
    depth = max(1, SLAB // values[0].size)
    for start in range(0, len(values), depth):
        part = labels[start : start + depth].astype(np.uint16).ravel()
        planes = values[start : start + depth].reshape(-1, channels).T.astype(exact, "C")
        if unit != 1:
            planes = planes / np.float64(unit)
        for c in range(channels):
            rows.class_sums(planes[c : c + 1], part, origins[c], sums[c])
    fits = [Gaussians.from_sums(*pair, np.ones(1)) for pair in zip(origins, sums, strict=True)]
    variances = np.hstack([fit.covariances[:, 0] for fit in fits]).clip(0)
    return fits[0].counts, np.hstack([fit.means for fit in fits]) * unit, np.sqrt(variances) * unit
