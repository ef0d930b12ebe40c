"""Which sources `plic measure` covers: those that `plic segment` has left in an output folder."""

from collections.abc import Iterator
from pathlib import Path

from plic_cli.batch.edits.intake import refresh_segmented, traced_head
from plic_cli.batch.run import Batch, Watcher
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.kinds import MEASURE
from plic_cli.batch.store.records import Entry, Head, Record, Records, require_segmented
from plic_cli.formats.files.sources import Source

AGAIN = "; run plic segment again"


def segmented(batch: Batch, watcher: Watcher) -> Iterator[Source]:
    """Each segmented source. Its label files are its companions, so editing them redoes it."""
    out = batch.out.resolve()
    require_segmented(batch.out)
    records = Records(out)
    if not batch.dry_run:
        refresh_segmented(out, batch.read.max_memory, watcher.tell, batch.tables)
        _forget_orphans(out, batch.force, watcher)
    return (source_of(out, record) for record in records if records.head(record.head.name))


def source_of(out: Path, record: Record) -> Source:
    head = record.head
    if head.failure:
        return head.source._replace(problem=f"it was not segmented: {head.failure}")
    files = [file for entry in record.entries for file in measured_files(entry)]
    if missing := [file for file in files if not (out / file).exists()]:
        return head.source._replace(problem=f"{missing[0]} is missing{AGAIN}")
    # The record's version goes into the option's name, and so into the companions' digest. That
    # way, segmenting again with other settings also makes the measures stale.
    option = f"labels {record.version}"
    source = head.source._replace(companions=tuple((option, f"{out}/{file}") for file in files))
    try:
        return source if head.is_of(source) else source._replace(problem=f"it has changed{AGAIN}")
    except OSError:
        return source._replace(problem=f"it cannot be read where it was segmented{AGAIN}")


def measured_files(entry: Entry) -> list[str]:
    """An image's label file, and its region's if it has one.

    One format of each is enough, since an edit to another has been copied to it by now.
    """
    regions = [file for file in entry.files if file.startswith(f"{entry.name}.roi.")]
    return [entry.rows["summary.csv"][0]["labels"], *regions[:1]]


def _forget_orphans(out: Path, force: bool, watcher: Watcher) -> None:
    """Delete the measures of sources that were pruned, or whose name another source has taken."""
    sources = Records(out)

    def is_orphan(head: Head) -> bool:
        source = sources.head(head.name)
        return source is None or (source.folder != head.folder and source.digest != head.digest)

    with writing_to(out), Store(out, MEASURE, watcher.tell) as store:
        for name in [head.name for head in store.records.heads() if is_orphan(head)]:
            if store.claim(name):
                if head := traced_head(store, name):
                    store.remove(head, force)
                store.release(name)
