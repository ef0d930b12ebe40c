"""Tell plic's own files in an output folder from those that a person made or edited."""

import errno
import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from plic_cli.batch.fingerprints import digest, stamp_of
from plic_cli.formats.files.signatures import is_zarr

BAD_NAME = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EILSEQ)
"""Errors that concern one output's name, and not the disk."""
UNREADABLE = "unreadable"


class Trace(NamedTuple):
    """What is known of one output file."""

    own: Sequence[str] = ()
    """Digests of what plic wrote there. There are two while it replaces the file."""
    seen: str = ""
    """The digest of what was last found there. Records of format 1 have none."""
    stamp: str = ""
    """The file's size and dates when the record's rows last described it."""

    @property
    def edited(self) -> bool:
        return bool(self.seen) and self.seen not in self.own


def content_at(path: str) -> str:
    """The digest of an output, or an empty string if it is missing or empty.

    An empty file may be replaced: it is what a power cut leaves of one that was never flushed.
    """
    try:
        status = os.lstat(path)
        if not (status.st_size or stat.S_ISDIR(status.st_mode)):
            return ""
    except OSError as error:
        if error.errno in (errno.ENOENT, *BAD_NAME):
            return ""
        raise
    try:
        return digest([path]) if os.path.isfile(path) or is_zarr(Path(path)) else UNREADABLE
    except PermissionError:
        return UNREADABLE


def stamp_at(path: str) -> str:
    """The stamp of an output, or an empty string if it is missing or empty."""
    try:
        found = stamp_of(path)
    except OSError:
        return ""
    return "" if found.startswith("0:") else found
