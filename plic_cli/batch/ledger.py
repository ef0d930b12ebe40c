"""What becomes of a claimed source's stored results when it is done, kept or failed.

`done`, `failed` and `kept` each return the cause of the source's failure, or an empty string.
"""

import os
from contextlib import suppress
from typing import Any

from plic_cli.batch.edits.intake import take_in_edits
from plic_cli.batch.fingerprints import companion_files, companion_stamp, is_unreadable, stamp
from plic_cli.batch.plan import as_recorded, same_place
from plic_cli.batch.store.folder import Store
from plic_cli.batch.store.records import Head, Record
from plic_cli.batch.workers.worker import Outcome, cause_of
from plic_cli.formats.files.sources import Source
from plic_cli.settings import ALGORITHM


def head_for(source: Source, settings: str) -> Head:
    """The head of a record for a new attempt. `settings` is their key."""
    head = Head(source.name, source.folder, list(source.files), [], companions=source.companions)
    return head._replace(algorithm=ALGORITHM, settings=settings)


def stamped(head: Head, source: Source) -> Head:
    """The head with the source's present stamps. Raises OSError if a file is out of reach."""
    return head._replace(stamp=stamp(source.path_strings), companion_stamp=companion_stamp(source))


class Ledger:
    def __init__(
        self, store: Store, settings: dict[str, Any], force: bool, max_memory: int | None
    ) -> None:
        self._store, self._settings = store, settings
        self._force, self._max_memory = force, max_memory

    def obstacle(self, source: Source, old: Head | None) -> str:
        """Why new results must not replace the old ones, or an empty string if they may."""
        if old and (file := _unreadable_part(source, old)):
            return f"{file}, which is part of it, cannot be read"
        if old and not self._force and self._has_changed(source, old):
            # The edit was made on the old image, and new rows would present it as one of the new.
            for file in self._store.edits_of(old):
                return f"it has changed since {file} was edited; --force sets that file aside"
        return ""

    def done(self, source: Source, attempt: Head, outcome: Outcome) -> str:
        """Store a job's outcome. `attempt` has the stamps from before the job read the files."""
        failure = outcome.failure
        try:
            if stamped(attempt, source) != attempt:
                failure = "changed while it was read"
        except OSError as error:
            failure = cause_of(error)
        if failure:
            return self.failed(source, attempt, failure)
        old, failed = self._store.records.head(source.name), outcome.failed_frames
        earlier = old.traces if old and old.digest == outcome.digest else {}
        head = attempt._replace(
            failed_frames=failed,
            kept=tuple(file for file in earlier if file.startswith(tuple(f"{n}." for n in failed))),
            outputs=[file for entry in outcome.entries for file in entry.files],
            digest=outcome.digest,
            companion_digest=outcome.companion_digest,
            framed=any(entry.name != source.name for entry in outcome.entries),
        )
        record = Record(head, outcome.entries, self._settings)
        failure = self._store.commit(record, outcome.staged, self._force)
        self._store.drop_parts(source.name)
        return (
            failure
            or take_in_edits(self._store, source.name, self._max_memory)
            or _failed_frames_message(record)
        )

    def failed(self, source: Source, attempt: Head, cause: str) -> str:
        """Record a failure. Earlier results are deleted only if outdated and not edited."""
        old = self._store.records.head(source.name)
        record = Record(attempt._replace(failure=cause), [], self._settings)
        outdated = old and same_place(source, old) and self._has_changed(source, old)
        if old and old.outputs and (not outdated or self._store.edits_of(old)):
            self._store.fail(record, cause)
        else:
            self._store.commit(record)
        return cause

    def kept(self, source: Source, attempt: Head, old: Head) -> str:
        """Keep the results, and note where the files now are and any edits to the outputs."""
        places = ("folder", "files", "companions", "stamp", "companion_stamp")
        head = old._replace(**{field: getattr(attempt, field) for field in places})
        if head != old and head.folder == old.folder:
            self._outdate_inputs(source, head.outputs)
        if head != old or old.failure:
            self._store.update(head._replace(failure=""))
        return take_in_edits(self._store, source.name, self._max_memory)

    def _has_changed(self, source: Source, old: Head) -> bool:
        """Whether the content is known to differ. A share that has dropped out is no change."""
        try:
            recorded = as_recorded(source, old, self._store.out)
            return not _unreadable_part(source, old) and not old.is_of(recorded)
        except OSError:
            return False

    def _outdate_inputs(self, source: Source, outputs: list[str]) -> None:
        """Touch outputs that are older than their inputs, or `make` would run plic for ever."""
        with suppress(OSError):
            newest = max(
                os.stat(path).st_mtime_ns for path in source.path_strings + companion_files(source)
            )
            for output in (self._store.out / output for output in outputs):
                if output.stat().st_mtime_ns < newest:
                    os.utime(output)


def _failed_frames_message(record: Record) -> str:
    """A message on how many frames failed and why the first did; empty if none did."""
    failed = record.head.failed_frames
    for name, cause in failed.items():
        count = f"{len(failed)} of its {len(failed) + len(record.entries)} images failed"
        return f"{count}; {name.removeprefix(f'{record.head.name}/')}: {cause}"
    return ""


def _unreadable_part(source: Source, old: Head) -> str:
    """A file that was part of the source and is now unreadable, if there is one.

    The walk cannot assign such a slice to its series, so the series would seem to have shrunk.
    """
    lost = sorted({*old.files} - {*source.files})
    return next((file for file in lost if is_unreadable(f"{source.folder}/{file}")), "")
