"""OME-XML: which files belong together, and how large a voxel is."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from plic_cli.formats.files.sources import IMAGE, Probe
from plic_cli.formats.tiff.stacks import Stack
from plic_cli.formats.units import in_one_unit


def probe_ome(path: Path) -> Probe:
    if not (names := set_members(path)):
        return IMAGE
    return Probe("member", hashlib.sha256(repr(names).encode()).hexdigest())


def set_members(path: Path) -> list[str]:
    """The names of the files in this one's set, or none if it stands alone.

    Each file of a set lists them all, and reading any one of them gives the whole.
    """
    with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
        xml = tiff.ome_metadata
    root = ElementTree.fromstring(xml or "<none/>")
    names = {member.get("FileName", "") for member in root.iterfind(".//{*}TiffData/{*}UUID")}
    return sorted(names) if len(names) > 1 and path.name in names else []


def pixels_of(xml: str, stacks: Sequence[Stack]) -> list[ElementTree.Element]:
    """The Pixels element of each stack, matched by name and extent.

    Their order would not do, since overviews and images without pixels are described too.
    """
    described: dict[tuple[str, int, int], list[ElementTree.Element]] = defaultdict(list)
    for image in ElementTree.fromstring(xml).iterfind("{*}Image"):
        for pixels in image.iterfind("{*}Pixels"):
            if pixels.find("{*}MetadataOnly") is None:
                extent = int(pixels.get("SizeY", 0)), int(pixels.get("SizeX", 0))
                described[image.get("Name", ""), *extent].append(pixels)
    alike = (described[s.name, s.keyframe.imagelength, s.keyframe.imagewidth] for s in stacks)
    return [images.pop(0) if images else ElementTree.Element("Pixels") for images in alike]


def channel_names(pixels: ElementTree.Element) -> tuple[str, ...]:
    return tuple(channel.get("Name", "") for channel in pixels.iterfind("{*}Channel"))


def voxel_size(pixels: ElementTree.Element) -> tuple[dict[str, float], str] | None:
    lengths: dict[str, tuple[float, object]] = {
        axis: (float(size), pixels.get(f"PhysicalSize{axis}Unit", "um"))
        for axis in "ZYX"
        if (size := pixels.get(f"PhysicalSize{axis}"))
    }
    return in_one_unit(lengths) if lengths else None
