"""Lay a mask over a scan's frames, or say why it does not fit."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import about
from plic_cli.formats.raster import WHOLE, Key, Placement
from plic_cli.formats.scan import Frame
from plic_cli.types import Array

OFF_GRID = 0.25
"""How far, in pixels, corners may lie apart: above rounding, and below a half-pixel slip."""

Turn = tuple[list[int], tuple[int, ...]]
"""The order in which to take a mask's axes, and which of them to flip afterwards."""


def _inside(mask: Frame) -> Array:
    values, valid, _ = mask.decode()
    if mask.raster.lossy and (top := values.max()) > np.iinfo(np.int8).max:
        inside = (values > top / 2).any(-1)  # compression leaves ripples in the black
    else:
        inside = ((values != 0) & (values == values)).any(-1)
    if valid is not None and mask.raster.format == "PNG" and not inside.any():
        return valid  # painted in black on a clear layer
    return np.asarray(inside if valid is None else inside & valid)


def fit_mask(
    masks: Sequence[Frame],
    frames: Sequence[Frame],
    name: str,
    read: Callable[[Frame], Array] = _inside,
) -> list[Callable[[], Array]]:
    """For each frame, a function that gives its mask. There is one mask, or one per time point."""

    @lru_cache(maxsize=1)
    def inside(mask: Frame) -> Array:
        with about(name):
            return read(mask)

    def cut(mask: Frame, turn: Turn, part: Key) -> Array:
        return np.flip(inside(mask).transpose(turn[0]), turn[1])[part]

    # A 3-D mask is fitted to the volume that a slice comes from; a flat one to each slice.
    wholes = [whole_volume(frame) if len(masks[0].shape) == 3 else frame for frame in frames]
    identities = [(id(whole.raster), *whole.corner) for whole in wholes]
    numbers = {identity: number for number, identity in enumerate(dict.fromkeys(identities))}
    if len(masks) not in (1, len(numbers)):
        raise ImageError(f"{name} has {len(masks)} frames, and the image has {len(numbers)}")
    fitted: list[Callable[[], Array]] = []
    for frame, whole, identity in zip(frames, wholes, identities, strict=True):
        mask = masks[numbers[identity] % len(masks)]
        part = tuple(frame.key[axis] for axis in whole.spatial)
        fitted.append(partial(cut, mask, turn_onto(mask, whole, name), part))
    return fitted


def lay_over(values: Array, frame: Frame, image: Frame, name: str) -> Array:
    """Turn a frame's (*spatial, channels) values onto another image's grid."""
    order, flipped = turn_onto(frame, image, name)
    return np.flip(values.transpose(*order, -1), flipped)


def whole_volume(frame: Frame) -> Frame:
    """The volume that a slice comes from, or else the frame itself."""
    raster = frame.raster
    deep = [axis == "Z" and size > 1 for axis, size in zip(raster.axes, raster.shape, strict=True)]
    return Frame(raster, tuple(WHOLE if d else at for d, at in zip(deep, frame.key, strict=True)))


def turn_onto(mask: Frame, image: Frame, name: str) -> Turn:
    """Coordinates decide where both have them; otherwise the shape must fit."""
    ours, theirs = mask.placement, image.placement
    is_slice = len(whole_volume(image).shape) > len(image.shape)
    if ours and theirs and not is_slice and sorted(mask.shape) == sorted(image.shape):
        turn = _turn_in_space(ours, mask.shape, theirs, image.shape)
        if turn is not None:
            return turn
        if mask.shape == image.shape or mask.axes != image.axes:
            raise ImageError(f"{name} lies at {_place(ours)}, and the image at {_place(theirs)}")
    as_stored = list(range(len(mask.shape)))
    by_letter = [mask.axes.find(axis) for axis in image.axes]
    # NIfTI's order is always x, y, z. Other files may hold a NIfTI's array as it was loaded.
    orders = (by_letter, as_stored) if mask.raster.format == "NIfTI" else (as_stored, by_letter)
    for order in orders:
        if sorted(order) == as_stored and tuple(mask.shape[i] for i in order) == image.shape:
            return order, ()
    raise ImageError(f"{name} is {_size(mask)}, and the image is {_size(image)}")


def _turn_in_space(
    mask: Placement, mask_shape: tuple[int, ...], image: Placement, shape: tuple[int, ...]
) -> Turn | None:
    """Converters flip and swap axes freely, and the same grid is still the same."""
    systems = {mask.system, image.system}
    if len(systems) > 1 and ("map" not in systems or "patient" in systems):
        return None
    along = image.steps @ np.linalg.pinv(mask.steps)
    order = np.abs(along).argmax(1).tolist()
    if len(set(order)) < len(order) or tuple(mask_shape[i] for i in order) != shape:
        return None
    flipped = along[range(len(order)), order] < 0
    last = np.array(shape) - 1
    corners = np.array(list(product((0, 1), repeat=len(shape)))) * last
    in_mask = mask.origin + np.where(flipped, last - corners, corners) @ mask.steps[order]
    apart = np.linalg.norm(in_mask - image.origin - corners @ image.steps, axis=1).max()
    if apart > OFF_GRID * np.linalg.norm(image.steps, axis=1).min():
        return None
    return order, tuple(np.flatnonzero(flipped).tolist())


def _size(frame: Frame) -> str:
    return f"{'x'.join(map(str, frame.shape))} ({frame.axes})"


def _place(placement: Placement) -> str:
    def point(numbers: Array, digits: int) -> str:
        shown = numbers if placement.system == "patient" else numbers[:2]
        return "(" + ", ".join(f"{round(number, 9) + 0:.{digits}g}" for number in shown) + ")"

    steps = " ".join(point(step, 4) for step in placement.steps)
    return f"{point(placement.origin, 8)} with steps {steps} in {placement.system} coordinates"
