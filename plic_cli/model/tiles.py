"""Cut an image into windows, and join windows into one image."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from plic_cli.engine.lattice import REACH
from plic_cli.types import Array, Image

Window = tuple[slice, ...]


def bounds(image: Image) -> Window:
    """Return the least box that holds every valid pixel."""
    if image.valid is None:
        return tuple(slice(0, side) for side in image.shape)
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


def cover(box: Window, shape: Sequence[int]) -> list[Window]:
    """Divide a box evenly into windows of at most this shape."""
    edges = (
        np.linspace(part.start, part.stop, math.ceil(side / most) + 1).astype(int).tolist()
        for part, side, most in zip(box, sides(box), shape, strict=True)
    )
    return list(product(*([slice(*pair) for pair in pairwise(each)] for each in edges)))


def within(window: Window, outer: Window) -> Window:
    """Return a window's place in another that holds it."""
    pairs = zip(window, outer, strict=True)
    return tuple(slice(part.start - whole.start, part.stop - whole.start) for part, whole in pairs)


def crop(image: Image, window: Window) -> Image:
    valid = None if image.valid is None else image.valid[window]
    edges = None if image.edges is None else image.edges[window]
    return replace(image, values=image.values[window], valid=valid, edges=edges)


def side_by_side(images: Sequence[Image]) -> Image:
    """Join images along their last axis, too far apart for any kernel to see across."""
    if len(images) == 1:
        return images[0]
    axes = len(images[0].shape)
    masks = [np.ones(each.shape, bool) if each.valid is None else each.valid for each in images]
    values = join([each.values for each in images], axes)
    edges = [each.edges for each in images if each.edges is not None]
    joined = replace(images[0], values=values, valid=join(masks, axes))
    return replace(joined, edges=join(edges, axes) if edges else None)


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
