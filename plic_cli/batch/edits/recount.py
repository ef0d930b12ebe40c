"""Describe labels and regions as they are on the disk, which is not always as plic wrote them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.task import Row
from plic_cli.batch.tasks.segment import class_cells
from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import IMAGE_ENDINGS, source_at
from plic_cli.formats.layers.masks import lay_over
from plic_cli.formats.opening import open_scan, read_labels
from plic_cli.formats.output.contents import Content
from plic_cli.formats.output.results import result_files
from plic_cli.formats.scan import Scan
from plic_cli.settings import Settings
from plic_cli.types import Array, ClassSummary, Image, Segmentation

MOST_LABELS = np.iinfo(np.uint16).max
SAME_MEAN = 1e-5
"""In standard deviations: above the rounding of sums."""


class Recount:
    """Makes one source's rows anew from its files. If the source is gone, they lack means."""

    def __init__(self, out: Path, record: Record, max_memory: int | None) -> None:
        self._out, self._record, self._max_memory = out, record, max_memory

    @property
    def has_source(self) -> bool:
        return bool(self._places)

    def after(self, changed: Collection[str]) -> tuple[list[Entry], dict[str, Content]]:
        """The record's entries after an edit of these files, and the files to write again.

        Those are the unedited ones that derive from the labels, such as the preview.
        """
        entries, files = [], dict[str, Content]()
        for entry in self._record.entries:
            if any(file in changed and _role(entry, file) for file in entry.files):
                entry, following = self._described(entry)
                files |= following
            entries.append(entry)
        return entries, files

    def differs(self, entry: Entry, file: str, closely: bool) -> bool | None:
        """Whether a file is not the one that its rows were made from; None if they cannot tell.

        `closely` compares the means too, which gives away an edit that keeps every count.
        """
        role, rows = _role(entry, file), entry.rows["classes.csv"]
        if not role:
            return None
        values = read_labels(self._out / file, colours=False)
        if role == "roi":
            return np.count_nonzero(values) != entry.rows["summary.csv"][0]["roi_pixels"] or None
        counts = _counts(_whole(values, file))
        if counts != {row["label"]: row["pixels"] for row in rows if row["pixels"]}:
            return True
        if not closely or entry.name not in self._places:
            return None
        now = self._class_rows(entry, _classes(self._image(entry), self._labels(entry, file)))
        pairs = zip(*([row for row in some if row["pixels"]] for some in (rows, now)), strict=False)
        return any(abs(a["mean"] - b["mean"]) > SAME_MEAN * a["sd"] for a, b in pairs)

    @cached_property
    def _places(self) -> dict[str, tuple[Scan, int]]:
        """Each image's scan and its index there. Empty if the source has changed or is gone."""
        head, read = self._record.head, self._record.read_options
        with suppress(OSError, ImageError):
            if head.is_of(head.source):
                whole = open_scan(head.source, replace(read, max_memory=self._max_memory))
                return {
                    head.name + suffix: (scan, index)
                    for scan in whole.positions()
                    for index, suffix in enumerate(scan.suffixes)
                }
        return {}

    def _image(self, entry: Entry) -> Image | None:
        scan, index = self._places.get(entry.name, (None, 0))
        return scan.images[index] if scan else None

    def _described(self, entry: Entry) -> tuple[Entry, dict[str, Content]]:
        image, edited = self._image(entry), self._record.head.edited
        label_file, roi_file = self._chosen(entry, "labels"), self._chosen(entry, "roi")
        labels = self._labels(entry, label_file)
        classes = _classes(image, labels)
        rows = self._class_rows(entry, classes)
        names = {row["label"]: row["name"] for row in entry.rows["classes.csv"] if row.get("name")}
        roi = self._read(entry, roi_file) != 0 if roi_file else None
        if image and roi_file and roi_file not in edited and (rule := self._region_rule(names)):
            from plic_cli.roi.region import region_of_interest

            roi, _ = region_of_interest(image, labels, classes, rule)
        summary = entry.rows["summary.csv"][0] | {
            "labels": label_file,
            "k": len({row["label"] for row in rows}),
            "pixels": sum(found.pixels for found in classes),
        }
        if roi is not None:
            inside = int(np.count_nonzero(roi))
            summary |= {"roi_pixels": inside, "roi_size": inside * self._pixel(entry)[0]}
        files = {}
        if image:
            result = Segmentation(
                labels, int(labels.max()), None, classes, (), 0, roi=roi, names=names
            )
            tif, exports = self._record.settings["tif"], self._record.settings.get("exports") or ()
            made = result_files(*self._places[entry.name], result, tif=tif, exports=exports)
            files = {entry.name + suffix: content for suffix, content in made.items()}
        entry = entry._replace(rows=entry.rows | {"summary.csv": [summary], "classes.csv": rows})
        return entry, {f: files[f] for f in entry.files if f in files and f not in edited}

    def _chosen(self, entry: Entry, role: str) -> str:
        """The file to trust among the formats of labels or roi: the last edited, or the first."""
        files = [file for file in entry.files if _role(entry, file) == role]
        edited = [self._out / file for file in files if self._record.head.traces[file].edited]
        last = max(filter(Path.exists, edited), key=lambda path: path.stat().st_mtime, default=None)
        return str(last.relative_to(self._out)) if last else next(iter(files), "")

    def _region_rule(self, names: dict[int, str]) -> Settings | None:
        """The settings that draw the region, if it is made of classes and so follows the labels."""
        given = self._record.settings
        rule = Settings(
            roi=given["roi"],
            keep=given["keep"],
            fill_holes=given["fill_holes"],
            names=given.get("names"),
        ).with_roi_of(names)
        follows = rule.roi_labels or rule.roi in ("bright", "dark")
        return rule if follows and not given.get("within") else None

    def _labels(self, entry: Entry, file: str) -> Array:
        return _whole(self._read(entry, file), file)

    def _read(self, entry: Entry, file: str) -> Array:
        """A label or region file, turned onto the image's grid if the source can be opened."""
        path = self._out / file
        try:
            values = read_labels(path, colours=False)
            stored = open_scan(source_at(path)).frames[0]
        except ImageError as error:
            raise ImageError(str(error).replace(str(path), file)) from error
        if entry.name not in self._places:
            return values
        scan, index = self._places[entry.name]
        return lay_over(values[..., None], stored, scan.frames[index], file)[..., 0]

    def _pixel(self, entry: Entry) -> tuple[float, str]:
        """A pixel's size and unit. They come from the stored rows, as the source may be gone."""
        for some in (entry, *self._record.entries):
            rows = some.rows["classes.csv"]
            if pixels := sum(row["pixels"] for row in rows):
                return sum(row["size"] for row in rows) / pixels, rows[0]["unit"]
        return 1, "pixels"

    def _class_rows(self, entry: Entry, classes: tuple[ClassSummary, ...]) -> list[Row]:
        """The rows of classes.csv. A class that other images share keeps its row even if empty."""
        old = {(row["label"], row["channel"]): row for row in entry.rows["classes.csv"]}
        channels = list(dict.fromkeys(channel for _, channel in old)) or [1]
        shared = self._record.head.framed or self._record.settings["model"]
        absent = {label: ClassSummary(label, (), (), 0, 0.0) for label, _ in old if shared}
        size, unit = self._pixel(entry)
        return [
            old.get((label, channel), {"label": label, "channel": channel, "unit": unit})
            | class_cells(found, index, 1 if unit == "pixels" else size)
            | {"partial_size": None}  # the stored fractions belong to the unedited labels
            for label, found in sorted((absent | {c.label: c for c in classes}).items())
            for index, channel in enumerate(channels)
        ]


