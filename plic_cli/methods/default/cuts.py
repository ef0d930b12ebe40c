"""Where a group of histogram bins is best cut in two, and how distinct the two sides are.

A cut's margin is 1 where they are just distinct. It is the sum of three signs, each of which grows
smoothly with the image's statistics:

- a valley in the histogram between them, which counts for more the more variance it explains;
- a long tail beyond every other class, such as bone or a hot lesion;
- a large share of the image's variance, as between the parts of a flat histogram.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from plic_cli.engine.histogram import Histogram, Profile
from plic_cli.types import Array

VALLEY, TAIL, BULK = 3, 4.5, 2.1
"""The weights of the three signs."""
CONTRAST = 0.17
"""A valley or a tail is weighed by this power of the share of variance that it explains."""
FAINT = 0.04
"""Of the range that most pixels lie in: a valley between levels this close counts half."""
LEAST_CONTRAST = 0.1
"""So that an empty valley parts two classes, however faint or rare they are."""
FORCED_BULK = 10
"""In place of BULK when more classes are asked for than are distinct."""
SMOOTHING = 0.14
"""Of the gap between the two sides: the half-width of the histogram's smoothing."""
NOISE_SMOOTHING = 0.3
"""The least smoothing, as a share of the noise, whose remnants make no valleys."""
DOUBT = 0.8
"""What the square root of a count of pixels may be off by, since neighbours are alike."""
SPECK = 8
"""Fewer pixels than this are a flaw of the detector, not a class."""
TAMING = 3
"""Deviations beyond which levels count by their logarithm, so a few bright objects rule nothing."""
GRAINIER = 2.1
"""The ratio of deviations that parts two classes of one level."""
PURE = 4
"""How many times more of their variance must be noise than not, or texture would part them too."""
STRIP = 0.02
"""Of the pixels: with fewer, such a class may be the strip where a noisy one meets a quiet one."""
_LEAST_FLATNESS = 0.03  # or a class that is all edge, as thin bone is, would have no density
_GRAINS = 8  # cuts that are tried in each factor of e in the noise
_RIDGE = 0.3  # of the variance: keeps Fisher's discriminant from chasing a thin direction


class Scale(NamedTuple):
    """The image's whole sum of squares, which a cut's scatter is a share of."""

    pixels: float
    least_noise: float
    spread: float
    """The range of nine tenths of the pixels, without padding."""
    raw: float
    denoised: float


class Cut(NamedTuple):
    margin: float
    upper: Array
    """Which of the group's bins lie on the far side."""


@dataclass(frozen=True, eq=False)
class Group:
    """Some bins of a histogram, with their levels tamed."""

    bins: Array
    count: Array
    flat: Array
    blur: Array
    grain: Array
    residual: Array
    level: Array

    @classmethod
    def whole(cls, histogram: Histogram) -> tuple[Self, Scale]:
        count, level = histogram.count, histogram.level
        shares = count / count.sum()
        noise, tamed = shares @ histogram.residual, level
        for _ in range(6):
            centre = shares @ tamed
            variance = (shares @ (tamed - centre) ** 2).sum()
            reach = np.linalg.norm(level - centre, axis=1) / np.sqrt(variance + noise + 1e-30)
            tamed = centre + (level - centre) * _taming(reach + 1e-9)[:, None]
        noisy = NOISE_SMOOTHING * histogram.noise / np.sqrt(level.shape[1])
        blur = np.maximum(noisy, 1.5 * histogram.width)
        low, high = np.quantile(
            tamed[:, 0],
            (0.05, 0.95),
            weights=count * (histogram.residual > 0) + 1e-9,
            method="inverted_cdf",
        )
        spread = high - low + 1e-30
        scale = Scale(
            count.sum(),
            histogram.least_noise,
            spread,
            count.sum() * (variance + noise) + 1e-30,
            count.sum() * variance + 1e-30,
        )
        return cls(
            np.arange(len(count)),
            count,
            histogram.flat + _LEAST_FLATNESS * count,
            blur,
            histogram.grain,
            histogram.residual,
            tamed,
        ), scale

    def __getitem__(self, chosen: Array) -> "Group":
        which = np.flatnonzero(chosen)
        return Group(*(part.take(which, axis=0) for part in self._parts))

    def __add__(self, other: "Group") -> "Group":
        return Group(*map(np.concatenate, zip(self._parts, other._parts, strict=True)))

    @property
    def _parts(self) -> tuple[Array, ...]:
        return self.bins, self.count, self.flat, self.blur, self.grain, self.residual, self.level

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.flat @ self.level / self.flat.sum())

    @cached_property
    def scatter(self) -> float:
        """The sum of squares about the mean, over all its pixels."""
        mean = self.count @ self.level / self.count.sum()
        return float((self.count @ (self.level - mean) ** 2).sum())

    @cached_property
    def noise(self) -> float:
        """The variance that denoising took from its flat pixels."""
        return float(self.flat @ self.residual / self.flat.sum())

    @cached_property
    def covariance(self) -> Array:
        gaps = self.level - self.centre
        return np.asarray((gaps.T * self.flat) @ gaps / self.flat.sum())


