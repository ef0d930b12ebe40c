"""An output folder, opened for writing.

A file appears in it whole or not at all, and only what plic wrote is ever replaced or deleted.
"""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.store.kinds import ASIDE_FOLDER, OWN_FOLDER, Kind
from plic_cli.batch.store.locks import Locks
from plic_cli.batch.store.records import Head, Record, Records
from plic_cli.batch.store.table_files import TableFiles
from plic_cli.batch.store.traces import BAD_NAME, Trace, content_at, stamp_at
from plic_cli.errors import RunError
from plic_cli.formats.files.signatures import is_zarr
from plic_cli.formats.output.contents import Content, save

CHANGES = "changes"
"""The lock under which outputs, records and tables change."""
INTERRUPTED = "a run was stopped while it wrote the results"


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """Turn an OSError into a RunError: a full or read-only disk ends the run, not one image."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write to {out}: {error.strerror or error}") from error


def parts_folder(out: Path, kind: Kind, name: str) -> Path:
    """Where the finished parts of a source's large images wait, until its results are stored."""
    return out / OWN_FOLDER / "parts" / key_of(f"{kind.name}/{name}")


def remove(path: str) -> None:
    """Delete a file, or a Zarr folder."""
    if os.path.isdir(path) and not os.path.islink(path) and is_zarr(Path(path)):
        shutil.rmtree(path)
    else:
        os.unlink(path)


