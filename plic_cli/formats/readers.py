"""Describe a source with the reader that its first bytes call for."""

import hashlib
import math
import os
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from plic_cli.errors import ImageError
from plic_cli.formats.faults import plain_errors
from plic_cli.formats.files.side_files import KINDS_WITH_SIDES
from plic_cli.formats.files.signatures import sniff
from plic_cli.formats.files.sources import HEADERS, Source, unsupported_suffix
from plic_cli.formats.framing import cut_frames
from plic_cli.formats.raster import Raster, upright
from plic_cli.formats.read_options import ReadOptions
from plic_cli.formats.scan import Frame
from plic_cli.selection import Selection

READERS = {
    "PNG": "pictures.png",
    "TIFF": "tiff.reader",
    "DICOM": "dicom.reader",
    "NIfTI": "volumes.nifti",
    "JPEG 2000": "pictures.jpeg2000",
    "PNM": "pictures.pnm",
    "JPEG": "pictures.pillow",
    "BMP": "pictures.pillow",
    "GIF": "pictures.pillow",
    "WebP": "pictures.pillow",
    "MGH": "volumes.mgh",
    "MRC": "volumes.mrc",
    "Zarr": "zarr.reader",
    **HEADERS,
    **dict.fromkeys(("CZI", "ND2", "LIF"), "vendors"),
}
"""Each module has `open_rasters(paths, indices)`; `indices` keeps a palette from being applied."""
EXTRAS = {"Zarr": "zarr", "CZI": "bioio_czi", "ND2": "bioio_nd2", "LIF": "bioio_lif"}
"""The modules that come only with the extra of their format's name."""
MOST_PIXELS = 10**13
"""Of one source. No scan comes near it, and a damaged header is refused at once."""


def frames_of(source: Source, options: ReadOptions, indices: bool = False) -> list[Frame]:
    """A source's images, joined, cut and narrowed as the options say."""
    group, selection = options.group, options.selection
    if group and any(group.fields(path.name) for path in source.paths):
        from plic_cli.formats.joining import joined

        # --nodata is applied to each member, since only they know their stored values.
        each = ReadOptions(
            axes=options.axes, selection=Selection(nodata=selection.nodata), scratch=options.scratch
        )
        rasters = [joined(source, group, selection, partial(frames_of, options=each))]
        options, selection = replace(options, axes=None), replace(selection, nodata=None)
    else:
        rasters = rasters_of(source, indices, options.scratch)
    if (pixels := sum(math.prod(raster.shape) for raster in rasters)) > MOST_PIXELS:
        raise ImageError(f"it has {pixels:.3g} values, and plic's limit is {MOST_PIXELS:.0e}")
    frames = cut_frames(rasters, options)
    return frames if selection == Selection() else _selected(frames, selection, options)


def _selected(frames: list[Frame], selection: Selection, options: ReadOptions) -> list[Frame]:
    """Apply --channels, --crop and --nodata to the frames, with channel names made numbers."""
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


def rasters_of(source: Source, indices: bool, scratch: Path | None = None) -> list[Raster]:
    """What one file holds, with all that its side files say."""
    path = source.paths[0]
    with plain_errors():
        kind = sniff(path)
        if kind is None:
            raise ImageError(_why_no_image(path))
    _check_installed(kind)
    reader = import_module(f"{__package__}.{READERS[kind]}")
    with plain_errors(kind, path):
        rasters: list[Raster] = reader.open_rasters(source.paths, indices)
        if kind in KINDS_WITH_SIDES and len(source.paths) > 1 and not rasters[0].annotated:
            from plic_cli.formats.gis.annotations import annotated

            rasters = [annotated(raster, source.paths, kind) for raster in rasters]
        rasters = rasters if isinstance(path, Path) else [replace(r, remote=True) for r in rasters]
        if scratch and (unpacked := rasters[0].unpacked):
            rasters = [unpacked(scratch / hashlib.sha256(os.fsencode(str(path))).hexdigest())]
    # EXIF does not turn a map, since its coordinates refer to the stored array.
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
