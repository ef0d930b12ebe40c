"""Read DICOM headers, and tell images from reports and slices from pictures that stand alone."""

import hashlib
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid

from plic_cli.formats.dicom.planes import planes_of
from plic_cli.formats.files.signatures import open_unpacked
from plic_cli.formats.files.sources import CLUTTER, DICOM_SUFFIXES, IMAGE, UNKNOWN, Probe

PROJECTIONS = ("CR", "DX", "MG", "IO", "PX", "RF", "XA", "US", "ES", "XC", "OP", "GM", "SM")
"""Modalities whose series are separate views, such as front and side, and no stack."""
SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dataset(path: Path, pixels: bool = False) -> Dataset:
    """Read a DICOM file, even without preamble or file header, as old archives hold them."""
    with open_unpacked(path) as file:
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        implicit, little = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = SYNTAXES[bool(implicit), bool(little)]
    return dataset


def object_class(dataset: Dataset) -> Any:
    """The UID that says what kind of object this is, or None."""
    return dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")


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
    series = dataset.get("SeriesInstanceUID")
    is_localiser = "LOCALIZER" in (dataset.get("ImageType") or ())
    if joint := dataset.get("ConcatenationUID"):  # one multi-frame image, cut into several files
        digest = hashlib.sha256(str(joint).encode()).hexdigest()
        return Probe("member", digest, place=str(dataset.get("InConcatenationNumber") or ""))
    if not series or is_localiser or int(dataset.get("NumberOfFrames") or 1) > 1:
        return IMAGE
    plane = planes_of(dataset, path)[0]
    if plane.position is None and dataset.get("Modality") in (*PROJECTIONS, "RTIMAGE"):
        return IMAGE
    digest = hashlib.sha256(str(series).encode()).hexdigest()
    layout = [dataset.Rows, dataset.Columns, dataset.get("SamplesPerPixel", 1)]
    layout += [*(plane.spacing or ()), *(plane.orientation or ())]
    name = f"series-{int(dataset.get('SeriesNumber') or 0)}-{digest[:8]}"
    place = repr((plane.position, plane.location, plane.number, plane.moment))
    return Probe("member", digest, name, " ".join(map(str, layout)), place)
