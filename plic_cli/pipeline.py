"""The route from an image to its segmentation, for the command and the Python call alike.

Survey the pixels, take out their lighting, fit a model, and label the image with it. One image,
the frames of a movie and a study differ only in what is surveyed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from plic_cli.errors import ImageError
from plic_cli.methods import applying, dispatch, extras, inputs, study, taught
from plic_cli.methods.inputs import Pixels
from plic_cli.methods.naming import named
from plic_cli.methods.summary import relabelled
from plic_cli.methods.taught.examples import examples
from plic_cli.model.large_image import LargeImage, layers_of
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import ANATOMY, PUBLISHED_METHODS, Settings
from plic_cli.types import ClassSummary, Image, Segmentation


def segment_image(
    image: Image | LargeImage, settings: Settings, *, model: Model | None = None, threads: int = 1
) -> Segmentation:
    """Segment one image, by the settings' method or with a model's classes."""
    inputs.checked(image, model.axes if model else 2)
    return _segmented(image, model, settings, threads, foreign=True)


def segment_frames(
    images: Sequence[Image | LargeImage],
    settings: Settings,
    *,
    model: Model | None = None,
    threads: int = 1,
) -> Iterator[Segmentation | ImageError]:
    """Segment the time points or slices of one source, so that they share their classes.

    A frame that fails gives its error, and spoils no others.
    """
    if len(images) == 1:
        yield segment_image(images[0], settings, model=model, threads=threads)
        return
    shared = model or _model_of_frames(images, settings)
    for index in range(len(images)):
        try:
            yield _segmented(images[index], shared, settings, threads, foreign=model is not None)
        except ImageError as error:
            yield error


def confined(image: Pixels, settings: Settings, threads: int = 1) -> tuple[Pixels, tuple[str, ...]]:
    """With `within`, exclude all but the region, and say what deserves a look in that.

    A region made of classes takes those of a default run, since the options are for the inside.
    """
    if not settings.within:
        return image, ()
    from plic_cli.roi.region import region_of_interest

    assert isinstance(image, Image)
    rule = Settings(roi=settings.roi, keep=settings.keep, fill_holes=settings.fill_holes)
    tidy = inputs.tidied(replace(image, marks=None, priors=None))
    whole = applying.one_class(tidy, rule) if rule.roi in ANATOMY else _alone(tidy, rule, threads)
    labels = whole.labels.reshape(image.shape)
    region, notes = region_of_interest(image, labels, whole.classes, rule)
    return replace(image, valid=region), notes


def _segmented(
    image: Image | LargeImage,
    model: Model | None,
    settings: Settings,
    threads: int,
    *,
    foreign: bool,
) -> Segmentation:
    image, notes = confined(image, settings, threads)
    if model:
        result = _with_model(image, model, settings, threads, foreign=foreign)
    else:
        result = finished(image, _alone(inputs.tidied(image), settings, threads), settings)
    return replace(result, notes=result.notes + notes)


def surveyed(
    image: Image | LargeImage, shading: str, threads: int, model: Model | None = None
) -> tuple[Survey, Lighting]:
    """Return the pixels to fit or to score, evenly lit, and what was taken out of them."""
    survey = Survey.of(image, threads=threads)
    lighting = Lighting.of(survey, shading, model.brightness if model else None)
    return survey.corrected(lighting.removed), lighting


def _alone(image: Image | LargeImage, settings: Settings, threads: int) -> Segmentation:
    """Fit classes to a tidied image, and label it."""
    if taught.steering(layers_of(image), settings) and not inputs.is_scant(image):
        return _as_steered(image, settings, threads)
    # A mask leaves the end slices of a volume empty, which is no reason to fail them.
    if inputs.is_scant(image) or inputs.is_constant(image):
        return applying.one_class(image, settings)
    if settings.method in PUBLISHED_METHODS or not settings.finds_classes:
        assert isinstance(image, Image)
        result = dispatch.partition(image, settings, threads)
    else:
        survey, lighting = surveyed(image, settings.shading, threads)
        result = applying.own(image, dispatch.fit(survey, settings), lighting, settings, threads)
    if result.k < (least := settings.ks[0]):
        note = f"only {result.k} of the {least} classes asked for could be filled"
        return replace(result, notes=(*result.notes, note))
    return result


def _as_steered(image: Image | LargeImage, settings: Settings, threads: int) -> Segmentation:
    """Fit the classes that marks, means or priors give. Even empty ones keep their numbers."""
    if inputs.is_constant(image):
        raise ImageError("the image is blank: it has only one value, so no classes can be fitted")
    survey, lighting = surveyed(image, settings.shading, threads)
    marked = examples(image, lambda: lighting) if "marks" in layers_of(image) else None
    model = taught.fit(survey, settings, [marked] if marked else [])
    return applying.shared(image, model, lighting, settings, threads)


def _with_model(
    image: Image | LargeImage, model: Model, settings: Settings, threads: int, *, foreign: bool
) -> Segmentation:
    """Label with shared classes. A `foreign` model was fitted elsewhere, so it is tested first."""
    tidy, lighting = inputs.tidied(image, model.axes), Lighting()
    ours, theirs = (
        inputs.kind_of(len(tidy.shape), tidy.channels),
        inputs.kind_of(model.axes, model.channels),
    )
    if ours != theirs:
        raise ImageError(f"the model is for {theirs} images, but this one is {ours}")
    if (priors := layers_of(tidy).get("priors")) is not None and priors.shape[-1] != model.k:
        raise ImageError(f"the priors have {priors.shape[-1]} classes, and the model {model.k}")
    if settings.phi is not None:
        model = replace(model, phi=settings.phi)
    survey = None
    if not inputs.is_scant(tidy):
        survey, lighting = surveyed(tidy, model.shading, threads, model)
        if foreign:
            applying.check_described(survey.image, model)
    result = applying.shared(tidy, model, lighting, settings, threads)
    if survey and foreign:
        result = replace(result, table=applying.scored(survey, result.labels, model), notes=())
    return finished(image, result, settings, model.classes)


def _model_of_frames(images: Sequence[Image | LargeImage], settings: Settings) -> Model | None:
    """Fit one model to all frames. Return None where they have no classes to share."""
    if not settings.finds_classes:
        return None
    samples, marked = sampled_frames(images, settings)
    return study.fit(samples, settings, marked) if samples else None


def sampled_frames(
    images: Sequence[Image | LargeImage], settings: Settings
) -> tuple[list[Image], dict[int, Image] | None]:
    """Return the frames' samples and, if marks were given, the marked places by sample."""
    samples, errors, marked, has_marks = list[Image](), [], {}, False
    for index in range(len(images)):
        try:
            image = confined(images[index], settings)[0]
            sample = study.sample(image, len(images), settings)
            has_marks |= "marks" in layers_of(image)
            if places := study.marked_sample(image, settings):
                marked[len(samples)] = places
            samples.append(sample)
        except ImageError as error:
            errors.append(error)
    if not samples and not settings.within:  # that no frame has such a region is no fault
        raise ImageError(f"no frame can be segmented: {errors[0]}")
    return samples, marked if has_marks else None


def finished(
    image: Image | LargeImage,
    result: Segmentation,
    settings: Settings,
    shared: tuple[ClassSummary, ...] = (),
) -> Segmentation:
    """Give a result the image's own shape, and all else that was asked for."""
    result = named(inputs.restore_shape(result, image.shape), settings.names)
    if settings.smooth:
        from plic_cli.roi.smoothing import smooth, smooth_in_parts

        labels = (
            smooth_in_parts(image, result.labels)
            if isinstance(image, LargeImage)
            else smooth(result.labels)
        )
        result = relabelled(image, result, labels)
    if settings.fractions:
        result = extras.with_fractions(result, image)
    if settings.within:
        return replace(result, roi=result.labels > 0)
    if settings.roi is not None:
        from plic_cli.roi.region import region_of_interest

        rule = settings.with_roi_of(result.names)
        roi, notes = region_of_interest(image, result.labels, shared or result.classes, rule)
        result = replace(result, roi=roi, notes=result.notes + notes)
    return result
