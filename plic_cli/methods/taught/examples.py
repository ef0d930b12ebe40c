"""Cut the marked places out of an image, each with the context that its features need."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from plic_cli.engine.picking import evenly
from plic_cli.model import looks, tiles
from plic_cli.model.grid import Arrays
from plic_cli.model.large_image import LargeImage, crop, crops, extent
from plic_cli.model.lighting import Lighting
from plic_cli.settings import HIGHEST_MARK
from plic_cli.types import Array, Image, Window

_BLOCK_PIXELS = 1 << 21  # searched at a time
_CELL_SIDE = {2: 64, 3: 24}
_CLASS_PIXELS = 1 << 17  # of the windows that are kept for one class
_LEAST_WINDOWS = 6
_NUMBERS = HIGHEST_MARK + 1


def examples(image: Image | LargeImage, light: Callable[[], Lighting]) -> Image | None:
    """Return windows around the marks, evenly lit and side by side. None if there is no mark."""
    box, axes = extent(image)[0], len(image.shape)
    if isinstance(image, LargeImage):
        parts = image.each("finding marks", partial(_strokes_in, image))[1]
    else:
        blocks = tiles.cover(box, tiles.block_shape(tiles.sides(box), _BLOCK_PIXELS))
        parts = [_strokes_in(image, block) for block in blocks]
    strokes = _merged(np.hstack([part["strokes"] for part in parts])).T
    numbers = strokes[:, 0] % _NUMBERS
    cores = [tuple(map(slice, row[:axes], row[axes:])) for row in strokes[:, 1:].tolist()]
    windows = [tiles.widened(core, looks.reach(axes), box) for core in cores]
    sizes, chosen = np.array([math.prod(tiles.sides(each)) for each in windows]), []
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        count = min(len(own), max(_LEAST_WINDOWS, int(_CLASS_PIXELS / sizes[own].mean())))
        chosen += evenly(own, count).tolist()
    if not chosen:
        return None
    pieces, lighting = [], light()
    for index, piece in zip(chosen, crops(image, [windows[i] for i in chosen]), strict=True):
        assert piece.marks is not None
        marks, inner = np.zeros_like(piece.marks), tiles.within(cores[index], windows[index])
        marks[inner] = np.where(piece.marks[inner] == numbers[index], piece.marks[inner], 0)
        pieces.append(replace(lighting.removed(piece, windows[index]), marks=marks))
    return tiles.side_by_side(pieces)


def _strokes_in(image: Image | LargeImage, window: Window) -> Arrays:
    """A stroke is one class's marks in one cell of a grid: a key, and the box around them."""
    block = crop(image, window)
    assert block.marks is not None
    marked = block.marks > 0 if block.valid is None else (block.marks > 0) & block.valid
    inside = np.unravel_index(np.flatnonzero(marked), marked.shape)
    places = np.array(inside) + [[part.start] for part in window]
    cells = np.ravel_multi_index(tuple(places // _CELL_SIDE[len(window)]), image.shape)
    return {
        "strokes": _merged(np.vstack([cells * _NUMBERS + block.marks[inside], places, places + 1]))
    }


def _merged(strokes: Array) -> Array:
    """Join the columns that have one key."""
    keys, *ends = strokes[:, np.argsort(strokes[0], kind="stable")]
    firsts, axes = np.flatnonzero(np.diff(keys, prepend=-1)), len(ends) // 2
    starts, stops = (
        np.minimum.reduceat(ends[:axes], firsts, 1),
        np.maximum.reduceat(ends[axes:], firsts, 1),
    )
    return np.vstack([keys[firsts], starts, stops])
