"""The route from an image to its segmentation, for the command and the Python call alike.

Survey the pixels, take out their lighting, fit a model, and label the image with it. One image,
the frames of a movie and a study differ only in what is surveyed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.arrays import as_binary, as_image
from plic_cli.corrections import Correction
from plic_cli.errors import ImageError
from plic_cli.methods import applying, dispatch, extras, inputs, study, taught
from plic_cli.methods.inputs import Pixels
from plic_cli.methods.naming import check_names, named
from plic_cli.methods.summary import relabelled
from plic_cli.methods.taught.examples import examples
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.model.vast import Vast, layers_of
from plic_cli.selection import Selection
from plic_cli.settings import ANATOMY, PUBLISHED_METHODS, Settings
from plic_cli.steering import steered
from plic_cli.types import ClassSummary, Image, Segmentation


def segment(
    array: ArrayLike,
    k: int | None = None,
    kmax: int | None = None,
    method: str = "plic",
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | None = None,
    *,
    channels: str | Sequence[int] | None = None,
    crop: str | Sequence[slice] | None = None,
    nodata: float | None = None,
    edges: ArrayLike | None = None,
    marks: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    model: Model | None = None,
    threads: int = 1,
    **options: Any,
) -> Segmentation:
    """Segment a 2-D or 3-D array, as `plic segment` does a file.

    Args:
        array: The image. NaN, infinity and the masked entries of a masked array are left out.
        k: A fixed number of classes. Without it, K is chosen.
        kmax: The greatest K to compare: 8 unless given, and no cap for the Dirichlet methods.
        method: As `--method`.
        mask: Non-zero where pixels count, with the array's spatial shape or that of its planes.
        channel_axis: The axis that holds colours or bands. Without it, every axis is spatial.
        spacing: A pixel's extent along each spatial axis.
        channels: Use only these, counted from 1 as `--channels` does.
        crop: Use only this part: a slice for each spatial axis. Labels are 0 outside it.
        nodata: Leave out pixels of this value.
        edges: Non-zero on edges that the Dirichlet methods' links must not cross.
        marks: The labels of some example pixels, and 0 elsewhere, with the array's spatial shape.
        priors: How likely each class is at each pixel, of shape (k, *spatial).
        model: Classes from `plic fit`, read with `Model.from_json`.
        threads: How many cores to use. The result does not depend on it.
        **options: The command's other settings, such as `means=[-100, 40]` or `fractions=True`.

    Raises:
        PlicError: The settings or the array make no sense. The message says why.
    """
    if isinstance(model, Model) and options.get("names") is None:
        options["names"] = model.names
    settings = Settings(k=k, kmax=kmax, method=method, **options)
    given = {"edges": edges, "model": model, "marks": marks, "priors": priors}
    settings.check_use(**{name: value is not None for name, value in given.items()})
    check_names(settings, model)
    image = Selection.of(channels, crop, nodata).apply(as_image(array, mask, channel_axis, spacing))
    image = replace(image, edges=as_binary(edges, "edge map", image.shape))
    result = segment_image(steered(image, marks, priors), settings, model=model, threads=threads)
    if (planes := result.corrected) is None:
        return result
    planes = planes[0] if channel_axis is None else np.moveaxis(planes, 0, channel_axis)
    return replace(result, corrected=planes)


def segment_image(
    image: Image | Vast, settings: Settings, *, model: Model | None = None, threads: int = 1
) -> Segmentation:
    """Segment one image, by the settings' method or with a model's classes."""
    inputs.checked(image, model.axes if model else 2)
    return _segmented(image, model, settings, threads, foreign=True)


def segment_frames(
    images: Sequence[Image | Vast],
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


def segment_corrected(
    images: Sequence[Image],
    settings: Settings,
    corrections: Sequence[Correction],
    *,
    model: Model | None = None,
    threads: int = 1,
) -> Iterator[Segmentation | ImageError]:
    """As `segment_frames`, with a person's corrections made before the smoothing and the region."""
    from plic_cli.methods import correcting

    def labelled(frames: Sequence[Image], given: Settings) -> Iterator[Segmentation]:
        for result in segment_frames(frames, given, threads=threads):
            if isinstance(result, ImageError):
                raise result
            yield result

    plain = replace(settings.without_region(), smooth=False, fractions=False)
    outcomes = list(segment_frames(images, plain, model=model, threads=threads))
    results = [each for each in outcomes if isinstance(each, Segmentation)]
    if len(results) < len(images):
        images = [images[i] for i, each in enumerate(outcomes) if isinstance(each, Segmentation)]
    if not results:
        yield from outcomes
        return
    fixed = bool(model or results[0].steering)
    results = correcting.corrected(images, results, corrections, plain, labelled, fixed)
    shared = correcting.pooled(each for result in results for each in result.classes)
    classes = tuple(shared.values()) if len(images) > 1 else ()
    done = (_finished(*pair, settings, classes) for pair in zip(images, results, strict=True))
    yield from (each if isinstance(each, ImageError) else next(done) for each in outcomes)


