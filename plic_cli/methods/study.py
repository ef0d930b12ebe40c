"""One set of classes for many images: survey each, bring them to one gain, and fit them as one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.methods import dispatch, taught
from plic_cli.methods.inputs import checked, is_constant, kind_of
from plic_cli.methods.summary import numbered, summarise
from plic_cli.methods.taught.examples import examples
from plic_cli.model import gain, labelling, tiles
from plic_cli.model.large_image import LargeImage, layers_of
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.survey import SURVEY_PIXELS, Survey
from plic_cli.settings import PUBLISHED_METHODS, Settings
from plic_cli.types import Array, Image

MOST_IMAGES = 256
"""From a larger study, sample this many, evenly spread."""


def sample(image: Image | LargeImage, images_in_study: int, settings: Settings) -> Image:
    """Return this image's share of the pixels that a study is fitted to, without its shading.

    Signed values with no shading, such as Hounsfield units in a plain TIFF, count as calibrated.
    """
    image = checked(image)
    lighting = Lighting.of(Survey.of(image), shading_of(settings))
    survey = Survey.of(image, SURVEY_PIXELS // min(images_in_study, MOST_IMAGES))
    pixels = survey.corrected(lighting.removed).image
    calibrated = pixels.calibrated or (not lighting.shading and gain.is_signed(pixels))
    return replace(pixels, marks=None, calibrated=calibrated)


def marked_sample(image: Image | LargeImage, settings: Settings) -> Image | None:
    """Return the places that are marked in this image, if any are, without its shading."""
    if "marks" not in layers_of(image := checked(image)):
        return None
    return examples(image, lambda: Lighting.of(Survey.of(image), shading_of(settings)))


def fit(
    samples: Sequence[Image], settings: Settings, marked: Mapping[int, Image] | None = None
) -> Model | None:
    """Choose K and the classes over all the samples together. None if they hold one value.

    `marked` teaches the classes, with the marked places of some samples' images, by index.
    """
    return next(fit_each(samples, [settings], marked), None)


def fit_each(
    samples: Sequence[Image],
    variants: Sequence[Settings],
    marked: Mapping[int, Image] | None = None,
) -> Iterator[Model]:
    """As `fit`, from one survey, for each of some settings that differ only in K."""
    settings = variants[0]
    if len(kinds := {kind_of(len(each.shape), each.channels) for each in samples}) > 1:
        raise ImageError(f"one model cannot suit both {' and '.join(sorted(kinds))} images")
    gains, usual = _gains(samples, settings)

    def evened(index: int, pixels: Image) -> Image:
        return Lighting(gain=gains.get(index)).removed(pixels, ())

    survey, sources = _joined([evened(*pair) for pair in enumerate(samples)])
    if is_constant(survey.image):
        return
    is_calibrated = 2 * sum(each.calibrated for each in samples) > len(samples)
    shading = "off" if is_calibrated and settings.shading == "auto" else shading_of(settings)
    for variant in variants:
        if marked is not None or taught.steering(survey.image.layers, settings):
            model = taught.fit(survey, variant, [evened(*pair) for pair in (marked or {}).items()])
        else:
            model = dispatch.fit(survey, variant, None if usual is None else sources)
        labels = labelling.label(survey.image, model, Lighting())[0]
        classes = numbered(summarise(survey.image, labels, model.k), model.labels)
        yield replace(model, classes=classes, shading=shading, brightness=usual)


def shading_of(settings: Settings) -> str:
    """The published methods take the values as they are."""
    return "off" if settings.method in PUBLISHED_METHODS else settings.shading


def _gains(samples: Sequence[Image], settings: Settings) -> tuple[dict[int, float], Array | None]:
    """Return the samples' gains by index, and their usual brightness."""
    known = {i: own for i, each in enumerate(samples) if (own := gain.brightness(each)) is not None}
    if shading_of(settings) == "off" or 2 * len(known) <= len(samples):
        return {}, None
    gains, usual = gain.aligned(list(known.values()))
    return dict(zip(known, gains, strict=True)), usual


def _joined(samples: Sequence[Image]) -> tuple[Survey, list[int]]:
    """Cut the samples to the usual height, so that little is padding; say whose each piece is."""
    windows, pieces, sources = [], [], []
    height = np.median([each.shape for each in samples], axis=0).astype(int)[:-1].tolist()
    for source, each in enumerate(samples):
        for window in tiles.cover(tiles.bounds(each), [*height, each.shape[-1]]):
            windows.append(window)
            pieces.append(tiles.crop(each, window))
            sources.append(source)
    return Survey(windows, pieces, tiles.bounds(samples[0])), sources
