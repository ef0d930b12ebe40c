"""The finish for textures: sharpen the borders, and merge classes with no step between them.

The sampler's wide windows blur every border, and it cuts a texture wherever lighting or chance
makes it drift. Here each cell is judged by its own pixels, and two classes stay apart only if
their texture changes abruptly where they meet.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from plic_cli.engine.dirichlet.centres import CHUNK
from plic_cli.engine.dirichlet.chains import Histograms, renumber
from plic_cli.engine.dirichlet.sites import Sites
from plic_cli.methods.dirichlet.features import Features
from plic_cli.methods.dirichlet.samplers import keep_largest
from plic_cli.types import Array

MOST_TEXTURES = 24
"""The classes that the finish starts from; its work grows as their cube."""
DISTINCT = 3.2
"""The least contrast between two classes, in deviations of a window's texture within them. Cutting
a single normal distribution in half already leaves its halves 2.7 such deviations apart."""
FEW_PAIRS = 20
"""With no more pairs of adjacent windows than this, a class's plain variance is used."""
WORST_FIT = 0.5
"""The most, in nats for each code, by which a class's log likelihood may trail the best in a cell.
A plain texture's model gives a busy one a very low likelihood, so without this floor the borders
would shift into the plainer texture."""
COUPLING = 0.4
"""The Potts coupling: what a cell gains, in nats for each code, if all around it agree."""
EVIDENCE_BLUR, COUPLING_BLUR = 0.22, 0.43
"""The deviations, in window widths, of the Gaussians that smooth fit and agreement."""
ROUNDS, STEPS = 2, 3
"""Classes are estimated anew in each round, and borders move in each of its steps."""
SLAB = 1 << 22
"""The pixels whose scores are held at once."""