def alternatives(image: Image, settings: Settings, threads: int = 1) -> Iterator[Segmentation]:
    """Yield what the default method would give for each K in its table, from one fit."""
    from plic_cli.methods import default

    image = confined(image, settings, threads)[0]
    tidy = inputs.tidied(image)
    if not (inputs.is_scant(tidy) or inputs.is_constant(tidy)):
        survey, lighting = _surveyed(tidy, settings.shading, threads)
        for model in default.alternatives(survey, settings):
            yield _finished(image, applying.own(tidy, model, lighting, settings, threads), settings)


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
    image: Image | Vast, model: Model | None, settings: Settings, threads: int, *, foreign: bool
) -> Segmentation:
    image, notes = confined(image, settings, threads)
    if model:
        result = _with_model(image, model, settings, threads, foreign=foreign)
    else:
        result = _finished(image, _alone(inputs.tidied(image), settings, threads), settings)
    return replace(result, notes=result.notes + notes)


def _surveyed(
    image: Image | Vast, shading: str, threads: int, model: Model | None = None
) -> tuple[Survey, Lighting]:
    """Return the pixels to fit or to score, evenly lit, and what was taken out of them."""
    survey = Survey.of(image, threads=threads)
    lighting = Lighting.of(survey, shading, model.brightness if model else None)
    return survey.corrected(lighting.removed), lighting


def _alone(image: Image | Vast, settings: Settings, threads: int) -> Segmentation:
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
        survey, lighting = _surveyed(image, settings.shading, threads)
        result = applying.own(image, dispatch.fit(survey, settings), lighting, settings, threads)
    if result.k < (least := settings.ks[0]):
        note = f"only {result.k} of the {least} classes asked for could be filled"
        return replace(result, notes=(*result.notes, note))
    return result


def _as_steered(image: Image | Vast, settings: Settings, threads: int) -> Segmentation:
    """The classes keep a person's numbers, even those that get no pixel."""
    if inputs.is_constant(image):
        raise ImageError("the image is blank: it has only one value, so no classes can be fitted")
    survey, lighting = _surveyed(image, settings.shading, threads)
    marked = examples(image, lambda: lighting) if "marks" in layers_of(image) else None
    model = taught.fit(survey, settings, [marked] if marked else [])
    return applying.shared(image, model, lighting, settings, threads)


def _with_model(
    image: Image | Vast, model: Model, settings: Settings, threads: int, *, foreign: bool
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
        survey, lighting = _surveyed(tidy, model.shading, threads, model)
        if foreign:
            applying.check_described(survey.image, model)
    result = applying.shared(tidy, model, lighting, settings, threads)
    if survey and foreign:
        result = replace(result, table=applying.scored(survey, result.labels, model), notes=())
    return _finished(image, result, settings, model.classes)


def _model_of_frames(images: Sequence[Image | Vast], settings: Settings) -> Model | None:
    """Return None where the frames have no classes to share."""
    if not settings.finds_classes:
        return None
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
    if not samples and settings.within:  # no frame has such a region, which is no fault
        return None
    if not samples:
        raise ImageError(f"no frame can be segmented: {errors[0]}")
    return study.fit(samples, settings, marked if has_marks else None)


def _finished(
    image: Image | Vast,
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
            if isinstance(image, Vast)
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
