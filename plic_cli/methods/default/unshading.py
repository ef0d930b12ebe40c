"""Decide whether an image is shaded, and search it again without the shading if so."""

from dataclasses import replace

import numpy as np

from plic_cli.engine.field import Field
from plic_cli.engine.gaussians import ROUNDING_VARIANCE
from plic_cli.methods.default.distinct import clarity
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.scene import Scene
from plic_cli.methods.default.search import Search
from plic_cli.methods.default.shading import Shading, Survey
from plic_cli.model import cleaning
from plic_cli.model.tiles import Sample, Window

LEAST_SHARPENING = 0.02
"""In nats a pixel."""
LEAST_REACH = 0.09
"""Of the gap between classes: less would change too few labels to be worth the risk."""
_STRONG_REACH, _STRONG_SHARPENING = 0.2, 0.2
_SHADING_ALONE = 5  # the significance from which a field might explain the whole image
_FRESH_SEARCHES = 2
_BENEFIT_OF_DOUBT = 0.7  # the share of each threshold that a rough estimate must reach
_REFINEMENTS = 2


def unshaded(
    search: Search, sample: Sample, box: Window, ks: range, *, always: bool
) -> tuple[Search, Shading | None]:
    """Return the search on corrected values and the shading, or the search as it was and None."""
    fit = search.best
    survey, field = Survey(fit, sample, box), fit.scene.field
    if not survey.is_large_enough():
        return search, None

    def corrected(shading: Shading) -> Scene:
        copy = replace(field, values=field.values.copy())
        shading.remove(copy, sample.gather(shading.height))
        return Scene(cleaning.with_blur(copy))

    def afresh(shading: Shading) -> Search:
        scene = corrected(shading)
        return Search(Fit.of(scene, scene.whole), ks)

    if fit.k == 2 and clarity(fit)[0, 1] < 1:  # which is what shading alone looks like
        shading = survey.estimate(Fit.of(fit.scene, fit.scene.whole), rough=False)
        if shading.significance > _SHADING_ALONE and (alone := afresh(shading)).best.k == 1:
            return alone, shading
    guesses = survey.estimate(fit), survey.estimate(fit, zoned=True)
    shading = max(guesses, key=lambda guess: guess.sharpening)
    if not (always or any(_is_asked_for(guess, _BENEFIT_OF_DOUBT) for guess in guesses)):
        return search, None
    strong = _is_strong(shading)
    for _ in range(_FRESH_SEARCHES if strong else 0):
        fit = afresh(shading).best
        again = survey.estimate(fit, zoned=True)
        if again.sharpening < shading.sharpening + LEAST_SHARPENING:
            break
        shading = again
    for _ in range(_REFINEMENTS):
        fit = Fit.of(corrected(shading), fit.labels).settled(2)
        again = survey.estimate(fit, rough=False)
        if again.sharpening > _BENEFIT_OF_DOUBT * shading.sharpening:
            shading = again
        else:  # the labels still lean towards some of the shading
            shading = replace(shading, significance=again.significance)
    fit = Fit.of(corrected(shading), fit.labels)
    if always or (_is_asked_for(shading, 1) and _is_shared(fit, field)):
        return Search(fit, ks if strong else range(0)), shading
    return search, None


def _is_strong(shading: Shading) -> bool:
    """Whether the first search may have followed the shading instead of the materials."""
    return shading.reach > _STRONG_REACH or shading.sharpening > _STRONG_SHARPENING


def _is_asked_for(shading: Shading, strictness: float) -> bool:
    margins = (
        shading.sharpening / LEAST_SHARPENING,
        shading.reach / LEAST_REACH,
        shading.significance,
    )
    return min(margins) > strictness


def _is_shared(fit: Fit, uncorrected: Field) -> bool:
    """A true field narrows the other classes too. One class's own trend widens them."""
    before, after = uncorrected.gaussians(fit.labels, fit.k, fit.weights), fit.gaussians
    rounding = np.diag(ROUNDING_VARIANCE * after.step**2)
    wide, narrow = (np.linalg.slogdet(g.covariances + rounding)[1] for g in (before, after))
    good = after.counts * (wide - narrow)
    return bool(good.sum() >= good.max())
