"""What a TIFF's dialects say of a pixel's size, and of the meaning of its numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tifffile import RESUNIT, TiffFile, TiffPage

from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.tiff.stacks import Stack
from plic_cli.formats.units import METRES, in_one_unit
from plic_cli.formats.values import rescaled, rescaled_itemsize

GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
"""All that places a GeoTIFF. What they say is for GDAL to read."""
GDAL_TAGS = GDAL_METADATA, GDAL_NODATA = 42112, 42113
PRINT_RESOLUTIONS = (0, 1, 3, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600)
"""Dots per inch that programs write by default, whatever the picture shows."""
RESOLUTION_UNITS = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
MM_PER_INCH = 25.4
STRAIGHT_LINE = 0
"""ImageJ's number for a linear calibration, which is also how it stores signed 16-bit data."""


class Description(NamedTuple):
    lengths: dict[str, float]
    """For those of Z, Y and X that have one."""
    unit: str
    channel_names: tuple[str, ...]


def describe(tiff: TiffFile, stacks: Sequence[Stack]) -> list[Description]:
    """The pixel size and the channel names of each stack."""
    if not tiff.ome_metadata:
        labels = (tiff.imagej_metadata or {}).get("Labels", ())
        names = (
            tuple(labels[: (tiff.imagej_metadata or {}).get("channels", 1)])
            if isinstance(labels, list)
            else ()
        )
        return [Description(*_tagged_size(tiff, stack.keyframe), names) for stack in stacks]
    from plic_cli.formats.tiff.ome import channel_names, pixels_of, voxel_size

    return [
        Description(
            *voxel_size(pixels) or _tagged_size(tiff, stack.keyframe), channel_names(pixels)
        )
        for pixels, stack in zip(pixels_of(tiff.ome_metadata, stacks), stacks, strict=True)
    ]


def _tagged_size(tiff: TiffFile, page: TiffPage) -> tuple[dict[str, float], str]:
    if lsm := tiff.lsm_metadata:
        return in_one_unit({axis: (1e6 * lsm[f"VoxelSize{axis}"], "um") for axis in "ZYX"})
    if "XResolution" not in page.tags or 0 in page.resolution:
        return {}, ""
    width, height = (1 / dots for dots in page.resolution)
    if (imagej := tiff.imagej_metadata) and "unit" in imagej:
        lengths = {"X": width, "Y": height, "Z": abs(imagej.get("spacing", 1.0))}
        return in_one_unit(
            {a: (n, imagej.get(f"{a.lower()}unit", imagej["unit"])) for a, n in lengths.items()}
        )
    unit = RESOLUTION_UNITS.get(RESUNIT(page.resolutionunit))
    if unit is None or round(METRES["in"] / METRES[unit] / width) in PRINT_RESOLUTIONS:
        return {}, ""
    if unit == "in":  # TIFF's default unit, to which ITK converts its millimetres
        return {"X": width * MM_PER_INCH, "Y": height * MM_PER_INCH}, "mm"
    return {"X": width, "Y": height}, unit


def with_imagej_line(raster: Raster, imagej: dict[str, Any]) -> Raster:
    """Apply ImageJ's calibration of the values, if it is linear."""
    if imagej.get("cf") != STRAIGHT_LINE:
        return raster
    line = imagej.get("c1", 1), imagej.get("c0", 0)

    def decode(key: Key) -> Pixels:
        pixels = raster.decode(key)
        return pixels._replace(values=rescaled(pixels.values, *line))

    return replace(
        raster,
        decode=decode,
        itemsize=rescaled_itemsize(raster.itemsize, line),
        calibrated=str(imagej.get("vunit", "Gray Value")).lower() != "gray value",
    )
