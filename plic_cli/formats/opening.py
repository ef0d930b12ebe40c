"""Open a source with its masks, or a label file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.drawings import draw, find_drawing
from plic_cli.formats.faults import about, plain_errors
from plic_cli.formats.files.sources import Source, source_at
from plic_cli.formats.framing import cut_frames
from plic_cli.formats.memory import PROCESS_BYTES, require_memory
from plic_cli.formats.read_options import ReadOptions
from plic_cli.formats.readers import frames_of, rasters_of
from plic_cli.formats.scan import Frame, Scan
from plic_cli.types import Array

if TYPE_CHECKING:
    from plic_cli.formats.layers.masks import AlignedMask

AS_STORED = ReadOptions()


def open_scan(
    source: Source,
    options: ReadOptions = AS_STORED,
    mask: Path | None = None,
    edges: Path | None = None,
) -> Scan:
    """Read a source's headers, and refuse it if it cannot fit in memory.

    Pixels are decoded when `scan.images` is indexed, which can raise ImageError too.
    `mask` is a file, or a folder with one DICOM series; its zeros exclude pixels.
    `edges` is read in the same way, and its other pixels are the images' edges.
    """
    frames = _frames_that_fit(source, options)
    masks = _aligned(mask, "the mask", frames, options)
    maps = _aligned(edges, "the edge map", frames, options)
    laid = zip(frames, masks, maps, strict=True)
    return Scan(
        [
            replace(
                frame,
                mask=inside,
                edges=lines,
                notes=(inside.note,) if inside else (),
                mask_bytes=sum(each.held_bytes for each in (inside, lines) if each),
            )
            for frame, inside, lines in laid
        ]
    )


def estimate_memory(source: Source, options: ReadOptions = AS_STORED) -> int:
    """The bytes that a process needs for this source, from headers alone. This never raises."""
    try:
        return _memory(frames_of(source, options))
    except ImageError:
        return PROCESS_BYTES


def read_labels(path: Path, like: Path | None = None, colours: bool = True) -> Array:
    """A label, truth or edge file as an array with the file's own spatial axes.

    A palette gives its indices. Any `colours` are numbered in rising order, with black as 0.
    Pixels that the file declares invalid are 0. Time points, if any, are the first axis.
    With `like`, the axes are turned to match that file's, as a mask's are.
    A drawing, which has no grid of its own, needs `like`.
    """
    with about(path), plain_errors():
        if like is not None and (drawing := find_drawing(path)):
            return draw(drawing, open_scan(source_at(like)).frames[0])
        frames = _frames_that_fit(source_at(path), AS_STORED, True)
        planes = [_labels(frame) for frame in frames]
        if len({plane.shape for plane in planes}) > 1:
            raise ImageError("holds images of several shapes")
    if like is not None:
        from plic_cli.formats.layers.masks import lay_over

        onto = open_scan(source_at(like)).frames[0]
        planes = [lay_over(plane, frames[0], onto, path.name) for plane in planes]
    values = planes[0] if len(planes) == 1 else np.stack(planes)
    if (values[..., 1:] == values[..., :1]).all():
        return values[..., 0]
    if not colours:
        raise ImageError(f"{path} holds colours; save it with one number for each pixel")
    found, numbers = np.unique(values.reshape(-1, values.shape[-1]), axis=0, return_inverse=True)
    numbers += found[0].any()
    return numbers.reshape(values.shape[:-1]).astype(np.min_scalar_type(len(found)))


def label_frames(path: Path, options: ReadOptions = AS_STORED) -> list[Frame]:
    """A label file's frames, whatever their size. A palette gives its indices."""
    return cut_frames(rasters_of(source_at(path), True), options)


def _aligned(
    path: Path | None, role: str, frames: list[Frame], options: ReadOptions
) -> Sequence["AlignedMask | None"]:
    if path is None:
        return [None] * len(frames)
    from plic_cli.formats.layers.masks import align_drawing, align_mask

    name = f"{role} {path.name}"
    with about(name), plain_errors():
        if drawing := find_drawing(path):
            return align_drawing(lambda frame: draw(drawing, frame) > 0, frames, name)
        masks = _mask_frames(source_at(path), options)
    return align_mask(masks, frames, name)


def _mask_frames(source: Source, options: ReadOptions) -> list[Frame]:
    """A mask's frames. --axes applies if the mask has the image's axes, with or without C."""
    rasters = rasters_of(source, True, options.scratch)
    count = sum(size > 1 for size in rasters[0].shape)
    choices = (options.axes, (options.axes or "").replace("C", ""))
    axes = next((axes for axes in choices if axes and len(axes) == count), None)
    frames = cut_frames(rasters, ReadOptions(axes=axes))
    require_memory(_memory(frames), options.max_memory)
    return frames


def _labels(frame: Frame) -> Array:
    values, valid, _ = frame.decode()
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
    return values if valid is None else values * valid[..., None]


def _frames_that_fit(source: Source, options: ReadOptions, indices: bool = False) -> list[Frame]:
    frames = frames_of(source, options, indices)
    require_memory(_memory(frames), options.max_memory)
    return frames


def _memory(frames: list[Frame]) -> int:
    return max(frame.memory for frame in Scan(frames).one_per_raster)
