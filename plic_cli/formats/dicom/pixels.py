"""Decode DICOM planes to the values that they stand for."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from plic_cli.errors import ImageError
from plic_cli.formats.dicom import codecs
from plic_cli.formats.dicom.headers import PIXEL_TAGS, Bookmark
from plic_cli.formats.dicom.mosaic import tiles
from plic_cli.formats.dicom.planes import Plane
from plic_cli.formats.dicom.tags import value_of
from plic_cli.formats.faults import about, damaged, plain_errors
from plic_cli.formats.raster import Pixels
from plic_cli.formats.values import is_display_table, rescaled
from plic_cli.types import Array


def palette(dataset: Dataset) -> Array | None:
    """The colours of a picture whose stored values are only indices, as in Doppler ultrasound."""
    if value_of(dataset, "PhotometricInterpretation") != "PALETTE COLOR":
        return None
    colours = apply_color_lut(np.arange(2**dataset.BitsStored), dataset)[:, :3]
    return None if is_display_table(colours) else colours


def decode_planes(
    planes: list[Plane | None],
    files: dict[Path, Bookmark],
    shape: tuple[int, ...],
    colours: Array | None,
) -> Pixels:
    """An array of (planes, *shape), where `shape` is (rows, columns, channels)."""
    places: dict[Path, list[tuple[int, int]]] = {}
    for index, plane in enumerate(planes):
        if plane is not None:
            places.setdefault(plane.path, []).append((index, plane.frame))
    stored = np.zeros((len(planes), *shape), np.uint8)
    # Zeros take no memory or time until they are written, and most series exclude nothing.
    excluded, excludes = np.zeros((len(planes), *shape[:2], 1), bool), None in planes
    excluded[[plane is None for plane in planes]] = True
    for count, (path, pairs) in enumerate(places.items()):
        with about(path.name) if len(files) > 1 else nullcontext(), plain_errors("DICOM"):
            frames, padding = _read_frames(files[path], colours)
            if (side := next(filter(None, planes)).tiles) > 1:
                frames, padding = (
                    tiles(frames, side),
                    None if padding is None else tiles(padding, side),
                )
            # Scanners switch between signed and unsigned within a series.
            dtype = np.promote_types(stored.dtype if count else frames.dtype, frames.dtype)
            stored = stored.astype(dtype, copy=False) if count else np.zeros(stored.shape, dtype)
            for index, frame in pairs:
                stored[index] = frames.reshape(-1, *shape)[frame]
                if padding is not None:
                    excluded[index], excludes = padding.reshape(-1, *shape[:2], 1)[frame], True
    valid = np.logical_not(excluded, out=excluded) if excludes else None
    present = next(filter(None, planes), None)
    rescales = [(p.slope, p.intercept) if (p := plane or present) else (1, 0) for plane in planes]
    slopes, intercepts = np.array(rescales).T.reshape(2, -1, 1, 1, 1)
    # Colours are not rescaled, though a screen capture often keeps the rescale tags of its CT.
    values = rescaled(stored, slopes, intercepts, overwrite=True) if shape[-1] == 1 else stored
    return Pixels(values, valid)


def _read_frames(file: Bookmark, colours: Array | None) -> tuple[Array, Array | None]:
    """A file's values before any linear rescale, and where they are padding."""
    dataset, syntax = file.read_on(), file.syntax
    if PIXEL_TAGS.isdisjoint(dataset.keys()):
        raise damaged("DICOM", "its pixel data are absent or cut short")
    plugin = codecs.PLUGIN * codecs.is_available(syntax)
    try:
        stored, _ = get_decoder(syntax).as_array(dataset, decoding_plugin=plugin)
    except NotImplementedError as error:
        raise ImageError(f"DICOM stored as {syntax.name} is not supported") from error
    except RuntimeError as error:  # the decoder's own words follow a line about plugins
        raise damaged("DICOM", str(error).rpartition(f"{codecs.PLUGIN}: ")[2]) from error
    padding = _padding(dataset, stored)
    if colours is not None:
        return colours[stored], padding
    if tables := value_of(dataset, "ModalityLUTSequence"):
        # This says whether the table's first index is signed. pydicom does not hand it down to a
        # sequence of undefined length.
        tables[0].PixelRepresentation = dataset.get("PixelRepresentation", 0)
        return apply_modality_lut(stored, dataset), padding
    return stored, padding


def _padding(dataset: Dataset, stored: Array) -> Array | None:
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    value = value_of(dataset, f"{prefix}PixelPaddingValue")
    if value is None or dataset.get("SamplesPerPixel", 1) > 1:
        return None
    limit = value_of(dataset, f"{prefix}PixelPaddingRangeLimit")
    ends = np.array([value, value if limit is None else limit])
    if stored.itemsize == 2:  # -2000 is often written as 63536, and the reverse
        ends = ends.astype(stored.dtype)
    return np.asarray((stored >= ends.min()) & (stored <= ends.max()))
