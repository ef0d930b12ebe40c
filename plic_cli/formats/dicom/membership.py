"""Tell DICOM images from reports, and slices from pictures that stand alone."""

import hashlib
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid

from plic_cli.formats.dicom.headers import read_dataset
from plic_cli.formats.dicom.planes import planes_of
from plic_cli.formats.dicom.tags import value_of
from plic_cli.formats.files.sources import CLUTTER, DICOM_SUFFIXES, IMAGE, UNKNOWN, Probe

PROJECTIONS = ("CR", "DX", "MG", "IO", "PX", "RF", "XA", "US", "ES", "XC", "OP", "GM", "SM")
"""Modalities whose series are separate views, such as front and side, and no stack."""


def object_class(dataset: Dataset) -> Any:
    """The UID that says what kind of object this is, or None."""
    return value_of(dataset, "SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")


def has_pixels(dataset: Dataset) -> bool:
    """Whether the header describes pixels. A cut file has no pixel data, but must not be skipped.

    MR spectroscopy has Rows too, and is no image.
    """
    return "Rows" in dataset and object_class(dataset) != uid.MRSpectroscopyStorage


def probe_dicom(path: Path) -> Probe:
    dataset = read_dataset(path)
    if not has_pixels(dataset):
        is_whole = "SOPInstanceUID" in dataset or "MediaStorageSOPInstanceUID" in dataset.file_meta
        if is_whole and (kind := object_class(dataset)):
            return IMAGE if "Image Storage" in kind.name else CLUTTER
        claims = getattr(dataset, "preamble", None) or path.name.lower().endswith(DICOM_SUFFIXES)
        return IMAGE if claims else UNKNOWN
    series = value_of(dataset, "SeriesInstanceUID")
    is_localiser = "LOCALIZER" in (value_of(dataset, "ImageType") or ())
    if joint := value_of(dataset, "ConcatenationUID"):  # one image, cut into several files
        digest = hashlib.sha256(str(joint).encode()).hexdigest()
        return Probe("member", digest, place=str(value_of(dataset, "InConcatenationNumber") or ""))
    if not series or is_localiser or int(value_of(dataset, "NumberOfFrames") or 1) > 1:
        return IMAGE
    plane = planes_of(dataset, path)[0]
    if plane.position is None and value_of(dataset, "Modality") in (*PROJECTIONS, "RTIMAGE"):
        return IMAGE
    digest = hashlib.sha256(str(series).encode()).hexdigest()
    layout: list[float] = [int(value_of(dataset, side)) for side in ("Rows", "Columns")]
    layout += [value_of(dataset, "SamplesPerPixel") or 1]
    layout += [*(plane.spacing or ()), *(plane.orientation or ())]
    name = f"series-{int(dataset.get('SeriesNumber') or 0)}-{digest[:8]}"
    place = repr((plane.position, plane.location, plane.number, plane.moment))
    return Probe("member", digest, name, " ".join(map(str, layout)), place)
