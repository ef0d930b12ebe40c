"""Remember what headers said, so that a rerun groups DICOM files without opening them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plic_cli.batch.fingerprints import key_of, stamp
from plic_cli.batch.store.records import seal, unseal
from plic_cli.formats.files.sources import UNREAD, Probe, probe

VERSION = 2
"""Raise this when a probe comes to see more, so that files are looked at again."""


class Probes:
    """A cache with a file for each input folder. By default it keeps nothing."""

    def __init__(
        self,
        folder: Path | None = None,
        save: Callable[[Path, bytes], None] | None = None,
        afresh: bool = False,
    ) -> None:
        self._folder, self._save, self._afresh = folder, save, afresh

    @contextmanager
    def of(self, folder: str) -> Iterator[Callable[[Path], Probe]]:
        """A stand-in for `probe` for the files of one folder."""
        path = self._folder / key_of(folder) if self._folder else None
        stored = unseal(str(path)) if path and not self._afresh else None
        known: dict[str, list[str]] = json.loads(stored) if stored else {}
        found: dict[str, list[str]] = {}

        def cached(file: Path) -> Probe:
            with suppress(OSError):
                key = f"{VERSION} {file.name} {stamp([str(file)])}"
                answer = Probe(*known[key]) if key in known else probe(file)
                # What a VRT needs also depends on the files that it names.
                if answer != UNREAD and not file.name.lower().endswith(".vrt"):
                    found[key] = list(answer)
                return answer
            return probe(file)

        yield cached
        if path and self._save and found != known:
            self._save(path, seal(json.dumps(found).encode()))
