"""Files in object storage, such as s3://bucket/scans, behind the part of Path that plic uses."""

import errno
import hashlib
import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, cast

from plic_cli.errors import PlicError, RunError, UsageError

BLOCK = 1 << 18
"""A shorter read, as of a header, fetches and caches a block of this many bytes."""
VERSION_KEYS = ("ETag", "etag", "md5Hash", "LastModified", "last_modified", "mtime", "created")
"""The fields of a listing that change with an object's content, the most reliable first."""

_known: dict[str, dict[str, Any]] = {}
"""What listings said, by address."""


class Unreachable(OSError):
    """A store gave no answer, or refused one."""


def is_address(text: str) -> bool:
    return not text.startswith("/") and re.match(r"[\w+:]{2,}://", text) is not None


def as_path(text: str) -> Path:
    """A local path, or an Address typed as a Path, so that readers need not tell them apart."""
    return cast(Path, Address(text) / "") if is_address(text) else Path(text)


def checked(text: str) -> Path:
    """The address that a user typed, once it is known to exist and to hold no secret."""
    scheme, _, rest = text.partition("://")
    if "::" in text or re.match(r"[^@]*:[^@]*@", rest) or ("?" in rest and "http" in scheme):
        raise UsageError(
            "an address is stored with the results, so it cannot hold a password, a query or a "
            "chain; give credentials in the store's usual variables or files"
        )
    if scheme.lower() == "file":
        return Path(rest)
    address = Address(f"{scheme.lower()}://{rest.rstrip('/')}")
    try:
        if address.details() is None:
            raise UsageError(f"{address} does not exist")
    except Unreachable as error:
        raise RunError(f"{address} cannot be read: {error.strerror}") from None
    return cast(Path, address)


def forget() -> None:
    """Drop the cached listings, so that the store is asked again."""
    _known.clear()


@contextmanager
def reaching(path: object) -> Iterator[None]:
    """Replace a store's error by its kind alone, since its text can quote keys and signatures."""
    try:
        yield
    except Exception as error:
        if not isinstance(path, Address) or isinstance(
            error, PlicError | Unreachable | MemoryError
        ):
            raise
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(errno.ENOENT, "No such object") from None
        name = type(error.__cause__ or error).__name__
        cause = (
            "access is denied" if isinstance(error, PermissionError) else f"it failed with {name}"
        )
        raise Unreachable(errno.EIO, f"from the store, {cause}") from None


@dataclass(frozen=True, order=True)
class Address:
    text: str

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Address":
        scheme, _, rest = self.text.partition("://")
        return Address(f"{scheme}://{posixpath.normpath(f'{rest}/{name}')}")

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Address":
        return Address(self.text.rpartition("/")[0])

    @property
    def is_known(self) -> bool:
        """Whether its details are cached from a listing."""
        return self.text in _known

    def with_name(self, name: str) -> "Address":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Address":
        return self.with_name(self.stem + suffix)

    def resolve(self) -> "Address":
        return self

    def is_file(self) -> bool:
        return (self.details() or {}).get("type") == "file"

    def is_dir(self) -> bool:
        return (self.details() or {}).get("type") == "directory"

    def stat(self) -> SimpleNamespace:
        if (details := self.details()) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object")
        return SimpleNamespace(st_size=details["size"])

    def open(self, _: str = "rb") -> io.BufferedReader:
        return io.BufferedReader(_Ranges(self))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read(self.stat().st_size)

    def iterdir(self) -> list["Address"]:
        store, path = self._store()
        with reaching(self):
            return self._noted(store.ls(path, detail=True), path)

    def files_below(self) -> list["Address"]:
        store, path = self._store()
        with reaching(self):
            return self._noted(store.find(path, detail=True).values(), path)

    def details(self) -> dict[str, Any] | None:
        """What the listing said, or else what the store says. None if nothing is there."""
        if (details := _known.get(self.text)) is None:
            store, path = self._store()
            try:
                with reaching(self):
                    details = _known[self.text] = store.info(path)
            except FileNotFoundError:
                return None
        return details

    def version(self) -> str:
        """The object's version from its listing or, if that has none, a hash of its content."""
        size, details = self.stat().st_size, self.details() or {}
        if mark := next(filter(None, map(details.get, VERSION_KEYS)), None):
            return f"{size}:{mark}"
        store, path = self._store()
        with reaching(self), store.open(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def fetch(self, start: int, stop: int) -> bytes:
        store, path = self._store()
        with reaching(self):
            data: bytes = store.cat_file(path, start=start, end=stop)
        if len(data) != stop - start:
            raise Unreachable(errno.EIO, "the store sent another range than was asked for")
        return data

    def _noted(self, listing: Any, path: str) -> list["Address"]:
        """Cache a listing and return its entries, without the empty objects that mark folders."""
        found = {}
        for details in listing:
            name = details["name"].removeprefix(path.rstrip("/")).strip("/")
            is_marker = details["name"].endswith("/") and details["type"] == "file"
            if name and not is_marker and not {"", ".", ".."} & set(name.split("/")):
                found[f"{self.text}/{name}"] = details
        _known.update({text: each for text, each in found.items() if each["size"] is not None})
        return sorted(map(Address, found))

    def _store(self) -> tuple[Any, str]:
        scheme = self.text.partition("://")[0]
        try:
            from fsspec.core import url_to_fs

            store, path = url_to_fs(self.text, use_listings_cache=False)
        except ImportError as error:
            need = (
                "'plic-cli[s3]'"
                if scheme == "s3"
                else f"'fsspec[{scheme.replace('https', 'http')}]'"
            )
            raise UsageError(f"{scheme}:// needs another library: pip install {need}") from error
        except ValueError as error:
            raise UsageError(f"{scheme}:// is no kind of address that fsspec knows") from error
        return store, path


class _Ranges(io.RawIOBase):
    """An object, of which only the ranges that are read are fetched."""

    def __init__(self, address: Address) -> None:
        self._address, self._size, self._at = address, address.stat().st_size, 0
        self.name = address.name
        self._version = repr(address.details())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        start, stop = self._at, min(self._at + len(buffer), self._size)
        if start >= stop:
            return 0
        if stop - start >= BLOCK:
            data = self._address.fetch(start, stop)
        else:
            first = start - start % BLOCK
            block = _block(self._address, self._version, first, min(first + BLOCK, self._size))
            data = block[start - first : stop - first]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


@lru_cache(maxsize=64)
def _block(address: Address, version: str, start: int, stop: int) -> bytes:
    return address.fetch(start, stop)
