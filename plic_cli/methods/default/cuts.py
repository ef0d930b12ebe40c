"""Where a group of histogram bins is best cut in two, and how distinct the two sides are.

A cut's margin is 1 where they are just distinct. It comes from four signs, each of which grows
smoothly with the image's statistics:

- a valley in the histogram between them, which counts for more the more they contrast;
- a long tail beyond every other class, such as bone or a hot lesion;
- a large share of the image's variance, as between the halves of a flat histogram;
- very different amounts of noise at one level.
"""

from typing import NamedTuple

import numpy as np

from plic_cli.engine.histogram import Profile
from plic_cli.methods.default.groups import Group, Whole
from plic_cli.types import Array

VALLEY, TAIL = 3, 4.5
"""The margin that each gives for a dip of 1 in the log of the density."""
CONTRAST = 0.17
"""Both are weighed by this power of the share of the image's variance that the cut explains."""
FAINT = 0.065
"""Both count half where the two sides differ by this share of the range of most pixels, and next
to nothing below that. So the shades of a background stay one class."""
LEAST_CONTRAST = 0.1
"""So that an empty valley parts any two classes that are clear of the noise, however faint."""
BULK, FORCED_BULK = 2, 10
"""The margin for a cut that explains all of the image's variance: in the search, and when more
classes are wanted than the search found."""
SMOOTHING = 0.14
"""The half-width of the histogram's smoothing, as a share of the gap between the two sides."""
DOUBT = 0.8
"""The standard error of the square root of a count: 0.5, were neighbouring pixels not alike."""
SPECK = 8
"""Fewer pixels than this are a flaw of the detector, not a class."""
SUMMIT = 0.75
"""The cuts beside the best that reach this share of its margin are averaged with it."""
NOISIER = 2.1
"""The ratio of deviations that parts two classes of one level."""
PURE = 4
"""For that, their noise must exceed the rest of their variance this many times. Otherwise it is
texture that differs."""
STRIP = 0.02
"""Such a class needs this share of the pixels, or it may be only the border of a noisy class."""
_NOISE_CUTS = 8  # that are tried in each factor of e in the noise
_SAME_WAY = np.sqrt(0.5)  # the cosine of 45 degrees


class Cut(NamedTuple):
    margin: float
    upper: Array
    """Which of the group's bins lie on the far side."""


def best_cut(group: Group, others: list[Group], whole: Whole, forced: bool = False) -> Cut:
    """Cut across the group's main axis, or its second if that has a valley, or by its noise."""
    axes = np.linalg.eigh(group.covariance)[1].T[-1 if forced else -2 :]
    cuts = (_best(*_margins(a, group, others, whole, forced), np.dot(a, group.level)) for a in axes)
    return _or_by_noise(max(cuts, key=lambda cut: cut.margin), group, whole)


def cut_between(a: Group, b: Group, others: list[Group], whole: Whole) -> Cut:
    """Return the best cut of two groups together, anywhere between their centres."""
    both, axis = a + b, b.centre - a.centre
    axis /= np.linalg.norm(axis) or 1
    margins, places = _margins(axis, both, others, whole, forced=False)
    margins *= (places > a.centre @ axis) & (places < b.centre @ axis)
    return _or_by_noise(_best(margins, places, np.dot(axis, both.level)), both, whole)


def _margins(
    axis: Array, group: Group, others: list[Group], whole: Whole, forced: bool
) -> tuple[Array, Array]:
    """Return the margin of each cut across an axis, and its place."""
    # A tail that leads to another class is only the blurred edge between the two.
    ways = np.array([other.centre - group.centre for other in others]).reshape(-1, len(axis))
    cosines = ways @ axis / (np.linalg.norm(ways, axis=1) + 1e-30)
    open_ends = (cosines < _SAME_WAY).all(), (cosines > -_SAME_WAY).all()
    cuts = Profile.of(
        np.dot(axis, group.level), group.count, group.flat, group.width, SMOOTHING, DOUBT
    )
    # Padding and far outliers add any amount of variance, but take no contrast from the classes.
    usual = min(whole.denoised * whole.unpadded, whole.pixels * (3 * whole.spread) ** 2 + 1e-30)
    visible = cuts.gap**4 / (cuts.gap**4 + (FAINT * whole.spread) ** 4 + 1e-120)
    contrast = np.maximum(
        visible * (cuts.flat_scatter / usual) ** CONTRAST,
        cuts.gap**2 / (cuts.gap**2 + group.noise + 1e-60) * LEAST_CONTRAST,
    )
    share, own_share = cuts.scatter / whole.raw, cuts.scatter / (group.scatter + 1e-30)
    valley = VALLEY * np.maximum(cuts.valley, 0) * contrast
    tail = (
        TAIL * np.maximum(cuts.dent, 0) * visible * (share / whole.unpadded) ** CONTRAST * own_share
    )
    bulk = (
        (FORCED_BULK if forced else BULK * whole.has_structure)
        * share
        * np.exp(np.minimum(cuts.dent, 0))
    )
    margins = valley + tail * np.where(cuts.lesser > 0, *open_ends) + bulk
    return margins * (forced or cuts.fewest >= SPECK), cuts.place


def _best(margins: Array, places: Array, along: Array) -> Cut:
    """Cut through the middle of the highest hill of margins, since its very top may wander."""
    heights = margins - SUMMIT * margins.max()
    hills = np.cumsum(heights <= 0)
    heights *= (heights > 0) & (hills == hills[margins.argmax()])
    upper = along > places @ heights / (heights.sum() or 1)
    return Cut(float(margins.max()) if upper.any() and not upper.all() else 0.0, upper)


def _or_by_noise(cut: Cut, group: Group, whole: Whole) -> Cut:
    """Return this cut, or one that parts the noisy from the quiet if that has more margin."""
    purity = group.noise / (group.covariance.trace() + 1e-30) / PURE
    if purity <= cut.margin:
        return cut
    # The estimate of noise spills over a noisy class's border, so it only proposes the cuts. The
    # best is the one whose two variances make the residuals likeliest.
    rank = ((group.log_noise - group.log_noise.min()) * _NOISE_CUTS).astype(int)
    counts, squares = (np.bincount(rank, group.count * w).cumsum() for w in (1, group.residual))
    sizes = np.array([counts, counts[-1] - counts])
    variances = np.array([squares, squares[-1] - squares]) / np.maximum(sizes, 1) + 1e-30
    best = (sizes * np.log(variances)).sum(axis=0).argmin()
    ratio = variances[1, best] / (variances[0, best] + whole.least_noise**2)
    size = sizes[:, best].min() / whole.pixels / STRIP
    margin = min(purity, np.log(ratio) / np.log(NOISIER**2), size)
    return Cut(margin, rank > best) if margin > cut.margin else cut