def finish_textures(features: Features, classes: Array, most: int | None) -> Array:
    """Return pixel labels from 1, given each site's class from 0."""
    sites = features.sites
    counts = sites.histograms(features.codings, tuple(step // 2 for step in sites.mesh))
    window = [round((2 * r + 1) / m) | 1 for r, m in zip(features.radius, sites.mesh, strict=True)]
    cells = _Cells(sites, Histograms(counts, features.data.prior), np.maximum(window, 3))

    classes = keep_largest(features.data, classes, max(MOST_TEXTURES, most or 0))
    classes, scores = cells.relax(classes)
    while classes.max():
        contrasts = cells.contrasts(classes)
        a, b = np.unravel_index(contrasts.argmin(), contrasts.shape)
        if contrasts[a, b] >= DISTINCT and len(contrasts) <= (most or len(contrasts)):
            break
        classes, scores = cells.relax(renumber(np.where(classes == a, b, classes)))
    return _best_by_pixel(sites, scores)


@dataclass(frozen=True, eq=False)
class _Cells:
    """The sites, each with the histogram of its own cell in place of its wide window's."""

    sites: Sites
    data: Histograms
    window: Array
    """A window's width along each axis, in cells."""

    def relax(self, classes: Array) -> tuple[Array, Array]:
        """Move the borders to where the cells change. Return the classes and their scores.

        A class's score at a cell is its log likelihood there plus COUPLING times its share of the
        cells around, both blurred. Each cell takes the class with the best score.
        """
        for _ in range(ROUNDS):
            fit = self._log_likelihoods(classes)
            evidence = self._blurred(np.maximum(fit - fit.max(0), -WORST_FIT), EVIDENCE_BLUR)
            for _ in range(STEPS):
                agreement = self._blurred(self._members(classes, len(fit)), COUPLING_BLUR)
                scores = evidence + COUPLING * agreement
                classes = scores.argmax(0)[self.sites.present]
            scores, classes = scores[np.unique(classes)], renumber(classes)
        return classes, scores

    def contrasts(self, classes: Array) -> Array:
        """Return, for each pair of classes, how abruptly their log-likelihood ratio changes.

        The ratio is averaged over windows within one class, so at a border each sees its own side
        alone. The contrast is the jump between the two sides over the ratio's deviation within
        them. Classes that do not meet are compared by their overall means.
        """
        fit = self._log_likelihoods(classes)
        members, k = self._members(classes, len(fit)), len(fit)
        cover = uniform_filter(members, (0, *self.window)).reshape(k, -1)
        cover[cover < 0.5 / self.window.prod()] = 0  # the rounding errors of a running sum
        shared = cover @ cover.T
        overall, at_border, variance = np.empty((3, k, k))
        for a in range(k):
            inside = members[a] > 0
            log_ratio = uniform_filter((fit[a] - fit) * inside, (0, *self.window))
            at_border[a] = np.einsum("ij,ij->i", log_ratio.reshape(k, -1), cover)
            log_ratio[:, inside] /= cover[a, inside.ravel()]
            overall[a] = log_ratio[:, inside].mean(1)
            variance[a] = self._variance(log_ratio, inside)
        log_ratio = np.divide(at_border, shared, out=overall, where=shared > 0)
        deviation = np.sqrt((variance + variance.T) / 2 + np.finfo(np.float32).eps)
        contrasts = (log_ratio + log_ratio.T) / deviation
        # A class thinner than a window is more likely a part of a pattern than a texture.
        thickness = np.minimum(1, [self._thickness(member > 0) for member in members])
        contrasts *= np.minimum.outer(thickness, thickness)
        np.fill_diagonal(contrasts, np.inf)
        return np.asarray(contrasts)

    def _variance(self, planes: Array, inside: Array) -> Array:
        """Each plane's variance in a class, as half the mean squared difference a window apart.

        Unlike the plain variance, this gains little from a slow drift such as shading.
        """
        differences = []
        for axis, width in enumerate(self.window):
            along, values = np.moveaxis(inside, axis, 0), np.moveaxis(planes, axis + 1, 1)
            both = along[width:] & along[:-width]
            differences.append(values[:, width:][:, both] - values[:, :-width][:, both])
        if sum(each.shape[1] for each in differences) <= FEW_PAIRS:
            return np.asarray(planes[:, inside].var(1))
        return np.asarray(np.square(np.hstack(differences)).mean(1) / 2)

    def _thickness(self, member: Array) -> float:
        """A class's area over its border with the others, both measured in windows."""
        sides = np.where(member, 1, -1) * self.sites.present
        border = sum(
            np.count_nonzero(np.abs(np.diff(sides, axis=axis)) == 2) * width
            for axis, width in enumerate(self.window)
        )
        return float(np.count_nonzero(member) / border) if border else math.inf

    def _log_likelihoods(self, classes: Array) -> Array:
        """Each class's mean log probability of each cell's codes, as (classes, *grid)."""
        log_probabilities, counts = self.data.log_probabilities(classes), self.data.counts
        chunks = (c.astype(np.float32) for c in np.array_split(counts, 1 + len(counts) // CHUNK))
        fits = np.hstack(
            [log_probabilities @ chunk.T / np.maximum(chunk.sum(1), 1) for chunk in chunks]
        )
        return np.stack([self.sites.on_grid(fit) for fit in fits])

    def _members(self, classes: Array, k: int) -> Array:
        """A plane for each class, with 1 in its cells."""
        return np.equal.outer(np.arange(k), self.sites.on_grid(classes, -1)).astype(np.float32)

    def _blurred(self, planes: Array, sd: float) -> Array:
        """Blur each plane by a Gaussian whose deviation is `sd` window widths."""
        return np.asarray(gaussian_filter(planes, (0, *(sd * self.window)), truncate=3))


def _best_by_pixel(sites: Sites, scores: Array) -> Array:
    """Interpolate the cells' scores, so that borders run between pixels and not between cells."""
    labels = np.zeros(sites.valid.shape, np.uint8)
    rows, smoothing = sites.mesh[0], [step | 1 for step in sites.mesh]
    depth = max(1, SLAB // (rows * labels[0].size))
    for first in range(0, scores.shape[1], depth):
        # A cell more on each side covers the smoothing's reach.
        top, end = max(0, first - 1), first + depth
        slab = replace(sites, valid=sites.valid[top * rows : (end + 1) * rows])
        own = labels[first * rows : end * rows]
        best = np.full(own.shape, -np.inf, np.float32)
        for label, score in enumerate(scores[:, top : end + 1], 1):
            pixels = uniform_filter(slab.enlarge(score), smoothing)[(first - top) * rows :]
            own[pixels[: len(own)] > best] = label
            np.maximum(best, pixels[: len(own)], out=best)
    labels *= sites.valid
    return labels
