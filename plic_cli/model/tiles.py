"""Cut an image into windows, and join windows into one image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plic_cli.engine.lattice import REACH
from plic_cli.model.grid import Grid
from plic_cli.types import Array, Image, Window


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, side) for side in shape)


def bounds(image: Image) -> Window:
    """Return the least box that holds every valid pixel."""
    if image.valid is None:
        return whole(image.shape)
    axes = range(len(image.shape))
    used = (np.flatnonzero(image.valid.any(tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(int(i[0]), int(i[-1]) + 1) if len(i) else slice(0, 1) for i in used)


def sides(window: Window) -> list[int]:
    return [part.stop - part.start for part in window]


def block_shape(box: Sequence[int], pixels: int) -> list[int]:
    """Return the most nearly cubic shape of so many pixels that fits within a box's sides."""
    shape, room = list(box), float(pixels)
    for done, axis in enumerate(np.argsort(box, kind="stable")):
        shape[axis] = min(box[axis], round(room ** (1 / (len(box) - done))))
        room /= shape[axis]
    return shape


def grid(box: Window, shape: Sequence[int]) -> Grid:
    """Divide a box evenly into blocks of at most this shape."""
    counts = (math.ceil(side / most) for side, most in zip(sides(box), shape, strict=True))
    ends = zip(box, counts, strict=True)
    return Grid([np.linspace(at.start, at.stop, n + 1).astype(int).tolist() for at, n in ends])


def cover(box: Window, shape: Sequence[int]) -> list[Window]:
    return grid(box, shape).blocks()


def widened(window: Window, halo: int, box: Window) -> Window:
    """Return a window with some context, as far as the box has any."""
    pairs = zip(window, box, strict=True)
    return tuple(
        slice(max(at.start - halo, b.start), min(at.stop + halo, b.stop)) for at, b in pairs
    )


def within(window: Window, outer: Window) -> Window:
    """Return a window's place in another that holds it."""
    pairs = zip(window, outer, strict=True)
    return tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in pairs)


def crop(image: Image, window: Window) -> Image:
    return image.moved(lambda array: array[window])


def side_by_side(images: Sequence[Image]) -> Image:
    """Join images along their last axis, too far apart for any kernel to see across."""
    if len(images) == 1:
        return images[0]
    axes = len(images[0].shape)
    masks = [np.ones(each.shape, bool) if each.valid is None else each.valid for each in images]
    values = join([each.values for each in images], axes)
    names = [name for name in images[0].layers if name != "valid"]
    layers: dict[str, Any] = {n: join([each.layers[n] for each in images], axes) for n in names}
    return replace(images[0], values=values, valid=join(masks, axes), **layers)


def join(parts: Sequence[Array], axes: int) -> Array:
    """Lay out arrays as `side_by_side` does images, with zeros between them."""
    shape = np.max([part.shape for part in parts], axis=0)
    shape[axes - 1] = sum(part.shape[axes - 1] + REACH for part in parts) - REACH
    joined, start = np.zeros(shape, np.result_type(*{part.dtype for part in parts})), 0
    for part in parts:
        stop = start + part.shape[axes - 1]
        joined[*map(slice, part.shape[: axes - 1]), start:stop] = part
        start = stop + REACH
    return joined
