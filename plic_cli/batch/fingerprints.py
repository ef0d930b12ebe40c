"""Tell whether files have changed.

A stamp is their sizes and dates, and costs one stat each. A digest is a hash of their content, and
is computed only where the stamp differs.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from plic_cli.formats.files.addresses import Address, as_path, is_address
from plic_cli.formats.files.signatures import is_zarr
from plic_cli.formats.files.sources import IMAGE_SUFFIXES, OME_SUFFIXES, Source, source_at

FEW_OBJECTS = 8
VIEWERS_FILES = (".DS_Store", "Thumbs.db")
"""File browsers leave these in any folder that they show, which is no change to a Zarr image."""


def companion_files(source: Source) -> list[str]:
    return [file for _, path in source.companions for file in _files_at(path)]


def companion_stamp(source: Source) -> str:
    return _by_option(source, stamp)


def companion_digest(source: Source) -> str:
    return _by_option(source, digest)


def _by_option(source: Source, describe: Callable[[list[str]], str]) -> str:
    """The option's name counts, since one file gives other results as --mask than as --regions."""
    if not source.companions:
        return ""
    return " ".join(f"{option} {describe(_files_at(path))}" for option, path in source.companions)


def stamp(paths: Iterable[str]) -> str:
    """The files' sizes and dates. The change time reveals even a copy that kept the old date."""
    return " ".join(map(stamp_of, _listed(paths)))


def digest(paths: Iterable[str]) -> str:
    """A hash of the files' content.

    Names do not count, so a series whose files are renamed is not redone. The exception is a
    --group of plain images, where the names decide each file's place.
    """
    paths = _listed(paths)
    sums = [_digest(path) for path in paths]
    if len(paths) > 1 and sum(map(_is_plain_image, paths)) > 1:
        sums = [os.path.basename(path) + each for path, each in zip(paths, sums, strict=True)]
    return key_of("".join(sorted(sums)))


def stamp_of(path: str) -> str:
    """One file's stamp."""
    if is_address(path):
        return key_of(path + _digest(path))
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return _of_chunks(path, stamp_of)


def _digest(path: str) -> str:
    """One file's digest. For an object in a store it is the listed version, to save a download."""
    if isinstance(address := is_address(path) and as_path(path), Address):
        if not address.is_dir():
            return address.version()
        chunks = address.files_below()
        return key_of(repr([(str(at).removeprefix(path), at.version()) for at in chunks]))
    if not stat.S_ISREG(os.stat(path).st_mode):
        return _of_chunks(path, _digest)
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_chunks(folder: str, describe: Callable[[str], str]) -> str:
    """One stamp or digest for all files below a Zarr folder."""
    # Anything else that is no regular file may be a pipe, and reading that would wait for ever.
    if not is_zarr(Path(folder)):
        raise OSError(errno.EINVAL, "not a regular file", folder)
    total = hashlib.sha256()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        for path in (f"{parent}/{name}" for name in sorted(set(names) - set(VIEWERS_FILES))):
            total.update(os.fsencode(f"{path.removeprefix(folder)} {describe(path)}\n"))
    return "chunks:" + total.hexdigest()[:32]


def _listed(paths: Iterable[str]) -> Sequence[str]:
    """The paths as a list. Many objects of a store are fetched in one listing, not one by one."""
    paths = list(paths)
    if len(paths) > FEW_OBJECTS and is_address(paths[0]) and not Address(paths[0]).is_known:
        Address(paths[0]).parent.iterdir()
    return paths


def _is_plain_image(path: str) -> bool:
    """Whether a file's place in an image can depend on its name. DICOM and OME state their own."""
    return path.lower().endswith(IMAGE_SUFFIXES) and not path.lower().endswith(OME_SUFFIXES)


def is_unreadable(path: str) -> bool:
    """Whether a file is there, and yet its permissions or its disk keep it from being read."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            file.read(1)
    except OSError:
        return True
    return False


def key_of(text: str) -> str:
    """A short name for any text, which any file system takes."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _files_at(path: str) -> list[str]:
    """All that is read of a companion: a file with its data and side files, or a series."""
    if not os.path.isdir(path) or is_zarr(Path(path)):
        return source_at(Path(path)).path_strings
    return sorted(entry.path for entry in os.scandir(path) if entry.is_file())
