"""NRRD in, with its values attached or in a file of their own, and out."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.output.pieces import Windowed, bytes_in, slabs, write_gzipped
from plic_cli.formats.raster import LPS_TO_RAS, Key, Pixels, Placement, Raster
from plic_cli.formats.scan import Frame
from plic_cli.formats.units import METRES, length_unit
from plic_cli.formats.volumes.data_files import detached_names, values_at
from plic_cli.formats.volumes.raw import RawArray, raster_of
from plic_cli.types import Array

PACKINGS = {"raw": "", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
TEXT_ENCODINGS = ("ascii", "text", "txt")
TYPES = {"float": "f4", "double": "f8", "char": "i1", "short": "i2", "long": "i8"}
TYPES |= {"8": "i1", "16": "i2", "64": "i8", "int": "i4"}
SPATIAL_KINDS = ("domain", "space", "???", "none")
TIME_KINDS = ("time", "list")
"""Slicer saves a sequence of volumes as a list."""
TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1)}
"""The signs that turn a space into RAS, by its initials. Like ITK, take any other for LPS."""


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    header, start = _header(paths[0])
    shape = tuple(header["sizes"][::-1].tolist())
    steps = _steps(header)
    axes = _axes(header, steps)
    unit = length_unit(header.get("space units", header.get("units", [""]))[-1]) or "mm"
    description: dict[str, Any] = {"format": "NRRD", "axes": axes, "unit": unit}
    if steps is not None:
        initials = "".join(word[0] for word in header.get("space", "lps").lower().split("-"))
        space = initials if len(initials) > 1 else header.get("space", "").lower()
        to_ras = np.multiply(TO_RAS.get(space[:3], LPS_TO_RAS), METRES[unit] / METRES["mm"])
        origin = _in_3d(np.nan_to_num(header.get("space origin", [0])))
        placement = Placement(origin * to_ras, steps * to_ras, "patient")
        description |= {"placement": placement, "spacing": Placement(origin, steps, "").spacing}
    elif "spacings" in header:
        description["spacing"] = tuple(np.abs(header["spacings"][::-1]).tolist())
    path, start = values_at(paths[0], start, data_names(paths[0]))
    if header["encoding"].lower() in PACKINGS:
        return [raster_of(_raw(header, path, start, shape), **description)]

    if header["encoding"].lower() not in TEXT_ENCODINGS:
        raise ImageError("only raw, text, gzip and bzip2 NRRD is supported")

    def decode(_: Key) -> Pixels:
        text = path.read_bytes()[start:].split(b"\n", _field(header, "line skip"))[-1]
        return Pixels(np.array(text.split(), float).astype(dtype).reshape(shape))

    dtype = _dtype(header)
    return [Raster(shape=shape, itemsize=dtype.itemsize, decode=decode, **description)]


def data_names(path: Path) -> list[str]:
    """The file with the values, if that is another."""
    return detached_names(path, _field(_header(path)[0], "data file", ""))


def write_nrrd(file: IO[bytes], array: Windowed, frame: Frame) -> None:
    """Write a volume in patient space. Unlike NIfTI, it may be sheared and still open in ITK."""

    def vector(numbers: Array) -> str:
        return "({})".format(",".join(map(repr, (numbers * LPS_TO_RAS + 0).tolist())))

    assert frame.placement
    fields = {
        "type": array.dtype.name,
        "dimension": len(array.shape),
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, array.shape[::-1])),
        "space directions": " ".join(map(vector, frame.placement.steps[::-1])),
        "space origin": vector(frame.placement.origin),
        "endian": "little",
        "encoding": "gzip",
    }
    file.write("".join(["NRRD0004\n", *(f"{k}: {v}\n" for k, v in fields.items()), "\n"]).encode())
    write_gzipped(file, b"", slabs(array), bytes_in(array))


def _header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        return nrrd.read_header(file), file.tell()


def _field(header: dict[str, Any], name: str, default: Any = 0) -> Any:
    """A field of the header. "byte skip" may also be written "byteskip", and so on."""
    return header.get(name, header.get(name.replace(" ", ""), default))


def _dtype(header: dict[str, Any]) -> np.dtype[Any]:
    """Each type has several spellings: uint16, ushort, unsigned short int and so on."""
    name = header["type"].lower()
    if not (code := next((code for word, code in TYPES.items() if word in name), "")):
        raise ImageError("only NRRD of numbers is supported")
    code = code.replace("i", "u") if name.startswith("u") else code
    return np.dtype((">" if header.get("endian") == "big" else "<") + code)


def _raw(header: dict[str, Any], path: Path, start: int, shape: tuple[int, ...]) -> RawArray:
    with path.open("rb") as file:
        file.seek(start)
        start += sum(len(file.readline()) for _ in range(_field(header, "line skip")))
    dtype, skip = _dtype(header), _field(header, "byte skip")
    if packing := PACKINGS[header["encoding"].lower()]:
        if skip < 0:
            raise damaged("NRRD", "only raw values can be counted from the end")
        return RawArray(path, dtype, shape, skip, packing, start)
    raw = RawArray(path, dtype, shape, start + max(skip, 0))
    return raw.at_end() if skip < 0 else raw


def _steps(header: dict[str, Any]) -> Array | None:
    """A row for each axis, the slowest first; zeros for one that is not in space."""
    if "space directions" not in header:
        return None
    rows = ([0] if row is None else np.nan_to_num(row) for row in header["space directions"])
    return np.array([_in_3d(row) for row in rows])[::-1]


def _in_3d(vector: Any) -> Array:
    return np.array([*vector, 0, 0, 0][:3], float)


def _axes(header: dict[str, Any], steps: Array | None) -> str:
    count, space, letters = header["dimension"], iter("XYZ"), []
    for i, kind in enumerate(kind.lower() for kind in header.get("kinds", ["domain"] * count)):
        if kind in SPATIAL_KINDS and (steps is None or steps[-1 - i].any()):
            letters.append(next(space, "T"))
        else:
            letters.append("T" if kind in TIME_KINDS or (i > 0 and kind in SPATIAL_KINDS) else "C")
    return "".join(reversed(letters))
