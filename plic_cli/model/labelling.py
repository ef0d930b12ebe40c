"""Label an image with a model's classes, by mean field, a block at a time."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from plic_cli.engine import relaxation
from plic_cli.engine.lattice import NEIGHBOURHOODS, REACH, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.model import looks, tiles
from plic_cli.model.grid import Arrays, Grid, mosaic
from plic_cli.model.large_image import LargeImage
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.parallel import in_order
from plic_cli.model.priors import steer
from plic_cli.types import Array, Image, Window

STRAY = 9
"""The most that a value can say against a class, in log odds, since any pixel may be a hot one."""
_BLOCK_PIXELS = {2: 1 << 18, 3: 1 << 19}
_HALO = {2: 6, 3: 1}  # pixels of context around a block, past which a label has little influence


class Block(NamedTuple):
    window: Window
    labels: Array
    probabilities: Array | None


def label(
    image: Image | LargeImage,
    model: Model,
    lighting: Lighting,
    probabilities: bool = False,
    threads: int = 1,
) -> tuple[Array, Array | None]:
    """Return the whole image's labels and, if asked, each class's probabilities."""
    if isinstance(image, LargeImage):
        work = partial(_label_part, image, model, lighting, probabilities)
        grid, parts = image.each(f"labelling {model.to_json()}", work, _grid(image.box))
        planes = mosaic(
            (model.k, *image.shape), np.float32, grid.framed([model.k]), parts, "planes"
        )
        return mosaic(
            image.shape, np.uint8, grid, parts, "labels"
        ), planes if probabilities else None
    box, whole = tiles.bounds(image), tiles.whole(image.shape)
    label_block = partial(_label_block, model, lighting, probabilities, box, image, whole)
    found = in_order(label_block, _grid(box).blocks(), threads)
    return _joined(found, whole, model.k * probabilities)


def _grid(box: Window) -> Grid:
    """Return the blocks, which depend on the image alone."""
    return tiles.grid(box, tiles.block_shape(tiles.sides(box), _BLOCK_PIXELS[len(box)]))


def _halo(model: Model) -> int:
    return max(_HALO[model.axes], looks.reach(model.axes) if model.looks else 0)


def _label_block(
    model: Model,
    lighting: Lighting,
    probabilities: bool,
    box: Window,
    pixels: Image,
    where: Window,
    core: Window,
) -> Block:
    """Label a block with some context. The `pixels` are those of the image within `where`."""
    window = tiles.widened(core, _halo(model), box)
    block = lighting.removed(tiles.crop(pixels, tiles.within(window, where)), window)
    margin = REACH if model.looks else NEIGHBOURHOODS[model.axes][model.neighbours][0]
    lattice = Lattice(block.shape, block.spacing, model.neighbours, margin)
    labels, scores = _relax(Observed.of(block, model.scaling, lattice), model, block, probabilities)
    inner = tiles.within(core, window)
    labels = lattice.view(labels)[inner]
    if not probabilities:
        return Block(core, labels, None)
    return Block(core, labels, relaxation.probabilities(lattice.view(scores)[:, *inner], labels))


def _label_part(
    image: LargeImage, model: Model, lighting: Lighting, probabilities: bool, part: Window
) -> Arrays:
    where = tiles.widened(part, _halo(model), image.box)
    work = partial(
        _label_block, model, lighting, probabilities, image.box, image.crop(where), where
    )
    labels, planes = _joined(
        map(work, _grid(image.box).blocks(part)), part, model.k * probabilities
    )
    return {"labels": labels} | ({} if planes is None else {"planes": planes})


def _joined(found: Iterator[Block], where: Window, k: int) -> tuple[Array, Array | None]:
    """Return the labels within a window, and the probabilities of k classes."""
    labels = np.zeros(tiles.sides(where), np.uint8)
    planes = np.zeros((k, *labels.shape), np.float32) if k else None
    for block in found:
        window = tiles.within(block.window, where)
        labels[window] = block.labels
        if planes is not None:
            planes[:, *window] = block.probabilities
    return labels, planes


def _relax(observed: Observed, model: Model, block: Image, scored: bool) -> tuple[Array, Array]:
    """Return flat labels, and if asked their scores. `block` may bring marks and priors."""
    if model.looks:
        densities = model.looks.evidence(observed)
    elif model.robust:
        densities = observed.robust_log_densities(model.densities)
    else:
        densities = observed.log_densities(model.densities)
    steered = block.priors is not None or block.marks is not None
    if model.robust and not steered:
        return relaxation.relax(observed, densities, model.damped_phi, STRAY, scored=scored)
    if model.robust:  # bound the values' say first, so that marks and priors can overrule it
        with np.errstate(invalid="ignore"):  # the margins hold anything
            np.maximum(densities, densities.max(axis=0) - np.float32(STRAY), out=densities)
    steer(densities, block, observed, model.labels)
    return relaxation.relax(observed, densities, model.damped_phi, scored=scored)
