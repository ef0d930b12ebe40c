"""The surest sign of two classes: a dip between them in the histogram, at some smoothing."""

import numpy as np

from plic_cli.methods.default.fit import Fit

DEPTH = 0.8
"""The dip must fall to this share of the lower peak."""
SIGNIFICANCE = 3
_SCALES = 3  # at the coarsest, too few independent values are left
_PIXELS = 1 << 13
_BINS = 32  # from one class's mean to the other's
_BEYOND = 24  # bins on each side
_WIDTH = 0.1  # of the gap: the histogram's smoothing
_WIDEST = 0.3  # with only two steps between the means, no dip can show
_CENTRES = np.arange(-_BEYOND, _BINS + _BEYOND) / _BINS
_PLACES = np.linspace(-0.125, 1.125, 21)[:, None]


def valley(fit: Fit, a: int, b: int) -> float:
    """Return the margin of the best dip along the axis that parts the two classes best."""
    g = fit.gaussians
    gap = g.means[b] - g.means[a]
    axis = np.linalg.solve(g.covariances[a] + g.covariances[b] + np.diag(g.step**2), gap)
    if axis @ gap <= 1e-12:
        return 0
    axis /= axis @ gap
    members = np.flatnonzero((fit.labels == a + 1) | (fit.labels == b + 1))
    stride = len(members) // _PIXELS | 1
    members = members[::stride].copy()
    # No narrower than the levels are apart, or the gaps between them would be valleys.
    width = max(_WIDTH, 0.6 * np.sqrt(axis**2 @ g.step**2))
    if width > _WIDEST:
        return 0
    window = np.exp(-0.5 * ((_PLACES - _CENTRES) / width) ** 2)
    best = 0.0
    for view in fit.scene.views[:_SCALES]:
        along = axis @ view.field.values.take(members, axis=1) - axis @ g.means[a]
        bins = np.clip(along * _BINS + _BEYOND + 0.5, 0, len(_CENTRES) - 1).astype(int)
        counts = np.bincount(bins, view.flatness.take(members), len(_CENTRES))
        density = window[:, 1:-1] @ counts[1:-1] + 1e-9  # the end bins hold all that lies beyond
        peak = np.minimum(
            np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        )
        area = max(1, (fit.noise_area[[a, b]].max() + view.area) / stride)
        deviations = (peak - density) / np.sqrt((peak + density + 1) * area / 2)
        best = max(best, np.minimum(DEPTH * peak / density, deviations / SIGNIFICANCE).max())
    return best
