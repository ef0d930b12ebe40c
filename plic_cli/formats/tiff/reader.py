"""Describe each image of a TIFF, and decode it with its opacity, calibration and palette."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from plic_cli.formats.files.side_files import SIDE_SUFFIXES
from plic_cli.formats.files.sources import OME_SUFFIXES
from plic_cli.formats.raster import Key, Pixels, Raster
from plic_cli.formats.tiff.calibration import (
    GDAL_TAGS,
    GEO_TAGS,
    Description,
    describe,
    with_imagej_line,
)
from plic_cli.formats.tiff.microscopes import with_microscope_tags
from plic_cli.formats.tiff.stacks import Stack, image_stacks, name_axes
from plic_cli.formats.tiff.wholeness import check_structure
from plic_cli.formats.values import is_display_table, with_doubtful_alpha
from plic_cli.types import Array

ALONE = "only its own planes are read: the files of an OME set are joined if named *.ome.tif"


def open_rasters(paths: Sequence[Path], indices: bool) -> list[Raster]:
    with _open(paths[0]) as tiff:
        check_structure(tiff)
        stacks = image_stacks(tiff, paths[0])
        sizes = describe(tiff, stacks)
        if not _reaches_beyond(stacks, paths):
            return [_raster(*pair, paths, indices) for pair in zip(stacks, sizes, strict=True)]
    # The file draws on others that are not part of the source. A change to those would go
    # unnoticed, so only its own planes are read.
    with _open(paths[0], is_ome=False) as tiff:
        rasters = [_raster(s, sizes[0], paths, indices) for s in image_stacks(tiff, paths[0])]
        return [replace(raster, notes=(*raster.notes, ALONE)) for raster in rasters]


@contextmanager
def _open(path: Path, is_ome: bool | None = None) -> Iterator[TiffFile]:
    with path.open("rb") as file, TiffFile(file, is_ome=is_ome) as tiff:
        yield tiff


def _reaches_beyond(stacks: list[Stack], paths: Sequence[Path]) -> bool:
    if paths[0].name.lower().endswith(OME_SUFFIXES):
        return False
    return any(page and page.parent is not s.opened for s in stacks for page in s.pages)


def _raster(stack: Stack, described: Description, paths: Sequence[Path], indices: bool) -> Raster:
    stack.check_complete()
    tiff, page = stack.opened, stack.keyframe
    axes, note, doubt = name_axes(stack)
    sizes, unit, names = described
    if page.compression == COMPRESSION.JPEG:
        _keep_jpeg_bands(page)
    if not page.is_final:
        page.decode  # noqa: B018  (tifffile builds the decoder on first use, from the open file)
    raster = Raster(
        format="OME-TIFF" if tiff.is_ome else "ImageJ TIFF" if tiff.is_imagej else "TIFF",
        axes=axes,
        shape=stack.shape,
        itemsize=page.nbytes // page.size,
        decode=lambda key: Pixels(stack.read(key)),
        lazy_axes=stack.lazy_axes,
        chunk=stack.chunk,
        spacing=tuple(sizes.get(axis, sizes.get("Z")) for axis in axes),  # --axes may make any Z
        unit=unit,
        channel_names=names,
        lossy=page.compression == COMPRESSION.JPEG,
        guess=note,
        axes_doubt=doubt,
    )
    is_gis = _is_for_gdal(stack, paths)
    if is_gis and any(code in page.tags for code in GEO_TAGS) and _is_first_page(stack):
        from plic_cli.formats.gis.reader import open_raster

        if (placed := open_raster(paths, "TIFF")).geo_tags:
            return placed
    # tifffile flags the last of four planes as alpha, even if they are an atlas's probabilities.
    may_be_clear = "S" in page.axes and not (indices and page.dtype and page.dtype.kind == "f")
    if page.samplesperpixel > 1 and may_be_clear and (alpha := _alpha_sample(page)):
        raster = with_doubtful_alpha(raster, page.axes.index("S") - page.ndim, alpha)
    raster = with_microscope_tags(with_imagej_line(raster, tiff.imagej_metadata or {}), tiff)
    if is_gis:
        from plic_cli.formats.gis.annotations import annotated

        raster = annotated(raster, paths, "TIFF")
    if raster.geo_tags:
        return replace(raster, format="GeoTIFF")
    # ImageJ and OME use a palette only for display, so it is applied in plain TIFF alone.
    has_palette = raster.format == "TIFF" and page.photometric == PHOTOMETRIC.PALETTE
    colours = page.colormap if has_palette and not indices else None
    return (
        raster if colours is None or is_display_table(colours.T) else _in_colour(raster, colours.T)
    )


def _is_for_gdal(stack: Stack, paths: Sequence[Path]) -> bool:
    """Whether a GIS has left tags, a mask or side files. They describe images of the first size."""
    page, first = stack.keyframe, stack.opened.pages.first
    has_traces = (
        any(code in page.tags for code in (*GEO_TAGS, *GDAL_TAGS))
        or any(series.keyframe.is_mask for series in stack.opened.series)
        or any(path.name.lower().endswith(SIDE_SUFFIXES) for path in paths[1:])
    )
    return has_traces and page.shape == first.shape


def _is_first_page(stack: Stack) -> bool:
    """Whether the stack is just the file's first page, which is all that GDAL reads."""
    return stack.keyframe.index == 0 and stack.shape == stack.keyframe.shape


def _in_colour(raster: Raster, colours: Array) -> Raster:
    """Apply a palette, since the indices of an unordered one mean nothing as numbers."""
    table = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def decode(key: Key) -> Pixels:
        values, valid, _ = raster.decode(key[:-1])
        return Pixels(
            table[values.view(f"u{values.itemsize}")], None if valid is None else valid[..., None]
        )

    return replace(
        raster,
        axes=raster.axes + "C",
        shape=(*raster.shape, 3),
        chunk=raster.chunk and (*raster.chunk, 3),
        spacing=raster.spacing and (*raster.spacing, None),
        decode=decode,
    )


def _keep_jpeg_bands(page: TiffPage) -> None:
    """tifffile picks JPEG's colour conversion by these tags, wrongly for two of GDAL's layouts."""
    if page.axes.startswith("S"):  # each band is a grey picture
        page.photometric = PHOTOMETRIC.MINISBLACK
    elif page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel == 3:
        page.photometric, page.extrasamples = PHOTOMETRIC.RGB, ()  # or they are taken for YCbCr


def _alpha_sample(page: TiffPage) -> int | None:
    first = page.samplesperpixel - len(page.extrasamples)
    kinds = enumerate(page.extrasamples, first)
    return next((i for i, kind in kinds if kind != EXTRASAMPLE.UNSPECIFIED), None)
