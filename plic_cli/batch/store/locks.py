"""Named locks between runs, which the system frees when their holder dies."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plic_cli.batch.fingerprints import key_of


class Locks:
    """A lock is one byte of an empty file, at an offset hashed from its name.

    So any number of locks cost one descriptor and leave no files behind. They are POSIX record
    locks, which work over NFS. Closing any descriptor of the file frees all of a process's locks,
    so a process must open it only once.
    """

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)

    def close(self) -> None:
        os.close(self._file)

    def take(self, name: str) -> bool:
        """Take a lock if it is free."""
        try:
            self._set(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        return True

    def release(self, name: str) -> None:
        self._set(name, fcntl.LOCK_UN)

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Wait for a lock."""
        self._set(name, fcntl.LOCK_EX)
        try:
            yield
        finally:
            self.release(name)

    def _set(self, name: str, command: int) -> None:
        fcntl.lockf(self._file, command, 1, int(key_of(name)[:15], 16))
