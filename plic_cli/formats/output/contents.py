"""What a result file is to hold."""

from collections.abc import Callable
from pathlib import Path

Content = bytes | Callable[[Path], None]
"""The bytes, or for a folder or a file larger than memory, what writes it at a path."""


def save(content: Content, path: Path) -> None:
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content(path)
