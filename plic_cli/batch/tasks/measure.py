"""The task of `plic measure`: rows for regions.csv, and each image's objects."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from plic_cli.batch.store.folder import writing_to
from plic_cli.batch.store.kinds import MEASURE
from plic_cli.batch.store.records import Entry, Record, Records
from plic_cli.batch.task import Job, Result, Task
from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import Source
from plic_cli.formats.memory import ANATOMY_BYTES, PROCESS_BYTES
from plic_cli.formats.read_options import ReadOptions
from plic_cli.settings import Measures

if TYPE_CHECKING:
    from plic_cli.formats.scan import Frame, Scan

SLAB_BYTES = 40
"""The working memory for each pixel of a slab, beside the copies of its values."""
SEPARATION_BYTES = 70
EDITED = "the labels were edited"


@dataclass(frozen=True)
class MeasureTask(Task):
    """Reads what `segment` stored of each source, and the source as `segment` read it."""

    kind = MEASURE
    streams = True
    compiles = False

    out: Path
    measures: Measures
    lungs: bool = False
    """Whether the region is a pair of lungs. Telling left from right needs the whole image."""

    def settings(self) -> dict[str, Any]:
        given = asdict(self.measures).items()
        return {name: list(v) if isinstance(v, tuple) else v for name, v in given if v}

    def for_source(self, source: Source, read: ReadOptions) -> tuple[Task, ReadOptions]:
        record = self._record(source.name)
        task = replace(self, lungs=record.settings["roi"] == "lung")
        return task, replace(record.read_options, max_memory=read.max_memory)

    def memory(self, frame: "Frame", threads: int) -> int:
        from plic_cli.formats.pictures.png import LARGEST_PICTURE
        from plic_cli.formats.slab_reader import held_bytes
        from plic_cli.measure.slabs import slabs
        from plic_cli.measure.tiled_separation import most_pixels

        raster, pixels = frame.raster, math.prod(frame.shape)
        shape = tuple(size for _, size in sorted(zip(frame.axes, frame.shape, strict=True)))[::-1]
        channels = math.prod(n for a, n in zip(raster.axes, raster.shape, strict=True) if a == "C")
        copies = 4 * channels * raster.itemsize
        slab = slabs(shape)[0].stop * math.prod(shape[1:]) * (SLAB_BYTES + copies)
        tile = self.measures.separate * most_pixels(shape) * (SEPARATION_BYTES + copies)
        # The label and region files may be PNGs, which can only be decoded whole.
        whole = 2 * min(pixels, LARGEST_PICTURE)
        whole += self.lungs * pixels * (ANATOMY_BYTES + 2 * channels * raster.itemsize)
        return PROCESS_BYTES + held_bytes(frame) + whole + max(slab, tile)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.formats.slab_reader import seekable

        record = self._record(job.source.name)
        entries, edited = {entry.name: entry for entry in record.entries}, {*record.head.edited}
        for position in scan.positions():
            with TemporaryDirectory(dir=job.staging) as unpacked:
                raster = seekable(position.frames[0], Path(unpacked)).raster
                for frame in position.frames:
                    name = job.source.name + frame.suffix
                    if cause := record.head.failed_frames.get(name):
                        yield Result(name, {}, {}, f"it was not segmented: {cause}")
                        continue
                    entry = entries[name]
                    notes = [*position.notes, *[EDITED] * bool(edited.intersection(entry.files))]
                    with TemporaryDirectory(dir=job.staging) as scratch:
                        own = replace(frame, raster=raster)
                        yield self._result(job.source.name, entry, own, notes, Path(scratch))

    def _result(
        self, source: str, entry: Entry, frame: "Frame", notes: list[str], scratch: Path
    ) -> Result:
        from plic_cli.batch.commands.segmented import measured_files
        from plic_cli.batch.tasks.measurement import Measurement
        from plic_cli.formats.slab_reader import SlabReader

        reader = SlabReader(frame, [self.out / file for file in measured_files(entry)], scratch)
        with writing_to(self.out):
            found = Measurement(frame, reader, self.measures, self.lungs, scratch)
        rows = found.rows(source, {row["label"] for row in entry.rows["classes.csv"]}, notes)
        return Result(entry.name, found.files(), {"regions.csv": rows})

    def _record(self, name: str) -> Record:
        if (record := Records(self.out).get(name)) is None:
            raise ImageError("its labels were pruned meanwhile")
        return record
