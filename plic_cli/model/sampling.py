"""Choose the tiles that stand for a large image, by a pass over all of its pixels."""

import math
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np

from plic_cli.engine.cells import count_even_cells
from plic_cli.engine.picking import evenly
from plic_cli.engine.scaling import spread_sample
from plic_cli.model import tiles
from plic_cli.model.grid import Arrays, Grid
from plic_cli.model.large_image import LargeImage, crops
from plic_cli.model.parallel import all_results
from plic_cli.types import Array, Image, Window

_BLOCK_PIXELS = 1 << 21  # read at a time
_CELL = 4  # pixels along each of the last two axes that are averaged to see what a tile holds
_LEVELS = 24  # between the first block's extreme percentiles; as many again lie beyond them
_VIEWS = 3  # principal components of the channels
_ENOUGH_CELLS = 24  # at one level, for a class there to be found


def choose_tiles(
    image: Image | LargeImage, box: Window, pixels: int, tile: int, threads: int
) -> list[Window]:
    """Return tiles with about so many valid pixels, in which every level has its due share.

    The tiles are ranked by brightness and taken at even steps. Then those join that hold levels
    which the others lack, so a class that only one corner has is among them.
    """
    shape = np.array(tiles.block_shape(tiles.sides(box), tile))
    scale = _LevelScale(image)
    corners, counts, brightness, seen = [], [], [], 0
    # For each level: the tile that has most of it, and all that this tile holds.
    richest, holdings = np.zeros(scale.bins, int), np.zeros((scale.bins, scale.bins), np.float32)
    describe, blocks = partial(_describe, shape, scale), _blocks(box, shape)
    descriptions: Iterable[Arrays]
    if isinstance(image, LargeImage):
        descriptions = image.by_block(f"surveying {tile}", describe, blocks)
    else:
        descriptions = all_results(
            lambda at: describe(tiles.crop(image, at), at), blocks.blocks(), threads
        )
    for found in descriptions:
        better = found["holdings"].diagonal() > holdings.diagonal()
        richest[better] = found["richest"][better] + seen
        holdings[better] = found["holdings"][better]
        corners.append(found["corners"])
        counts.append(found["counts"])
        brightness.append(found["brightness"])
        seen += len(counts[-1])
    corner, count = np.concatenate(corners), np.concatenate(counts)

    def window(index: int) -> Window:
        ends = np.minimum(corner[index] + shape, [part.stop for part in box])
        return tuple(map(slice, corner[index].tolist(), ends.tolist()))

    order = np.flatnonzero(count)
    order = order[np.argsort(np.concatenate(brightness)[order], kind="stable")]
    wanted = max(2, min(len(order) * pixels // int(count.sum()), 4 * pixels // tile))
    chosen = set(evenly(order, wanted).tolist())
    sample = tiles.join([each.values for each in crops(image, [*map(window, chosen)])], len(shape))
    lacking = _ENOUGH_CELLS - _contents(Image(sample), np.array(sample.shape[:-1]), scale)[2][0]
    for _ in range(math.ceil(wanted / 4)):
        novelty = np.minimum(holdings, lacking.clip(0)).sum(axis=1)
        novelty[np.isin(richest, list(chosen))] = 0
        if not novelty.any():
            break
        chosen.add(int(richest[novelty.argmax()]))
        lacking = lacking - holdings[novelty.argmax()]
    return [window(index) for index in sorted(chosen)]


class _LevelScale:
    """Sorts mean values into levels along the directions in which the image varies most."""

    def __init__(self, image: Image | LargeImage) -> None:
        sample = image.sample if isinstance(image, LargeImage) else partial(spread_sample, image)
        pixels = sample(1 << 12).astype(float)
        self.centre = np.quantile(pixels, 0.5, axis=0, method="lower")
        directions = np.sign(pixels - self.centre)  # unlike values, outliers cannot swamp these
        axes = np.linalg.eigh(directions.T @ directions)[1][:, ::-1][:, :_VIEWS]
        low, high = np.percentile((pixels - self.centre) @ axes, [0.5, 99.5], axis=0)
        gain = _LEVELS / np.maximum(high - low, 1e-300)
        self.weights, self.offsets = (axes * gain).T, (_LEVELS / 2 - low * gain)[:, None]
        self.bins = 2 * _LEVELS * len(low)

    def levels(self, cells: Array) -> Array:
        """Map (..., channels) to (views, ...)."""
        gaps = np.moveaxis(cells, -1, 0).reshape(len(self.centre), -1) - self.centre[:, None]
        along: Array = np.dot(self.weights, gaps)
        along += self.offsets
        return along.clip(0, 2 * _LEVELS - 1, out=along).reshape(-1, *cells.shape[:-1])


def _blocks(box: Window, tile: Array) -> Grid:
    """Return blocks of whole tiles, long in the last axes, as files store them."""
    shape = tile.copy()
    for axis in reversed(range(len(tile))):
        shape[axis] *= max(
            1, min(-(-tiles.sides(box)[axis] // tile[axis]), _BLOCK_PIXELS // shape.prod())
        )
    pairs = zip(box, shape.tolist(), strict=True)
    return Grid([[*range(part.start, part.stop, side), part.stop] for part, side in pairs])


def _describe(tile: Array, scale: _LevelScale, block: Image, window: Window) -> Arrays:
    """Describe a block's tiles, and for each level the one that has most of it."""
    places, counts, contents = _contents(block, tile, scale)
    richest, first = contents.argmax(axis=0), contents[:, : 2 * _LEVELS]
    return {
        "corners": places + [part.start for part in window],
        "counts": counts,
        "brightness": first @ np.arange(2 * _LEVELS) / np.maximum(first.sum(axis=1), 1),
        "richest": richest,
        "holdings": contents[richest],
    }


def _contents(block: Image, tile: Array, scale: _LevelScale) -> tuple[Array, Array, Array]:
    """Return each tile's corner, its valid pixels, and a histogram of its even cells."""
    grid = -(-np.array(block.shape) // tile)
    corners = np.indices(tuple(grid)).reshape(len(grid), -1).T * tile
    counts = np.minimum(tile, block.shape - corners).prod(axis=1)
    if block.valid is not None:
        counts = block.valid
        for axis, side in enumerate(tile):
            counts = np.add.reduceat(counts, range(0, block.shape[axis], side), axis, np.int32)
    with np.errstate(all="ignore"):
        cells, size = _cell_means(block)
        levels = scale.levels(cells)
    # Each cell's tile, as the part that each axis adds to the tile's number.
    *across, columns = (
        np.arange(count) * size[axis] // tile[axis] * math.prod(grid[axis + 1 :])
        for axis, count in enumerate(cells.shape[:-1])
    )
    rows = np.atleast_2d(reduce(np.add.outer, across))
    contents = np.zeros((len(levels), len(corners), 2 * _LEVELS), int)
    for view, out in zip(levels, contents, strict=True):
        count_even_cells(view.reshape(*rows.shape, -1), rows, columns, out)
    return corners, counts.ravel(), np.hstack([*contents])


def _cell_means(block: Image) -> tuple[Array, list[int]]:
    """Return the means, NaN for a cell that is not wholly valid, and a cell's shape."""
    cells, exact = block.values, np.result_type(block.values.dtype, np.float32)
    if block.valid is not None:
        cells = np.where(block.valid[..., None], cells, exact.type(np.nan))
    size = [1] * (len(block.shape) - 2) + [min(_CELL, side) for side in block.shape[-2:]]
    for axis, side in zip((-3, -2), size[-2:], strict=True):
        lines = np.moveaxis(cells, axis, 0)
        stop = len(lines) // side * side
        total = lines[:stop:side].astype(exact)
        for start in range(1, side):
            total += lines[start:stop:side]
        cells = np.moveaxis(total / side, 0, axis)
    return cells, size