class Store:
    """Files are written into `staging`, which is this run's alone, and then renamed."""

    def __init__(self, out: Path, kind: Kind, tell: Callable[[str], None] = lambda _: None) -> None:
        """`tell` is given a line for each file that is set aside."""
        self.out, self.kind, self.records = out, kind, Records(out, kind)
        self.staging = out / OWN_FOLDER / "tmp" / os.urandom(8).hex()
        self.changed = False
        """Whether this run has changed a record."""
        self._tables = TableFiles(out, kind, self.staging, self.set_aside)
        self._tell, self._began = tell, time.strftime("%Y-%m-%d_%H-%M-%S")

    def __enter__(self) -> Self:
        os.makedirs(self.records.folder, exist_ok=True)
        self._locks = Locks(self.out / OWN_FOLDER / "locks")
        self._locks.take(self.staging.name)
        self.staging.mkdir(parents=True)
        for other in self.staging.parent.iterdir():
            if other != self.staging and self._locks.take(other.name):  # its run was killed
                shutil.rmtree(other, ignore_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        self._locks.close()

    def claim(self, name: str) -> bool:
        """Become the one run that works on a source, unless another is."""
        return self._locks.take(f"{self.kind.name}/{name}")

    def release(self, name: str) -> None:
        self._locks.release(f"{self.kind.name}/{name}")

    def commit(self, record: Record, staged: Sequence[str] = (), force: bool = False) -> str:
        """Put a claimed source's files in place of its old ones. Returns its failure, if any.

        Edited files stay where they are, or with `force` are set aside.
        """
        head, old = record.head, self.records.head(record.head.name)
        record = replace(record, head=head._replace(traces=old.traces if old else {}))
        if record.head == old and not staged and not (force and old.traces):
            return head.failure
        return self.amend(record, dict(zip(head.outputs, staged, strict=True)), force)

    def amend(self, record: Record, staged: Mapping[str, str], force: bool = False) -> str:
        """As `commit`, but the record brings its traces, and only some outputs need be new."""
        head, outputs = record.head, {*record.head.outputs, *record.head.kept}
        new = {output: content_at(file) for output, file in staged.items()}
        leaving = [output for output in head.traces if output not in outputs]
        theirs = self._not_ours(head.traces, dict.fromkeys(leaving, "") | new)
        if strangers := [output for output in theirs if output not in head.traces]:
            cause = f"{strangers[0]} is in the way, and plic has no record of writing it; move it"
            self.fail(record, cause)
            return cause
        traces = dict(head.traces)
        for output, content in new.items():
            traces[output] = Trace([*traces.get(output, Trace()).own, content], content)
        traces |= {output: traces[output]._replace(seen=theirs[output]) for output in theirs}
        with self._changing(withdraw=bool(head.traces)):
            # First store a record that is marked as failed and lists both the old and the new
            # hashes. If the run is killed below, the next redoes the source and knows every file as
            # plic's.
            unsure = head._replace(failure=INTERRUPTED, algorithm=0, traces=traces)
            self._put(Record(unsure, [], record.settings))
            for output in [*theirs] if force else ():
                self.set_aside(output)
                del theirs[output]
            try:
                for output in (output for output in staged if output not in theirs):
                    self._move(staged[output], f"{self.out}/{output}")
            except OSError as error:
                if error.errno not in BAD_NAME:
                    raise
                cause = f"cannot name an output: {error.strerror}"
                self._put(Record(unsure._replace(failure=cause), [], record.settings))
                return cause
            for output, content in new.items():
                written = Trace([content], content, stamp_at(f"{self.out}/{output}"))
                traces[output] = Trace([content], theirs[output]) if output in theirs else written
            for output in (output for output in leaving if output not in theirs):
                self._delete(output)
                del traces[output]
            self._put(replace(record, head=head._replace(traces=traces)))
        return head.failure

    def fail(self, attempt: Record, cause: str) -> None:
        """Note a claimed source's failure, and leave its files as they are."""
        nothing = Record(attempt.head._replace(outputs=[], algorithm=0), [], attempt.settings)
        record = self.records.get(attempt.head.name) or nothing
        if record is nothing or record.head.failure != cause:
            with self._changing():
                self._put(replace(record, head=record.head._replace(failure=cause)))

    def update(self, head: Head) -> None:
        """Give a claimed source's record a new head, such as after a move."""
        if record := self.records.get(head.name):
            with self._changing():
                self._put(replace(record, head=head))

    def remove(self, head: Head, force: bool = False) -> bool:
        """Forget a claimed source and delete its files, unless one is edited and has to stay."""
        theirs = self.edits_of(head)
        if theirs and not force:
            return False
        with self._changing(withdraw=True):
            for output in head.traces:
                (self.set_aside if output in theirs else self._delete)(output)
            os.unlink(self.records.path(head.name))
        self.drop_parts(head.name)
        return True

    def edits_of(self, head: Head) -> list[str]:
        """The files of a source that are not now as plic wrote them."""
        return list(self._not_ours(head.traces, dict.fromkeys(head.traces, "")))

    def drop_parts(self, name: str) -> None:
        shutil.rmtree(parts_folder(self.out, self.kind, name), ignore_errors=True)

    def refuse(self, head: Head) -> None:
        """List a source that cannot have its own name as failed, under another."""
        with self._changing():
            os.makedirs(self.records.refusals, exist_ok=True)
            self.write(
                f"{self.records.refusals}/{key_of(head.name)}", Record(head, [], {}).encode()
            )

    def lift_refusal(self, path: str) -> None:
        with self._changing(), suppress(FileNotFoundError):
            os.unlink(path)

    def write(self, path: Path | str, content: Content) -> None:
        """Write a small file."""
        os.replace(self.stage(content), path)

    def stage(self, content: Content) -> str:
        """Write a file that is yet to be put in its place."""
        staged = f"{self.staging}/{os.urandom(8).hex()}"
        save(content, Path(staged))
        return staged

    def tables_are_current(self) -> bool:
        return self._tables.are_current()

    def write_tables(self, force: bool = False) -> None:
        """Bring the tables up to date with the records of all runs."""
        with self._locks.holding(CHANGES):
            if force or not self._tables.are_current():
                self._tables.write()

    def exclusively(self) -> AbstractContextManager[None]:
        """Keep other runs from changing anything meanwhile."""
        return self._locks.holding(CHANGES)

    @contextmanager
    def _changing(self, withdraw: bool = False) -> Iterator[None]:
        with self._locks.holding(CHANGES):
            self.changed = True
            self._tables.outdate()
            if withdraw:
                self._tables.withdraw()
            yield

    def _not_ours(self, traces: Mapping[str, Trace], new: Mapping[str, str]) -> dict[str, str]:
        """The outputs among `new` that hold someone else's content, each with its digest.

        `new` gives the digest of what plic is about to write there, or an empty string.
        """
        if self.kind.disposable:
            return {}
        found = {output: content_at(f"{self.out}/{output}") for output in new}
        return {
            output: content
            for output, content in found.items()
            if content not in ("", new[output], *traces.get(output, Trace()).own)
        }

    def set_aside(self, output: str) -> None:
        """Move an edited file to the set-aside folder, and say so."""
        folders = (f"{self.out}/{ASIDE_FOLDER}/{self._began}{'+' * n}" for n in count())
        place = next(f"{f}/{output}" for f in folders if not os.path.lexists(f"{f}/{output}"))
        self._move(f"{self.out}/{output}", place)
        self._tell(f"{output} was edited, and is now {place}")

    def _put(self, record: Record) -> None:
        self.write(self.records.path(record.head.name), record.encode())

    def _move(self, file: str, path: str) -> None:
        # A rename cannot replace a folder that has files, so the old one is moved away first.
        if path.endswith(".zarr") and is_zarr(Path(path)):
            remove(shutil.move(path, f"{self.staging}/{os.urandom(8).hex()}"))
        try:
            os.replace(file, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(file, path)

    def _delete(self, output: str) -> None:
        try:
            remove(f"{self.out}/{output}")
        except OSError as error:
            if error.errno not in (errno.ENOENT, *BAD_NAME):
                raise
        with suppress(OSError):  # it stops at the first folder that is not empty
            os.removedirs(os.path.dirname(f"{self.out}/{output}"))
