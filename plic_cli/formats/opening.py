"""Open a source with the reader that its first bytes call for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.drawings import draw, find_drawing
from plic_cli.formats.faults import about, plain_errors
from plic_cli.formats.framing import cut_frames
from plic_cli.formats.memory import PROCESS_BYTES, require_memory
from plic_cli.formats.options import ReadOptions
from plic_cli.formats.raster import Raster, upright
from plic_cli.formats.scan import Frame, Scan
from plic_cli.formats.sides import KINDS_WITH_SIDES
from plic_cli.formats.signatures import sniff
from plic_cli.formats.sources import Source, source_at, unsupported_suffix
from plic_cli.types import Array

READERS = {
    "PNG": "png",
    "TIFF": "tiff.reader",
    "DICOM": "dicom.reader",
    "NIfTI": "nifti",
    "JPEG 2000": "jpeg2000",
    "PNM": "pnm",
    "JPEG": "pictures",
    "BMP": "pictures",
    "GIF": "pictures",
    "WebP": "pictures",
}
"""Each module has `open_rasters(paths, indices)`; `indices` keeps a palette from being applied."""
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
    masks = _fitted(mask, "the mask", frames, options)
    maps = _fitted(edges, "the edge map", frames, options)
    laid = zip(frames, masks, maps, strict=True)
    return Scan([replace(frame, mask=inside, edges=lines) for frame, inside, lines in laid])


def estimate_memory(source: Source, options: ReadOptions = AS_STORED) -> int:
    """The bytes that a process needs for this source, from headers alone. This never raises."""
    try:
        return _memory(cut_frames(_rasters(source, False), options))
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
        from plic_cli.formats.masks import lay_over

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


def label_frames(path: Path) -> list[Frame]:
    """A label file's frames, whatever their size. A palette gives its indices."""
    return cut_frames(_rasters(source_at(path), True), AS_STORED)


def _fitted(
    path: Path | None, role: str, frames: list[Frame], options: ReadOptions
) -> Sequence[Callable[[], Array] | None]:
    if path is None:
        return [None] * len(frames)
    from plic_cli.formats.masks import fit_mask

    name = f"{role} {path.name}"
    with about(name), plain_errors():
        if drawing := find_drawing(path):
            return [partial(_within_drawing, drawing, frame, name) for frame in frames]
        masks = _mask_frames(source_at(path), options)
    return fit_mask(masks, frames, name)


def _within_drawing(path: Path, frame: Frame, name: str) -> Array:
    with about(name):
        return np.asarray(draw(path, frame) > 0)


def _mask_frames(source: Source, options: ReadOptions) -> list[Frame]:
    """--axes holds for a mask too, if that has the image's axes or those without the channels."""
    rasters = _rasters(source, True)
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
    frames = cut_frames(_rasters(source, indices), options)
    require_memory(_memory(frames), options.max_memory)
    return frames


def _memory(frames: list[Frame]) -> int:
    return max(frame.memory for frame in {frame.raster: frame for frame in frames}.values())


def _rasters(source: Source, indices: bool) -> list[Raster]:
    path = source.paths[0]
    with plain_errors():
        kind = sniff(path)
        if kind is None:
            raise ImageError(_why_no_image(path))
    reader = import_module(f"{__package__}.{READERS[kind]}")
    with plain_errors(kind):
        rasters: list[Raster] = reader.open_rasters(source.paths, indices)
        if kind in KINDS_WITH_SIDES and len(source.paths) > 1 and not rasters[0].annotated:
            from plic_cli.formats.gis.annotations import annotated

            rasters = [annotated(raster, source.paths, kind) for raster in rasters]
    # A map's place is that of the stored array, whatever the camera noted.
    return [raster if raster.geo_tags else upright(raster) for raster in rasters]


def _why_no_image(path: Path) -> str:
    if path.stat().st_size == 0:
        return "the file is empty"
    if suffix := unsupported_suffix(path):
        remedy = "unpack it" if suffix.count(".") > 1 else "convert to TIFF or NIfTI"
        return f"{suffix} files are not supported; {remedy}"
    return "not an image: its first bytes match no supported format"
