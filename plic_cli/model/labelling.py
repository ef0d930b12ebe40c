"""Label a whole image with fitted classes, by mean field, a block at a time."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from plic_cli.engine.field import Field, certain
from plic_cli.engine.lattice import Lattice
from plic_cli.model import cleaning, tiles
from plic_cli.model.model import Model
from plic_cli.model.parallel import in_order
from plic_cli.model.tiles import Window
from plic_cli.types import Array, Image

_BLOCK_PIXELS = {2: 1 << 16, 3: 1 << 19}
_HALO = {2: 8, 3: 3}  # pixels of context around a block, past which a label has little influence
_WARM_UP = (0.4, 0.4, 0.6, 0.8)  # shares of phi: a strong pull at once would freeze the noise in
_LONE = 0.9  # of the neighbours' whole pull
_MOST_SWEEPS = 20
_SETTLED = 5e-4  # the share of labels that may still change in the last sweep


def label(
    image: Image,
    model: Model,
    start: Array | None = None,
    unshade: Callable[[Field, Window], None] | None = None,
    probabilities: bool = False,
    threads: int = 1,
) -> tuple[Array, Array | None]:
    """Return the labels and, if asked, each class's probabilities. `start` is a first guess."""
    labels = np.zeros(image.shape, np.uint8)
    planes = np.zeros((model.k, *image.shape), np.float32) if probabilities else None
    box, halo = tiles.bounds(image), _HALO[len(image.shape)]

    def label_block(core: Window) -> None:
        window = tuple(
            slice(max(part.start - halo, limit.start), min(part.stop + halo, limit.stop))
            for part, limit in zip(core, box, strict=True)
        )
        block = tiles.crop(image, window)
        if block.valid is not None and not block.valid.any():
            return
        lattice = Lattice(block.shape, block.spacing, model.neighbours)
        field = cleaning.without_hot_pixels(Field.of(block, model.scaling, lattice), model.limits)
        if unshade:
            unshade(field, window)
        guess = None if start is None else lattice.flatten(start[window], np.uint16)
        flat, beliefs = _relax(cleaning.with_blur(field) if model.robust else field, model, guess)
        inner = [
            slice(c.start - w.start, c.stop - w.start) for c, w in zip(core, window, strict=True)
        ]
        labels[core] = lattice.view(flat)[*inner]
        if planes is not None:
            planes[:, *core] = lattice.view(beliefs)[:, *inner]

    for _ in in_order(label_block, _blocks(box), threads):
        pass
    return labels, planes


def _blocks(box: Window) -> list[Window]:
    sides = [part.stop - part.start for part in box]
    shape = tiles.block_shape(sides, _BLOCK_PIXELS[len(box)])
    edges = (
        np.linspace(part.start, part.stop, math.ceil(side / most - 0.25) + 1).astype(int).tolist()
        for part, side, most in zip(box, sides, shape, strict=True)
    )
    return list(product(*([slice(*pair) for pair in pairwise(each)] for each in edges)))


def _spare_lone_pixels(densities: Array, field: Field, model: Model) -> None:
    """Bound what one value can say, so that it takes two pixels to defy all their neighbours."""
    with np.errstate(invalid="ignore"):  # the margins hold anything
        floor = densities.max(axis=0) - np.float32(_LONE * model.phi * field.lattice.total_weight)
        for c in np.flatnonzero(~model.gaussians.points):
            np.maximum(densities[c], floor, out=densities[c])


def _relax(field: Field, model: Model, guess: Array | None) -> tuple[Array, Array]:
    labels = np.zeros(field.lattice.size, np.uint16) if guess is None else guess
    beliefs = certain(labels, model.k)
    densities = field.log_densities(model.densities)
    # Without diagonal neighbours, each pixel of an oblique line would be a lone one.
    if model.robust and model.phi and model.neighbours > 2 * model.axes:
        _spare_lone_pixels(densities, field, model)
    if guess is None:
        for share in _WARM_UP:
            field.mean_field(densities, beliefs, labels, share * model.phi)
    for _ in range(_MOST_SWEEPS):
        if field.mean_field(densities, beliefs, labels, model.phi) < _SETTLED:
            break
    return labels, beliefs
