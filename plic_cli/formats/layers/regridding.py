"""Bring one frame's pixels onto another's grid, or say why they do not fit."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.raster import Pixels, Placement, ranges_of, shape_of
from plic_cli.formats.scan import Frame
from plic_cli.model.grid import Grid
from plic_cli.types import Array, Window

OFF_GRID = 0.25
"""How far, in pixels, corners may lie apart: above rounding, and below a half-pixel slip."""
PIECE_SIDES = {2: (512, 512), 3: (32, 128, 128)}
"""Resampling holds an index for each pixel of such a piece."""
PROBES = 33
"""How many points are tried along each axis, to see whether two grids overlap."""

Read = Callable[[Window], Pixels]
"""Gives values of shape (*spatial, channels), and validity of the spatial shape."""
Locate = Callable[[list[Array]], list[Array]]
"""From indices along each axis of one grid to the fractional ones in another. They broadcast."""


class Regridding(Protocol):
    def __call__(self, read: Read, window: Window) -> Pixels:
        """A window of the other grid. Where the pixels do not reach, it is invalid."""


@dataclass(frozen=True)
class Turn:
    """Regridding between two storings of the same grid, by swapping and flipping axes."""

    order: list[int]
    """The order in which to take the axes."""
    flipped: tuple[int, ...]
    """Which of them to flip afterwards."""
    shape: tuple[int, ...]

    def apply(self, array: Array) -> Array:
        """Axes after the spatial ones stay."""
        return np.flip(
            array.transpose(*self.order, *range(len(self.order), array.ndim)), self.flipped
        )

    def __call__(self, read: Read, window: Window) -> Pixels:
        parts = [
            slice(size - at.stop, size - at.start)
            if i in self.flipped
            else slice(at.start, at.stop)
            for i, (at, size) in enumerate(
                zip(ranges_of(window, self.shape), self.shape, strict=True)
            )
        ]
        return read(tuple(parts[i] for i in np.argsort(self.order))).map(self.apply)


@dataclass(frozen=True)
class Resampling:
    """Regridding by nearest neighbour, so that no new label values arise at borders."""

    locate: Locate
    source: tuple[int, ...]
    shape: tuple[int, ...]

    def __call__(self, read: Read, window: Window) -> Pixels:
        ranges, shape = ranges_of(window, self.shape), shape_of(window, self.shape)
        result = None
        for piece in Grid.over(shape, PIECE_SIDES[len(shape)]).blocks():
            part = self._piece(read, [np.array(r[at]) for r, at in zip(ranges, piece, strict=True)])
            if result is None:
                values = np.empty((*shape, part.values.shape[-1]), part.values.dtype)
                result = Pixels(values, np.empty(shape, bool), part.channels)
            dtype = np.promote_types(result.values.dtype, part.values.dtype)
            result = result._replace(values=result.values.astype(dtype, copy=False))
            assert result.valid is not None
            result.values[piece], result.valid[piece] = part.values, part.valid
        assert result
        return result

    def overlaps(self) -> bool:
        """Whether the target grid's bounding box, in the source's indices, meets the source."""
        probes = [np.linspace(0, size - 1, PROBES) for size in self.shape]
        places = zip(self.locate(list(np.ix_(*probes))), self.source, strict=True)
        return all((at >= -0.5).any() and (at < size - 0.5).any() for at, size in places)

    def _piece(self, read: Read, indices: list[Array]) -> Pixels:
        nearest, inside, box = [], np.array(True), []
        for place, size in zip(self.locate(list(np.ix_(*indices))), self.source, strict=True):
            # The nudge keeps rounding from deciding pixels that lie exactly between two.
            index = np.floor(np.nan_to_num(place, nan=-1).clip(-1, size) + 0.500001).astype(int)
            inside = inside & (index >= 0) & (index < size)
            index = index.clip(0, size - 1)
            box.append(slice(int(index.min()), int(index.max()) + 1))
            nearest.append(index - box[-1].start)
        return read(tuple(box)).map(lambda array: array[*nearest]).within(inside)


def regridding(frame: Frame, onto: Frame, name: str) -> Regridding:
    """How a frame comes onto another's grid: by coordinates if both have them, or else by shape."""
    ours, theirs = frame.placement, onto.placement
    if ours is None or theirs is None or not _are_comparable(ours, theirs):
        return turn(frame, onto, name)
    if _share_system(ours, theirs):
        if same := _turn_in_space(ours, frame.shape, theirs, onto.shape):
            return same
        locate = _through_space(ours, theirs)
    else:
        from plic_cli.formats.gis.reprojection import through_projections

        locate = through_projections(ours, theirs)
    resampling = Resampling(locate, frame.shape, onto.shape)
    if not resampling.overlaps():
        raise _apart(name, ours, theirs)
    return resampling


