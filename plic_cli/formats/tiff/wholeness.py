"""Find a cut TIFF by its sizes. tifffile gives what is left of one, and at most logs the loss."""

import math
import struct

from tifffile import TIFF, TiffFile, TiffPage

from plic_cli.formats.faults import damaged

MAKERS_TAGS = 65000
"""From here on, tags are for private use. Some are malformed, which harms no pixel."""


def check_structure(tiff: TiffFile) -> None:
    """The pages that the file declares, and their tags, must all be there."""
    if not tiff.pages:
        raise damaged("TIFF", "it holds no page")
    _check_tags(tiff.pages.first)
    if imagej := tiff.imagej_metadata:
        declared = imagej.get("images", 1)
        held = sum(math.prod(series.shape) // series.keyframe.size for series in tiff.series)
        if held < declared and held * tiff.pages.first.samplesperpixel != declared:
            raise damaged("TIFF", f"it holds {held} of its {declared} planes")
    elif not tiff.is_scanimage and (end := tiff.pages.next_page_offset):
        # The last page that tifffile could reach must be one that points to no other.
        tiff.filehandle.seek(end)
        if tiff.filehandle.read(tiff.tiff.offsetsize).strip(b"\0"):
            raise damaged("TIFF", f"its pages break off after {len(tiff.pages)}")
    for shaped, series in zip(tiff.shaped_metadata or (), tiff.series, strict=False):
        if (size := math.prod(shaped["shape"])) > series.size:
            raise damaged("TIFF", f"it holds {series.size} of its {size} values")
    for series in tiff.series:
        if series.keyframe is not tiff.pages.first:
            _check_tags(series.keyframe)


def check_reaches(tiff: TiffFile, end: int, what: str = "pixels") -> None:
    if end > tiff.filehandle.size:
        raise damaged("TIFF", f"it has {tiff.filehandle.size} bytes, and its {what} end at {end}")


def _check_tags(page: TiffPage) -> None:
    """Refuse a tag that is cut off: it may hold the axes, the no-data value or the place."""
    tiff, file = page.parent.tiff, page.parent.filehandle
    if file.closed or page.is_ndpi:
        return
    file.seek(page.offset)
    (count,) = struct.unpack(tiff.tagnoformat, file.read(tiff.tagnosize))
    entries = file.read(count * tiff.tagsize)
    for code, kind, length, at in struct.iter_unpack(tiff.tagheaderformat, entries):
        size = length * struct.calcsize(TIFF.DATA_FORMATS.get(kind, "")) * (code < MAKERS_TAGS)
        if size > len(at):
            check_reaches(page.parent, struct.unpack(tiff.offsetformat, at)[0] + size, "tags")
