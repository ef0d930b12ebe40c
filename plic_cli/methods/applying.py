"""From a model and an image to a result: light, label, and describe."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import spread_sample
from plic_cli.errors import ImageError
from plic_cli.methods import extras, scoring
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.methods.summary import arrange, numbered, summarise
from plic_cli.model import labelling
from plic_cli.model.grid import Arrays, Lazy, looked_up, mosaic
from plic_cli.model.large_image import LargeImage
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import DIRICHLET_METHODS, STEERINGS, Settings
from plic_cli.types import Array, Image, Score, Segmentation, Window

FAR = 5
"""Deviations from every class. A model does not describe an image that lies mostly so far."""


def shared(
    image: Image | LargeImage, model: Model, lighting: Lighting, settings: Settings, threads: int
) -> Segmentation:
    """Label an image with classes that keep their numbers, whether it has them or not."""
    labels, planes = labelling.label(image, model, lighting, settings.probabilities, threads)
    classes = summarise(image, labels, model.k, threads)
    if model.labels[-1] > model.k:
        classes = numbered(classes, model.labels)
        labels = looked_up(
            np.array([0, *model.labels], np.min_scalar_type(model.labels[-1])), labels
        )
    result = Segmentation(
        labels,
        model.k,
        model.phi if model.k > 1 else None,
        classes,
        model.table,
        model.neighbours,
        model.notes,
        planes,
        shading_range=lighting.shading.depth if lighting.shading else None,
        gain=lighting.gain,
        sampled_k=model.sampled_k,
        steering=model.method if model.method in STEERINGS else "",
        names=dict(zip(model.labels, model.names, strict=False)),
    )
    return extras.with_corrected(result, image, lighting) if settings.corrected else result


def own(
    image: Image | LargeImage, model: Model, lighting: Lighting, settings: Settings, threads: int
) -> Segmentation:
    """Label the image that a model was fitted to. No class is empty, and their means rise."""
    result = shared(image, model, lighting, settings, threads)
    for weaker in _weaker(model) if settings.phi is None else ():
        if all(each.pixels for each in result.classes):
            break
        result = shared(image, weaker, lighting, settings, threads)
    return arrange(result)


def _weaker(model: Model) -> Iterator[Model]:
    """Yield models that smooth ever less, and at last one that takes the nearest mean."""
    for share in (0.5, 0.25):
        yield replace(model, phi=share * model.phi)
    covariances = model.gaussians.covariances
    alike = replace(model.gaussians, covariances=0 * covariances + covariances.mean(axis=0) / 100)
    yield replace(model, phi=0, gaussians=alike, robust=False)


def scored(survey: Survey, labels: Array, model: Model) -> tuple[Score, ...]:
    """Score the labels that a model gave to an image that it was not fitted to."""
    if model.looks:  # the criteria are for one normal density in each class
        return model.table
    image = survey.image
    lattice = Lattice(image.shape, image.spacing, model.neighbours)
    observed = Observed.of(image, model.scaling, lattice).thinned(scoring.TABLE_PIXELS)
    flat = lattice.flatten(survey.gather(labels), np.uint16)
    row = scoring.score(observed, flat, observed.valid, model.gaussians, model.phi)
    return scoring.conclude([replace(row, mmic=scoring.mmic(observed, model.gaussians))], model.k)


def one_class(image: Image | LargeImage, settings: Settings) -> Segmentation:
    """One class and no scores, where there is nothing to explain."""
    if isinstance(image, LargeImage):
        grid, parts = image.each("labelling alike", partial(_ones_in, image))
        labels, like = mosaic(image.shape, np.uint8, grid, parts, "labels"), image.corner
        plane = Lazy.of((1, *image.shape), np.float32, lambda at: labels[at[1:]][None].astype("f4"))
        planes = plane if settings.probabilities else None
    else:
        labels, like = _ones(image), image
        planes = labels[None].astype(np.float32) if settings.probabilities else None
    others = [] if settings.method in DIRICHLET_METHODS else [k for k in settings.ks if k > 1]
    table = (Score(1, chosen=True), *(Score(k, status="empty") for k in others))
    classes, neighbours = summarise(image, labels, 1), lattices(like, settings)[0].neighbours
    notes = ("the image is blank: it has only one value",) if labels.any() else ()
    result = Segmentation(labels, 1, None, classes, table, neighbours, notes, planes)
    return extras.with_corrected(result, image, Lighting()) if settings.corrected else result


def _ones(image: Image) -> Array:
    return np.ones(image.shape, np.uint8) if image.valid is None else image.valid.astype(np.uint8)


def _ones_in(image: LargeImage, part: Window) -> Arrays:
    return {"labels": _ones(image.crop(part))}


def check_described(image: Image, model: Model) -> None:
    """Refuse an image that the model does not describe, with the cause."""
    pixels = spread_sample(image, 1 << 12).astype(float)
    present = [each for each in model.classes if each.pixels]
    means, deviations = (np.array([getattr(c, name) for c in present]) for name in ("mean", "sd"))
    least = np.ptp(means, axis=0) / 100 + np.abs(means).max(axis=0) * 1e-9 + 1e-300
    with np.errstate(over="ignore"):
        gaps: Array = ((pixels[:, None] - means) / np.maximum(deviations, least)) ** 2
    far = float(np.mean(gaps.mean(axis=-1).min(axis=1) > FAR**2))
    if far > 0.5:
        raise ImageError(
            f"the model does not suit this image: {far:.0%} of its values lie far from every class"
            f" (it spans {pixels.min():g} to {pixels.max():g}; the class means span"
            f" {means.min():g} to {means.max():g})"
        )
