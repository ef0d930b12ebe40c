"""Turn whatever the reading libraries raise, warn or log into one plain line, or into silence."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from plic_cli.errors import ImageError, PlicError

LONGEST_CAUSE = 200
MOST_LISTED = 5
LOGGERS = ("tifffile", "imagecodecs", "pydicom", "nibabel.global", "rasterio._env", "rasterio._err")

_reading = ContextVar("reading", default=False)


def _is_let_through(record: logging.LogRecord) -> bool:
    """Keep a record from stderr while this thread reads a file, and only then."""
    return not _reading.get()


for _name in LOGGERS:
    logging.getLogger(_name).addFilter(_is_let_through)


@contextmanager
def plain_errors(kind: str = "file", path: Path | None = None) -> Iterator[None]:
    """Run library code on a file of this kind; any failure becomes an ImageError.

    The caller says where the file is, so a library's mention of its `path` is cut to the name.
    """
    token = _reading.set(True)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PlicError:
        raise
    except MemoryError as error:
        raise ImageError("ran out of memory while reading") from error
    except Exception as error:  # decoders raise every type there is on damaged input
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"cannot be read: {error.strerror}") from error
        cause = str(error) or type(error).__name__
        raise damaged(kind, _shortened(cause, path) if path else cause) from error
    finally:
        _reading.reset(token)


def _shortened(text: str, path: Path) -> str:
    forms = {str(path), str(path.resolve()), str(Path(str(path)).absolute())}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, path.name)
    return text


def damaged(kind: str, cause: str) -> ImageError:
    """The error for a file that starts as an image and does not go on as one."""
    return ImageError(f"damaged or cut {kind}: {' '.join(cause.split())[:LONGEST_CAUSE]}")


def listed(names: Sequence[str]) -> str:
    return " ".join(names[:MOST_LISTED]) + " and more" * (len(names) > MOST_LISTED)


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Say which file an error is about, where that is not the image itself."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{subject}: {error}") from error
