"""From an array to a finished segmentation. The command and the Python call both come here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.errors import ImageError
from plic_cli.methods import dispatch, inputs, study
from plic_cli.methods.summary import summarise
from plic_cli.model.model import Model
from plic_cli.selection import Selection
from plic_cli.settings import Settings
from plic_cli.types import Array, Image, Segmentation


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
        model: Classes from `plic fit`, read with `Model.from_json`.
        threads: How many cores to use. The result does not depend on it.
        **options: The command's other settings, such as `phi=1.0` or `probabilities=True`.

    Raises:
        PlicError: The settings or the array make no sense. The message says why.
    """
    settings = Settings(k=k, kmax=kmax, method=method, **options)
    settings.check_use(edges=edges is not None, model=model is not None)
    image = Selection.of(channels, crop, nodata).apply(_image(array, mask, channel_axis, spacing))
    image = replace(image, edges=_binary(edges, "edge map", image.shape))
    return segment_image(image, settings, model=model, threads=threads)


def segment_image(
    image: Image, settings: Settings, *, model: Model | None = None, threads: int = 1
) -> Segmentation:
    """Segment one image, by the settings' method or with a model's classes."""
    if model is None:
        result = dispatch.segment(image, settings, threads)
    else:
        result = study.apply_and_score(model, image, settings, threads)
    return _with_regions(image, result, settings)


def segment_frames(
    images: Sequence[Image], settings: Settings, *, model: Model | None = None, threads: int = 1
) -> Iterator[Segmentation]:
    """Segment the time points or slices of one source, so that they share their classes."""
    if len(images) == 1:
        yield segment_image(images[0], settings, model=model, threads=threads)
        return
    shared = model or _shared_model(images, settings)
    for image in images:
        # A mask leaves the end slices of a volume empty, which is no reason to fail the rest.
        scant = inputs.valid_pixels(inputs.tidied(image)) < inputs.LEAST_PIXELS
        if shared and (scant or not model):
            yield _with_regions(image, study.apply(shared, image, settings, threads), settings)
        elif scant:
            yield _with_regions(image, dispatch.one_class(image, settings), settings)
        else:
            yield segment_image(image, settings, model=model, threads=threads)


def _shared_model(images: Sequence[Image], settings: Settings) -> Model | None:
    """Return None where a set of normal classes cannot say what the method finds in a frame."""
    raw = settings.finish is False or settings.preset or images[0].edges is not None
    if raw or settings.method == "ddcrp" or settings.features == "texture":
        return None
    samples = [
        study.sample(image, len(images), settings)
        for image in map(inputs.tidied, images)
        if inputs.valid_pixels(image) >= inputs.LEAST_PIXELS
    ]
    if not samples:
        raise ImageError("too small to score: no frame has enough valid pixels")
    return None if inputs.is_constant(study.mosaic(samples)) else study.fit(samples, settings)


def _with_regions(image: Image, result: Segmentation, settings: Settings) -> Segmentation:
    if settings.smooth:
        from plic_cli.roi.morphology import smooth

        labels = smooth(result.labels)
        result = replace(result, labels=labels, classes=summarise(image, labels, result.k))
    if settings.roi is not None:
        from plic_cli.roi.region import region_of_interest

        roi, notes = region_of_interest(image, result.labels, result.classes, settings)
        result = replace(result, roi=roi, notes=result.notes + notes)
    return result


def _image(
    array: ArrayLike,
    mask: ArrayLike | None,
    channel_axis: int | None,
    spacing: Sequence[float] | None,
) -> Image:
    values = np.asanyarray(array)
    if values.dtype.kind not in "biuf":
        raise ImageError(f"an image holds real numbers, not {values.dtype}")
    if not values.size:
        raise ImageError(f"too small to score: shape {values.shape} has no pixel or channel")
    if channel_axis is not None and not -values.ndim <= channel_axis < values.ndim:
        raise ImageError(f"an array of shape {values.shape} has no axis {channel_axis}")
    values = values[..., None] if channel_axis is None else np.moveaxis(values, channel_axis, -1)
    shape = values.shape[:-1]
    if len(shape) not in (2, 3):
        raise ImageError(f"an image has 2 or 3 spatial axes, not {shape}; see channel_axis")
    if channel_axis is None and shape[2:] in ((3,), (4,)) and min(shape[:2]) > 4:
        raise ImageError(
            f"shape {shape} may be colour or a volume: give channel_axis=-1 for colour,"
            " or array[..., None] with channel_axis=-1 for a volume"
        )
    valid = _binary(mask, "mask", shape)
    if hasattr(values, "mask"):
        present = np.asarray(~np.ma.getmaskarray(values).any(axis=-1))
        valid = present if valid is None else valid & present
    sides = None if spacing is None else tuple(map(float, np.ravel(spacing)))
    if sides is not None and (len(sides) != len(shape) or not all(0 < s < np.inf for s in sides)):
        raise ImageError(f"spacing needs a positive number for each of {len(shape)} axes: {sides}")
    native = values.dtype.newbyteorder("=")
    dtype = {"?": np.uint8, "e": np.float32, "g": np.float64}.get(native.char, native)
    return Image(np.ascontiguousarray(values, dtype), valid, sides)


def _binary(array: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array | None:
    if array is None:
        return None
    if np.shape(array) == shape[-2:]:
        array = np.broadcast_to(array, shape)
    if np.shape(array) != shape:
        raise ImageError(f"the {name}'s shape {np.shape(array)} is not the image's {shape}")
    return np.ascontiguousarray(np.nan_to_num(array) != 0)
