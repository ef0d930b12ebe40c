"""GDAL's VRT: a mosaic or a stack of other files."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import data_file, with_side_files
from plic_cli.formats.raster import Raster

DEEPEST = 8


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    from plic_cli.formats.gis.reader import open_raster

    for name in data_names(paths[0]):
        if name.lower().startswith("/vsi") or "://" in name:
            raise ImageError("it draws on a server or an archive, where changes cannot be seen")
        data_file(paths[0], name)  # GDAL may leave the place of an absent one empty
    return [open_raster(paths, "VRT")]


def data_names(path: Path, depth: int = 0) -> list[str]:
    """Every file that it draws on, as a path from its folder."""
    if depth > DEEPEST:
        raise ImageError("it draws on itself")
    names: list[str] = []
    for element in ElementTree.fromstring(path.read_bytes()).iter():
        if element.tag.lower() not in ("sourcefilename", "sourcedataset") or not element.text:
            continue
        name, flags = element.text.strip(), {k.lower(): v for k, v in element.attrib.items()}
        if "://" in name or name.lower().startswith("/vsi"):
            names.append(name)
            continue
        name = name if flags.get("relativetovrt") == "1" else str(Path(name).absolute())
        member = path.parent / name
        own = [side.name for side in with_side_files(member).paths]
        if name.lower().endswith(".vrt") and member.is_file():
            own = [member.name, *data_names(member, depth + 1)]
        names += [str(Path(name).parent / each) for each in own]
    return list(dict.fromkeys(names))