def _role(entry: Entry, file: str) -> str:
    """Whether a file is a "labels" or a "roi" image. Empty for any other, such as GeoJSON."""
    role, _, ending = file.removeprefix(f"{entry.name}.").partition(".")
    return role if role in ("labels", "roi") and ending in IMAGE_ENDINGS else ""


def _whole(values: Array, file: str) -> Array:
    top = values.max()
    if values.min() < 0 or top > MOST_LABELS or (values.dtype.kind == "f" and (values % 1).any()):
        raise ImageError(f"{file} must hold whole numbers from 0 to {MOST_LABELS}")
    return np.ascontiguousarray(values, np.min_scalar_type(int(top)))


def _counts(labels: Array) -> dict[int, int]:
    """The number of pixels of each label that occurs, apart from 0."""
    top = int(labels.max())
    # In slabs, since bincount makes a copy with 8 bytes for each value.
    slabs = np.array_split(labels.ravel(), 1 + labels.size // 2**20)
    counts = np.sum([np.bincount(slab, minlength=top + 1) for slab in slabs], axis=0)
    return {label: count for label, count in enumerate(counts.tolist()) if label and count}


def _classes(image: Image | None, labels: Array) -> tuple[ClassSummary, ...]:
    """The classes that occur. Pixels painted where the image is invalid count, but in no mean."""
    counts, moments = _counts(labels), {}
    if image and counts:
        from plic_cli.methods.summary import summarise

        valid = image.finite().valid
        found = summarise(image, labels if valid is None else labels * valid, max(counts))
        moments = {each.label: (each.mean, each.sd) for each in found}
    total = sum(counts.values())
    return tuple(
        ClassSummary(label, *moments.get(label, ((), ())), count, count / total)
        for label, count in counts.items()
    )
