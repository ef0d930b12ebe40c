"""Label an image with a model's classes, by mean field, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plic_cli.engine.field import Field
from plic_cli.engine.lattice import Lattice
from plic_cli.model import tiles
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.parallel import in_order
from plic_cli.model.tiles import Window
from plic_cli.types import Array, Image

WARM_UP = (0.3, 0.5, 0.75)
"""Shares of phi for the first sweeps: the whole pull at once would freeze the noise in."""
SETTLED = 2e-3
"""The share of labels that may still change in the last sweep."""
_MOST_SWEEPS = 16
STRAY = 9
"""The most that a value can say against a class, in log odds, since any pixel may be a hot one."""
_BLOCK_PIXELS = {2: 1 << 16, 3: 1 << 19}
_HALO = {2: 8, 3: 3}  # pixels of context around a block, past which a label has little influence


class Block(NamedTuple):
    window: Window
    labels: Array
    probabilities: Array | None


def label(
    image: Image,
    model: Model,
    lighting: Lighting,
    probabilities: bool = False,
    threads: int = 1,
) -> tuple[Array, Array | None]:
    """Return the whole image's labels and, if asked, each class's probabilities."""
    labels = np.zeros(image.shape, np.uint8)
    planes = np.zeros((model.k, *image.shape), np.float32) if probabilities else None
    for block in blocks(image, model, lighting, probabilities, threads):
        labels[block.window] = block.labels
        if planes is not None:
            planes[:, *block.window] = block.probabilities
    return labels, planes


def blocks(
    image: Image, model: Model, lighting: Lighting, probabilities: bool, threads: int
) -> Iterator[Block]:
    """Label the blocks of a grid that depends on the image alone, each with some context."""
    box, halo = tiles.bounds(image), _HALO[len(image.shape)]

    def label_block(core: Window) -> Block:
        window = tuple(
            slice(max(part.start - halo, limit.start), min(part.stop + halo, limit.stop))
            for part, limit in zip(core, box, strict=True)
        )
        block = lighting.removed(tiles.crop(image, window), window)
        lattice = Lattice(block.shape, block.spacing, model.neighbours)
        labels, beliefs = relax(Field.of(block, model.scaling, lattice), model)
        inner = tiles.within(core, window)
        planes = lattice.view(beliefs)[:, *inner] if probabilities else None
        return Block(core, lattice.view(labels)[inner], planes)

    shape = tiles.block_shape(tiles.sides(box), _BLOCK_PIXELS[len(box)])
    return in_order(label_block, tiles.cover(box, shape), threads)


def relax(field: Field, model: Model) -> tuple[Array, Array]:
    """Return a field's flat labels, and the beliefs behind them."""
    labels = np.zeros(field.lattice.size, np.uint16)
    beliefs = np.zeros((model.k, field.lattice.size), np.float32)
    if not field.count:
        return labels, beliefs
    densities = (field.with_blur() if model.robust else field).log_densities(model.densities)
    if model.robust:
        with np.errstate(invalid="ignore"):  # the margins hold anything
            np.maximum(densities, densities.max(axis=0) - np.float32(STRAY), out=densities)
    for share in WARM_UP:
        field.mean_field(densities, beliefs, labels, share * model.pull)
    for _ in range(_MOST_SWEEPS):
        if field.mean_field(densities, beliefs, labels, model.pull) < SETTLED:
            break
    return labels, beliefs
