"""Values that lie in one run in a file, as they do after the header of most volume formats."""

import io
import math
from collections.abc import Sequence
from itertools import product
from typing import IO, Any

import numpy as np

from plic_cli.formats.raster import Key, ranges_of, shape_of
from plic_cli.types import Array

CHEAP_GAP = 8192
"""Reading so many bytes that are not wanted costs no more than another call."""
LONGEST_READ = 1 << 24


def read_window(
    file: IO[bytes], offset: int, dtype: np.dtype[Any], shape: Sequence[int], key: Key
) -> Array:
    """Part of an array in C order that starts at an offset."""
    ranges = ranges_of(key, shape)
    strides = [dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
    values = np.empty([len(part) for part in ranges], dtype)
    # One read spans the axes from this one on, with whatever lies between the wanted values.
    first = next(i for i in range(len(shape)) if _is_one_read(values.shape[i:], strides[i:], dtype))
    span = (len(ranges[first]), *shape[first + 1 :])
    inner = (slice(None), *(slice(part.start, part.stop) for part in ranges[first + 1 :]))
    spare = None if span == values.shape[first:] else np.empty(span, dtype)
    for index in product(*(range(len(part)) for part in ranges[:first])):
        corner = (part[i] for part, i in zip(ranges, (*index, 0), strict=False))
        file.seek(offset + sum(at * stride for at, stride in zip(corner, strides, strict=False)))
        fill(file, values[index] if spare is None else spare)
        if spare is not None:
            values[index] = spare[inner]
    return values.reshape(shape_of(key, shape))


def fill(file: IO[bytes], values: Array) -> None:
    """Read in pieces, since a decompressor would make a copy of all that it is asked for."""
    assert isinstance(file, io.BufferedIOBase)
    target = values.reshape(-1).view(np.uint8)
    for start in range(0, len(target), LONGEST_READ):
        piece = target[start : start + LONGEST_READ]
        if file.readinto(piece.data) < len(piece):
            raise EOFError("it ends before its values do")


def _is_one_read(wanted: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any]) -> bool:
    span, useful = wanted[0] * strides[0], math.prod(wanted) * dtype.itemsize
    rows = math.prod(wanted[:-1])
    return span == useful or span <= min(useful + rows * CHEAP_GAP, LONGEST_READ)
