"""An output folder, opened for writing. A file appears in it whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from plic_cli.batch.inputs.items import stamp
from plic_cli.batch.store.kinds import OWN_FOLDER, Kind
from plic_cli.batch.store.locks import Locks
from plic_cli.batch.store.records import Head, Record, Records
from plic_cli.batch.store.tables import write_tables
from plic_cli.errors import RunError

CHANGES = "changes"
"""The lock under which outputs, records and tables change."""
INTERRUPTED = "a run was stopped while it wrote the results"
BAD_NAME = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EILSEQ)
"""Errors that concern one output's name, and not the disk."""


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """A full or read-only disk ends the run."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write to {out}: {error.strerror or error}") from error


class Store:
    """Files are written into `staging`, which is this run's alone, and then renamed."""

    def __init__(self, out: Path, kind: Kind) -> None:
        self.out, self.kind, self.records = out, kind, Records(out, kind)
        own = out / OWN_FOLDER
        self.staging = own / "tmp" / os.urandom(8).hex()
        self._tables_seal = own / f"{kind.name}.tables"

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

    def commit(self, record: Record, staged: Sequence[str] = ()) -> str:
        """Put a claimed source's files in place of its old ones. Returns its failure, if any."""
        head = record.head
        old = self.records.head(head.name)
        if head == old and not staged:
            return head.failure
        earlier = old.outputs if old else self._unrecorded(head.name)
        with self._changing():
            either = sorted({*earlier, *head.outputs})
            if old:  # meanwhile, the record lists every file that may exist and vouches for none
                unsure = head._replace(outputs=either, failure=INTERRUPTED)
                self._put(replace(record, head=unsure, entries=[]))
            try:
                for file, output in zip(staged, head.outputs, strict=True):
                    self._move_in(file, output)
            except OSError as error:
                if error.errno not in BAD_NAME:
                    raise
                head = head._replace(outputs=[], failure=f"cannot name an output: {error.strerror}")
                record = replace(record, head=head, entries=[])
            self._delete({*either} - {*head.outputs})
            self._put(record)
        return head.failure

    def update(self, head: Head) -> None:
        """Note the new place or dates of a claimed source whose content is the same."""
        if record := self.records.get(head.name):
            self._put(replace(record, head=head))

    def remove(self, head: Head) -> None:
        """Forget a claimed source, and delete its files."""
        with self._changing():
            self._delete(head.outputs)
            os.unlink(self.records.path(head.name))

    def write(self, path: Path | str, content: bytes) -> None:
        """Write a small file."""
        staged = f"{self.staging}/file"
        with open(staged, "wb") as file:
            file.write(content)
        os.replace(staged, path)

    def write_tables(self, force: bool = False) -> None:
        """Bring the tables up to date with the records of all runs."""
        with self._locks.holding(CHANGES):
            with suppress(OSError):
                if not force and self._tables_seal.read_bytes() == self._tables_state():
                    return
            write_tables(self.records, self.kind, self.staging)
            for table in self.kind.tables:
                (self.staging / table).replace(self.out / table)
            self.write(self._tables_seal, self._tables_state())

    def _tables_state(self) -> bytes:
        tables = self.kind.tables
        return f"{tables} {stamp(f'{self.out}/{table}' for table in tables)}".encode()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """The seal says that the tables match the records, so it goes before one changes."""
        with self._locks.holding(CHANGES):
            self._tables_seal.unlink(missing_ok=True)
            yield

    def _put(self, record: Record) -> None:
        self.write(self.records.path(record.head.name), record.encode())

    def _move_in(self, staged: str, output: str) -> None:
        path = f"{self.out}/{output}"
        try:
            os.replace(staged, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(staged, path)

    def _unrecorded(self, name: str) -> list[str]:
        """The files that a record since lost may have listed."""
        suffixes = self.kind.suffixes
        found = [name + end for end in suffixes if os.access(f"{self.out}/{name}{end}", os.F_OK)]
        for folder, _, files in os.walk(f"{self.out}/{name}"):
            below = os.path.relpath(folder, self.out)
            found += [f"{below}/{file}" for file in files if _is_frame(file, suffixes)]
        return found

    def _delete(self, outputs: Iterable[str]) -> None:
        for output in outputs:
            try:
                os.unlink(f"{self.out}/{output}")
            except OSError as error:
                if error.errno not in (errno.ENOENT, *BAD_NAME):
                    raise
            with suppress(OSError):  # it stops at the first folder that is not empty
                os.removedirs(os.path.dirname(f"{self.out}/{output}"))


def _is_frame(file: str, suffixes: tuple[str, ...]) -> bool:
    stem, dot, rest = file.partition(".")
    return stem[:1] in ("s", "t", "z") and stem[1:].isdigit() and dot + rest in suffixes
