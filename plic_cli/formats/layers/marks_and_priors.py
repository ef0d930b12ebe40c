"""Lay a person's marks, or an atlas, over a scan's frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.drawings import draw, find_drawing
from plic_cli.formats.faults import about, plain_errors
from plic_cli.formats.layers.masks import AlignedMask, align_drawing, align_mask, whole_volume
from plic_cli.formats.opening import label_frames
from plic_cli.formats.raster import shape_of
from plic_cli.formats.read_options import ReadOptions
from plic_cli.formats.scan import Frame, Scan
from plic_cli.steering import as_marks, as_priors, check_class_count
from plic_cli.types import Array, Window

MARK_BYTES, PRIOR_BYTES = 4, 8
"""The memory for each pixel and plane, which is held both as decoded and as aligned."""
FIRST_ONLY = "the marks have no time axis, and were taken for the first time point"


def with_marks(scan: Scan, path: Path, names: Sequence[str] = ()) -> Scan:
    """The scan with its marks. A drawing's class names are numbered by their place in `names`."""
    name, frames = f"the marks {path.name}", scan.frames
    volumes = [(id(volume.raster), *volume.corner) for volume in map(whole_volume, frames)]
    with about(name), plain_errors():
        stored = [] if (drawing := find_drawing(path)) else label_frames(path)
        if any(frame.raster.lossy for frame in stored):
            raise ImageError("lossy compression has changed its numbers; save it as PNG or TIFF")
        if stored and len(stored[0].shape) < len(whole_volume(frames[0]).shape):
            raise ImageError("it is one plane, and the image a volume; save all its slices")
    if drawing:
        aligned = align_drawing(lambda frame: as_marks(draw(drawing, frame, names)), frames, name)
    else:
        aligned = align_mask(stored, frames, name, _marks)
    # Things move, so marks without a time axis apply only to the first time point.
    serves_one = len(stored) < len(set(volumes)) > 1
    laid = []
    for frame, own, volume in zip(frames, aligned, volumes, strict=True):
        marks = partial(_unmarked, frame) if serves_one and volume != volumes[0] else own
        notes = *frame.notes, own.note, FIRST_ONLY * serves_one
        laid.append(replace(_with(frame, [own], MARK_BYTES), marks=marks, notes=notes))
    return Scan(laid)


def with_priors(scan: Scan, path: Path) -> Scan:
    """The scan with its priors: the file's channels, time points or, for a 2-D image, slices."""
    name, is_flat = f"the priors {path.name}", len(whole_volume(scan.frames[0]).shape) == 2
    with about(name), plain_errors():
        stored = label_frames(path, ReadOptions(slices=is_flat))
        planes = [(frame, c) for frame in stored for c in range(frame.channel_count)]
        check_class_count(len(planes))
    aligned = [align_mask([frame], scan.frames, name, partial(_prior, c)) for frame, c in planes]
    return Scan(
        [
            replace(_with(frame, own, PRIOR_BYTES), priors=partial(_stacked, own))
            for frame, *own in zip(scan.frames, *aligned, strict=True)
        ]
    )


def _with(frame: Frame, layers: Sequence[AlignedMask], each: int) -> Frame:
    """The frame, with the memory that these layers take."""
    held = frame.mask_bytes + sum(layer.held_bytes for layer in layers)
    return replace(frame, mask_bytes=held, layer_bytes=each * len(layers))


def _unmarked(frame: Frame, window: Window | None) -> Array:
    return np.broadcast_to(np.uint16(0), shape_of(window, frame.shape) if window else frame.shape)


def _marks(frame: Frame, window: Window | None) -> Array:
    values, valid, _ = frame.decode(window)
    if (values[..., 1:] != values[..., :1]).any():
        raise ImageError("it holds colours; save it with one number for each class")
    return as_marks(values[..., 0] if valid is None else np.where(valid, values[..., 0], 0))


def _prior(channel: int, frame: Frame, window: Window | None) -> Array:
    values, valid, _ = frame.decode(window)
    if values.shape[-1] < frame.channel_count:
        raise ImageError("one of its planes is stored as opacity, or has no data")
    return as_priors(values[..., channel] if valid is None else values[..., channel] * valid)


def _stacked(planes: Sequence[Callable[[Window | None], Array]], window: Window | None) -> Array:
    return np.stack([plane(window) for plane in planes], axis=-1)
