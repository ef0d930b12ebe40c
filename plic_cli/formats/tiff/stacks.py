"""Sort a TIFF's pages into stacks, name their axes, and read the pages that a frame needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage, TiffPageSeries

from plic_cli.errors import ImageError
from plic_cli.formats.faults import damaged
from plic_cli.formats.raster import WHOLE, Key, shape_of
from plic_cli.formats.tiff.segments import read_part, read_run
from plic_cli.formats.tiff.wholeness import check_reaches
from plic_cli.types import Array

SIDE_PICTURES = ("label", "macro", "thumbnail", "overview", "label image", "macro image")
"""What slide scanners call the pictures that they store beside the scan."""
AXES = str.maketrans("SEHRMAJKLVIQ", "CCCPPPPPTT??")
"""From tifffile's letters: spectra and lifetimes are channels, tiles and angles are positions."""
MOST_TRAILING_CHANNELS = 32
MOST_LEADING_CHANNELS = 4


@dataclass(frozen=True)
class Stack:
    """Pages of one shape and type that make one array, with tifffile's letters for its axes."""

    path: Path
    opened: TiffFile
    name: str
    pages: Sequence[TiffPage | TiffFrame | None]
    keyframe: TiffPage
    axes: str
    shape: tuple[int, ...]
    offset: int | None = None
    """Where the values start, if they lie in one run. Such a file may describe one page only."""

    @property
    def page_axes(self) -> tuple[int, ...]:
        """The leading axes, which count pages."""
        inner = (
            i for i in range(len(self.shape)) if math.prod(self.shape[i:]) == self.keyframe.size
        )
        return tuple(range(next(inner, 0)))

    @property
    def lazy_axes(self) -> tuple[int, ...]:
        """The page axes, and rows and columns too unless the array was reshaped to fit pages."""
        outer, page = len(self.page_axes), self.keyframe
        if self.shape[outer:] != page.shape:
            return self.page_axes
        return (*self.page_axes, *(i for i, axis in enumerate(page.axes, outer) if axis != "S"))

    @property
    def chunk(self) -> tuple[int, ...] | None:
        outer, page = len(self.page_axes), self.keyframe
        if page.is_final or self.shape[outer:] != page.shape:
            return None
        sides = {
            "Z": page.tiledepth,
            "Y": page.tilelength or page.rowsperstrip,
            "X": page.tilewidth,
        }
        return (1,) * outer + tuple(
            sides.get(a) or n for a, n in zip(page.axes, page.shape, strict=True)
        )

    def read(self, key: Key) -> Array:
        outer, page = len(self.page_axes), self.keyframe
        if self.offset is not None:
            return read_run(self.path_of(page.parent), page, self.offset, self.shape, key)
        count = math.prod(self.shape) // page.size
        numbers = np.arange(count).reshape(self.shape[:outer] or -1)[key[:outer]].ravel().tolist()
        part = key[outer:] if self.shape[outer:] == page.shape else (WHOLE,) * page.ndim
        values = np.empty((len(numbers), *shape_of(part, page.shape)), page.dtype)
        for index, number in enumerate(numbers):
            stored = self.pages[number]
            assert stored is not None
            read_part(self.path_of(stored.parent), stored, part, values[index, ...])
        return values.reshape(shape_of(key, self.shape))

    def path_of(self, tiff: TiffFile) -> Path:
        """The file of a page, which in an OME set need not be the one that was opened."""
        return self.path if tiff is self.opened else Path(tiff.filehandle.path)

    def check_complete(self) -> None:
        """Raise ImageError if pixels are missing. tifffile would fill them with zeros or grey."""
        if self.offset is not None:
            end = self.offset + math.prod(self.shape) * self.keyframe.nbytes // self.keyframe.size
            check_reaches(self.keyframe.parent, end)
            return
        pages = [page for page in self.pages if page is not None]
        count = math.prod(self.shape) // self.keyframe.size
        if len(pages) < count:
            raise ImageError(
                f"{count - len(pages)} of its {count} planes are missing: "
                "it is cut short, or a file of its set is absent"
            )
        for page in pages:
            if len(page.dataoffsets) < math.prod(self.keyframe.chunked):
                raise damaged("TIFF", "a page does not say where all its pixels are")
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            check_reaches(page.parent, max(ends))


def image_stacks(tiff: TiffFile, path: Path) -> list[Stack]:
    """The full-size images, without previews, overviews, masks and slide labels."""
    images = [series for series in tiff.series if not series.keyframe.is_mask] or tiff.series
    images = [series for series in images if not _is_side_picture(series)] or images
    groups: dict[object, list[TiffPageSeries]] = {}
    for series in images:
        alike = series.keyframe.shape, series.keyframe.axes, series.dtype
        groups.setdefault(alike if _is_loose_pages(series) else id(series), []).append(series)
    return [_stack(path, tiff, group) for group in groups.values()]


def _is_side_picture(series: TiffPageSeries) -> bool:
    return series.keyframe.is_reduced or series.name.lower() in SIDE_PICTURES


def _is_loose_pages(series: TiffPageSeries) -> bool:
    """Slices appended one by one, or compressed in different ways, come as many series."""
    single = series.size == series.keyframe.size
    return series.kind == "generic" or (series.kind == "shaped" and single)


def _stack(path: Path, tiff: TiffFile, group: list[TiffPageSeries]) -> Stack:
    series, first = group[0], group[0].keyframe
    if len(group) == 1:
        axes, offset = series.axes.upper(), series.dataoffset
        pages = list(series) if offset is None else []
        return Stack(path, tiff, series.name, pages, first, axes, series.shape, offset)
    loose = sorted((page for series in group for page in series if page), key=lambda p: p.treeindex)
    return Stack(path, tiff, "", loose, first, "I" + first.axes, (len(loose), *first.shape))


def name_axes(stack: Stack) -> tuple[str, str, str]:
    """The axes' letters, a note if they are guessed, and the reason if they cannot be."""
    axes, shape = stack.axes, stack.shape
    note = ""
    if axes.endswith("QYX") and shape[-1] <= min(MOST_TRAILING_CHANNELS, min(shape[-3:-1]) // 4):
        # An array of (rows, columns, bands), saved as if each of its rows were a page.
        axes, note = axes[:-3] + "YXC", "the short last axis is read as channels (see --axes)"
    elif axes == "CYX" and shape[0] > MOST_LEADING_CHANNELS and stack.keyframe.is_imagej:
        # tifffile labels a plain stack so, when it is saved for ImageJ without its axes.
        note = f"the file calls its {shape[0]} planes channels; if they are slices, see --axes"
    letters = list(axes.translate(AXES))
    unnamed = [i for i, letter in enumerate(letters) if letter not in "PTZCYX" and shape[i] > 1]
    named = {letter for letter, size in zip(letters, shape, strict=True) if size > 1}
    if len(unnamed) == 2 and "C" not in named:
        shorter = min(unnamed, key=shape.__getitem__)
        if shape[shorter] <= MOST_LEADING_CHANNELS < max(shape[i] for i in unnamed):
            letters[shorter] = "C"
            note = "the shorter unnamed axis is read as channels (see --axes)"
            unnamed.remove(shorter)
    if len(unnamed) == 1 and "Z" not in named:
        letters[unnamed[0]] = "Z"
    doubt = "the file does not name its axes" if len(unnamed) > 1 else ""
    return "".join(letter if letter in "PTZCYX" else "T" for letter in letters), note, doubt
