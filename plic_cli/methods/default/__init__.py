"""The default method: as many classes as are distinct in the histogram of the denoised pixels."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

import numpy as np

from plic_cli.engine.denoising import Denoised, roughness
from plic_cli.engine.histogram import HOT
from plic_cli.engine.lattice import REACH
from plic_cli.engine.lloyd import nearest
from plic_cli.engine.observed import Observed
from plic_cli.methods.default import classes, doubts
from plic_cli.methods.default.groups import Group, Whole
from plic_cli.methods.default.scorer import Scorer
from plic_cli.methods.default.tree import Tree
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import DEFAULT_KMAX, Settings
from plic_cli.types import Array

STRUCTURE = 0.1
"""Noise keeps less than this share of its correlation from one pixel apart to four."""
EXPLAINED = 0.5
"""An image with structure is cut until its classes explain this share of its variance."""
TOGETHER = 0.2
"""Two classes are one, lit differently, unless this share of them occurs in the same images."""


def fit(
    survey: Survey,
    settings: Settings,
    start: Array | None = None,
    sources: Sequence[int] | None = None,
) -> Model:
    """Return the model of the chosen K, with the table of all.

    Args:
        start: Means to start from, as (classes, channels), instead of from one class.
        sources: For each piece of the survey, its image, if those may differ in lighting.
    """
    nested = _Nested(survey, settings, start, sources)
    tree, levels, chosen = nested.tree, nested.levels, nested.chosen
    rows = {k: nested.scorer.score(groups, closely=k == chosen) for k, groups in levels.items()}
    return replace(
        nested.model(chosen, rows[chosen].phi or 0),
        table=doubts.judged(rows, tree, chosen, settings.ks),
        notes=doubts.notes(tree, levels[chosen], settings.ks),
    )


def alternatives(survey: Survey, settings: Settings, ks: Container[int]) -> Iterator[Model]:
    """Yield the models that `fit` compares, for those of these K that it reaches."""
    nested = _Nested(survey, settings)
    for k, groups in nested.levels.items():
        if k in ks:
            yield nested.model(k, nested.scorer.settled(groups, closely=k == nested.chosen).phi)


class _Nested:
    """The classes for each K in the table, by rising mean."""

    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        start: Array | None = None,
        sources: Sequence[int] | None = None,
    ) -> None:
        ks, observed, self._channels = settings.ks, survey.observed, survey.image.channels
        if survey.exact_levels:
            histogram, bins = survey.exact_levels
            observed = replace(observed, scaling=observed.scaling.exact())
            everything = Group(*histogram.arrays)
            singly = [everything[everything.bins == each] for each in everything.bins]
            self.tree = Tree(Whole.of(everything), singly)
        else:
            everything, bins = Group.of(observed, survey.denoised)
            self.tree = _search(survey, everything, start, max(ks[-1], DEFAULT_KMAX) + 1)
            if sources is not None:
                _merge_unless_together(self.tree, survey, bins, sources)

        reached = self.tree.levels(ks)
        self.chosen = min(max(len(self.tree.distinct), ks[0]), ks[-1], max(reached))
        self.levels = {
            k: classes.ordered(reached[k], observed.scaling)
            for k in sorted(reached)
            if k in ks or k == self.chosen
        }
        self.scorer = Scorer(observed, bins, lattices(survey.image, settings), settings.phi)
        self.scorer.choose_lattice(self.levels[self.chosen])

    def model(self, k: int, phi: float) -> Model:
        observed = self.scorer.observed
        gaussians = classes.gaussians(self.levels[k], observed.scaling.step)
        neighbours, robust = observed.lattice.neighbours, not gaussians.points.all()
        return Model(self._channels, observed.scaling, gaussians, neighbours, phi, robust)


def _search(survey: Survey, everything: Group, start: Array | None, most: int) -> Tree:
    observed = survey.observed
    tree = Tree(Whole.of(everything, survey.denoised.least_noise), [everything])
    if start is not None:
        owners = nearest(everything.level, observed.scaling.apply(start).T)[0]
        tree.distinct = [everything[owners == each] for each in np.unique(owners)]
    first = tree.distinct
    tree.search(most)
    if tree.unexplained <= (1 - EXPLAINED) / 2:  # so clear that structure need not be looked for
        return tree
    if _has_structure(observed, survey.denoised):
        tree.cut_until(EXPLAINED)
    else:
        tree = Tree(tree.whole._replace(has_structure=False), first)
        tree.search(most)
    return tree


def _has_structure(observed: Observed, denoised: Denoised) -> bool:
    """Whether distant pixels are more alike than blurred noise, or chance, would make them."""
    # Two hot pixels that happen to lie so far apart must not outweigh all the others.
    leeway = HOT * (denoised.noise + np.float32(denoised.least_noise))
    values = np.clip(observed.values, denoised.values - leeway, denoised.values + leeway)
    variance = sum(plane[observed.valid].var(dtype=float) for plane in values) + 1e-30
    near, far = (
        1 - roughness(observed, values, lag).sum(dtype=float) / observed.count / 2 / variance
        for lag in (1, REACH)
    )
    return bool(far > STRUCTURE * max(near, 0) + 4 / np.sqrt(observed.count))


def _merge_unless_together(tree: Tree, survey: Survey, bins: Array, sources: Sequence[int]) -> None:
    """Merge neighbouring classes that hardly ever occur in the same image of a study.

    One gain cannot follow classes that fade at different rates, so these would become several.
    """
    pixels = np.flatnonzero(survey.observed.valid)[::7]
    images = np.take(sources, survey.locate(pixels)[0])
    flatness = survey.denoised.flatness[pixels]
    sizes = np.bincount(images, flatness) + 1e-9

    def shares(group: Group) -> Array:
        """Return the part of each image that the group takes."""
        return np.asarray(
            np.bincount(images, flatness * np.isin(bins[pixels] - 1, group.bins)) / sizes
        )

    def beside(own: Array, other: Array) -> float:
        """Return how much of one class lies in images that have their due of the other."""
        due = np.average(other, weights=other + 1e-12) + 1e-12
        return float(np.average(np.minimum(other / due, 1), weights=own + 1e-12))

    def apart(a: Group, b: Group) -> bool:
        return max(beside(shares(a), shares(b)), beside(shares(b), shares(a))) < TOGETHER

    tree.merge_nearest(apart)
