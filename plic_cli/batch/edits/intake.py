"""Find the outputs that a person has edited, and bring their records up to date."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.kinds import SEGMENT
from plic_cli.batch.store.records import Head, Record
from plic_cli.batch.store.traces import Trace, content_at, stamp_at
from plic_cli.errors import ImageError

UNFIT = "an edit cannot be used: "
COPY_SECONDS = 60
"""A copy that drops the dates can make a file this much newer than its record."""


def refresh_tables(store: Store, max_memory: int | None = None, force: bool = False) -> None:
    """Write the tables if they are out of date, taking in the edits made to any source."""
    if force or not store.tables_are_current():
        _take_in_all(store, max_memory)
        store.write_tables(force)


def refresh_segmented(
    out: Path, max_memory: int | None, tell: Callable[[str], None], tables: bool = True
) -> None:
    """Take in edits to the results of `segment`, before another command builds on them."""
    with writing_to(out), Store(out.resolve(), SEGMENT, tell) as store:
        _take_in_all(store, max_memory)
        if store.changed and tables:
            store.write_tables()


def _take_in_all(store: Store, max_memory: int | None = None) -> None:
    """Take in the edits to every source, but for those that another run has claimed."""
    for name in [head.name for head in store.records.heads() if _touched(store, head)]:
        if store.claim(name):
            take_in_edits(store, name, max_memory)
            store.release(name)


def take_in_edits(store: Store, name: str, max_memory: int | None = None) -> str:
    """Update a claimed source's record to describe its files as they now are.

    Returns the cause if an edit cannot be used, and otherwise an empty string.
    """
    head = traced_head(store, name, max_memory)
    if not head or not (stamps := _touched(store, head)) or not (record := store.records.get(name)):
        return ""
    traces, changed = dict(head.traces), []
    for output, stamp in stamps.items():
        trace, content = traces[output], content_at(f"{store.out}/{output}")
        traces[output] = Trace(trace.own, content, stamp)
        if content != trace.seen or (trace.edited and not trace.stamp):
            changed.append(output)
    failure = "" if head.failure.startswith(UNFIT) else head.failure
    record = replace(record, head=head._replace(traces=traces, failure=failure))
    if store.kind is not SEGMENT or not changed:
        store.update(record.head)
        return ""
    from plic_cli.batch.edits.recount import Recount

    recount = Recount(store.out, record, max_memory)
    try:
        entries, files = recount.after(changed)
    except ImageError as error:
        store.fail(record, failure or f"{UNFIT}{error}")
        return "" if failure else f"{UNFIT}{error}"
    # Without the source there are counts but no means. A blank stamp has a later run try again.
    if not recount.has_source:
        traces |= {output: traces[output]._replace(stamp="") for output in changed}
    staged = {output: store.stage(content) for output, content in files.items()}
    store.amend(Record(record.head._replace(traces=traces), entries, record.settings), staged)
    return ""


def traced_head(store: Store, name: str, max_memory: int | None = None) -> Head | None:
    """A claimed source's head. A record of format 1 has no traces, so they are added first."""
    head = store.records.head(name)
    if not head or all(trace.seen or trace.own for trace in head.traces.values()):
        return head
    record = store.records.get(name)
    assert record
    edited, traces = _edited_without_trace(store, record, max_memory), {}
    for output in head.traces:
        content = content_at(f"{store.out}/{output}")
        traces[output] = Trace([] if output in edited else [content], content)
    store.update(head := head._replace(traces=traces))
    return head


def _edited_without_trace(store: Store, record: Record, max_memory: int | None) -> set[str]:
    """Guess which outputs were edited, for a record of format 1, which has no hashes.

    Labels and regions are compared with their rows of the tables. Any other file counts as edited
    if it is much newer than its record.
    """
    written, ages = os.stat(store.records.path(record.head.name)).st_mtime, {}
    for output in record.head.outputs:
        if stamp_at(path := f"{store.out}/{output}"):
            ages[output] = os.stat(path).st_mtime - written
    late = {output for output, age in ages.items() if age > COPY_SECONDS}
    # Nobody edits every file, so the folder was copied without its dates.
    if len(late) == len(ages) > 1:
        late = set()
    if store.kind is not SEGMENT:
        return late
    from plic_cli.batch.edits.recount import Recount

    recount = Recount(store.out, record, max_memory)
    for entry in record.entries:
        for output in filter(ages.__contains__, entry.files):
            differs: bool | None = True
            with suppress(ImageError):
                differs = recount.differs(entry, output, closely=ages[output] > 0)
            if differs is not None:
                (late.add if differs else late.discard)(output)
    return late


def _touched(store: Store, head: Head) -> dict[str, str]:
    """The new stamp of each output whose size or dates have changed since its rows were made."""
    stamps = {output: stamp_at(f"{store.out}/{output}") for output in head.outputs}
    return {
        out: stamp for out, stamp in stamps.items() if stamp not in ("", head.traces[out].stamp)
    }
