"""The arrays that a result has only on request: the corrected image, and the fractions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plic_cli.engine.scaling import Scaling
from plic_cli.methods import inputs
from plic_cli.model import fractions, tiles
from plic_cli.model.channels import whitened_scaling
from plic_cli.model.grid import Arrays, Grid, Lazy, mosaic
from plic_cli.model.large_image import LargeImage, crop, extent
from plic_cli.model.lighting import Lighting
from plic_cli.model.survey import Survey
from plic_cli.types import Array, Image, Segmentation, Window

_BLOCK_PIXELS = 1 << 18
_SCALING_PIXELS = 1 << 16


def with_corrected(
    result: Segmentation, image: Image | LargeImage, lighting: Lighting
) -> Segmentation:
    """Add the corrected image and the shading. Where none was found, that is a factor of 1."""
    planes = _array(image, (image.channels,), partial(_corrected, image, lighting))
    field = _array(image, (), partial(_shading, image.shape, lighting))
    kind = "addend" if lighting.shading and not lighting.shading.scales else "factor"
    return replace(result, corrected=planes, shading=field, shading_kind=kind)


def with_fractions(result: Segmentation, image: Image | LargeImage) -> Segmentation:
    """They follow the final labels, whichever method or correction made those."""
    image, shape = inputs.tidied(image), (result.k, *result.labels.shape)
    labels = result.labels if isinstance(image, LargeImage) else result.labels.reshape(image.shape)
    if inputs.is_scant(image):
        scaling = Scaling(*(np.zeros(0, int),) * 4)
    else:
        scaling = whitened_scaling(Survey.of(image, _SCALING_PIXELS).image)
    box, numbers = extent(image)[0], [each.label for each in result.classes]
    blocks = _blocks(box)
    work = partial(_fractions, image, labels, numbers, scaling, box, blocks)
    if isinstance(image, LargeImage):
        grid, parts = image.each("unmixing", work, blocks)
        planes = mosaic(shape, np.float32, grid.framed([result.k]), parts, "planes")
    else:
        parts = [work(tiles.whole(image.shape))]
        planes = parts[0]["planes"].reshape(shape)
    sums = np.sum([part["sums"] for part in parts], axis=0)
    return replace(result, fractions=planes, partial_pixels=tuple(sums.tolist()))


def _blocks(box: Window) -> Grid:
    return tiles.grid(box, tiles.block_shape(tiles.sides(box), _BLOCK_PIXELS))


def _array(
    image: Image | LargeImage, before: tuple[int, ...], read: Callable[[Window], Array]
) -> Array:
    """Of an image in parts, it is worked out whenever a window is asked for."""
    shape = (*before, *image.shape)
    if isinstance(image, LargeImage):
        return Lazy.of(shape, np.float32, read)
    whole = np.empty(shape, np.float32)
    for block in _blocks(tiles.whole(image.shape)).blocks():
        window = (*[slice(None)] * len(before), *block)
        whole[window] = read(window)
    return whole


def _unstepped(window: Window, shape: Sequence[int]) -> tuple[Window, Window]:
    """Return the window with all of its pixels, and the steps to take within that."""
    ends = [part.indices(side) for part, side in zip(window, shape, strict=True)]
    return tuple(slice(a, b) for a, b, _ in ends), tuple(slice(None, None, n) for *_, n in ends)


def _corrected(image: Image | LargeImage, lighting: Lighting, window: Window) -> Array:
    box, steps = _unstepped(window[1:], image.shape)
    block = crop(image, box)
    values = lighting.removed(block, box).values
    if block.valid is not None:  # a value that stands for no data has to stay
        values = np.where(block.valid[..., None], values, block.values)
    with np.errstate(over="ignore"):
        return np.moveaxis(values, -1, 0)[window[0], *steps].astype(np.float32)


def _shading(shape: Sequence[int], lighting: Lighting, window: Window) -> Array:
    box, steps = _unstepped(window, shape)
    field = lighting.shading.over(box) if lighting.shading else np.ones(tiles.sides(box))
    return field[steps].astype(np.float32)


def _fractions(
    image: Image | LargeImage,
    labels: Array,
    numbers: Sequence[int],
    scaling: Scaling,
    box: Window,
    blocks: Grid,
    part: Window,
) -> Arrays:
    where = tiles.widened(part, fractions.HALO, box)
    pixels, known = crop(image, where), labels[where]
    planes = np.zeros((len(numbers), *tiles.sides(part)), np.float32)
    for core in blocks.blocks(part):
        window = tiles.widened(core, fractions.HALO, box)
        at = tiles.within(window, where)
        found = fractions.shares(tiles.crop(pixels, at), known[at], numbers, scaling)
        planes[:, *tiles.within(core, part)] = found[:, *tiles.within(core, window)]
    return {"planes": planes, "sums": planes.reshape(len(planes), -1).sum(axis=1, dtype=float)}
