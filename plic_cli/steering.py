"""Check marks and priors, whether they come from files or from Python."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.errors import ImageError
from plic_cli.settings import HIGHEST_MARK, MOST_CLASSES
from plic_cli.types import Array, Image


def steered(image: Image, marks: ArrayLike | None, priors: ArrayLike | None) -> Image:
    """Return the image with arrays from Python, where the priors' classes come first."""
    if marks is not None:
        if np.shape(marks) != image.shape:
            raise ImageError(f"the marks' shape {np.shape(marks)} is not the image's {image.shape}")
        image = replace(image, marks=as_marks(marks))
    if priors is not None:
        if (shape := np.shape(priors))[1:] != image.shape:
            raise ImageError(
                f"the priors' shape {shape} is not classes by the image's {image.shape}"
            )
        check_class_count(shape[0])
        image = replace(image, priors=np.moveaxis(as_priors(priors), 0, -1))
    return image


def check_class_count(planes: int) -> None:
    if not 2 <= planes <= MOST_CLASSES:
        raise ImageError(
            f"priors need a plane for each of 2 to {MOST_CLASSES} classes, not {planes}"
        )


def as_marks(array: ArrayLike) -> Array:
    """NaN is unmarked, as 0 is."""
    values = _numbers(array, "marks")
    is_whole = values.dtype.kind != "f" or not (values % 1).any()
    if not is_whole or values.min(initial=0) < 0 or values.max(initial=0) > HIGHEST_MARK:
        raise ImageError(f"marks must be whole numbers from 0, for unmarked, to {HIGHEST_MARK}")
    return values.astype(np.uint16)


def as_priors(array: ArrayLike) -> Array:
    """Resampling leaves an atlas a little below 0 in places."""
    values = _numbers(array, "priors").astype(np.float32)
    if values.min(initial=0) < -0.5 * max(values.max(initial=0), 1):
        raise ImageError(f"priors are probabilities, and these go down to {values.min():g}")
    return values.clip(0)


def _numbers(array: ArrayLike, name: str) -> Array:
    values = np.asarray(np.ma.filled(array, 0) if hasattr(array, "mask") else array)
    if values.dtype.kind not in "biuf":
        raise ImageError(f"{name} hold numbers, not {values.dtype}")
    return np.nan_to_num(values) if values.dtype.kind == "f" else values
