"""MetaImage: lines of `Key = value`, and then the values or the name of their file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import LPS_TO_RAS, Placement, Raster
from plic_cli.formats.volumes.data_files import detached_names, values_at
from plic_cli.formats.volumes.raw import RawArray, raster_of
from plic_cli.types import Array

TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"}
TYPES |= {f"U{name}": code.replace("i", "u") for name, code in TYPES.items()}
TYPES |= {"FLOAT": "f4", "DOUBLE": "f8"}
LAST_KEY = "ElementDataFile"
LONGEST_LINE = 1 << 16


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    header, start = _header(paths[0])
    sizes = [int(size) for size in header["DimSize"].split()]
    count, channels = len(sizes), int(header.get("ElementNumberOfChannels", 1))

    def numbers(default: Array, *keys: str) -> Array:
        text = next((header[key] for key in keys if key in header), None)
        return default if text is None else np.array(text.split(), float).reshape(default.shape)

    directions = numbers(np.eye(count), "TransformMatrix", "Rotation", "Orientation")
    steps = directions * numbers(np.ones(count), "ElementSpacing", "ElementSize")[:, None]
    origin = numbers(np.zeros(count), "Offset", "Position", "Origin")
    in_3d = np.eye(count, 3) * LPS_TO_RAS
    placement = Placement(origin @ in_3d, np.vstack([(steps @ in_3d)[::-1], [0, 0, 0]]), "patient")
    path, start = values_at(paths[0], start, data_names(paths[0]))
    raw = _raw(header, path, start, (*sizes[::-1], channels))
    axes = "XYZ".ljust(count, "T")[count - 1 :: -1] + "C"
    spacing = placement.spacing
    return [
        raster_of(
            raw, format="MetaImage", axes=axes, spacing=spacing, unit="mm", placement=placement
        )
    ]


def data_names(path: Path) -> list[str]:
    """The file with the values, if that is another."""
    name = _header(path)[0][LAST_KEY]
    return detached_names(path, "" if name.upper() == "LOCAL" else name)


def _header(path: Path) -> tuple[dict[str, str], int]:
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while LAST_KEY not in header:
            if not (line := file.readline(LONGEST_LINE)):
                raise damaged("MetaImage", f"its header ends before {LAST_KEY}")
            key, _, value = line.decode("utf-8-sig", "surrogateescape").partition("=")
            header[key.strip()] = value.strip()
        return header, file.tell()


def _raw(header: dict[str, str], path: Path, start: int, shape: tuple[int, ...]) -> RawArray:
    def holds(key: str, default: str = "False") -> bool:
        return header.get(key, default)[:1] in ("T", "t", "1")

    kind = header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")
    if kind not in TYPES or not holds("BinaryData", "True"):
        raise ImageError("only MetaImage of binary numbers is supported")
    is_big_endian = holds("BinaryDataByteOrderMSB") or holds("ElementByteOrderMSB")
    dtype = np.dtype("<>"[is_big_endian] + TYPES[kind])
    skip = int(header.get("HeaderSize", 0))
    if holds("CompressedData"):
        return RawArray(path, dtype, shape, packing="zlib", packed_from=max(start, skip))
    raw = RawArray(path, dtype, shape, max(start, skip))
    return raw.at_end() if skip < 0 else raw
