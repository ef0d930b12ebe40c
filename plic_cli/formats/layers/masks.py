"""Lay a mask over a scan's frames."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import about
from plic_cli.formats.layers.regridding import Read, Regridding, Resampling, Turn, regridding, turn
from plic_cli.formats.memory import PROCESS_BYTES
from plic_cli.formats.raster import SAMPLED_VALUES, WHOLE, Pixels, shape_of
from plic_cli.formats.scan import Frame
from plic_cli.types import Array, Window

DRAWING_BYTES = 5
"""The memory of a drawing for each pixel: its shape's number, and whether it has one."""


@dataclass(frozen=True)
class AlignedMask:
    """A mask on the grid of one frame."""

    read: Read
    regridding: Regridding
    frame: Frame
    grid: Frame
    """What the mask was aligned to: the frame, its volume, or one of its planes."""
    held_bytes: int
    """The memory to decode or draw the mask, if that has to be done whole."""
    note: str = ""

    def __call__(self, window: Window | None = None) -> Array:
        """The whole, or a window. Where the mask does not reach, it is 0."""
        frame, window = self.frame, window or (WHOLE,) * len(self.frame.shape)
        parts = {i: slice(at, at + 1) for i, at in enumerate(frame.key) if isinstance(at, int)}
        parts |= dict(zip(frame.spatial, window, strict=True))
        values, valid, _ = self.regridding(self.read, tuple(parts[i] for i in self.grid.spatial))
        found = values[..., 0] if valid is None else values[..., 0] * valid
        sizes = dict(zip(self.grid.spatial, found.shape, strict=True))
        found = found.reshape([sizes.get(i, 1) for i in frame.spatial])
        return np.broadcast_to(found, shape_of(window, frame.shape))


def align_mask(
    masks: Sequence[Frame],
    frames: Sequence[Frame],
    name: str,
    read: Callable[[Frame, Window | None], Array] | None = None,
) -> list[AlignedMask]:
    """For each frame, its mask. There is one mask, or one per time point.

    `read` gives the values of a mask or its window, in place of whether they are non-zero.
    """

    @lru_cache(maxsize=1)
    def whole(mask: Frame) -> Array:
        return (read or _inside)(mask, None)

    def part(mask: Frame, window: Window) -> Pixels:
        with about(name):
            found = (
                (read or _inside)(mask, window) if _goes_by_windows(mask) else whole(mask)[window]
            )
        return Pixels(found[..., None])

    # A 3-D mask is aligned to the volume that a slice comes from, and a flat one to each slice.
    grids = [whole_volume(f) if len(masks[0].shape) == 3 else _plane(f) for f in frames]
    identities = [(id(grid.raster), *grid.corner) for grid in grids]
    numbers = {identity: number for number, identity in enumerate(dict.fromkeys(identities))}
    if len(masks) not in (1, len(numbers)):
        raise ImageError(f"{name} has {len(masks)} frames, and the image has {len(numbers)}")
    aligned = []
    for frame, grid, identity in zip(frames, grids, identities, strict=True):
        mask = masks[numbers[identity] % len(masks)]
        fit = _fit(mask, grid, name)
        # A cropped or coarser mask is normal. One that has the image's shape and still needs
        # resampling may have wrong coordinates, so it gets a note.
        is_astray = isinstance(fit, Resampling) and sorted(mask.shape) == sorted(grid.shape)
        note = f"{name} has the image's shape but lies elsewhere, and was resampled" * is_astray
        held = 0 if _goes_by_windows(mask) else mask.memory - PROCESS_BYTES
        aligned.append(AlignedMask(partial(part, mask), fit, frame, grid, held, note))
    return aligned


def align_drawing(
    draw: Callable[[Frame], Array], frames: Sequence[Frame], name: str
) -> list[AlignedMask]:
    """As `align_mask`, for a drawing. It is drawn once for all slices of a volume."""
    volumes = {frame.raster: whole_volume(frame) for frame in frames}
    drawn = lru_cache(maxsize=1)(draw)

    def part(frame: Frame, window: Window) -> Pixels:
        volume = volumes[frame.raster]
        with about(name):
            own = drawn(volume)[tuple(frame.key[axis] for axis in volume.spatial)]
        return Pixels(own[window][..., None])

    as_it_is = (Turn(list(range(len(frame.shape))), (), frame.shape) for frame in frames)
    held = DRAWING_BYTES * max(math.prod(volume.shape) for volume in volumes.values())
    return [
        AlignedMask(partial(part, f), same, f, f, held)
        for f, same in zip(frames, as_it_is, strict=True)
    ]


def lay_over(values: Array, frame: Frame, image: Frame, name: str) -> Array:
    """Turn a frame's (*spatial, channels) values onto the same grid as another image has it."""
    return turn_onto(frame, image, name).apply(values)


def turn_onto(frame: Frame, image: Frame, name: str) -> Turn:
    """How to turn a frame onto an image's grid. For a slice, only the shape has to match."""
    return turn(frame, image, name, by_place=not _is_slice(image))


def whole_volume(frame: Frame) -> Frame:
    """The volume that a slice comes from, or else the frame itself."""
    raster = frame.raster
    deep = [axis == "Z" and size > 1 for axis, size in zip(raster.axes, raster.shape, strict=True)]
    return Frame(raster, tuple(WHOLE if d else at for d, at in zip(deep, frame.key, strict=True)))


def _goes_by_windows(mask: Frame) -> bool:
    return mask.gives_windows and math.prod(mask.shape) > SAMPLED_VALUES


def _plane(frame: Frame) -> Frame:
    """The first slice of a volume, or else the frame itself."""
    if len(frame.shape) == 2:
        return frame
    axes = zip(frame.raster.axes, frame.key, strict=True)
    return Frame(frame.raster, tuple(0 if axis == "Z" else at for axis, at in axes))


def _is_slice(frame: Frame) -> bool:
    return len(whole_volume(frame).shape) > len(frame.shape)


def _fit(mask: Frame, grid: Frame, name: str) -> Regridding:
    """How a mask comes onto a grid. A plane that masks every slice need not lie where they do."""
    if _is_slice(grid):
        for by_place in (True, False):
            with suppress(ImageError):
                return turn(mask, grid, name, by_place)
    return regridding(mask, grid, name)


def _inside(mask: Frame, window: Window | None = None) -> Array:
    values, valid, _ = mask.decode(window)
    if mask.raster.lossy and (top := 255 if window else values.max()) > np.iinfo(np.int8).max:
        inside = (values > top / 2).any(-1)  # compression leaves ripples in the black
    else:
        inside = ((values != 0) & (values == values)).any(-1)
    if valid is not None and mask.raster.format == "PNG" and not inside.any():
        return valid  # painted in black on a clear layer
    return np.asarray(inside if valid is None else inside & valid)
