"""Whether a fit's classes are materials, or only slices of noise, of shading or of blurred edges.

Each test gives a margin, which is 1 at its threshold and greater for a clearer case.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plic_cli.engine.field import averages
from plic_cli.engine.gaussians import ROUNDING_VARIANCE, parameter_count
from plic_cli.methods.default.fit import TOGETHER, Fit
from plic_cli.methods.default.valleys import valley
from plic_cli.types import Array, Status

BORDER_PRICE = 0.5
"""In log likelihood for each pair of pixels across a border. Cutting white noise gains 0.5."""
AREA_POWER = 0.7
"""Cutting correlated noise gains more: the price grows as its area to this power."""
CLEAR = 4
"""Deviations between two classes. Halving one flat or single-peaked histogram gives up to 3.5."""
PLAIN = 1.65
"""Evidence at which two classes stand even if not clear, so that visible structure is never one."""
GRAINIER = 1.7
"""The ratio of fine-scale deviations that parts two classes of much the same level."""
STEEPER = 1.5
"""A class between two others is their blurred edge if it is this much steeper than both."""
LEAST_STEP = 0.5
"""Of their gap, within five pixels across a border. With less, classes fade into each other."""
CLOSE_CALL = 1.15
_SHARED = (
    0.3  # of the pooled covariance: what is slight beside the other classes' spread is not seen
)
_SAME_LEVEL = 1.5  # deviations, within which classes can differ in grain alone
_FAINT_GRAIN = 0.1  # of the mean grain
_THIN = 0.125  # thinness from which grain says more about the borders than about the class
_RARE, _SCATTERED = 0.05, 0.7  # the share of pixels, and the thinness, of a tail of the noise
_TINY, _SPECK = 64, 0.55  # the pixels, and the thinness, of a few chance clumps
_FLANK = 0.2  # of a class's border, for a neighbour or a side to count
_SHELL = 0.11  # thinness: a class over about six pixels thick is no blurred edge
_MIXED = 0.6  # of the variance that a mixture of its two flanks would add to a class
_LEAST_SLOPE = 0.03  # of the gap to the nearer flank, in each pixel of an edge
_LEAST_CROSSINGS = 20


class Flaw(NamedTuple):
    """Two classes that might be one, and what would be wrong with keeping both."""

    margin: float
    status: Status
    pair: tuple[int, int]


def price(fit: Fit, area: Array, border: Array | float) -> Array:
    """Return the log likelihood that a new class could gain from noise alone."""
    field = fit.scene.field
    axes = (1 / field.lattice.stretch).sum()
    charge = parameter_count(1, len(field.values)) * np.log(field.count) / 2
    return np.asarray(BORDER_PRICE * 2 / axes * area**AREA_POWER * border + charge * area)


def losses(fit: Fit) -> Array:
    """Return, for each pair of classes, the log likelihood that joining them would lose."""
    g, sizes = fit.gaussians, fit.sizes
    own = fit.shrunk(g, fit.scene.sharing) + np.diag(ROUNDING_VARIANCE * g.step**2)
    both = sizes[:, None] + sizes
    share = (sizes[:, None] / both)[..., None, None]
    gaps = g.means[:, None] - g.means
    between = share * (1 - share) * gaps[..., None] * gaps[..., None, :]
    joined = np.linalg.slogdet(share * own[:, None] + (1 - share) * own + between)[1]
    apart = sizes * np.linalg.slogdet(own)[1]
    return np.asarray((both * joined - apart[:, None] - apart) / 2)


def flaws(fit: Fit, matters: Callable[[Flaw], bool]) -> Iterator[Flaw]:
    """Yield the weak points, worst first, up to the close calls. A valley excuses most of them.

    Valleys are slow to find, so they are sought only for a flaw that still `matters`.
    """
    if fit.k == 1 or (fit.k == 2 and fit.gaussians.points.all()):
        return
    yield from filter(matters, (*_strays(fit), *_straddlers(fit)))
    for flaw in sorted([*_lookalikes(fit), *_edges(fit)]):
        if (
            flaw.margin < CLOSE_CALL
            and matters(flaw)
            and (depth := _valleys(fit, flaw)) < CLOSE_CALL
        ):
            yield flaw._replace(margin=float(max(flaw.margin, depth)))


def _valleys(fit: Fit, flaw: Flaw) -> float:
    if flaw.status != "edge":
        return valley(fit, *flaw.pair)
    return min(valley(fit, flaw.pair[0], flank) for flank in _flanks(fit, flaw.pair[0]))


def _lookalikes(fit: Fit) -> Iterator[Flaw]:
    """Two classes need both more evidence than noise gives and a difference that one can see."""
    g = fit.gaussians
    area = fit.noise_area * g.counts
    area = (area + area[:, None]) / (g.counts + g.counts[:, None])
    evidence = losses(fit) / price(fit, area, fit.borders.lengths)
    clear, step = clarity(fit), _steps(fit) / LEAST_STEP
    if np.count_nonzero(~g.points) == 2:
        both = ~g.points & ~g.points[:, None]
        clear[both], step[both] = np.maximum(clear, evidence / PLAIN)[both], np.inf
    margins = np.minimum(np.minimum(evidence, clear), step)
    for a, b in combinations(range(fit.k), 2):
        if margins[a, b] < CLOSE_CALL:
            shading = step[a, b] < 1 <= evidence[a, b]
            yield Flaw(float(margins[a, b]), "shading" if shading else "not-distinct", (a, b))


def _steps(fit: Fit) -> Array:
    """Return the share of each pair's gap that lies at their border, where that can be told."""
    g, borders = fit.gaussians, fit.borders
    gaps = g.means - g.means[:, None]
    squares = (gaps**2).sum(axis=-1) + 1e-30
    variances = np.einsum("abc,acd,abd->ab", gaps, g.covariances, gaps) / squares
    perimeters = borders.lengths.sum(axis=1)
    telling = (
        (borders.crossings >= _LEAST_CROSSINGS)
        & (borders.lengths > _FLANK * np.minimum(perimeters, perimeters[:, None]))
        & (squares > (variances + variances.T) / 2)
    )
    return np.where(telling, (borders.jumps * gaps).sum(axis=-1) / squares, np.inf)


