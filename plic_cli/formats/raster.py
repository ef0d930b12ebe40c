"""What each format's reader delivers: a described array that is not yet decoded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plic_cli.types import Array

Key = tuple[int | slice, ...]
"""An index, a range or WHOLE for each axis."""
WHOLE = slice(None)
TiffTag = tuple[int, int, int, Any, bool]
LPS_TO_RAS = np.array([-1, -1, 1])
SQUARE = 1e-4
"""Axes whose cosine is below this are at right angles, as NIfTI's qform and ITK need them."""
SAMPLED_VALUES = 1 << 24
"""In a raster with more values, only a sample decides questions such as what is alpha."""


class Pixels(NamedTuple):
    """Decoded values, with their axes in the file's order."""

    values: Array
    valid: Array | None = None
    """As many axes as the values; it may have length 1 along the channels."""
    channels: tuple[int, ...] | None = None
    """The file's numbers for the channels, where they are not 1, 2, 3 and so on."""

    def map(self, view: Callable[[Array], Array]) -> "Pixels":
        """Cut or turn the values and their validity alike."""
        valid = None if self.valid is None else view(self.valid)
        return Pixels(view(self.values), valid, self.channels)

    def within(self, valid: Array) -> "Pixels":
        """Exclude further pixels."""
        return self._replace(valid=valid if self.valid is None else self.valid & valid)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where an array lies in the world."""

    origin: Array
    """The centre of the first pixel."""
    steps: Array
    """A row for each axis of the array: how far one index moves in x, y and z."""
    system: str
    """The coordinates: "patient" is RAS in millimetres; "map" is a map of unknown kind; any
    other is a reference system, as "EPSG:<code>" or WKT."""

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """For each axis that moves in space."""
        moves = [bool(step.any()) for step in self.steps]
        lengths = reversed(square_lengths(self.steps[moves][::-1]))
        return tuple(next(lengths) if is_spatial else None for is_spatial in moves)

    @property
    def lengths(self) -> list[float]:
        return [length for length in self.spacing if length]

    @property
    def is_sheared(self) -> bool:
        directions = self.steps / np.linalg.norm(self.steps, axis=1, keepdims=True)
        return not np.allclose(directions @ directions.T, np.eye(len(directions)), atol=SQUARE)


def square_lengths(steps: Array) -> list[float]:
    """Each step's length at right angles to those before it.

    Their product is a voxel's true volume, on a sheared grid too.
    """
    return [abs(float(length)) for length in np.linalg.qr(steps.T).R.diagonal()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Raster:
    """One array of a file. A file has several when it holds several scenes."""

    format: str
    name: str = ""
    """Its path within the file, such as a plate's well and field."""
    axes: str
    """A letter for each axis: P for stage position, T for time, Z, Y, X, and C for channels."""
    shape: tuple[int, ...]
    itemsize: int
    decode: Callable[[Key], Pixels]
    """Decodes part of the array. The key is WHOLE along every axis that is not lazy."""
    lazy_axes: tuple[int, ...] = ()
    chunk: tuple[int, ...] | None = None
    """The shape of the pieces that are decoded whole. None is 1 along each lazy axis."""
    unpacked: "Callable[[Path], Raster] | None" = None
    """For one compressed stream: the same raster with lazy axes, by way of this scratch file."""
    spacing: tuple[float | None, ...] | None = None
    """For each axis."""
    unit: str = ""
    placement: Placement | None = None
    geo_tags: tuple[TiffTag, ...] = ()
    annotated: bool = False
    """Whether GDAL has been asked for its place, mask, no-data and scale."""
    nifti_header: Any = None
    mrc_header: Any = None
    zarr_header: Any = None
    """Zarr's version, and the unit, scale and translation of each axis."""
    channel_names: tuple[str, ...] = ()
    channel_numbers: tuple[int, ...] = ()
    """Where they are not 1, 2, 3 and so on."""
    narrowed: "Callable[[tuple[int, ...], float | None], Raster] | None" = None
    """Opens the raster again with only these channels, and with this stored value as no-data. GDAL
    offers it, so that gaps in the other bands exclude nothing."""
    dicom_planes: Any = None
    """For DICOM: a `Plane` for each time point and slice, or None where one is missing."""
    orientation: int | None = None
    """The EXIF code of a photo that is still to be turned upright."""
    calibrated: bool = False
    remote: bool = False
    lossy: bool = False
    notes: tuple[str, ...] = ()
    holes: tuple[Key, ...] = ()
    """The keys of missing slices."""
    guess: str = ""
    """A note that the axes were guessed. --axes removes it."""
    axes_doubt: str = ""
    """Why the axes cannot be trusted without --axes."""
    volume_doubt: str = ""
    """Why the slices make no regular volume, so that only --slices can read them."""
    _held: list[tuple[Key, Pixels]] = field(default_factory=list, init=False, repr=False)

    @property
    def whole(self) -> Key:
        return (WHOLE,) * len(self.shape)

    def sample(self) -> list[Key]:
        """The whole of a small raster, and pieces from all over a large one."""
        if math.prod(self.shape) <= SAMPLED_VALUES:
            return [self.whole]
        parts = [
            _spread(size, *((256, 6) if axis in "YX" else (1, 3)))
            if i in self.lazy_axes
            else [WHOLE]
            for i, (axis, size) in enumerate(zip(self.axes, self.shape, strict=True))
        ]
        return list(product(*parts))

    def read(self, key: Key) -> Pixels:
        """Decode as little as the format allows.

        If that is more than was asked for, it is held, since the next frame will want the rest.
        """
        coarse = tuple(part if i in self.lazy_axes else WHOLE for i, part in enumerate(key))
        pixels = next((held for at, held in self._held[:] if at == coarse), None)
        if pixels is None:
            pixels = self.decode(coarse)
            if math.prod(shape_of(coarse, self.shape)) > math.prod(shape_of(key, self.shape)):
                self._held[:] = [(coarse, pixels)]
        rest = [WHOLE if i in self.lazy_axes else key[i] for i in kept_axes(coarse)]
        return pixels.map(lambda array: _part(array, rest))


