"""The tables as files: whether they are current, and whose they are."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plic_cli.batch.fingerprints import stamp
from plic_cli.batch.store.kinds import OWN_FOLDER, Kind
from plic_cli.batch.store.tables import write_tables
from plic_cli.batch.store.traces import content_at
from plic_cli.errors import UsageError

HEADER_BYTES = 4096


def check_tables(out: Path, kind: Kind) -> None:
    """Raise UsageError if a file that never was a table of plic has the name of one."""
    for table, header in kind.tables.items():
        columns = _columns(out / table)
        if columns is not None and not {*header.split(",")[:2]} <= columns:
            raise UsageError(f"{out / table} is not a table of plic, and would be replaced; "
                             "move it, or choose another -o")  # fmt: skip


class TableFiles:
    """Writes and withdraws one kind's tables. The caller must hold the store's lock on changes."""

    def __init__(self, out: Path, kind: Kind, staging: Path, set_aside: Callable[[str], None]):
        self._out, self._kind, self._staging, self._set_aside = out, kind, staging, set_aside
        self._seal = out / OWN_FOLDER / f"{kind.name}.tables"
        """Holds the tables' stamps, and is deleted when a record changes. So while it exists and
        matches, the tables are current."""
        self._digests = out / OWN_FOLDER / f"{kind.name}.digests"
        """Holds the digests of the tables that plic last wrote, to tell them from edited ones."""

    def are_current(self) -> bool:
        with suppress(OSError):
            return self._seal.read_text() == self._state()
        return False

    def outdate(self) -> None:
        """Call this before a record changes."""
        self._seal.unlink(missing_ok=True)

    def withdraw(self) -> None:
        """Delete the tables before a result changes, so that they never contradict the labels."""
        for table in self._kind.tables:
            if os.path.lexists(path := self._out / table):
                self._rescue(table)
                path.unlink(missing_ok=True)

    def write(self) -> None:
        write_tables(self._out, self._kind, self._staging)
        digests = []
        for table in self._kind.tables:
            self._rescue(table)
            digests += [content_at(f"{folder}/{table}") for folder in (self._out, self._staging)]
        # The old tables' digests are kept too, in case the run stops before it replaces them.
        self._put(self._digests, json.dumps(digests))
        for table in self._kind.tables:
            (self._staging / table).replace(self._out / table)
        self._put(self._seal, self._state())

    def _rescue(self, table: str) -> None:
        """Set a table aside if someone has changed it."""
        check_tables(self._out, self._kind)
        if (columns := _columns(self._out / table)) is None:
            return
        try:
            own = content_at(f"{self._out}/{table}") in json.loads(self._digests.read_bytes())
        except (FileNotFoundError, ValueError):  # version 0.1 kept no digests
            own = columns <= {*self._kind.tables[table].split(",")}
        if not own:
            self._set_aside(table)

    def _state(self) -> str:
        tables = self._kind.tables
        return f"{tables} {stamp(f'{self._out}/{table}' for table in tables)}"

    def _put(self, path: Path, text: str) -> None:
        (self._staging / path.name).write_text(text)
        (self._staging / path.name).replace(path)


def _columns(path: Path) -> set[str] | None:
    """The words of the first line, however a spreadsheet saved it. None if there is no content."""
    if not path.exists() or not path.stat().st_size:
        return None
    if not path.is_file():
        return set()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return set(re.findall(r"[\w.-]+", file.readline(HEADER_BYTES)))
