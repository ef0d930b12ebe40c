"""Where the values of a NRRD or MetaImage header are: after it, or in a file that it names."""

from pathlib import Path

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import data_file


def detached_names(header: Path, name: str) -> list[str]:
    """The data file that a header names, as a list of one, or of none if the name is empty.

    In both formats, LIST or a pattern such as slice%03d.raw stands for many files. A file that
    is really called LISTERIA.raw or 50%_dose.raw is told from those by being there.
    """
    if (name.startswith("LIST") or "%" in name) and not (header.parent / name).is_file():
        raise ImageError("its values are spread over several files; --group joins 2-D images")
    return [name] if name else []


def values_at(header: Path, header_bytes: int, names: list[str]) -> tuple[Path, int]:
    """The file with the values, and the byte at which they start in it."""
    return (data_file(header, names[0]), 0) if names else (header, header_bytes)
