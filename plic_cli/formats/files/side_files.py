"""The files that GIS programs keep beside an image, for what the image itself cannot hold."""

from collections.abc import Callable

SIDE_METADATA, SIDE_MASK = ".aux.xml", ".msk"
"""These follow the image's whole name. The others take the place of its extension."""
WORLD_SUFFIXES = (
    *(".wld", ".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw", ".jpw"),
    *(".j2w", ".jp2w", ".bpw", ".bmpw", ".gfw", ".gifw"),
)
PLACING_SUFFIXES = (".tab", ".aux", ".rpb", "_rpc.txt")
SIDE_SUFFIXES = (SIDE_METADATA, SIDE_MASK, *WORLD_SUFFIXES, *PLACING_SUFFIXES)
KINDS_WITH_SIDES = ("PNG", "JPEG", "JPEG 2000", "BMP", "GIF", "WebP", "PNM")
"""The formats that may have side files, besides TIFF, whose reader looks for them itself."""


def side_names(name: str, exists: Callable[[str], bool]) -> list[str]:
    """The side files of an image. A world file is .tfw, .tifw or .wld for a .tif, and so on."""
    stem, _, end = name.rpartition(".")
    end = end.lower()
    endings = (f".{end[:1]}{end[-1:]}w", f".{end}w", ".wld", *PLACING_SUFFIXES)
    spellings = [[name + SIDE_METADATA], [name + SIDE_MASK]]
    spellings += [[stem + ending, stem + ending.upper()] for ending in endings]
    return [found for names in spellings if (found := next(filter(exists, names), None))]
