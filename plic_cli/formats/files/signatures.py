"""Tell a file's format by its first bytes, since names lie."""

import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

HEAD_BYTES = 544
"""Enough for the longest header that is looked at, NIfTI-2's."""

GZIP = b"\x1f\x8b"
PACKABLE = ("NIfTI", "DICOM", "MRC", "MGH")
ZARR_MARKS = (".zarray", ".zgroup", "zarr.json")
BY_SUFFIX = {"MGH": (".mgh", ".mgz"), "MRC": (".mrc", ".mrcs"), "MetaImage": (".mha", ".mhd")}
"""For formats that have no mark, or not in every file."""

_SIGNATURES = {
    # DICOM comes first because a slide scanner's files are valid TIFF as well.
    "DICOM": rb".{128}DICM",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "JPEG": rb"\xff\xd8\xff",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "PNM": rb"P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+(#[^\n]*\n\s*)*\d+\s",
    "NRRD": rb"NRRD000\d",
    "MetaImage": rb"\s*(ObjectType\s*=\s*Image|NDims\s*=)",
    "MRC": rb".{208}MAP[ \0]",
    "VRT": rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<VRTDataset",
    "CZI": rb"ZISRAWFILE",
    "ND2": rb"\xda\xce\xbe\x0a",
    "LIF": rb"\x70\0\0\0....\x2a....<\0",
    "NIfTI": rb"(\x5c\x01\0\0|\0\0\x01\x5c).{344}|.{344}n[+i]1\0|.{4}n[+i]2\0",
}
_BARE_DICOM = rb"(\x02\0[\0-\x02]\0|\x08\0[\0-\x20]\0|\0\x08\0[\0-\x20])([A-Z]{2}|.\0\0\0)"
"""Without its preamble, DICOM starts with an early element of group 2 or 8."""


def sniff(path: Path) -> str | None:
    """The format's name, or None for a file that is no image of a known kind."""
    if path.is_dir():
        return "Zarr" if is_zarr(path) else None
    header = pair_partner(path) if path.suffix.lower() == ".img" else None
    if header is not None and header.is_file() and sniff(header) == "NIfTI":
        return "NIfTI"
    with open_unpacked(path) as file:
        head = file.read(HEAD_BYTES)
    for name, pattern in (*_SIGNATURES.items(), ("DICOM", _BARE_DICOM)):
        if re.match(pattern, head, re.DOTALL):
            return name if name in PACKABLE or not is_packed(path) else None
    suffix = path.suffix.lower() if head else ""
    return next((name for name, suffixes in BY_SUFFIX.items() if suffix in suffixes), None)


def is_zarr(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in ZARR_MARKS)


def is_packed(path: Path) -> bool:
    """Whether a file is gzipped."""
    with path.open("rb") as file:
        return _starts_packed(file, path)


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if _starts_packed(file, path) else file


def _starts_packed(file: BufferedReader, path: Path) -> bool:
    """Whether a file starts as gzip does. An .img never counts, since its values may too."""
    return file.peek(len(GZIP)).startswith(GZIP) and path.suffix.lower() != ".img"


def pair_partner(path: Path) -> Path:
    """The .img of a .hdr, or the .hdr of an .img: NIfTI and Analyze can come as such a pair."""
    suffix = ".hdr" if path.suffix.lower() == ".img" else ".img"
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
