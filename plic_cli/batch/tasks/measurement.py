"""One image's measures, as the rows and files of `plic measure`."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from plic_cli.batch.task import Row
from plic_cli.formats.output.contents import Content
from plic_cli.formats.output.results import encode, label_endings
from plic_cli.formats.scan import Frame
from plic_cli.formats.slab_reader import SlabReader
from plic_cli.measure.distribution import Distribution
from plic_cli.measure.objects import Objects
from plic_cli.measure.region_statistics import Piece, describe_regions
from plic_cli.measure.slabs import slabs
from plic_cli.settings import Measures
from plic_cli.types import Array, Image

SIDES = {1: "left", 2: "right"}
ASSUMED = "the file gives no orientation, so x is taken to run to the patient's left"
ROWS_AT_ONCE = 10_000


class Measurement:
    """Measures one image. Objects are the connected parts of its region, or else of each class."""

    def __init__(
        self, frame: Frame, reader: SlabReader, measures: Measures, lungs: bool, scratch: Path
    ) -> None:
        self._frame, self._reader, self._measures = frame, reader, measures
        self._has_region = reader.count > 1
        self._sides = self._left_and_right() if lungs else None
        self._regions = describe_regions(self._pieces, measures.below, measures.above)
        self._objects = None
        if measures.objects:
            self._objects = Objects(
                self._kinds,
                reader.shape,
                reader.spacing,
                scratch,
                separate=measures.separate,
                min_size=measures.min_size,
                bounds=reader.bounds,
            )

    def rows(self, source: str, labels: Collection[int], notes: Sequence[str]) -> list[Row]:
        """The rows of regions.csv. Each of `labels` gets one, even if it has no pixels."""
        present = {
            n: found[0].count for (kind, n), found in self._regions.items() if kind == "class"
        }
        names: dict[tuple[str, int], object] = {("roi", 1): "roi"} if self._has_region else {}
        if self._sides is not None:
            names |= {("side", number): side for number, side in SIDES.items()}
        names |= {("class", label): label for label in sorted({*labels, *present})}
        counts = self._counts(names)
        size, unit = self._frame.pixel_size
        shared = {"status": "ok", "source": source, "unit": unit} | self._place()
        rows = []
        for key, name in names.items():
            assumed = [ASSUMED] * (key[0] == "side" and not self._is_oriented)
            absent = [Distribution(self._measures.below, self._measures.above)]
            channels = self._regions.get(key, absent * len(self._reader.channels))
            pixels = channels[0].count
            own = {
                "region": name,
                "pixels": pixels,
                "size": pixels * size,
                "fraction": pixels / sum(present.values()) if present else None,
                "objects": counts.get(key),
                "message": "; ".join([*notes, *assumed]),
            }
            for channel, found in zip(self._reader.channels, channels, strict=True):
                rows.append(shared | own | {"channel": channel} | _statistics(found))
        return rows

    def files(self) -> dict[str, Content]:
        """The map and the table of the objects, by suffix."""
        if self._objects is None:
            return {}
        ending = "nii.gz" if "nii.gz" in label_endings(self._frame) else "tif"
        numbers = self._reader.as_framed(self._objects)
        return {
            f".objects.{ending}": encode(numbers, self._frame, ending),
            ".objects.csv": partial(self._save_objects, self._objects),
        }

    def _pieces(self) -> Iterator[Piece]:
        for rows in slabs(self._reader.shape):
            values, labels, *region = self._reader.read(rows)
            maps = {"class": labels} | ({"roi": region[0] != 0} if region else {})
            yield values, maps | ({} if self._sides is None else {"side": self._sides[rows]})

    def _kinds(self, rows: slice) -> tuple[Array, Array]:
        values, *_, kinds = self._reader.read(rows)
        return (kinds != 0 if self._has_region else kinds.astype(np.uint16, copy=False)), values

    def _counts(self, keys: Collection[tuple[str, int]]) -> dict[tuple[str, int], int]:
        if self._objects is None:
            return {}
        if self._has_region:
            return {("roi", 1): len(self._objects)}
        counts = dict(enumerate(np.bincount(self._objects.kinds).tolist()))
        return {key: counts.get(key[1], 0) for key in keys}

    @property
    def _is_oriented(self) -> bool:
        place = self._frame.placement
        return place is not None and place.system == "patient"

    def _left_and_right(self) -> Array:
        from plic_cli.roi.laterality import left_and_right

        reader, place = self._reader, self._frame.placement
        values, _, region = reader.read(slice(0, reader.shape[0]))
        leftwards = np.eye(len(reader.shape))[-1]
        if place and self._is_oriented:
            leftwards = -place.steps[reader.order, 0]
        return left_and_right(Image(values, spacing=reader.spacing), region != 0, leftwards)

    def _place(self) -> Row:
        """The columns that say which position, time point and slice of its source the image is."""
        names = {"s": "position", "t": "time", "z": "slice"}
        counted = re.findall(r"/([stz])(\d{2,})(?=/|$)", self._frame.suffix)
        named = {"position": self._frame.position} if self._frame.raster.name else {}
        return {names[letter]: int(number) for letter, number in counted} | named

    def _save_objects(self, objects: Objects, path: Path) -> None:
        with path.open("wb") as file:
            self._write_objects(objects, file)

    def _write_objects(self, objects: Objects, file: IO[bytes]) -> None:
        """Write the objects' CSV with a format string: the csv module is several times slower."""
        sums = objects.sums
        columns = {"object": np.arange(1, len(objects) + 1)}
        if not self._has_region:
            columns["region"] = objects.kinds
        columns |= objects.shapes() | dict(zip("xyz", sums.centre[::-1], strict=False))
        columns |= self._in_the_world(sums.centre)
        for channel, total, peak in zip(self._reader.channels, sums.total, sums.peak, strict=True):
            columns |= {f"mean_{channel}": total / sums.pixels, f"max_{channel}": peak}
        forms = {name: "%.10g" if v.dtype.kind == "f" else "%d" for name, v in columns.items()}
        columns["on_border"], forms["on_border"] = np.where(sums.on_border, "true", "false"), "%s"
        forms = {"region": "roi"} | forms | {"unit": self._frame.pixel_size[1]}
        header = ["object", *(name for name in forms if name != "object")]
        line = ",".join(forms[name] for name in header) + "\n"
        file.write(f"{','.join(header)}\n".encode())
        for start in range(0, len(objects), ROWS_AT_ONCE):
            cells = [
                columns[n][start : start + ROWS_AT_ONCE].tolist() for n in header if n in columns
            ]
            file.write("".join([line % row for row in zip(*cells, strict=True)]).encode())

    def _in_the_world(self, centres: Array) -> dict[str, Array]:
        """The centres in world coordinates or, with only a spacing, from the first pixel."""
        place, reader = self._frame.placement, self._reader
        if place:
            points = place.origin + centres.T @ place.steps[reader.order]
            points = points if place.system == "patient" else points[:, :2]
        elif reader.spacing:
            points = (centres.T * reader.spacing)[:, ::-1]
        else:
            return {}
        return {f"world_{axis}": column for axis, column in zip("xyz", points.T, strict=False)}


def _statistics(found: Distribution) -> Row:
    shares = {
        f"{side}_{threshold:.15g}": count / found.count if found.count else None
        for side, counts in (("below", found.below), ("above", found.above))
        for threshold, count in counts.items()
    }
    return shares | (
        {"mean": found.mean, "sd": found.sd} | found.percentiles if found.count else {}
    )
