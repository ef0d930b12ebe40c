"""Encode a segmentation in its source's geometry. The same result gives the same bytes."""

import io
import math
from collections.abc import Collection
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from plic_cli.formats.files.sources import REAL_VALUED
from plic_cli.formats.output.colours import label_colours
from plic_cli.formats.output.contents import Content
from plic_cli.formats.output.pieces import Windowed
from plic_cli.formats.pictures.png import LARGEST_PICTURE, write_png
from plic_cli.formats.scan import Frame, Scan
from plic_cli.model.grid import Lazy, looked_up
from plic_cli.model.large_image import glance_steps
from plic_cli.types import Array, Image, Segmentation

ROI_VALUES = np.array([0, 255], np.uint8)
"""White inside, so that any viewer shows the region."""
PREVIEW_SIDE = 4096
"""The longest side of the preview of an image that is too large for a PNG."""
MEDICAL = ("NIfTI", "NRRD", "MetaImage", "MGH")


def result_files(
    scan: Scan,
    index: int,
    result: Segmentation,
    *,
    tif: bool = False,
    preview: bool = True,
    exports: Collection[str] = (),
    glance: Image | None = None,
) -> dict[str, Content]:
    """The files for `scan.images[index]`, by suffix. The first is the main label file.

    `glance` stands in for a volume that is not in memory.
    """
    frame = scan.frames[index]
    endings = label_endings(frame, tif)
    files = {f".labels.{end}": encode(result.labels, frame, end, True) for end in endings}
    if result.roi is not None:
        region = looked_up(ROI_VALUES, result.roi)
        files |= {f".roi.{end}": encode(region, frame, end) for end in endings}
    files |= _exported(result, frame, exports) if exports else {}
    end = endings[0] if endings[0] in ("nii.gz", "ome.zarr") else "tif"
    for role in REAL_VALUED:
        if (planes := getattr(result, role)) is not None:
            files[f".{role}.{end}"] = encode(_first_if_alone(planes, role), frame, end)
    if preview and result.labels.ndim == 2:
        files[".preview.png"] = _coloured_png(result.labels, result.highest_label)
    elif preview:
        from plic_cli.formats.output.preview import three_cuts

        place = frame.placement
        steps = place.steps if place and place.system == "patient" else None
        labels = result.labels
        if glance:
            labels = labels[tuple(slice(None, None, step) for step in glance_steps(frame.shape))]
        files[".preview.png"] = png_bytes(three_cuts(glance or scan.images[index], labels, steps))
    return files


def _first_if_alone(planes: Array, role: str) -> Array:
    """Drop the channel axis of a corrected image that has only one, so that it stays grey."""
    if role != "corrected" or planes.shape[0] > 1:
        return planes
    if isinstance(planes, np.ndarray):
        return np.asarray(planes[0])
    return Lazy.of(planes.shape[1:], planes.dtype, lambda window: planes[slice(0, 1), *window][0])


def png_bytes(pixels: Array) -> bytes:
    """Grey or RGB values of 8 or 16 bits as a PNG. Row filters cost time, and save little here."""
    no_filter = imagecodecs.PNG.FILTER.NONE
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1, filter=no_filter))


def label_endings(frame: Frame, tif: bool = False) -> list[str]:
    """The formats in which a frame's labels are written, the main one first."""
    source, flat, place = frame.raster.format, len(frame.shape) == 2, frame.placement
    is_medical = source in MEDICAL or (source == "DICOM" and not flat)
    is_picture = flat and math.prod(frame.shape) <= LARGEST_PICTURE
    is_zarr = source.endswith("Zarr")
    is_mrc = frame.raster.mrc_header is not None and not flat
    wanted = (
        ("tif", tif),
        ("ome.zarr", is_zarr),
        ("mrc", is_mrc),
        ("nii.gz", is_medical),
        ("nrrd", is_medical and source != "NIfTI" and not flat and place and place.is_sheared),
        ("png", is_picture and not is_zarr),
        ("tif", frame.raster.geo_tags or not (is_picture or is_medical or is_zarr or is_mrc)),
    )
    return list(dict.fromkeys(ending for ending, applies in wanted if applies))


def write(
    file: IO[bytes], array: Windowed, frame: Frame, ending: str, labels: bool = False
) -> None:
    """`array` has the frame's shape, or an axis of classes before that."""
    if ending == "tif":
        from plic_cli.formats.tiff.writer import write_tiff

        write_tiff(file, array, frame, labels)
    elif ending == "nii.gz":
        from plic_cli.formats.volumes.nifti import write_nifti

        write_nifti(file, array, frame)
    elif ending == "nrrd":
        from plic_cli.formats.volumes.nrrd import write_nrrd

        write_nrrd(file, array, frame)
    elif ending == "mrc":
        from plic_cli.formats.volumes.mrc import write_mrc

        write_mrc(file, array, frame)
    else:
        write_png(file, array)


def encode(array: Windowed, frame: Frame, ending: str, labels: bool = False) -> Content:
    """The content of such a file. What is not in memory is read only when the file is saved."""

    def save(path: Path) -> None:
        if ending == "ome.zarr":
            from plic_cli.formats.zarr.writer import write_zarr

            return write_zarr(path, array, frame, labels)
        with path.open("wb") as file:
            return write(file, array, frame, ending, labels)

    if ending == "ome.zarr" or not isinstance(array, np.ndarray):
        return save
    write(file := io.BytesIO(), array, frame, ending, labels)
    return file.getvalue()


def _exported(result: Segmentation, frame: Frame, exports: Collection[str]) -> dict[str, bytes]:
    """The labels and the region for other programs, as "geojson" or "seg"."""
    numbers = range(1, max(result.highest_label, 1) + 1)
    maps = {"labels": (result.labels, [result.names.get(n) or f"class {n}" for n in numbers])}
    if result.roi is not None:
        maps["roi"] = result.roi.view(np.uint8), ["region"]
    files = {}
    for role, (labels, names) in maps.items():
        if "geojson" in exports:
            from plic_cli.formats.drawings.geojson import geojson_bytes

            files[f".{role}.geojson"] = geojson_bytes(labels, frame, names)
        if "seg" in exports:
            from plic_cli.formats.dicom.seg import seg_bytes

            files[f".{role}.dcm"] = seg_bytes(labels, frame, names)
    return files


def _coloured_png(labels: Array, k: int) -> bytes:
    if math.prod(labels.shape) > LARGEST_PICTURE:
        step = -(-max(labels.shape) // PREVIEW_SIDE)
        labels = labels[::step, ::step]
    write_png(file := io.BytesIO(), labels, label_colours(k))
    return file.getvalue()
