"""Remember what headers said, so that a rerun groups DICOM files without opening them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plic_cli.batch.inputs.items import key_of, stamp
from plic_cli.batch.store.records import seal, unseal
from plic_cli.formats import Probe, probe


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
                key = f"{file.name} {stamp([str(file)])}"
                found[key] = known.get(key) or list(probe(file))
                return Probe(*found[key])
            return probe(file)

        yield cached
        if path and self._save and found != known:
            self._save(path, seal(json.dumps(found).encode()))
