"""The texture of an image's regions, at each distance and in each direction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from plic_cli.measure.cooccurrence import FEATURES, cooccurrence, haralick
from plic_cli.measure.neighbours import directions
from plic_cli.types import Array


@dataclass(frozen=True, eq=False)
class Texture:
    """One region at one distance."""

    region: int
    """Its index, from 0."""
    distance: int
    pixels: int
    matrices: dict[tuple[int, ...], Array]
    """The co-occurrence matrix for each direction in which the region has a pair of pixels."""

    def features(self) -> dict[tuple[int, ...], dict[str, float]]:
        return {step: haralick(counts) for step, counts in self.matrices.items()}


def textures(
    levels: Array, k: int, distances: Sequence[int], regions: Array | None = None, count: int = 1
) -> Iterator[Texture]:
    """Yield each region's texture at each distance, from levels 1 to k.

    `regions` numbers `count` regions from 1. Without it, all levels above 0 are one region.
    """
    for region, own in enumerate([levels] if regions is None else _cropped(levels, regions, count)):
        for distance in distances:
            matrices = {
                step: counts
                for step in directions(levels.ndim)
                if (counts := cooccurrence(own, k, tuple(distance * n for n in step))).any()
            }
            yield Texture(region, distance, int(np.count_nonzero(own)), matrices)


def averaged(features: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean over directions, which changes little when the image is turned."""
    if not features:
        return {}
    return {name: sum(each[name] for each in features) / len(features) for name in FEATURES}


def _cropped(levels: Array, regions: Array, count: int) -> Iterator[Array]:
    """Each region's levels within its bounding box, and 0 around them."""
    nothing = (slice(0),) * levels.ndim
    for number, box in enumerate(ndimage.find_objects(regions, count), start=1):
        yield levels[box or nothing] * (regions[box or nothing] == number)
