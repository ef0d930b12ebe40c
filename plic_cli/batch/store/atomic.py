"""Write a file outside any output folder, whole or not at all."""

import os
from pathlib import Path

from plic_cli.batch.store.folder import writing_to


def write_whole(path: Path, content: bytes) -> None:
    """Write to a hidden file and rename that, so that a failed write leaves what was there."""
    real = path.resolve()
    staged = real.with_name(f".{os.urandom(8).hex()}.tmp")
    with writing_to(path):
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(content)
            staged.replace(real)
        finally:
            staged.unlink(missing_ok=True)
