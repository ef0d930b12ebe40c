"""Open a source with the reader that its first bytes call for."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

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
from plic_cli.formats.sources import HEADERS, Source, source_at, unsupported_suffix
from plic_cli.selection import Selection
from plic_cli.types import Array

if TYPE_CHECKING:
    from plic_cli.formats.masks import Fitted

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
    "MGH": "mgh",
    "MRC": "mrc",
    "Zarr": "zarr.reader",
    **HEADERS,
    **dict.fromkeys(("CZI", "ND2", "LIF"), "vendors"),
}
"""Each module has `open_rasters(paths, indices)`; `indices` keeps a palette from being applied."""
EXTRAS = {"Zarr": "zarr", "CZI": "bioio_czi", "ND2": "bioio_nd2", "LIF": "bioio_lif"}
"""The modules that come only with the extra of their format's name."""
MOST_PIXELS = 10**13
"""Of one source. No scan comes near it, and a damaged header is refused at once."""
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
        return _memory(_frames(source, options))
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


def label_frames(path: Path, options: ReadOptions = AS_STORED) -> list[Frame]:
    """A label file's frames, whatever their size. A palette gives its indices."""
    return cut_frames(_rasters(source_at(path), True), options)


def _fitted(
    path: Path | None, role: str, frames: list[Frame], options: ReadOptions
) -> Sequence["Fitted | None"]:
    if path is None:
        return [None] * len(frames)
    from plic_cli.formats.masks import fit_drawing, fit_mask

    name = f"{role} {path.name}"
    with about(name), plain_errors():
        if drawing := find_drawing(path):
            return fit_drawing(lambda frame: draw(drawing, frame) > 0, frames, name)
        masks = _mask_frames(source_at(path), options)
    return fit_mask(masks, frames, name)


def _mask_frames(source: Source, options: ReadOptions) -> list[Frame]:
    """--axes holds for a mask too, if that has the image's axes or those without the channels."""
    rasters = _rasters(source, True, options.scratch)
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
    frames = _frames(source, options, indices)
    require_memory(_memory(frames), options.max_memory)
    return frames


def _frames(source: Source, options: ReadOptions, indices: bool = False) -> list[Frame]:
    group, selection = options.group, options.selection
    if group and any(group.fields(path.name) for path in source.paths):
        from plic_cli.formats.joining import joined

        # Members decide what is no data, since only they know their stored values.
        each = ReadOptions(
            axes=options.axes, selection=Selection(nodata=selection.nodata), scratch=options.scratch
        )
        rasters = [joined(source, group, selection, partial(_frames, options=each))]
        options, selection = replace(options, axes=None), replace(selection, nodata=None)
    else:
        rasters = _rasters(source, indices, options.scratch)
    if (pixels := sum(math.prod(raster.shape) for raster in rasters)) > MOST_PIXELS:
        raise ImageError(f"it has {pixels:.3g} values, and plic's limit is {MOST_PIXELS:.0e}")
    frames = cut_frames(rasters, options)
    return frames if selection == Selection() else _selected(frames, selection, options)


def _selected(frames: list[Frame], selection: Selection, options: ReadOptions) -> list[Frame]:
    """Each frame is told its channels by number."""
    chosen: dict[Raster, tuple[Raster, Selection]] = {}
    for raster, frame in {frame.raster: frame for frame in frames}.items():
        available = range(1, frame.channel_count + 1)
        is_as_stored = len(raster.channel_numbers) == len(available)
        numbers = selection.numbers(
            raster.channel_numbers if is_as_stored else available, raster.channel_names
        )
        own = replace(selection, channels=tuple(map(str, numbers)))
        if raster.narrowed and not options.axes:
            with plain_errors(raster.format):
                chosen[raster] = raster.narrowed(numbers, own.nodata), replace(own, nodata=None)
        else:
            chosen[raster] = raster, own
    return [replace(f, raster=chosen[f.raster][0], selection=chosen[f.raster][1]) for f in frames]


def _memory(frames: list[Frame]) -> int:
    return max(frame.memory for frame in {frame.raster: frame for frame in frames}.values())


def _rasters(source: Source, indices: bool, scratch: Path | None = None) -> list[Raster]:
    path = source.paths[0]
    with plain_errors():
        kind = sniff(path)
        if kind is None:
            raise ImageError(_why_no_image(path))
    _check_installed(kind)
    reader = import_module(f"{__package__}.{READERS[kind]}")
    with plain_errors(kind):
        rasters: list[Raster] = reader.open_rasters(source.paths, indices)
        if kind in KINDS_WITH_SIDES and len(source.paths) > 1 and not rasters[0].annotated:
            from plic_cli.formats.gis.annotations import annotated

            rasters = [annotated(raster, source.paths, kind) for raster in rasters]
        rasters = rasters if isinstance(path, Path) else [replace(r, remote=True) for r in rasters]
        if scratch and (unpacked := rasters[0].unpacked):
            rasters = [unpacked(scratch / hashlib.sha256(os.fsencode(str(path))).hexdigest())]
    # A map's place is that of the stored array, whatever the camera noted.
    return [raster if raster.geo_tags else upright(raster) for raster in rasters]


def _check_installed(kind: str) -> None:
    if kind in EXTRAS and not find_spec(EXTRAS[kind]):
        raise ImageError(f"{kind} needs another library: pip install 'plic-cli[{kind.lower()}]'")


def _why_no_image(path: Path) -> str:
    if path.stat().st_size == 0:
        return "the file is empty"
    if suffix := unsupported_suffix(path):
        remedy = "unpack it" if suffix.count(".") > 1 else "convert to TIFF or NIfTI"
        return f"{suffix} files are not supported; {remedy}"
    return "not an image: its first bytes match no supported format"