def best_cut(group: Group, others: list[Group], scale: Scale, forced: bool = False) -> Cut:
    """Cut across the group's main axis and then Fisher's discriminant, or else by its grain."""
    axis = np.linalg.eigh(group.covariance)[1][:, -1]
    cut = cut_across(axis, group, others, scale, forced)
    if len(axis) > 1 and cut.margin > 0:
        a, b = group[cut.upper], group[~cut.upper]
        within = a.covariance + b.covariance
        within += (_RIDGE * within.trace() + 1e-12) * np.eye(len(axis))
        axis = np.linalg.solve(within, a.centre - b.centre)
        cut = max(cut, cut_across(axis, group, others, scale, forced), key=_margin)
    return max(cut, cut_by_grain(group, scale), key=_margin)


def cut_between(a: Group, b: Group, others: list[Group], scale: Scale) -> Cut:
    """Return the best cut of two groups together, anywhere between their centres."""
    both = a + b
    return max(
        cut_across(b.centre - a.centre, both, others, scale, ends=(a.centre, b.centre)),
        cut_by_grain(both, scale),
        key=_margin,
    )


def cut_across(
    axis: Array,
    group: Group,
    others: list[Group],
    scale: Scale,
    forced: bool = False,
    ends: tuple[Array, Array] | None = None,
) -> Cut:
    axis = axis / (np.linalg.norm(axis) or 1)
    along = group.level @ axis
    profile = Profile.of(along, group.count, group.flat, group.blur, SMOOTHING, DOUBT)
    # A tail that leads to another class is only the blurred edge between the two.
    ways = np.array([other.centre - group.centre for other in others]).reshape(-1, len(axis))
    cosines = ways @ axis / (np.linalg.norm(ways, axis=1) + 1e-30)
    leads_out = np.where(profile.lesser > 0, (cosines < 0.7).all(), (cosines > -0.7).all())
    share = profile.scatter / scale.raw
    contrast = (profile.flat_scatter / scale.denoised) ** CONTRAST
    contrast = np.maximum(
        contrast * profile.gap**2 / (profile.gap**2 + (FAINT * scale.spread) ** 2), LEAST_CONTRAST
    )
    margins = (
        VALLEY * np.maximum(profile.valley, 0) * contrast
        + TAIL
        * np.maximum(profile.dent, 0)
        * leads_out
        * share**CONTRAST
        * profile.scatter
        / (group.scatter + 1e-30)
        + (FORCED_BULK if forced else BULK) * share * np.exp(np.minimum(profile.dent, 0))
    )
    if ends:
        margins *= (profile.place > ends[0] @ axis) & (profile.place < ends[1] @ axis)
    return _best(margins * (forced or profile.fewest >= SPECK), profile, along)


def cut_by_grain(group: Group, scale: Scale) -> Cut:
    """Part the noisy from the quiet, in a group whose values vary by noise and little else."""
    purity = group.noise / (group.covariance.trace() + 1e-30)
    # Grain spreads a little beyond a noisy class, so the residuals have the last word.
    rank = ((group.grain - group.grain.min()) * _GRAINS).astype(int)
    counts, squares = (
        np.bincount(rank, w).cumsum() for w in (group.count, group.count * group.residual)
    )
    sizes = np.array([counts, counts[-1] - counts])
    variances = np.array([squares, squares[-1] - squares]) / np.maximum(sizes, 1) + 1e-30
    best = (sizes * np.log(variances)).sum(axis=0).argmin()
    ratio = np.sqrt(variances[1, best] / (variances[0, best] + scale.least_noise**2))
    margin = min(
        purity / PURE, np.log(ratio) / np.log(GRAINIER), sizes[:, best].min() / scale.pixels / STRIP
    )
    return Cut(max(margin, 0), rank > best)


def _best(margins: Array, profile: Profile, along: Array) -> Cut:
    best = margins.argmax()
    upper = along > profile.place[best]
    return Cut(float(margins[best]) if upper.any() and not upper.all() else 0.0, upper)


def _margin(cut: Cut) -> float:
    return cut.margin


def _taming(reach: Array) -> Array:
    return np.asarray(np.arcsinh(reach / TAMING) * TAMING / reach)
