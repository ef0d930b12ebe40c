"""How far the work on a large image is. It is passed in files, as workers may be remote."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from plic_cli.batch.fingerprints import key_of


class Progress(NamedTuple):
    name: str
    step: str
    done: int
    total: int

    def note(self, staging: Path) -> None:
        path = staging / "progress" / key_of(self.name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(self))


def under_way(staging: Path) -> Iterator[Progress]:
    """The steps that have parts left to do."""
    for path in sorted(staging.glob("progress/*")):
        with suppress(OSError, ValueError):  # it is being written
            progress = Progress(*json.loads(path.read_text()))
            if progress.done < progress.total:
                yield progress