def turn(frame: Frame, onto: Frame, name: str, by_place: bool = True) -> Turn:
    """As `regridding`, but raises ImageError where resampling would be needed."""
    ours, theirs = frame.placement, onto.placement
    if ours and theirs and by_place and sorted(frame.shape) == sorted(onto.shape):
        if _share_system(ours, theirs) and (
            same := _turn_in_space(ours, frame.shape, theirs, onto.shape)
        ):
            return same
        if frame.shape == onto.shape or frame.axes != onto.axes:
            raise _apart(name, ours, theirs)
    as_stored = list(range(len(frame.shape)))
    by_letter = [frame.axes.find(axis) for axis in onto.axes]
    # NIfTI's order is always x, y, z. Other files may hold a NIfTI's array as it was loaded.
    orders = (by_letter, as_stored) if frame.axes.startswith("X") else (as_stored, by_letter)
    for order in orders:
        if sorted(order) == as_stored and tuple(frame.shape[i] for i in order) == onto.shape:
            return Turn(order, (), onto.shape)
    raise ImageError(f"{name} is {_size(frame)}, and the image is {_size(onto)}")


def _are_comparable(ours: Placement, theirs: Placement) -> bool:
    return (ours.system == "patient") == (theirs.system == "patient")


def _share_system(ours: Placement, theirs: Placement) -> bool:
    systems = {ours.system, theirs.system}
    return len(systems) == 1 or ("map" in systems and "patient" not in systems)


def _through_space(ours: Placement, theirs: Placement) -> Locate:
    """Map indices within one coordinate system. A plane is extended along its normal."""
    inverse = np.linalg.pinv(ours.steps)
    rows = zip(
        (theirs.steps @ inverse).T.round(9), (theirs.origin - ours.origin) @ inverse, strict=True
    )
    lines = list(rows)

    def locate(indices: list[Array]) -> list[Array]:
        zero = np.zeros([1] * len(indices))
        return [
            sum((gain * at for gain, at in zip(gains, indices, strict=True) if gain), zero + start)
            for gains, start in lines
        ]

    return locate


def _turn_in_space(
    ours: Placement, our_shape: tuple[int, ...], theirs: Placement, shape: tuple[int, ...]
) -> Turn | None:
    """The swap and flip that make two grids coincide, if any does. Converters often apply one."""
    along = theirs.steps @ np.linalg.pinv(ours.steps)
    order = np.abs(along).argmax(1).tolist()
    if sorted(order) != list(range(len(our_shape))) or tuple(our_shape[i] for i in order) != shape:
        return None
    flipped = along[range(len(order)), order] < 0
    last = np.array(shape) - 1
    corners = np.array(list(product((0, 1), repeat=len(shape)))) * last
    in_ours = ours.origin + np.where(flipped, last - corners, corners) @ ours.steps[order]
    apart = np.linalg.norm(in_ours - theirs.origin - corners @ theirs.steps, axis=1).max()
    if apart > OFF_GRID * np.linalg.norm(theirs.steps, axis=1).min():
        return None
    return Turn(order, tuple(np.flatnonzero(flipped).tolist()), shape)


def _size(frame: Frame) -> str:
    return f"{'x'.join(map(str, frame.shape))} ({frame.axes})"


def _apart(name: str, ours: Placement, theirs: Placement) -> ImageError:
    return ImageError(f"{name} lies at {_place(ours)}, and the image at {_place(theirs)}")


def _place(placement: Placement) -> str:
    def point(numbers: Array, digits: int) -> str:
        shown = numbers if placement.system == "patient" else numbers[:2]
        return "(" + ", ".join(f"{round(number, 9) + 0:.{digits}g}" for number in shown) + ")"

    steps = " ".join(point(step, 4) for step in placement.steps)
    system = "its own" if "[" in placement.system else placement.system  # WKT runs to a page
    return f"{point(placement.origin, 8)} with steps {steps} in {system} coordinates"
