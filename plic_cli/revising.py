"""Second thoughts on a result: the labels for other K, and a person's corrections."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from plic_cli.corrections import Correction
from plic_cli.errors import ImageError
from plic_cli.methods import applying, inputs, study
from plic_cli.model.model import Model
from plic_cli.pipeline import finished, sampled_frames, segment_frames, surveyed
from plic_cli.settings import Settings
from plic_cli.types import Image, Segmentation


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

    # With `within`, the region says what is fitted. Otherwise it follows from the corrected labels.
    plain = settings if settings.within else settings.without_region()
    plain = replace(plain, smooth=False, fractions=False)
    outcomes = list(segment_frames(images, plain, model=model, threads=threads))
    results = [each for each in outcomes if isinstance(each, Segmentation)]
    if len(results) < len(images):
        images = [images[i] for i, each in enumerate(outcomes) if isinstance(each, Segmentation)]
    if not results:
        yield from outcomes
        return
    fixed = bool(model or results[0].steering)
    results = correcting.corrected(
        images, results, corrections, plain, labelled, fixed, settings.roi_names
    )
    shared = correcting.pooled(each for result in results for each in result.classes)
    classes = tuple(shared.values()) if len(images) > 1 else ()
    if model:  # the study's means still decide what is bright, beside those that a split added
        known = correcting.pooled(each for each in model.classes if each.pixels)
        classes = tuple((shared | known).values())

    def finish(image: Image, result: Segmentation) -> Segmentation:
        if settings.within:
            image = replace(image, valid=result.labels > 0)
        # The names have followed their classes, so they must not be dealt out again in order.
        rule = replace(settings.with_roi_of(result.names), names=None)
        return finished(image, result, rule, classes)

    done = map(finish, images, results)
    yield from (each if isinstance(each, ImageError) else next(done) for each in outcomes)


def alternatives(
    image: Image, settings: Settings, ks: Sequence[int], threads: int = 1
) -> Iterator[Segmentation]:
    """Yield the default method's labels for these K of its table, from one fit."""
    from plic_cli.methods import default

    tidy = inputs.tidied(image)
    if not (inputs.is_scant(tidy) or inputs.is_constant(tidy)):
        survey, lighting = surveyed(tidy, settings.shading, threads)
        for model in default.alternatives(survey, settings, ks):
            yield finished(image, applying.own(tidy, model, lighting, settings, threads), settings)


def shared_alternatives(
    images: Sequence[Image], settings: Settings, ks: Sequence[int]
) -> list[Model]:
    """Return the model that the frames of one source would share for each of these K."""
    samples = sampled_frames(images, settings)[0]
    return list(study.fit_each(samples, [*map(settings.with_k, ks)])) if samples and ks else []


def labelled_by_each(
    image: Image, models: Sequence[Model], settings: Settings, threads: int = 1
) -> Iterator[Segmentation]:
    """Label a frame with each of `shared_alternatives`. Its lighting is the same under all."""
    if models and not inputs.is_scant(tidy := inputs.tidied(image, models[0].axes)):
        lighting = surveyed(tidy, models[0].shading, threads, models[0])[1]
        for model in models:
            yield finished(
                image, applying.shared(tidy, model, lighting, settings, threads), settings
            )
