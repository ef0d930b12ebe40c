"""From the arrays that callers pass to an `Image`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.errors import ImageError
from plic_cli.types import Array, Image


def as_image(
    array: ArrayLike,
    mask: ArrayLike | None,
    channel_axis: int | None,
    spacing: Sequence[float] | None,
) -> Image:
    """Check an array and its options, and lay it out as the engine takes it."""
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
    valid = as_binary(mask, "mask", shape)
    if hasattr(values, "mask"):
        present = np.asarray(~np.ma.getmaskarray(values).any(axis=-1))
        valid = present if valid is None else valid & present
    sides = None if spacing is None else tuple(map(float, np.ravel(spacing)))
    if sides is not None and (len(sides) != len(shape) or not all(0 < s < np.inf for s in sides)):
        raise ImageError(f"spacing needs a positive number for each of {len(shape)} axes: {sides}")
    native = values.dtype.newbyteorder("=")
    dtype = {"?": np.uint8, "e": np.float32, "g": np.float64}.get(native.char, native)
    return Image(np.ascontiguousarray(values, dtype), valid, sides)


def as_binary(array: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array | None:
    if array is None:
        return None
    if np.shape(array) == shape[-2:]:
        array = np.broadcast_to(array, shape)
    if np.shape(array) != shape:
        raise ImageError(f"the {name}'s shape {np.shape(array)} is not the image's {shape}")
    return np.ascontiguousarray(np.nan_to_num(array) != 0)
