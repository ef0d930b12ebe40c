"""Label an image with a model's classes, by mean field, a block at a time."""

from functools import lru_cache, partial

import numpy as np

from plic_cli.engine import evidence, relaxation
from plic_cli.engine.lattice import NEIGHBOURHOODS, REACH, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.model import looks, tiles
from plic_cli.model.grid import Arrays, Grid, mosaic
from plic_cli.model.large_image import LargeImage
from plic_cli.model.lighting import Lighting
from plic_cli.model.model import Model
from plic_cli.model.parallel import all_results
from plic_cli.model.priors import steer
from plic_cli.types import Array, Image, Window

Labelled = tuple[Array, Array | None]
"""Labels and, if they were asked for, each class's probabilities."""
_BLOCK_PIXELS = 1 << 18  # few enough to stay in the cache
_LENGTH = {2: 1, 3: 3}
"""How many times longer a block's rows are than its other sides. Short rows are slow to copy."""
_HALO = {2: 6, 3: 1}  # pixels of context around a block, past which a label has little influence
_lattice = lru_cache(Lattice)  # most blocks have one shape, and setting it up holds the GIL


def label(
    image: Image | LargeImage,
    model: Model,
    lighting: Lighting,
    probabilities: bool = False,
    threads: int = 1,
) -> Labelled:
    """Label the whole image."""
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
    return _label_window(model, lighting, probabilities, box, image, whole, whole, threads)


def _grid(box: Window) -> Grid:
    """Return the blocks, which depend on the image alone."""
    *across, along = tiles.sides(box)
    length = _LENGTH[len(box)]
    shape = tiles.block_shape([*across, -(-along // length)], _BLOCK_PIXELS // length)
    return tiles.grid(box, [*shape[:-1], shape[-1] * length])


def _halo(model: Model) -> int:
    return max(_HALO[model.axes], looks.reach(model.axes) if model.looks else 0)


def _label_block(model: Model, block: Image, inner: Window, probabilities: bool) -> Labelled:
    """Label the inner part of an evenly lit block. The rest is its context."""
    margin = REACH if model.looks else NEIGHBOURHOODS[model.axes][model.neighbours][0]
    lattice = _lattice(block.shape, block.spacing, model.neighbours, margin)
    observed = Observed.of(block, model.scaling, lattice)
    said = _evidence(observed, model, block)
    labels, scores = relaxation.relax(observed, said, model.damped_phi, scored=probabilities)
    labels = lattice.view(labels)[inner]
    if not probabilities:
        return labels, None
    return labels, relaxation.probabilities(lattice.view(scores)[:, *inner], labels)


def _label_part(
    image: LargeImage, model: Model, lighting: Lighting, probabilities: bool, part: Window
) -> Arrays:
    where = tiles.widened(part, _halo(model), image.box)
    pixels = image.crop(where)
    labels, planes = _label_window(model, lighting, probabilities, image.box, pixels, where, part)
    return {"labels": labels} | ({} if planes is None else {"planes": planes})


def _label_window(
    model: Model,
    lighting: Lighting,
    probabilities: bool,
    box: Window,
    pixels: Image,
    where: Window,
    wanted: Window,
    threads: int = 1,
) -> Labelled:
    """Label the box's blocks within `wanted`. The `pixels` are the image's within `where`."""
    labels = np.zeros(tiles.sides(wanted), np.uint8)
    planes = np.zeros((model.k, *labels.shape), np.float32) if probabilities else None

    def fill(core: Window) -> None:
        window, place = tiles.widened(core, _halo(model), box), tiles.within(core, wanted)
        block = lighting.removed(tiles.crop(pixels, tiles.within(window, where)), window)
        labels[place], own = _label_block(model, block, tiles.within(core, window), probabilities)
        if planes is not None:
            planes[:, *place] = own

    all_results(fill, _grid(box).blocks(wanted), threads)
    return labels, planes


def _evidence(observed: Observed, model: Model, block: Image) -> Array:
    """Return what the values say, and the marks and priors that the block may bring."""
    if model.looks:
        densities = model.looks.evidence(observed)
    elif model.robust:
        bounded = evidence.robust(observed, model.densities)
        if block.priors is None and block.marks is None:
            return bounded
        densities = bounded / np.float32(evidence.NAT)  # marks and priors can overrule the values
    else:
        densities = observed.log_densities(model.densities)
    steer(densities, block, observed, model.labels)
    return evidence.of_densities(observed, densities)
