"""Decide what a source needs, from its files and its record."""

import os
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

from plic_cli.batch.inputs.items import Item, digest, key_of, stamp
from plic_cli.batch.inputs.walk import Walk
from plic_cli.batch.store.records import Head, Records
from plic_cli.settings import ALGORITHM


class Need(Enum):
    """The value is the reason, as --dry-run gives it."""

    NOTHING = "up to date"
    NEW = "new"
    FORCED = "forced"
    RETRY = "failed before"
    ALGORITHM = "the algorithm changed"
    SETTINGS = "the settings changed"
    FILE = "the file changed"
    SERIES = "the series changed"
    MASK = "the mask changed"
    OUTPUT = "an output is missing"
    RECORD = "moved or touched: only its record changes"
    PRUNE = "its input is gone: the results are deleted"
    NAME = "its name belongs to another source"


class Planner:
    """Compares sources with their records. It writes nothing."""

    def __init__(self, out: Path, records: Records, settings: dict[str, Any], force: bool) -> None:
        self._out, self._records, self._force = str(out), records, force
        self.settings_key = key_of(repr(sorted(settings.items())))

    def need(self, item: Item) -> Need:
        old = self._records.head(item.name)
        if old is None:
            return Need.NEW
        if self._force:
            return Need.FORCED
        if old.failure:
            return Need.NAME if _is_namesake(item, old) else Need.RETRY
        try:
            return self._compare(item, old)
        except OSError:  # doing it will show the cause
            return Need.FILE if _same_place(item, old) else Need.NAME

    def _compare(self, item: Item, old: Head) -> Need:
        """Content is read only where a place or a date differs."""
        paths = item.paths
        untouched = (old.folder, old.stamp) == (item.folder, stamp(paths))
        if not untouched and old.digest != digest(paths):
            if not _same_place(item, old):
                return Need.NAME
            return Need.FILE if len(paths) == 1 else Need.SERIES
        if old.algorithm != ALGORITHM:
            return Need.ALGORITHM
        if old.settings != self.settings_key:
            return Need.SETTINGS
        same_companions = old.companion_stamp == item.companion_stamp()
        if item.problem or not (same_companions or old.companion_digest == item.companion_digest()):
            return Need.MASK
        if not self._all_present(old.outputs):
            return Need.OUTPUT
        return Need.NOTHING if untouched and same_companions else Need.RECORD

    def _all_present(self, outputs: list[str]) -> bool:
        """An empty file is what a power cut leaves of one that was never flushed."""
        try:
            return all([os.stat(f"{self._out}/{output}").st_size for output in outputs])  # noqa: C419
        except OSError:
            return False


def vanished(records: Records, walk: Walk, items: list[Item]) -> Iterator[Head]:
    """The records under a walked folder whose files are gone, or now belong to other images.

    An unreadable or empty folder may be a share that is not mounted, so it gives none.
    """
    if walk.start.files or walk.errors or not items:
        return
    names, paths = {item.name for item in items}, {path for item in items for path in item.paths}
    dead = tuple(f"{link}/" for link in walk.dead_links)
    for head in records.heads():
        folder = f"{head.folder}/"
        if (
            head.name not in names
            and head.name.startswith(walk.start.prefix)
            and folder.startswith(f"{walk.start.folder}/")
            and not folder.startswith(dead)
            and all(folder + file in paths or _is_gone(folder + file) for file in head.files)
        ):
            yield head


def _is_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_namesake(item: Item, failed: Head) -> bool:
    """A failure's record has no digest, so its files are asked, if they are still there."""
    try:
        return not _same_place(item, failed) and digest(failed.item.paths) != digest(item.paths)
    except OSError:
        return False


def _same_place(item: Item, old: Head) -> bool:
    return os.path.realpath(old.folder) == os.path.realpath(item.folder)
