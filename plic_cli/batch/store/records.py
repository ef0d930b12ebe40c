"""What is remembered of each source: where it was, how it was done, and its rows of the tables.

A record is three lines of JSON: a seal with the format and a checksum, the head that a rerun
needs, and the body that tables and reports need.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from plic_cli.batch.inputs.items import Item, key_of
from plic_cli.batch.store.kinds import OWN_FOLDER, SEGMENT, Kind
from plic_cli.batch.store.text import as_path_cell
from plic_cli.batch.task import Row
from plic_cli.formats import ReadOptions

FORMAT = 1
"""Raise this when a record's layout changes. Records of another format count as absent."""


class Head(NamedTuple):
    """Enough to tell whether a source's results are current."""

    name: str
    folder: str
    files: list[str]
    outputs: list[str]
    """Paths from OUT."""
    failure: str = ""
    algorithm: int = 0
    settings: str = ""
    """A key of the settings."""
    stamp: str = ""
    digest: str = ""
    companion_stamp: str = ""
    companion_digest: str = ""
    framed: bool = False
    """Whether its images are time points, positions or slices, named below the source."""

    @property
    def item(self) -> Item:
        return Item(self.name, self.folder, tuple(self.files))


class Entry(NamedTuple):
    """One image of a source."""

    name: str
    files: list[str]
    """Paths from OUT. For `segment`, the first is the main label file."""
    rows: dict[str, list[Row]]
    """By table, without the `image` column."""


@dataclass(frozen=True)
class Record:
    """One source's stored results. A failed source has no entries, and `head.failure` says why."""

    head: Head
    entries: list[Entry]
    settings: dict[str, Any]
    """The task's settings, with `axes` and `slices`."""

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(axes=self.settings["axes"], slices=self.settings["slices"])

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

    def __iter__(self) -> Iterator[Record]:
        """In the order of the tables, with one record in memory at a time."""
        order = sorted((as_path_cell(h.name) + "/" * h.framed, h.name) for h in self.heads())
        return (record for _, name in order if (record := self.get(name)))

    def path(self, name: str) -> str:
        return f"{self.folder}/{key_of(name)}"

    def get(self, name: str) -> Record | None:
        """The record of the source with this name."""
        if not (content := unseal(self.path(name))):
            return None
        entries, settings = json.loads(content.partition(b"\n")[2])
        return Record(_head(content), [Entry(*entry) for entry in entries], settings)

    def head(self, name: str) -> Head | None:
        return _head(content) if (content := unseal(self.path(name))) else None

    def heads(self) -> Iterator[Head]:
        """In no order."""
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            yield from (_head(content) for entry in entries if (content := unseal(entry.path)))


def seal(content: bytes) -> bytes:
    """The content, after a line that tells whether it is whole and of this format."""
    return _seal_line(content) + b"\n" + content


def unseal(path: str) -> bytes | None:
    """The content of a sealed file; None if it is absent, damaged or of another format."""
    try:
        with open(path, "rb", buffering=0) as file:
            line, _, content = file.read().partition(b"\n")
    except OSError:
        return None
    return content if line == _seal_line(content) else None


def _seal_line(content: bytes) -> bytes:
    return b'{"format": %d, "crc32": %d}' % (FORMAT, zlib.crc32(content))


def _head(content: bytes) -> Head:
    return Head(*json.loads(content[: content.index(b"\n")].decode()))
