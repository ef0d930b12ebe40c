"""A source as the walk found it, and how to tell whether its files have changed."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from plic_cli.formats import Source


class Item(NamedTuple):
    """Paths are text here: there can be 100,000 items, and a Path costs more than a stat."""

    name: str
    folder: str
    files: tuple[str, ...]
    companions: tuple[tuple[str, str], ...] = ()
    """Pairs of an option, such as "mask", and its file or series folder for this source."""
    problem: str = ""
    """Why the source cannot be done, where the walk already knows."""

    @property
    def paths(self) -> list[str]:
        return [f"{self.folder}/{file}" for file in self.files]

    @property
    def source(self) -> Source:
        return Source(tuple(map(Path, self.paths)), self.name.rpartition("/")[2])

    @property
    def location(self) -> str:
        """Where to look for it, in a message."""
        last = self.files[0] if len(self.files) == 1 else self.name.rpartition("/")[2]
        return str(Path(self.folder, last))

    @property
    def companion_paths(self) -> list[str]:
        return [file for _, path in self.companions for file in _files_at(path)]

    def companion_stamp(self) -> str:
        return self._by_option(stamp)

    def companion_digest(self) -> str:
        return self._by_option(digest)

    def _by_option(self, describe: Callable[[list[str]], str]) -> str:
        """The same file gives other results as --mask than as --regions."""
        return " ".join(f"{option} {describe(_files_at(path))}" for option, path in self.companions)


def stamp(paths: Iterable[str]) -> str:
    """Differs after any write: the change time gives away a copy that kept the old date."""
    parts = []
    for path in paths:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would wait for ever
            raise OSError(errno.EINVAL, "not a regular file", path)
        parts.append(f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}")
    return " ".join(parts)


def digest(paths: Iterable[str]) -> str:
    """A fingerprint of the files' content, whatever they are called."""
    sums = []
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            sums.append(hashlib.file_digest(file, "sha256").hexdigest())
    return key_of("".join(sorted(sums)))


def key_of(text: str) -> str:
    """A short name for any text, which any file system takes."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _files_at(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return sorted(entry.path for entry in os.scandir(path) if entry.is_file())