def kept_axes(key: Key) -> list[int]:
    """The axes that are left after indexing."""
    return [i for i, part in enumerate(key) if isinstance(part, slice)]


def ranges_of(key: Key, shape: Sequence[int]) -> list[range]:
    """The indices that a key takes along each axis."""
    parts = zip(key, shape, strict=True)
    return [range(n)[at] if isinstance(at, slice) else range(at, at + 1) for at, n in parts]


def shape_of(key: Key, shape: Sequence[int]) -> tuple[int, ...]:
    """The shape of what a key takes."""
    ranges = ranges_of(key, shape)
    return tuple(len(ranges[i]) for i in kept_axes(key))


def _spread(size: int, length: int, count: int) -> list[slice]:
    starts = np.unique(np.linspace(0, max(size - length, 0), count).astype(int))
    return [slice(start, start + length) for start in starts.tolist()]


def _part(array: Array, key: list[int | slice]) -> Array:
    """Index values or validity. The latter has length 1 along the channels, and is broadcast."""
    parts = zip(key, array.shape, strict=True)
    return array[
        tuple(at if size > 1 else WHOLE if isinstance(at, slice) else 0 for at, size in parts)
    ]


def upright(raster: Raster) -> Raster:
    """Turn a raster without lazy axes as its EXIF orientation, from 1 to 8, asks."""
    orientation = raster.orientation
    if orientation is None or orientation not in range(2, 9):
        return raster
    y, x = raster.axes.index("Y"), raster.axes.index("X")
    flips = ((), (x,), (y, x), (y,))[(orientation - 1) % 4]
    order = list(range(len(raster.axes)))
    if orientation > 4:
        order[y], order[x] = x, y
    return replace(
        raster,
        shape=tuple(raster.shape[i] for i in order),
        spacing=raster.spacing and tuple(raster.spacing[i] for i in order),
        decode=lambda key: raster.decode(key).map(lambda a: np.flip(a.transpose(order), flips)),
    )
