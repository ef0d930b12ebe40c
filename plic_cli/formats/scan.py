"""An opened source: its frames as images, decoded when they are asked for."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from operator import and_
from typing import Any, overload

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import plain_errors
from plic_cli.formats.memory import memory_needed
from plic_cli.formats.raster import Key, Pixels, Placement, Raster, kept_axes, ranges_of, shape_of
from plic_cli.formats.values import in_c_order
from plic_cli.selection import Selection, within
from plic_cli.types import Array, Image, Window


@dataclass(frozen=True, eq=False)
class Frame:
    """The part of a raster that is one image."""

    raster: Raster
    key: Key
    suffix: str = ""
    position: int = 0
    mask: Callable[[Window | None], Array] | None = None
    edges: Callable[[Window | None], Array] | None = None
    selection: Selection = Selection()  # noqa: RUF009
    notes: tuple[str, ...] = ()
    mask_bytes: int = 0
    """The memory of its masks, if they are decoded whole."""
    marks: Callable[[Window | None], Array] | None = None
    priors: Callable[[Window | None], Array] | None = None
    layer_bytes: int = 0
    """The memory that marks and priors add for each pixel."""

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        """Which of the raster's axes the image has."""
        return tuple(i for i in self._kept if self.raster.axes[i] != "C")

    @property
    def axes(self) -> str:
        return "".join(self.raster.axes[i] for i in self.spatial)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.raster.shape[i] for i in self.spatial)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        if self.raster.spacing is None:
            return None
        steps = [self.raster.spacing[i] for i in self.spatial]
        known = tuple(float(step) for step in steps if step and 0 < step < math.inf)
        return known if len(known) == len(steps) else None

    @property
    def placement(self) -> Placement | None:
        """Where the image lies, with a step for each of its own axes."""
        whole = self.raster.placement
        if whole is None:
            return None
        return Placement(
            whole.origin + self.corner @ whole.steps, whole.steps[list(self.spatial)], whole.system
        )

    @property
    def corner(self) -> Array:
        """The index in the raster of the image's first pixel."""
        return np.array([part if isinstance(part, int) else 0 for part in self.key])

    @property
    def zyx_order(self) -> list[int]:
        """Its axes in the order of slices, rows and columns."""
        return sorted(range(len(self.shape)), key=lambda i: "ZYX".find(self.axes[i]))

    @property
    def dicom_planes(self) -> list[Any]:
        """The frame's DICOM planes in the order of its slices; empty for any other format."""
        planes = self.raster.dicom_planes
        return [] if planes is None else list(np.ravel(planes[self.key[:2]]))

    @property
    def memory(self) -> int:
        """The bytes that a process needs to segment this frame."""
        raster, voxels = self.raster, math.prod(self.shape)
        values = math.prod(raster.shape[i] for i in self._kept)
        held = math.prod(
            n for i, n in enumerate(raster.shape) if i in self._kept or i not in raster.lazy_axes
        )
        decoded = held * raster.itemsize + voxels * self.layer_bytes
        return memory_needed(decoded, voxels, values // max(voxels, 1))

    @property
    def pixel_size(self) -> tuple[float, str]:
        """The area or volume of a pixel, with its unit."""
        if self.spacing is None:
            return 1, "pixels"
        return math.prod(self.spacing), f"{self.raster.unit or 'units'}^{len(self.spacing)}"

    @property
    def channel_count(self) -> int:
        """The number of channels in the file, before alpha or --channels removes any."""
        return math.prod(self.raster.shape[i] for i in self._kept if i not in self.spatial)

    @property
    def gives_windows(self) -> bool:
        """Whether a part can be had without decoding the whole."""
        return all(i in self.raster.lazy_axes for i in self.spatial)

    @property
    def has_parts(self) -> bool:
        """Whether it can be decoded plane by plane, or in smaller pieces."""
        return any(side < size for side, size in zip(self.chunk, self.shape, strict=True))

    @property
    def chunk(self) -> tuple[int, ...]:
        """The shape of the pieces that are decoded whole."""
        raster = self.raster
        sides = raster.chunk or (1,) * len(raster.shape)
        return tuple(sides[i] if i in raster.lazy_axes else raster.shape[i] for i in self.spatial)

    def image(self, window: Window | None = None) -> Image:
        """The whole or a window."""
        return self.as_image(self.decode(window), window)

    def as_image(self, pixels: Pixels, window: Window | None = None) -> Image:
        spacing = self.spacing
        edges = np.array(self.edges(window), order="C") if self.edges else None
        unit = self.raster.unit if spacing else ""
        marks, priors = (layer(window) if layer else None for layer in (self.marks, self.priors))
        calibrated = self.raster.calibrated
        return Image(pixels.values, pixels.valid, spacing, unit, edges, calibrated, marks, priors)

    def decode(self, window: Window | None = None) -> Pixels:
        """Values as (*spatial, channels) in the form that the engine takes, and their validity."""
        ranges = dict(zip(self.spatial, window or (), strict=False))
        key = tuple(ranges.get(i, at) for i, at in enumerate(self.key))
        shape = shape_of(window, self.shape) if window else self.shape
        with plain_errors(self.raster.format):
            pixels = self.raster.read(key)
            values, numbers = self._chosen(self._channels_last(pixels.values), pixels.channels)
            values = _for_engine(values)
        if values.shape[:-1] != shape:
            raise ImageError("--axes takes a channel of opacity or without data for a slice")
        limits = [] if pixels.valid is None else [self._channels_last(pixels.valid).all(-1)]
        if self.mask is not None:
            limits.append(self.mask(window))
        if self.selection.nodata is not None:
            limits.append(self.selection.has_data(values))
        if self.selection.crop:
            limits.append(self._within_crop(key))
        limits = [limit for limit in limits if not limit.all()]
        valid = (
            np.array(np.broadcast_to(reduce(and_, limits), shape), order="C") if limits else None
        )
        return Pixels(values, valid, numbers)

    def _chosen(
        self, values: Array, numbers: tuple[int, ...] | None
    ) -> tuple[Array, tuple[int, ...]]:
        count = values.shape[-1]
        known = (self.raster.channel_numbers, numbers, tuple(range(1, count + 1)))
        numbers = next(each for each in known if each and len(each) == count)
        if not (chosen := tuple(map(int, self.selection.channels))):
            return values, numbers
        for number in sorted(set(chosen) - set(numbers)):
            raise ImageError(f"its channel {number} is one of opacity, or has no data")
        return values[..., [numbers.index(number) for number in chosen]], chosen

    def _within_crop(self, key: Key) -> Array:
        """Which pixels lie within --crop, whose ranges may be those of a slice's volume."""
        raster, axes = self.raster, list(self.spatial)
        volume = [i for i, axis in enumerate(raster.axes) if axis in "ZYX" and raster.shape[i] > 1]
        axes = volume if len(self.selection.crop) == len(volume) else axes
        ranges = ranges_of(key, raster.shape)
        inside = within(
            self.selection.box([raster.shape[i] for i in axes]), [ranges[i] for i in axes]
        )
        return inside.reshape([len(ranges[i]) for i in self.spatial])

    @property
    def _kept(self) -> list[int]:
        return kept_axes(self.key)

    def _channels_last(self, array: Array) -> Array:
        order = np.argsort([i not in self.spatial for i in self._kept], kind="stable")
        array = array.transpose(order)
        return array.reshape(*array.shape[: len(self.spatial)], -1)


def _for_engine(values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise ImageError(f"holds {values.dtype.name} values, which have no order to segment by")
    dtype = {"?": np.uint8, "e": np.float32, "g": np.float64}.get(values.dtype.char)
    values = in_c_order(values) if values.ndim == 4 else values
    # Read-only arrays would make the engine compile every kernel a second time.
    return np.require(values, dtype or values.dtype.newbyteorder("="), ["C", "A", "W"])


class Scan:
    """An opened source: its frames, and their images.

    `channels` and `read_as` describe its first position.
    """

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.frames = tuple(frames)
        self.images: Sequence[Image] = _Images(self.frames)

    @property
    def suffixes(self) -> tuple[str, ...]:
        """What each image adds to the source's name: "", or such as "/s01/t003/z042"."""
        return tuple(frame.suffix for frame in self.frames)

    @property
    def notes(self) -> tuple[str, ...]:
        """What deserves a look, such as missing slices."""
        rasters = dict.fromkeys(frame.raster for frame in self.frames)
        notes = [note for raster in rasters for note in (*raster.notes, raster.guess)]
        notes += [note for frame in self.frames for note in frame.notes]
        return tuple(dict.fromkeys(filter(None, notes)))

    @property
    def read_as(self) -> str:
        """The format, and the file's axes as they were understood: "TIFF ZCYX 10x2x96x128"."""
        raster = self.frames[0].raster
        long = [i for i, size in enumerate(raster.shape) if size > 1]
        axes = "".join(raster.axes[i] for i in long)
        return f"{raster.format} {axes} {'x'.join(str(raster.shape[i]) for i in long)}"

    @property
    def channels(self) -> tuple[int, ...]:
        """The file's number, from 1, for each channel of the images."""
        assert isinstance(self.images, _Images)
        return self.images.channels

    @property
    def one_per_raster(self) -> list[Frame]:
        """One frame of each raster. The others have the same shape, and need the same memory."""
        return list({frame.raster: frame for frame in self.frames}.values())

    def positions(self) -> list["Scan"]:
        """A scan for each stage position. The frames of one have one shape, and share classes."""
        groups = [list(frames) for _, frames in groupby(self.frames, lambda frame: frame.position)]
        return [self] if len(groups) == 1 else [Scan(frames) for frames in groups]


class _Images(Sequence[Image]):
    """Keeps the image last asked for, and no other."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = frames
        self._last: tuple[Frame, Image, tuple[int, ...]] | None = None

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Image]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Image: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Image]: ...
    def __getitem__(self, index: int | slice) -> Image | Sequence[Image]:
        if isinstance(index, slice):
            return _Images(self._frames[index])
        return self._load(self._frames[index])[1]

    @property
    def channels(self) -> tuple[int, ...]:
        if self._last is None and (frame := self._frames[0]).has_parts:
            return frame.decode((slice(0, 1),) * len(frame.shape)).channels or ()
        return (self._last or self._load(self._frames[0]))[2]

    def _load(self, frame: Frame) -> tuple[Frame, Image, tuple[int, ...]]:
        if self._last is None or self._last[0] is not frame:
            self._last = None  # frees the old image before the new one is decoded
            pixels = frame.decode()
            self._last = frame, frame.as_image(pixels), pixels.channels or ()
        return self._last
