"""Read a DICOM file, or its header now and its pixels later."""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom import Dataset, filereader, uid
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileMetaDataset

from plic_cli.errors import ImageError
from plic_cli.formats.dicom.tags import element_of, value_of
from plic_cli.formats.files.signatures import open_unpacked

SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
USUAL_SYNTAXES = {*uid.AllTransferSyntaxes} - {
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
}
PIXEL_TAGS = {keyword_dict[f"{kind}PixelData"] for kind in ("", "Float", "DoubleFloat")}
DECODING_TAGS = tuple(
    keyword_dict[keyword]
    for keyword in (
        *("SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "NumberOfFrames"),
        *("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
        *("PixelPaddingValue", "FloatPixelPaddingValue", "DoubleFloatPixelPaddingValue"),
        *("PixelPaddingRangeLimit", "FloatPixelPaddingRangeLimit"),
        *("DoubleFloatPixelPaddingRangeLimit", "ModalityLUTSequence"),
        *("ExtendedOffsetTable", "ExtendedOffsetTableLengths"),
    )
)
"""All that is kept of each slice's header, since a whole one can be as large as its pixels."""


@dataclass(frozen=True)
class Bookmark:
    """Where a file's header ends, and what it said about decoding the rest."""

    path: Path
    offset: int
    checksum: int
    syntax: uid.UID
    encoding: tuple[bool, bool]
    """Whether the value representations are implicit, and whether it is little-endian."""
    elements: dict[Any, Any]

    def read_on(self) -> Dataset:
        """The pixels, with the tags that decode them."""
        with open_unpacked(self.path) as file:
            if zlib.crc32(file.read(self.offset)) != self.checksum:
                raise ImageError("it changed while it was being read")
            if self.syntax == uid.DeflatedExplicitVRLittleEndian:  # one stream with its header
                return _parse(file, pixels=True)
            rest = {}
            with suppress(EOFError):  # a cut file is left without pixels, as by `dcmread`
                rest = _elements(file, *self.encoding)
        dataset = Dataset(self.elements | rest)
        dataset.set_original_encoding(*self.encoding)
        return dataset


def read_dataset(path: Path, pixels: bool = False) -> Dataset:
    """Read a DICOM file, even without preamble or file header, as old archives hold them."""
    with open_unpacked(path) as file:
        return _parse(file, pixels)


def read_header(path: Path) -> tuple[Dataset, Bookmark]:
    with open_unpacked(path) as file:
        dataset, offset = _parse(file, pixels=False), file.tell()
        file.seek(0)
        checksum = zlib.crc32(file.read(offset))
    present, syntax = dataset.keys(), value_of(dataset.file_meta, "TransferSyntaxUID")
    elements = [element_of(dataset, tag) for tag in DECODING_TAGS if tag in present]
    by_tag = {element.tag: element for element in elements}
    return dataset, Bookmark(path, offset, checksum, syntax, _encoding(dataset), by_tag)


def _parse(file: BinaryIO, pixels: bool) -> Dataset:
    if not pixels and (header := _usual_header(file)):
        return header
    file.seek(0)
    dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    if not value_of(dataset.file_meta, "TransferSyntaxUID"):
        dataset.file_meta.TransferSyntaxUID = SYNTAXES[_encoding(dataset)]
    return dataset


def _usual_header(file: BinaryIO) -> Dataset | None:
    """A header that needs none of `dcmread`'s allowances, in half of its time. Otherwise None."""
    if not (preamble := filereader.read_preamble(file, force=True)):
        return None
    try:
        meta = FileMetaDataset(_elements(file, False, True, lambda tag, *_: tag >> 16 != 2))
        syntax = value_of(meta, "TransferSyntaxUID")
        if syntax not in USUAL_SYNTAXES:
            return None
        dataset = filereader.read_dataset(
            file, syntax.is_implicit_VR, True, stop_when=lambda tag, *_: int(tag) in PIXEL_TAGS
        )
    except Exception:  # `dcmread` may yet cope, and else says what is wrong
        return None
    # Group 0 is left over from a network transfer, and is implicit whatever the syntax.
    if not dataset or next(iter(dataset.keys())).group == 0:
        return None
    dataset.file_meta, dataset.preamble = meta, preamble
    return dataset


def _elements(file: BinaryIO, implicit: bool, little: bool, stop: Any = None) -> dict[Any, Any]:
    found = filereader.data_element_generator(file, implicit, little, stop)
    return {element.tag: element for element in found}


def _encoding(dataset: Dataset) -> tuple[bool, bool]:
    """As the last element was read, since some files are not written in the syntax they state."""
    for element in reversed(list(dataset.values())):
        if isinstance(element, RawDataElement):
            return element.is_implicit_VR, element.is_little_endian
    implicit, little = dataset.original_encoding
    return bool(implicit), bool(little)
