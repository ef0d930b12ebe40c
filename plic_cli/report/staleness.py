"""What a source's pages should show, and whether those on the disk show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from plic_cli.batch.fingerprints import companion_digest, digest, key_of, stamp
from plic_cli.batch.store.records import Entry, Head, Record
from plic_cli.formats.files.sources import Source
from plic_cli.report.measures import current_measures, object_maps

CHANGED = "The source has changed since it was segmented. Run plic segment again."
MOVED = "The source is no longer where it was segmented. Run plic segment on it where it is now."
UNREADABLE = "The source cannot be read: {}."
NO_LABELS = "A label file is missing. Run plic segment again."


@dataclass(frozen=True)
class PagePlan:
    """The pages to draw for one source."""

    out: Path
    record: Record
    labels: tuple[str, ...] = ()
    """The paths of the label and region files. Without any, the pages have no pictures."""
    labels_stamp: str = ""
    notice: str = ""
    """Why the original is not shown."""
    measures: Mapping[str, Entry] = field(default_factory=dict)
    """By image, what `plic measure` found of these labels."""

    @property
    def name(self) -> str:
        return self.record.head.name

    @property
    def source(self) -> Source:
        """What a worker opens: the source, or a label file in its stead."""
        source = self.record.head.source
        if self.notice and self.labels:
            folder, _, file = self.labels[0].rpartition("/")
            source = Source(self.name, folder, (file,))
        return source._replace(companions=tuple(("labels", path) for path in self.labels))

    @property
    def version(self) -> str:
        record = self.record
        return key_of(
            repr(
                (
                    _design(),
                    record.version,
                    record.entries,
                    record.head.edited,
                    record.head.failed_frames,
                    self.notice,
                    self.measures,
                )
            )
        )

    def is_met_by(self, drawn: Head) -> bool:
        """Label files are read only where their dates differ."""
        try:
            return (
                not drawn.failure
                and drawn.settings == self.version
                and all((self.out / output).stat().st_size for output in drawn.outputs)
                and (
                    drawn.stamp == self.labels_stamp
                    or drawn.digest == companion_digest(self.source)
                )
            )
        except OSError:
            return False

    def after(self, mishap: str) -> "PagePlan":
        """A plan for less. Its notice alters the version, so the next report tries again."""
        if self.notice:
            notice = self.notice if mishap == self.notice else f"{self.notice} {mishap}"
            return replace(self, labels=(), notice=notice)
        return replace(self, notice=mishap)


def plan_pages(out: Path, record: Record) -> PagePlan:
    if record.head.failure:
        return PagePlan(out, record)
    labels = tuple(f"{out}/{file}" for entry in record.entries for file in shown_files(entry.files))
    measures = current_measures(out, record)
    labels += tuple(f"{out}/{file}" for entry in measures.values() for file in object_maps(entry))
    try:
        return PagePlan(out, record, labels, stamp(labels), _source_notice(record.head), measures)
    except OSError:
        return PagePlan(out, record, notice=NO_LABELS)


def shown_files(files: list[str]) -> list[str]:
    """Of an image's outputs, the main label file and then the region's, if there is one."""
    stem, _, ending = files[0].rpartition(".labels.")
    return [file for file in (files[0], f"{stem}.roi.{ending}") if file in files]


def _source_notice(head: Head) -> str:
    try:
        same = head.is_of(head.source)
    except (FileNotFoundError, NotADirectoryError):
        return MOVED
    except OSError as error:
        return UNREADABLE.format(error.strerror)
    return "" if same else CHANGED


@cache
def _design() -> str:
    """Differs when the code or a template that draws the pages does."""
    here = Path(__file__).parent
    return digest(map(str, [*here.glob("*.py"), *here.glob("templates/*.html")]))
