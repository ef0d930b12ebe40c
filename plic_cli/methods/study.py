"""One set of classes for many images: fit it to a sample of each, then label each with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plic_cli.engine import mixture
from plic_cli.engine.field import Field
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.local import REACH
from plic_cli.engine.scaling import spread_sample
from plic_cli.errors import ImageError
from plic_cli.methods import default, dispatch, scoring
from plic_cli.methods.channels import mixed_scaling
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.scene import Scene
from plic_cli.methods.inputs import checked, restore_shape, tidied
from plic_cli.methods.summary import summarise
from plic_cli.model import cleaning, labelling, tiles
from plic_cli.model.model import Model
from plic_cli.settings import Settings
from plic_cli.types import Image, Segmentation

MOST_IMAGES = 256
"""From a larger study, sample this many, evenly spread."""
_STUDY_PIXELS = 1 << 21
_LEAST_TILES = 8  # from each image
_FAR = 10  # deviations from every class: a model does not suit an image that lies mostly there


def sample(image: Image, images_in_study: int, settings: Settings) -> Image:
    """Return this image's share of the pixels that a study is fitted to."""
    image = checked(image)
    axes = len(image.shape)
    pixels = min(tiles.SAMPLE_PIXELS[axes], _STUDY_PIXELS // min(images_in_study, MOST_IMAGES))
    return tiles.Sample.of(
        image, pixels, min(tiles.TILE_PIXELS[axes], pixels // _LEAST_TILES)
    ).image


def fit(samples: Sequence[Image], settings: Settings) -> Model:
    """Choose K and the classes over all the samples together."""
    if len(kinds := {_kind(len(each.shape), each.channels) for each in samples}) > 1:
        raise ImageError(f"one model cannot suit both {' and '.join(sorted(kinds))} images")
    joined = mosaic(samples)
    # Each image has its own shading, if any, so none fits the mosaic.
    result = dispatch.segment(joined, replace(settings, shading="off", probabilities=False), 1)
    scaling = mixed_scaling(joined)
    if not scaling.planes:
        raise ImageError("every pixel has the same value, so there are no classes to fit")
    lattice = Lattice(joined.shape, joined.spacing, result.neighbours, REACH)
    field, labels = Field.of(joined, scaling, lattice), lattice.flatten(result.labels, np.uint16)
    limits = cleaning.usual_range(field)
    cleaning.without_hot_pixels(field, limits)
    phi = 0 if settings.method == "mmic" else result.phi or 0
    refit = Fit.of(Scene(cleaning.with_blur(field)), labels).for_labelling(lattice)
    model = default.as_model(refit, joined.channels, limits, phi)
    if settings.method in ("classic", "mmic") or refit.k < result.k:
        gaussians = field.gaussians(labels, result.k)
        if settings.method == "mmic":
            gaussians = mixture.improve(mixture.Points.of(field), gaussians)[1]
        model = replace(model, gaussians=gaussians, robust=False)
    return replace(
        model,
        method=settings.method,
        classes=result.classes,
        table=result.table,
        notes=result.notes,
    )


def apply(model: Model, image: Image, settings: Settings, threads: int) -> Segmentation:
    """Label an image with a model's classes, which keep their numbers whether present or not.

    The table and the notes are those of the study.
    """
    shape, image = image.shape, tidied(image, model.axes)
    _check_kind(model, image)
    if settings.phi is not None:
        model = replace(model, phi=settings.phi)
    labels, planes = labelling.label(
        image, model, probabilities=settings.probabilities, threads=threads
    )
    classes, phi = summarise(image, labels, model.k), model.phi if model.k > 1 else None
    result = Segmentation(
        labels, model.k, phi, classes, model.table, model.neighbours, model.notes, planes
    )
    return restore_shape(result, shape)


def apply_and_score(model: Model, image: Image, settings: Settings, threads: int) -> Segmentation:
    """Label an image that the model was not fitted to, and score the model on it."""
    image, whole = checked(image, model.axes), image
    _check_kind(model, image)
    _check_scale(model, image)
    result = apply(model, whole, settings, threads)
    labels = result.labels.reshape(image.shape)
    field, flat = scoring.sampled(image, labels, model.scaling, model.neighbours)
    row = scoring.score(field, flat, field.valid, model.gaussians, result.phi or 0)
    table = scoring.conclude([replace(row, mmic=scoring.mmic(field, model.gaussians))], model.k)
    return replace(result, table=table, notes=())


def _check_kind(model: Model, image: Image) -> None:
    ours, theirs = _kind(len(image.shape), image.channels), _kind(model.axes, model.channels)
    if ours != theirs:
        raise ImageError(f"the model is for {theirs} images, but this one is {ours}")


def _check_scale(model: Model, image: Image) -> None:
    """Refuse an image on another scale, which would pass for a result with one class."""
    pixels = spread_sample(image, 1 << 12)
    means, whiteners, _ = model.gaussians.classes
    gaps = whiteners @ (model.scaling.apply(pixels) - means[..., None])
    far = float(np.mean((gaps**2).mean(axis=1).min(axis=0) > _FAR**2))
    if far > 0.5:
        raise ImageError(
            f"the model does not suit this image: {far:.0%} of its values lie far from every class"
            f" (it spans {pixels.min():g} to {pixels.max():g}; the class means span"
            f" {min(min(c.mean) for c in model.classes):g}"
            f" to {max(max(c.mean) for c in model.classes):g})"
        )


def mosaic(samples: Sequence[Image]) -> Image:
    """Join the samples, cut down to the usual height, so that little is padding."""
    pieces = []
    shape = np.median([each.shape for each in samples], axis=0).astype(int)[:-1].tolist()
    for each in samples:
        box = tiles.bounds(each)
        sides = [
            min(part.stop - part.start, most)
            for part, most in zip(box, [*shape, 1 << 62], strict=True)
        ]
        pieces += [tiles.crop(each, window) for window in tiles.cover(box, sides)]
    return tiles.side_by_side(pieces)


def _kind(axes: int, channels: int) -> str:
    return f"{axes}-D, {channels}-channel"
