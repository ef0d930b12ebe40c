"""Bring any image to the form that the methods rely on, and their result back to its shape."""

import math
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from plic_cli.engine.scaling import spread_sample
from plic_cli.errors import ImageError
from plic_cli.model.large_image import LargeImage, valid_pixels
from plic_cli.types import Image, Segmentation

Pixels = TypeVar("Pixels", bound=Image | LargeImage)
LEAST_PIXELS = 9
"""One pixel and its neighbours."""


def checked(image: Pixels, axes: int = 2) -> Pixels:
    """Tidy an image, and refuse one with too few valid pixels."""
    image = tidied(image, axes)
    if (count := valid_pixels(image)) < LEAST_PIXELS:
        size = math.prod(image.shape)
        raise ImageError(
            f"too small to score: {count} valid pixels of {size}, and {LEAST_PIXELS} are needed"
        )
    return image


def kind_of(axes: int, channels: int) -> str:
    return f"{axes}-D, {channels}-channel"


def is_scant(image: Image | LargeImage) -> bool:
    return valid_pixels(image) < LEAST_PIXELS


def is_constant(image: Image | LargeImage) -> bool:
    if isinstance(image, LargeImage):
        return image.is_constant
    sample = spread_sample(image, 1 << 10)
    if (sample != sample[0]).any():
        return False
    differs = (image.values != sample[0]).any(axis=-1)
    return not (differs if image.valid is None else differs & image.valid).any()


def tidied(image: Pixels, axes: int = 2) -> Pixels:
    """Exclude what is not finite, and drop an axis of one pixel if there are more than `axes`."""
    if isinstance(image, Image):
        return cast(Pixels, _tidied(image, axes))
    if image.corner.values.dtype in (np.int64, np.uint64):
        _check_precision(Image(image.sample(1 << 12)[None]))
    return image


def _tidied(image: Image, axes: int) -> Image:
    if image.values.dtype.kind in "iu" and image.values.itemsize == 8:
        _check_precision(image)
    image = image.finite()
    if image.valid is not None and image.valid.all():
        image = replace(image, valid=None)
    if len(image.shape) <= axes or 1 not in image.shape:
        return image
    axis = image.shape.index(1)
    spacing = image.spacing and image.spacing[:axis] + image.spacing[axis + 1 :]
    return replace(image.moved(lambda array: array.squeeze(axis)), spacing=spacing)


def restore_shape(result: Segmentation, shape: tuple[int, ...]) -> Segmentation:
    if result.labels.shape == shape:
        return result
    planes, corrected, shading = result.probabilities, result.corrected, result.shading
    return replace(
        result,
        labels=result.labels.reshape(shape),
        probabilities=None if planes is None else planes.reshape(-1, *shape),
        corrected=None if corrected is None else corrected.reshape(-1, *shape),
        shading=None if shading is None else shading.reshape(shape),
    )


def _check_precision(image: Image) -> None:
    """Values are fitted as doubles, which hold whole numbers exactly only up to 2^53."""
    values = image.values if image.valid is None else image.values[image.valid]
    low, high = (int(values.min()), int(values.max())) if values.size else (0, 0)
    if (rounding := max(-low, high) >> 53) and 0 < high - low < rounding << 16:
        raise ImageError(
            f"its values, {low} to {high}, are too close for their size; subtract an offset"
        )