def clarity(fit: Fit) -> Array:
    """Return how well each pair parts: in level at the scale that suits it best, or in grain."""
    separations = []
    for view in fit.scene.views:
        g = view.field.gaussians(fit.labels, fit.k, view.flatness)
        own = fit.shrunk(g, _SHARED) + np.diag(g.step**2 / 1000)
        gaps = (g.means - g.means[:, None])[..., None]
        squares = gaps * np.linalg.solve((own + own[:, None]) / 2, gaps)
        separations.append(np.sqrt(squares.sum(axis=(-1, -2)).clip(0)))
    grain = averages(fit.scene.grain, fit.labels, fit.k, fit.weights)
    grain += _FAINT_GRAIN * np.average(grain, weights=fit.sizes) + 1e-30
    ratio = np.sqrt(np.maximum(grain / grain[:, None], grain[:, None] / grain))
    thick = fit.thinness < _THIN
    by_grain = ratio * (thick & thick[:, None] & (separations[0] < _SAME_LEVEL))
    return np.asarray(np.maximum(np.max(separations, axis=0) / CLEAR, by_grain / GRAINIER))


def _edges(fit: Fit) -> Iterator[Flaw]:
    slope = averages(fit.scene.slope, fit.labels, fit.k)
    means = fit.gaussians.means
    for middle in np.flatnonzero((slope > 0) & (fit.thinness > _SHELL)).tolist():
        if flanks := _flanks(fit, middle):
            gap, nearer = min((float(np.linalg.norm(means[f] - means[middle])), f) for f in flanks)
            # A wide edge can hold two classes, so a flank's own far flank may be the plateau.
            level = max(min(slope[c] for c in (f, *_flanks(fit, f)) if c != middle) for f in flanks)
            needed = max(STEEPER * level, _LEAST_SLOPE * gap)
            yield Flaw(needed / slope[middle], "edge", (middle, nearer))


def _straddlers(fit: Fit) -> Iterator[Flaw]:
    """A strip along a sharp border holds both sides' values, and so the valley between them."""
    means, spreads = fit.gaussians.means, np.trace(fit.gaussians.covariances, axis1=1, axis2=2)
    for middle in np.flatnonzero(fit.thinness > _SHELL).tolist():
        if flanks := _flanks(fit, middle):
            mixing = np.linalg.norm(means[flanks] - means[middle], axis=1).prod()
            if spreads[middle] - spreads[flanks].max() > _MIXED * mixing:
                yield Flaw(0, "edge", (middle, flanks[0]))


def _flanks(fit: Fit, middle: int) -> list[int]:
    """Return the classes that this one lies between, both in value and in the image, if any."""
    lengths, gaps = fit.borders.lengths[middle], fit.gaussians.means - fit.gaussians.means[middle]
    near = int(lengths.argmax())
    sizes = np.linalg.norm(gaps, axis=1)
    apart = sizes**2 > np.trace(fit.gaussians.covariances, axis1=1, axis2=2)
    beyond = lengths * (apart & apart[near] & (gaps @ gaps[near] < -0.5 * sizes * sizes[near]))
    return [near, int(beyond.argmax())] if beyond.sum() > _FLANK * lengths.sum() else []


def _strays(fit: Fit) -> Iterator[Flaw]:
    """The far tail of the noise has a valley too, but its pixels do not keep together."""
    stray = (fit.sizes < _TINY) & (fit.thinness > _SPECK) & ~fit.gaussians.points
    rare = (fit.sizes < _RARE * fit.scene.field.count) & (fit.thinness > _SCATTERED)
    if rare.any():
        stray |= rare & (fit.togetherness < TOGETHER)
    for c in np.flatnonzero(stray).tolist():
        yield Flaw(0, "not-distinct", (c, int(fit.borders.lengths[c].argmax())))
