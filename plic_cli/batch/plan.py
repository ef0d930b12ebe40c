"""Decide what a source needs, from its files and its record."""

import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from plic_cli.batch.fingerprints import (
    companion_digest,
    companion_stamp,
    digest,
    is_unreadable,
    key_of,
)
from plic_cli.batch.inputs.walk import Walk
from plic_cli.batch.store.records import Head, Records
from plic_cli.batch.store.traces import stamp_at
from plic_cli.formats.files.addresses import as_path, is_address
from plic_cli.formats.files.sources import Source, source_at
from plic_cli.settings import ALGORITHM

FIRST_ALGORITHM = 1
"""That of version 0.1."""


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
    LABELS = "the labels changed"
    OUTPUT = "an output is missing"
    RECORD = "moved or touched: only its record changes"
    EDITED = "an output was edited or touched: it stays, and the tables describe it"
    PRUNE = "its input is gone: the results are deleted"
    NAME = "its name belongs to another source"


STANDING = (Need.NOTHING, Need.RECORD, Need.EDITED)
"""With these, the stored results stand."""


def settings_key(settings: dict[str, Any]) -> str:
    """A hash of the settings. Unset ones are left out, so a new option makes no result stale."""
    given = [pair for pair in settings.items() if pair[1] is not None and pair[1] is not False]
    return key_of(repr(sorted(given)))


class Planner:
    """Compares sources with their records. It writes nothing."""

    def __init__(self, out: Path, records: Records, force: bool) -> None:
        self._out, self._records, self._force = str(out), records, force

    def need(self, source: Source, settings: str) -> Need:
        """Why a source has to be done, if it has. `settings` is the key of those that apply."""
        old = self._records.head(source.name)
        if old is None:
            return Need.NEW
        if self._force:
            return Need.FORCED
        if not old.digest:
            return Need.NAME if _is_namesake(source, old) else Need.RETRY
        try:
            need = self._compare(source, old, settings)
        # Count it as changed, so that the job runs and reports why the file cannot be read.
        except OSError:
            need = Need.FILE if same_place(source, old) else Need.NAME
        if old.failed_frames and need is not Need.NAME:
            return Need.RETRY
        if old.failure and need is not Need.NAME:
            return Need.RECORD if need in STANDING else Need.RETRY
        return need

    def _compare(self, source: Source, old: Head, settings: str) -> Need:
        """Find the first thing that differs. Content is read only if a place or date does."""
        source = as_recorded(source, old, self._out)
        untouched = old.is_untouched(source)
        if not untouched and old.digest != digest(source.path_strings):
            if not same_place(source, old):
                return Need.NAME
            return Need.FILE if len(source.files) == 1 else Need.SERIES
        if old.algorithm != ALGORITHM:
            return Need.ALGORITHM
        if old.settings != settings:
            return Need.SETTINGS
        same_companions = old.companion_stamp == companion_stamp(source)
        if source.problem or not (
            same_companions or old.companion_digest == companion_digest(source)
        ):
            are_labels = any(option.startswith("labels") for option, _ in source.companions)
            return Need.LABELS if are_labels else Need.MASK
        stamps = [stamp_at(f"{self._out}/{output}") for output in old.outputs]
        if not all(stamps):
            return Need.OUTPUT
        if not (untouched and same_companions):
            return Need.RECORD
        described = [old.traces[output].stamp for output in old.outputs]
        return Need.NOTHING if stamps == described else Need.EDITED


def as_recorded(source: Source, old: Head, out: Path | str) -> Source:
    """The source less the files that version 0.1 left off its record, unless they have changed.

    Those are world files and the like, and the rest of a pair or an OME set of which one file was
    named. With no hash of them, they count as unchanged if they are no newer than any output.
    """
    if old.algorithm != FIRST_ALGORITHM or not {*old.files} < {*source.files}:
        return source
    with suppress(OSError):
        unrecorded = {*source.files} - {*old.files}
        newest = max(os.stat(f"{source.folder}/{file}").st_mtime for file in unrecorded)
        outputs = filter(os.path.exists, (f"{out}/{output}" for output in old.outputs))
        # A series that has gained a slice has changed, whatever that slice's date.
        implied = unrecorded <= {*source_at(source.paths[0]).files}
        if implied and all(newest <= os.stat(output).st_mtime for output in outputs):
            return source._replace(files=tuple(old.files))
    return source


def vanished(records: Records, walk: Walk, sources: list[Source]) -> Iterator[Head]:
    """The records under a walked folder whose files are gone, or now belong to other images.

    A folder that is unreadable or holds no image may be a share that is not mounted, so nothing
    below it counts as gone.
    """
    if walk.start.files or walk.errors:
        return
    names, paths = (
        {source.name for source in sources},
        {path for source in sources for path in source.path_strings},
    )
    folders = {Path(folder) for folder in {source.folder for source in sources}}
    inhabited = folders.union(*(folder.parents for folder in folders))
    for head in records.heads():
        folder = f"{head.folder}/"
        if (
            head.name not in names
            and f"{head.name}/".startswith(walk.start.prefix)
            and folder.startswith(f"{walk.start.folder}/")
            and all(folder + file in paths or is_gone(folder + file) for file in head.files)
            and not any(is_unreadable(folder + file) for file in head.files)
            and _nearest_folder(Path(folder)) in inhabited
        ):
            yield head


def _nearest_folder(folder: Path) -> Path:
    """The folder, or else the nearest above it that still exists. A dead link counts as one."""
    return next(place for place in (folder, *folder.parents) if not is_gone(str(place)))


def is_gone(path: str) -> bool:
    try:
        as_path(path).stat() if is_address(path) else os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _is_namesake(source: Source, failed: Head) -> bool:
    """Whether a failed source of this name was another file.

    A failure's record has no digest, so the two are compared now, if the other is still there.
    """
    try:
        return not same_place(source, failed) and digest(failed.source.path_strings) != digest(
            source.path_strings
        )
    except OSError:
        return False


def same_folder(first: str, second: str) -> bool:
    return (
        first == second
        if is_address(first) or is_address(second)
        else os.path.samefile(first, second)
    )


def same_place(source: Source, old: Head) -> bool:
    return os.path.realpath(old.folder) == os.path.realpath(source.folder)
