"""From stored numbers to the values that they stand for: rescale, layout, opacity, palette."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.types import Array

FLOAT32_STEPS = 2**21
"""Up to this many stored steps from zero, float32 errs by less than an eighth of a step."""
DISPLAY_TABLE_SWEEPS = 6
"""Fire, Jet and their like cross a primary's range 4 times at most; a photo's palette, dozens."""


def rescaled(
    stored: Array, slope: ArrayLike, intercept: ArrayLike, *, overwrite: bool = False
) -> Array:
    """stored * slope + intercept, in the smallest type that keeps the stored steps apart.

    With `overwrite`, the result may take the memory of `stored`.
    """
    slope, intercept = np.asarray(slope, float), np.asarray(intercept, float)
    if (slope == 1).all() and (intercept == 0).all():
        return stored
    dtype = np.dtype(_rescaled_type(stored, slope, intercept))
    fits = overwrite and stored.itemsize == dtype.itemsize
    result: Array = stored.view(dtype) if fits else np.empty_like(stored, dtype)
    if dtype.kind != "f":  # the end result fits, so whatever wraps on the way comes back
        times, plus = (term.astype(np.int64).astype(dtype) for term in (slope, intercept))
        if (slope != 1).any():
            stored = np.multiply(stored, times, out=result, dtype=dtype, casting="unsafe")
        np.add(stored, plus, out=result, dtype=dtype, casting="unsafe")
        return result
    with np.nditer(  # buffered, so that no float64 copy of the whole is made
        [stored, slope, intercept, result],
        ["external_loop", "buffered"],
        [["readonly"], ["readonly"], ["readonly"], ["writeonly"]],
    ) as chunks:
        for values, times, plus, out in chunks:
            out[...] = values * times + plus
    return result


def rescaled_itemsize(itemsize: int, terms: ArrayLike) -> int:
    """What `rescaled` will most likely take for a value, told by its slopes and intercepts."""
    return itemsize if _whole(terms) else max(itemsize, 4)


def _rescaled_type(stored: Array, slope: Array, intercept: Array) -> type:
    if stored.dtype.kind == "f":
        return np.float64 if stored.itemsize > 4 else np.float32
    ends = np.array([float(end(stored)) * slope + intercept for end in (np.min, np.max)])
    if _whole(slope) and _whole(intercept):
        for dtype in (np.int16, np.uint16, np.int32):
            if np.iinfo(dtype).min <= ends.min() and ends.max() <= np.iinfo(dtype).max:
                return dtype
    fine = (np.abs(ends) <= FLOAT32_STEPS * np.abs(slope)) | (slope == 0)
    return np.float32 if fine.all() else np.float64


def _whole(numbers: ArrayLike) -> bool:
    return bool((np.mod(numbers, 1) == 0).all())


def in_c_order(array: Array) -> Array:
    """A C-ordered copy. A Fortran-ordered volume goes plane by plane, several times faster."""
    if array.ndim < 3 or not array.flags.f_contiguous or array.flags.c_contiguous:
        return np.ascontiguousarray(array)
    result = np.empty(array.shape, array.dtype)
    for index in range(array.shape[1]):
        result[:, index] = array[:, index].copy("K")
    return result


def split_alpha(values: Array, axis: int = -1, channel: int = -1) -> Pixels:
    """Take one channel as opacity: where it is 0, the pixel is invalid."""
    numbers = np.delete(np.arange(1, values.shape[axis] + 1), channel)
    valid = values.take([channel], axis) != 0
    return Pixels(values.take(numbers - 1, axis), valid, tuple(numbers.tolist()))


def split_doubtful_alpha(values: Array) -> Pixels:
    """Take the last channel as opacity if it looks like it. Writers flag even infrared as alpha."""
    return split_alpha(values) if _is_opacity([values], -1, -1) else Pixels(values)


def with_doubtful_alpha(raster: Raster, axis: int, channel: int) -> Raster:
    """As `split_doubtful_alpha`, deciding once for all windows. `axis` counts from the end."""
    verdict: list[bool] = []

    def decode(key: Key) -> Pixels:
        pixels = raster.decode(key)
        if not verdict:
            pieces = [pixels if at == key else raster.decode(at) for at in raster.sample()]
            verdict.append(_is_opacity([piece.values for piece in pieces], axis, channel))
        if not verdict[0]:
            return pixels
        split = split_alpha(pixels.values, axis, channel)
        numbers = pixels.channels and tuple(pixels.channels[n - 1] for n in split.channels or ())
        return split._replace(channels=numbers or split.channels)

    return replace(raster, decode=decode, unpacked=None)


def _is_opacity(pieces: list[Array], axis: int, channel: int) -> bool:
    """True opacity is mostly full wherever it is not 0, and measurements are not."""
    band = np.concatenate([piece.take(channel, axis).ravel() for piece in pieces])
    if lit := np.count_nonzero(band):
        return bool(2 * np.count_nonzero(band == band.max()) > lit)
    return not any(piece.any() for piece in pieces)


def is_display_table(colours: Array) -> bool:
    """Whether a palette of (entries, 3) only tints ordered values, which are then the data."""
    travel = np.abs(np.diff(colours.astype(float), axis=0)).sum(0).max()
    return bool(travel <= DISPLAY_TABLE_SWEEPS * float(colours.max()))
