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
    """A cache with a file for each input folder. Without a `folder`, it keeps nothing."""

    def __init__(
        self,
        folder: Path | None = None,
        save: Callable[[Path, bytes], None] | None = None,
        afresh: bool = False,
    ) -> None:
        self._folder, self._save, self._afresh = folder, save, afresh

    @contextmanager
    def of(self, folder: str) -> Iterator[Callable[[Path], Probe]]:
        """Yield a cached `probe` for one folder's files, and afterwards save what it found."""
        path = self._folder / key_of(folder) if self._folder else None
        stored = unseal(str(path)) if path and not self._afresh else None
        known: dict[str, list[str]] = json.loads(stored) if stored else {}
        found: dict[str, list[str]] = {}

        def cached(file: Path) -> Probe:
            with suppress(OSError):
                key = f"{VERSION} {file.name} {stamp([str(file)])}"
                answer = Probe(*known[key]) if key in known else probe(file)
                # A VRT is never cached, since its list of files also depends on those files.
                if answer != UNREAD and not file.name.lower().endswith(".vrt"):
                    found[key] = list(answer)
                return answer
            return probe(file)

        yield cached
        if path and self._save and found != known:
            self._save(path, seal(json.dumps(found).encode()))
