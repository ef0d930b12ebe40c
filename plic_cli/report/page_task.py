"""The task that workers run: a page and a thumbnail for each image of a source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plic_cli.batch.store.kinds import SEGMENT, Kind
from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.store.tables import entries_of
from plic_cli.batch.task import Job, Result, Task
from plic_cli.formats.memory import extra_bytes
from plic_cli.report.choice import fit_settings
from plic_cli.report.measures import first_channel, object_maps
from plic_cli.report.pages import Drawing, image_page, page_stem
from plic_cli.report.staleness import shown_files

if TYPE_CHECKING:
    from plic_cli.formats.scan import Scan

REPORT = Kind("report", (), {})
"""Pages are not named after their images, and fill no table."""


@dataclass(frozen=True)
class PageTask(Task):
    """With a notice, the original is left out."""

    kind = REPORT

    out: Path
    record: Record
    notice: str
    measures: Mapping[str, Entry]

    def settings(self) -> dict[str, Any]:
        return {}

    def extra_bytes(self, threads: int) -> int:
        """The stored labels and their mask, beside a fit for other K."""
        return 3 + extra_bytes(fit_settings(self.record), None, threads)

    def run(self, job: Job, scan: "Scan") -> Iterator[Result]:
        from plic_cli.report.alternatives import Alternatives, Refit
        from plic_cli.report.histograms import histograms
        from plic_cli.report.pictures import read_planes, view_of

        indices = {job.source.name + suffix: i for i, suffix in enumerate(scan.suffixes)}
        refits: dict[str, Refit] = {}
        for position in scan.positions():
            refit = Refit(self.record, position.images, job.threads)
            refits |= {job.source.name + suffix: refit for suffix in position.suffixes}
        for entry in entries_of(self.record, SEGMENT):
            if not entry.files:  # it failed
                yield _page(self.record, entry, "", Drawing())
                continue
            frame = image = None
            if not self.notice:
                index = indices[entry.name]
                frame, image = scan.frames[index], scan.images[index]
            paths = [self.out / file for file in shown_files(entry.files)]
            frame, planes = read_planes(paths, frame)
            charts = histograms(image, planes[0], entry.rows["classes.csv"]) if image else []
            measured = self.measures.get(entry.name)
            maps = read_planes([self.out / file for file in object_maps(measured)], frame)[1]
            roi, objects = (next(iter(some), None) for some in (planes[1:], maps))
            others = Alternatives(entry, image, planes[0], refits.get(entry.name))
            view = view_of(frame, image, planes[0], roi, objects, others=others)
            drawing = Drawing(view, charts, others.neighbours, first_channel(measured))
            yield _page(self.record, entry, self.notice, drawing)


def text_pages(record: Record, notice: str) -> Iterator[Result]:
    """For a source that failed, or of which nothing can be drawn."""
    return (_page(record, entry, notice, Drawing()) for entry in entries_of(record, SEGMENT))


def _page(record: Record, entry: Entry, notice: str, drawing: Drawing) -> Result:
    files = {".html": image_page(entry, record.settings, notice, drawing)}
    if drawing.view:
        files[".jpg"] = drawing.view.thumbnail
    mark = {"name": entry.name, "notice": notice, "thumbnail": drawing.view is not None}
    return Result(page_stem(entry.name), files, {"page": [mark]})
