"""Files with no grid of their own, which are drawn onto an image: GeoJSON, SEG and RTSTRUCT."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from plic_cli.errors import ImageError
from plic_cli.formats.faults import plain_errors
from plic_cli.formats.files.signatures import is_zarr, sniff
from plic_cli.formats.scan import Frame
from plic_cli.types import Array

MOST_FILES = 8
"""A folder with more is a series of slices, and is not searched for a drawing."""


def find_drawing(path: Path) -> Path | None:
    """The drawing at a path: a file, or the only one in a folder, as archives deliver them."""
    if not path.is_dir() or is_zarr(path):
        return path if _modality(path) else None
    files = [file for file in path.glob("[!.]*") if file.is_file()]
    drawings = [file for file in files if _modality(file)] if len(files) <= MOST_FILES else []
    if len(drawings) > 1:
        raise ImageError(f"it could be {' or '.join(sorted(file.name for file in drawings))}")
    return drawings[0] if drawings else None


def draw(path: Path, frame: Frame, names: Sequence[str] = ()) -> Array:
    """The number of the shape that covers each of a frame's pixels, and 0 where none does.

    Where shapes overlap the smaller one shows, so that a lung does not hide its tumour.
    Shapes that have a class's name get its place in `names`.
    """
    kind = _modality(path)
    with plain_errors(kind or ""):
        if kind == "GeoJSON":
            from plic_cli.formats.drawings.geojson import draw_geojson

            return draw_geojson(path, frame, names)
        from plic_cli.formats.drawings.dicom import draw_dicom

        return draw_dicom(path, frame)


def class_names(path: Path) -> set[str]:
    """The class names in a GeoJSON file. A faulty one gives none, and fails when it is drawn."""
    from plic_cli.formats.drawings import geojson

    with suppress(ImageError, OSError), plain_errors("GeoJSON"):
        return geojson.class_names(path)
    return set()


def _modality(path: Path) -> str | None:
    if path.suffix.lower() in (".geojson", ".json"):
        return "GeoJSON"
    with plain_errors():
        if sniff(path) != "DICOM":
            return None
    from plic_cli.formats.dicom.headers import read_dataset

    with plain_errors("DICOM"):
        modality = read_dataset(path).get("Modality")
    return str(modality) if modality in ("SEG", "RTSTRUCT") else None
