"""Stand in for a large image with full-resolution tiles from all over it, rare classes included."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Self

import numpy as np

from plic_cli.engine.local import REACH
from plic_cli.engine.scaling import spread_sample
from plic_cli.types import Array, Image

Window = tuple[slice, ...]

SAMPLE_PIXELS = {2: 1 << 16, 3: 1 << 17}
TILE_PIXELS = {2: 40**2, 3: 16**3}
_CELL = 4  # pixels along each of the last two axes that are averaged to see what a tile holds
_LEVELS = 24  # between the extreme percentiles; as many again lie beyond them
_ENOUGH_CELLS = 12  # at one level, for a class there to be found
_VIEWS = 3  # principal components of the channels
_UNEVEN = 0.02  # what a cell on an edge counts for: its level need not be any class's


@dataclass(frozen=True, eq=False)
class Sample:
    """Windows of one shape, side by side with invalid pixels between them."""

    windows: Sequence[Window]
    image: Image

    @classmethod
    def of(cls, image: Image, pixels: int | None = None, tile: int | None = None) -> Self:
        pixels = pixels or SAMPLE_PIXELS[len(image.shape)]
        box = bounds(image)
        sides = [part.stop - part.start for part in box]
        count = math.prod(sides) if image.valid is None else np.count_nonzero(image.valid)
        if count <= pixels and math.prod(sides) <= 4 * pixels:
            windows = [box]
        else:
            shape = block_shape(sides, tile or TILE_PIXELS[len(sides)])
            windows = _choose(image, cover(box, shape), pixels)
        return cls(windows, side_by_side([crop(image, window) for window in windows]))

    def gather(self, cut: Callable[[Window], Array]) -> Array:
        """Lay out anything else that is defined on the image in the same way."""
        return _join([cut(window) for window in self.windows], len(self.image.shape))


def bounds(image: Image) -> Window:
    """Return the least box that holds every valid pixel."""
    if image.valid is None:
        return tuple(slice(0, side) for side in image.shape)
    axes = range(len(image.shape))
    used = (np.flatnonzero(image.valid.any(tuple(set(axes) - {axis}))) for axis in axes)
    return tuple(slice(int(i[0]), int(i[-1]) + 1) if len(i) else slice(0, 1) for i in used)


def block_shape(sides: Sequence[int], pixels: int) -> list[int]:
    """Return the most nearly cubic shape of so many pixels that fits within `sides`."""
    shape, room = list(sides), float(pixels)
    for done, axis in enumerate(np.argsort(sides, kind="stable")):
        shape[axis] = min(sides[axis], round(room ** (1 / (len(sides) - done))))
        room /= shape[axis]
    return shape


def cover(box: Window, shape: Sequence[int]) -> list[Window]:
    """Return windows of one shape that cover a box. The last along an axis may overlap."""
    parts = []
    for part, side in zip(box, shape, strict=True):
        starts = [*range(part.start, part.stop - side, side), part.stop - side]
        parts.append([slice(start, start + side) for start in starts])
    return list(product(*parts))


def crop(image: Image, window: Window) -> Image:
    valid = None if image.valid is None else image.valid[window]
    return Image(image.values[window], valid, image.spacing, image.unit)


def side_by_side(images: Sequence[Image]) -> Image:
    """Join images along their last axis, too far apart for any kernel to see across."""
    axes, first = len(images[0].shape), images[0]
    masks = [np.ones(each.shape, bool) if each.valid is None else each.valid for each in images]
    values = _join([each.values for each in images], axes)
    return Image(values, _join(masks, axes), first.spacing, first.unit)


def _join(parts: Sequence[Array], axes: int) -> Array:
    shape = np.max([part.shape for part in parts], axis=0)
    shape[axes - 1] = sum(part.shape[axes - 1] + REACH for part in parts) - REACH
    joined, start = np.zeros(shape, np.result_type(*{part.dtype for part in parts})), 0
    for part in parts:
        stop = start + part.shape[axes - 1]
        joined[*map(slice, part.shape[: axes - 1]), start:stop] = part
        start = stop + REACH
    return joined


def _choose(image: Image, windows: list[Window], pixels: int) -> list[Window]:
    """Take an even spread of windows, and up to a third more where the levels that it lacks are."""
    size = math.prod(part.stop - part.start for part in windows[0])
    valid = image.valid
    counts = np.array([size if valid is None else np.count_nonzero(valid[w]) for w in windows])
    windows, counts = [w for w, n in zip(windows, counts, strict=True) if n], counts[counts > 0]
    wanted = min(
        len(windows), 4 * pixels // size, max(2, pixels * counts.sum() // (counts @ counts))
    )
    # Multiples of the golden ratio spread evenly without falling into step with the rows.
    places = (0.5 + np.arange(4 * wanted) * (math.sqrt(5) - 1) / 2) % 1
    spread = list(dict.fromkeys(counts.cumsum().searchsorted(places * counts.sum()).tolist()))
    chosen = spread[: wanted - wanted // 3]
    contents = _contents(image, windows)
    lacking = np.maximum(_ENOUGH_CELLS - contents[chosen].sum(axis=0), 0)
    while len(chosen) < wanted:
        novelty = np.minimum(contents, lacking).sum(axis=1)
        novelty[chosen] = 0
        if novelty.max() < _UNEVEN / 2:
            break
        chosen.append(int(novelty.argmax()))
        lacking = np.maximum(lacking - contents[chosen[-1]], 0)
    chosen = list(dict.fromkeys(chosen + spread))[:wanted]
    return [windows[index] for index in sorted(chosen)]


def _contents(image: Image, windows: list[Window]) -> Array:
    """Return, for each window, histograms of the means of small cells."""
    pixels = spread_sample(image, 1 << 12).astype(float)
    centre = np.quantile(pixels, 0.5, axis=0, method="lower")
    directions = np.sign(pixels - centre)  # unlike values, these cannot be swamped by outliers
    axes = np.linalg.eigh(directions.T @ directions)[1][:, -_VIEWS:]
    low, high = np.percentile((pixels - centre) @ axes, [0.5, 99.5], axis=0)
    gain = _LEVELS / np.maximum(high - low, 1e-300)
    histograms = []
    batch = max(1, (1 << 19) // image.values[windows[0]].size)
    for start in range(0, len(windows), batch):
        cells = _cell_means(image, windows[start : start + batch])
        with np.errstate(all="ignore"):
            levels = (np.tensordot(cells - centre, axes, 1) - low) * gain + _LEVELS / 2
            levels = levels.clip(0, 2 * _LEVELS - 1)
            rough = sum(np.abs(levels - np.roll(levels, 1, axis)) for axis in (-2, -3))
            weights = np.where(rough < 2, 1, _UNEVEN) * np.isfinite(levels)
            bins = np.nan_to_num(levels).astype(int)
        width = 2 * _LEVELS * len(gain)
        bins = bins.reshape(len(cells), -1, len(gain)) + 2 * _LEVELS * np.arange(len(gain))
        bins += width * np.arange(len(cells))[:, None, None]
        histograms.append(np.bincount(bins.ravel(), weights.ravel(), width * len(cells)))
    return np.concatenate(histograms).reshape(len(windows), -1).astype(np.float32)


def _cell_means(image: Image, windows: list[Window]) -> Array:
    """Return (window, ..., channel); NaN for a cell that is not wholly valid."""
    exact = np.result_type(image.values.dtype, np.float32)
    with np.errstate(all="ignore"):
        cells: Array = np.stack([image.values[window] for window in windows], dtype=exact)
        if image.valid is not None:
            cells[~np.stack([image.valid[window] for window in windows])] = np.nan
        for axis in (-3, -2):
            cells = np.moveaxis(cells, axis, 0)
            side = min(_CELL, len(cells))
            stop = len(cells) // side * side
            total = reduce(np.add, (cells[i:stop:side] for i in range(side)))
            cells = np.moveaxis(total / side, 0, axis)
    return cells
