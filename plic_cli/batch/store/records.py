"""What is remembered of each source: where it was, how it was done, and its rows of the tables.

A record is three lines of JSON: a seal with the format and a checksum, the head that a rerun
needs, and the body that tables and reports need.
"""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from plic_cli.batch.fingerprints import digest, key_of, stamp
from plic_cli.batch.store.kinds import OWN_FOLDER, SEGMENT, Kind
from plic_cli.batch.store.text import as_path_cell
from plic_cli.batch.store.traces import Trace
from plic_cli.batch.task import Row
from plic_cli.errors import UsageError
from plic_cli.formats.files.sources import Source
from plic_cli.formats.read_options import ReadOptions

FORMAT = 2
"""Raise this when a record's layout changes, and have `_head` and `get` read the earlier ones."""


class Head(NamedTuple):
    """Enough to tell whether a source's results are current."""

    name: str
    folder: str
    files: list[str]
    outputs: list[str]
    """Paths from OUT."""
    failure: str = ""
    """Why the last attempt failed. The rest may still tell of earlier results, which were kept."""
    algorithm: int = 0
    settings: str = ""
    """A hash of the settings, from `plan.settings_key`."""
    stamp: str = ""
    digest: str = ""
    companion_stamp: str = ""
    companion_digest: str = ""
    framed: bool = False
    """Whether its images are time points, positions or slices, named below the source."""
    traces: Mapping[str, Trace] = {}
    """What plic knows of each output, and of each edited file that once was one."""
    companions: tuple[tuple[str, str], ...] = ()
    """As in `Source`. Records of format 1 have none."""
    failed_frames: Mapping[str, str] = {}
    """Why some of its images failed while the others were done, by their names."""
    kept: Sequence[str] = ()
    """The files that an earlier run made of those failed images, which stay since the content is
    the same."""

    @property
    def source(self) -> Source:
        return Source(self.name, self.folder, tuple(self.files))

    @property
    def edited(self) -> list[str]:
        """The files that a person had changed when they were last looked at."""
        return [output for output, trace in self.traces.items() if trace.edited]

    def is_untouched(self, source: Source) -> bool:
        """Whether the source's files have the place, sizes and dates that are on record."""
        return (self.folder, self.stamp) == (source.folder, stamp(source.path_strings))

    def is_of(self, source: Source) -> bool:
        """Whether the source's files have the content that the results were made from.

        They are read only if a place or a date differs. Raises OSError if they cannot be.
        """
        return self.is_untouched(source) or self.digest == digest(source.path_strings)


class Entry(NamedTuple):
    """One image of a source."""

    name: str
    files: list[str]
    """Paths from OUT. For `segment`, the first is the main label file."""
    rows: dict[str, list[Row]]
    """By table, without the `image` column."""


@dataclass(frozen=True)
class Record:
    """One source's stored results. If `head.failure` is set, any entries are of an earlier run."""

    head: Head
    entries: list[Entry]
    settings: dict[str, Any]
    """The task's settings, with the options of reading."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions.of(self.settings)

    @property
    def version(self) -> str:
        """Changes when the results do."""
        head = self.head
        causes = head.failure, head.algorithm, head.settings, head.digest, head.companion_digest
        return key_of(repr(causes))

    def encode(self) -> bytes:
        body = [self.entries, self.settings]
        return seal(f"{json.dumps(self.head)}\n{json.dumps(body)}\n".encode())


class Records:
    """Reads one kind's records. Only `Store` writes them."""

    def __init__(self, out: Path, kind: Kind = SEGMENT) -> None:
        self.folder = f"{out}/{OWN_FOLDER}/{kind.name}"
        self.refusals = f"{self.folder}/refused"
        """Holds a failure's record for each source whose name belongs to another."""

    def __iter__(self) -> Iterator[Record]:
        """All records and refusals in the tables' order, with one in memory at a time."""
        order = sorted(
            (as_path_cell(head.name) + "/" * (head.framed and not head.failure), path)
            for path, head in chain(_heads(self.folder), self.refused())
        )
        return (record for _, path in order if (record := _record(path)))

    def exist(self) -> bool:
        """Whether a command of this kind has run in the folder."""
        return os.path.isdir(self.folder)

    def path(self, name: str) -> str:
        return f"{self.folder}/{key_of(name)}"

    def get(self, name: str) -> Record | None:
        """The record of the source with this name."""
        return _record(self.path(name))

    def head(self, name: str) -> Head | None:
        return _head(content) if (content := unseal(self.path(name))) else None

    def heads(self) -> Iterator[Head]:
        """In no order."""
        return (head for _, head in _heads(self.folder))

    def refused(self) -> Iterator[tuple[str, Head]]:
        """The path and head of each refusal."""
        return _heads(self.refusals)


def require_segmented(out: Path) -> None:
    """Raise UsageError unless the folder holds results of `segment`."""
    if not Records(out).exist():
        raise UsageError(f"{out} holds no results of plic segment")


def seal(content: bytes) -> bytes:
    """The content, after a line that gives its format and tells whether it is whole."""
    return _seal_line(FORMAT, zlib.crc32(content)) + b"\n" + content


def unseal(path: str) -> bytes | None:
    """The content of a sealed file; None if it is absent, damaged or of a later format."""
    try:
        line, _, content = _read(path).partition(b"\n")
    except OSError:
        return None
    checksum = zlib.crc32(content)
    for number in range(FORMAT, 0, -1):
        if line == _seal_line(number, checksum):
            return content
    return None


def _read(path: str) -> bytes:
    """Without a file object, whose further system calls a rerun would pay for each source."""
    file = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, file, 1 << 16), b""))
    finally:
        os.close(file)


def _seal_line(number: int, checksum: int) -> bytes:
    return b'{"format": %d, "crc32": %d}' % (number, checksum)


def _record(path: str) -> Record | None:
    if not (content := unseal(path)):
        return None
    entries, settings = json.loads(content.partition(b"\n")[2])
    return Record(_head(content), [Entry(*entry) for entry in entries], settings)


def _heads(folder: str) -> Iterator[tuple[str, Head]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as files:
        yield from ((file.path, _head(content)) for file in files if (content := unseal(file.path)))


def _head(content: bytes) -> Head:
    """Parse a head, restoring the tuples that JSON made lists. Format 1 gets blank traces."""
    head = Head(*json.loads(content[: content.index(b"\n")].decode()))
    traces = head.traces or dict.fromkeys(head.outputs, Trace())
    return head._replace(
        traces={output: Trace(*trace) for output, trace in traces.items()},
        companions=tuple((option, path) for option, path in head.companions),
        kept=tuple(head.kept),
    )
