"""Read an image and its stored label files together, a few rows or slices at a time."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import about, plain_errors
from plic_cli.formats.layers.masks import turn_onto
from plic_cli.formats.layers.regridding import Turn
from plic_cli.formats.opening import label_frames
from plic_cli.formats.output.pieces import Windowed
from plic_cli.formats.raster import WHOLE
from plic_cli.formats.scan import Frame
from plic_cli.formats.values import in_c_order
from plic_cli.types import Array, Image, Window

WORTH_UNPACKING = 1 << 27
"""Bytes. A larger compressed stream is unpacked to the disk, where parts of it can be read."""


class SlabReader:
    """Reads an image with its label files.

    Arrays have the axes (z, y, x) or (y, x) whatever the frame has, so that a slab is one stretch
    of the file.
    """

    def __init__(self, frame: Frame, files: Sequence[Path], scratch: Path) -> None:
        self.order = frame.zyx_order
        """The frame's axes, in the order that they have here."""
        self.shape = tuple(frame.shape[i] for i in self.order)
        self.spacing = frame.spacing and tuple(frame.spacing[i] for i in self.order)
        self.channels: tuple[int, ...] = ()
        """The file's numbers for the channels, once something has been read."""
        self._used = [np.zeros(size, bool) for size in self.shape]
        """For each axis, the indices at which a valid pixel has been read."""
        self._frame = seekable(frame, scratch)
        self.count = len(files)
        self._files = []
        for path in files:
            with about(path.name), plain_errors():
                own, *later = label_frames(path)
            if later:
                raise ImageError(f"{path.name} has several frames")
            self._files.append(
                (path.name, seekable(own, scratch), turn_onto(own, frame, path.name))
            )
        self._last: tuple[slice, list[Array]] | None = None

    def read(self, rows: slice) -> list[Array]:
        """The values, and then each file's labels. All are 0 where the image has no value."""
        if self._last is None or self._last[0] != rows:
            self._last = None  # frees the old slab first
            axis = self.order[0]
            values, valid, channels = self._frame.decode(_along(axis, rows, len(self.shape)))
            self.channels = channels or ()
            valid = Image(values, valid).finite().valid
            arrays = [values, *(self._labels(*file, rows)[..., None] for file in self._files)]
            if valid is not None:
                arrays = [np.where(valid[..., None], array, 0) for array in arrays]
            self._note(rows, None if valid is None else valid.transpose(self.order))
            turned = [in_c_order(array.transpose(*self.order, -1)) for array in arrays]
            self._last = rows, [turned[0], *(array[..., 0] for array in turned[1:])]
        return self._last[1]

    @property
    def bounds(self) -> Array:
        """The first and last index of a valid pixel along each axis, in what was read so far."""
        return np.array(
            [(used.argmax(), len(used) - 1 - used[::-1].argmax()) for used in self._used]
        )

    def as_framed(self, array: Windowed) -> Windowed:
        """An array of this shape, with its axes as the frame has them."""
        return _Transposed(array, tuple(np.argsort(self.order).tolist()))

    def _note(self, rows: slice, valid: Array | None) -> None:
        axes = range(len(self.shape))
        for axis, used in zip(axes, [self._used[0][rows], *self._used[1:]], strict=True):
            used |= True if valid is None else valid.any(tuple(i for i in axes if i != axis))

    def _labels(self, name: str, own: Frame, turn: Turn, rows: slice) -> Array:
        with about(name):
            values, valid, _ = turn(own.decode, _along(self.order[0], rows, len(self.shape)))
        return values[..., 0] if valid is None else np.where(valid, values[..., 0], 0)


def held_bytes(frame: Frame) -> int:
    """What reading any part of a frame keeps in memory."""
    raster = frame.raster
    if raster.unpacked and _size(frame) > WORTH_UNPACKING:
        return 0
    sides = [1 if i in raster.lazy_axes else n for i, n in enumerate(raster.shape)]
    return math.prod(sides) * raster.itemsize


def seekable(frame: Frame, scratch: Path) -> Frame:
    """The frame, unpacked into this folder if it is one large compressed stream."""
    if not frame.raster.unpacked or _size(frame) <= WORTH_UNPACKING:
        return frame
    with plain_errors(frame.raster.format):
        return replace(frame, raster=frame.raster.unpacked(scratch / os.urandom(8).hex()))


def _size(frame: Frame) -> int:
    return math.prod(frame.raster.shape) * frame.raster.itemsize


def _along(axis: int, rows: slice, ndim: int) -> Window:
    return tuple(rows if i == axis else WHOLE for i in range(ndim))


@dataclass(frozen=True)
class _Transposed:
    array: Windowed
    order: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[i] for i in self.order)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def __getitem__(self, window: Window) -> Array:
        return self.array[tuple(window[i] for i in np.argsort(self.order))].transpose(self.order)
