"""An image that is never in memory as a whole. It is worked on in parts of several blocks.

The blocks are those of an image in memory, so the labels are the same.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, cast

import numpy as np

from plic_cli.model import tiles
from plic_cli.model.grid import Arrays, Grid, mosaic, part_shape
from plic_cli.types import Array, Image, Window

GLANCE_SIDE = 192
"""Of the thinned copy of a volume, from which its preview is drawn."""
_MOST_WASTE = 4  # if a part would decode more than this many times its pixels, all are copied first
_CROPS_AT_ONCE = 16


class PartSource(Protocol):
    """Where the pixels are. It can be pickled, so that other machines may work on the parts."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    """The shape of the pieces that are decoded whole."""
    part_pixels: int

    def image(self, window: Window) -> Image: ...

    def each(
        self, step: str, work: Callable[[Window], Arrays], parts: Sequence[Window]
    ) -> Sequence[Arrays]:
        """Work on the parts side by side, and keep the results out of memory.

        The first word of `step` is shown to people. A run that comes to the same step by the same
        way uses the results that a stopped one left.
        """


@dataclass(frozen=True, eq=False)
class _Census:
    """The counts and bounds from a first pass over all pixels, in the order that suits the file."""

    grid: Grid
    parts: Sequence[Arrays]
    corner: Image
    """One pixel, with the type that holds all values."""
    box: Window
    count: int
    is_constant: bool
    is_copied: bool


class LargeImage:
    """Gives windows of its pixels, in which those that are not finite are invalid already."""

    def __init__(self, source: PartSource) -> None:
        self._source, self.shape = source, source.shape

    @property
    def channels(self) -> int:
        return self.corner.channels

    @property
    def corner(self) -> Image:
        """The first pixel, with the image's spacing and type."""
        return self._census.corner

    @property
    def box(self) -> Window:
        """The least that holds every valid pixel."""
        return self._census.box

    @property
    def count(self) -> int:
        return self._census.count

    @property
    def is_constant(self) -> bool:
        return self._census.is_constant

    def crop(self, window: Window) -> Image:
        census, dtype = self._census, self.corner.values.dtype
        if census.is_copied:
            return self._stored("", self.shape, census.grid, window)
        image = self._source.image(window).finite()
        return replace(image, values=image.values.astype(dtype, copy=False))

    def crops(self, windows: Sequence[Window]) -> list[Image]:
        """Return small windows from anywhere."""
        runs = [(slice(n, n + _CROPS_AT_ONCE),) for n in range(0, len(windows), _CROPS_AT_ONCE)]
        parts = self._source.each(f"sampling {windows}", partial(self._crops, windows), runs)
        found = _by_block(parts, [len(windows[run]) for (run,) in runs])
        return [replace(self.corner, **cast(dict[str, Any], each)) for each in found]

    def sample(self, size: int) -> Array:
        """Return the pixels that `spread_sample` takes of an image in memory, in another order."""
        stride = self.count // size | 1
        found = self._strided(stride)
        if len(found) < self.count // stride // 2:  # the stride falls into step with a mask
            return self._strided(1 if self.count <= self._source.part_pixels else stride + 2)
        return found

    def glance(self) -> Image:
        """Return every so many pixels of a volume; see `glance_steps`."""
        steps = glance_steps(self.shape)
        pairs = zip(self._census.grid.edges, steps, strict=True)
        grid = Grid([[-(-edge // step) for edge in edges] for edges, step in pairs])
        shape = [edges[-1] for edges in grid.edges]
        image = self._stored("glance ", shape, grid, (slice(None),) * len(shape))
        return replace(image, spacing=tuple(np.multiply(image.spacing or 1.0, steps).tolist()))

    def each(
        self, step: str, work: Callable[[Window], Arrays], blocks: Grid | None = None
    ) -> tuple[Grid, Sequence[Arrays]]:
        """Work on parts of whole blocks, or else of the box. Return their grid and results."""
        blocks = blocks or tiles.grid(self.box, [64] * len(self.shape))
        grid = blocks.coarser(self._source.part_pixels)
        return grid, self._source.each(step, work, grid.blocks())

    def by_block(
        self, step: str, work: Callable[[Image, Window], Arrays], blocks: Grid
    ) -> Iterator[Arrays]:
        """Yield small results for each block, in C order."""
        grid, parts = self.each(step, partial(self._blocks, work, blocks), blocks)
        inner = (enumerate(blocks.blocks(part)) for part in grid.blocks())
        places = [([at.start for at in b], p, n) for p, own in enumerate(inner) for n, b in own]
        return (_of_block(parts[part], number) for _, part, number in sorted(places))

    @cached_property
    def _census(self) -> _Census:
        source = self._source
        cube = part_shape(self.shape, [1] * len(self.shape), source.part_pixels)
        sides = zip(cube, source.chunk, self.shape, strict=True)
        is_copied = math.prod(min(n + c - 1, whole) / n for n, c, whole in sides) > _MOST_WASTE
        grid = Grid.over(self.shape, part_shape(self.shape, source.chunk, source.part_pixels))
        parts = source.each("reading", partial(_counted, source, is_copied), grid.blocks())
        count, boxes, values, dtypes = 0, [], set(), set()
        for part in parts:
            dtypes.add(part["first"].dtype)
            if part["count"][0]:
                count += int(part["count"][0])
                boxes.append(np.array(part["box"]))
                values |= {*map(tuple, part["first"].tolist())}
        low, high = (np.min(boxes, 0)[0], np.max(boxes, 0)[1]) if count else ([0] * 3, [1] * 3)
        box = tuple(slice(int(low[i]), int(high[i])) for i in range(len(self.shape)))
        corner = source.image((slice(0, 1),) * len(self.shape))
        corner = replace(corner, values=corner.values.astype(np.result_type(*dtypes)), valid=None)
        return _Census(grid, parts, corner, box, count, len(values) < 2, is_copied)

    def _stored(self, prefix: str, shape: Sequence[int], grid: Grid, window: Window) -> Image:
        """Return a window of what the census kept."""
        parts, corner = self._census.parts, self.corner
        deep = (*shape, self.channels), corner.values.dtype, grid.framed(after=[self.channels])
        values = mosaic(*deep, parts, f"{prefix}values")[*window, :]
        valid = mosaic(shape, bool, grid, parts, f"{prefix}valid", True)[window]
        layers: dict[str, Any] = {"valid": None if valid.all() else valid}
        for name, like in corner.layers.items():
            after = like.shape[len(shape) :]
            own = (*shape, *after), like.dtype, grid.framed(after=after)
            layers[name] = mosaic(*own, parts, prefix + name)[*window, *[slice(None)] * len(after)]
        return replace(corner, values=values, **layers)

    def _crops(self, windows: Sequence[Window], run: Window) -> Arrays:
        return _of_blocks([_arrays(self.crop(window)) for window in windows[run[0]]])

    def _blocks(
        self, work: Callable[[Image, Window], Arrays], blocks: Grid, part: Window
    ) -> Arrays:
        image = self.crop(part)
        crops = ((tiles.crop(image, tiles.within(b, part)), b) for b in blocks.blocks(part))
        return _of_blocks([work(*each) for each in crops])

    def _strided(self, stride: int) -> Array:
        windows = self._census.grid.blocks()
        parts = self._source.each(f"sampling {stride}", partial(self._every, stride), windows)
        return np.concatenate([np.array(part["pixels"]) for part in parts])

    def _every(self, stride: int, part: Window) -> Arrays:
        """The valid pixels whose place in the whole, in C order, is a multiple of the stride."""
        image = self.crop(part)
        rows = (*np.ix_(*(np.arange(at.start, at.stop) for at in part[:-1])), part[-1].start)
        first = -np.ravel_multi_index(rows, self.shape).ravel() % stride
        width, found = image.shape[-1], []
        for start in range(0, width, stride):
            places = (np.arange(len(first)) * width + first + start)[first + start < width]
            places = places if image.valid is None else places[image.valid.ravel()[places]]
            found.append(image.values.reshape(-1, image.channels)[places])
        return {"pixels": np.concatenate(found)}


def valid_pixels(image: Image | LargeImage) -> int:
    if isinstance(image, LargeImage):
        return image.count
    return math.prod(image.shape) if image.valid is None else int(np.count_nonzero(image.valid))


def extent(image: Image | LargeImage) -> tuple[Window, int]:
    """Return the least box that holds every valid pixel, and their number."""
    return image.box if isinstance(image, LargeImage) else tiles.bounds(image), valid_pixels(image)


def crop(image: Image | LargeImage, window: Window) -> Image:
    return image.crop(window) if isinstance(image, LargeImage) else tiles.crop(image, window)


def crops(image: Image | LargeImage, windows: Sequence[Window]) -> list[Image]:
    if isinstance(image, LargeImage):
        return image.crops(windows)
    return [tiles.crop(image, window) for window in windows]


def layers_of(image: Image | LargeImage) -> dict[str, Array]:
    """Return those of the first pixel, which tell what kinds an image has."""
    return (image.corner if isinstance(image, LargeImage) else image).layers


def glance_steps(shape: Sequence[int]) -> list[int]:
    return [-(-size // GLANCE_SIDE) for size in shape]


def _counted(source: PartSource, copies: bool, part: Window) -> Arrays:
    """`first` has one valid pixel, and another if any differs from that."""
    image = source.image(part).finite()
    pixels = image.values.reshape(-1, image.channels)
    valid = np.broadcast_to(True, len(pixels)) if image.valid is None else image.valid.ravel()
    first = 0 if image.valid is None else int(valid.argmax())
    differs = (pixels != pixels[first]).any(-1) & valid
    box = [
        (at.start + p.start, at.stop + p.start)
        for at, p in zip(tiles.bounds(image), part, strict=True)
    ]
    found = {
        "count": np.array([len(pixels) if image.valid is None else np.count_nonzero(valid)]),
        "box": np.transpose(box),
        "first": pixels[[first, int(differs.argmax()) if differs.any() else first]],
    }
    if len(part) == 3:
        steps = zip(part, glance_steps(source.shape), strict=True)
        thinned = tiles.crop(image, tuple(slice(-at.start % n, None, n) for at, n in steps))
        found |= {f"glance {name}": array for name, array in _arrays(thinned).items()}
    return found | (_arrays(image) if copies else {})


def _arrays(image: Image) -> dict[str, Array]:
    return {"values": image.values} | image.layers


def _of_blocks(results: Sequence[Arrays]) -> Arrays:
    return {f"{n} {name}": array for n, each in enumerate(results) for name, array in each.items()}


def _of_block(part: Arrays, number: int) -> Arrays:
    """As copies, since each mapped array holds a file open."""
    own = (key for key in part if key.startswith(f"{number} "))
    return {key.partition(" ")[2]: np.array(part[key], order="C") for key in own}


def _by_block(parts: Sequence[Arrays], counts: Sequence[int]) -> list[Arrays]:
    return [
        _of_block(part, n) for part, count in zip(parts, counts, strict=True) for n in range(count)
    ]
