"""The pixels that classes are fitted to: all of an image, tiles of a large one, or of a study."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from plic_cli.engine.denoising import Denoised
from plic_cli.engine.histogram import Histogram
from plic_cli.engine.lattice import CLOSE_NEIGHBOURS, REACH, Lattice
from plic_cli.engine.observed import Observed
from plic_cli.model import noise_free, tiles
from plic_cli.model.channels import whitened_scaling
from plic_cli.model.large_image import LargeImage, crops, extent
from plic_cli.model.sampling import choose_tiles
from plic_cli.types import Array, Image, Window

SURVEY_PIXELS = 1 << 21
_MOST_SAMPLED = 1 << 20  # tiles that were chosen to be typical need be fewer
_TILE_PIXELS = 1 << 10, 1 << 13  # the least and the most


@dataclass(frozen=True, eq=False)
class Survey:
    """Windows of an image, side by side with invalid pixels between them."""

    windows: Sequence[Window]
    pieces: Sequence[Image]
    box: Window
    """What the windows stand for."""

    @classmethod
    def of(cls, image: Image | LargeImage, pixels: int = SURVEY_PIXELS, threads: int = 1) -> Self:
        box, count = extent(image)
        size = math.prod(tiles.sides(box))
        if count <= pixels and size <= 4 * pixels:
            windows = [box]
        else:
            pixels = min(pixels, _MOST_SAMPLED)
            tile = int(np.clip(pixels // 128, *_TILE_PIXELS))
            windows = choose_tiles(image, box, pixels, tile, threads)
        return cls(windows, crops(image, windows), box)

    def corrected(self, correct: Callable[[Image, Window], Image]) -> Self:
        pieces = [correct(*pair) for pair in zip(self.pieces, self.windows, strict=True)]
        return self if pieces[0] is self.pieces[0] else replace(self, pieces=pieces)

    @cached_property
    def image(self) -> Image:
        joined = tiles.side_by_side(self.pieces)
        return replace(joined, values=np.ascontiguousarray(joined.values))

    @cached_property
    def observed(self) -> Observed:
        image = self.image
        lattice = Lattice(image.shape, image.spacing, CLOSE_NEIGHBOURS[len(image.shape)], REACH)
        return Observed.of(image, whitened_scaling(image), lattice)

    @cached_property
    def denoised(self) -> Denoised:
        return Denoised.of(self.observed)

    @cached_property
    def exact_levels(self) -> tuple[Histogram, Array] | None:
        """The few values of an image without noise, and each pixel's number among them."""
        return noise_free.levels(self.observed)

    def gather(self, array: Array) -> Array:
        """Lay out anything else that is defined on the image in the same way."""
        return tiles.join([array[window] for window in self.windows], len(self.box))

    def locate(self, pixels: Array) -> tuple[Array, Array]:
        """Return the piece that each flat index is in, and its coordinates in the image."""
        places = self.observed.lattice.coordinates(pixels)
        starts = np.cumsum([0, *(piece.shape[-1] + REACH for piece in self.pieces)])
        piece = starts.searchsorted(places[:, -1], "right") - 1
        places[:, -1] -= starts[piece]
        return piece, places + np.array([[part.start for part in w] for w in self.windows])[piece]
