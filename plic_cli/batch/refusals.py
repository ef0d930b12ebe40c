"""Sources whose name belongs to another. They fail, and the tables list them all the same."""

from pathlib import Path

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.plan import is_gone
from plic_cli.batch.store.folder import Store
from plic_cli.batch.store.guard import TOP_NAMES
from plic_cli.batch.store.kinds import (
    ASIDE_FOLDER,
    CORRECTIONS_FILE,
    OWN_FOLDER,
    PAGES_FOLDER,
    SETTINGS_FILE,
)
from plic_cli.batch.store.records import Head, Records
from plic_cli.formats.files.sources import Source

RESERVED = tuple(
    f"{name}/"
    for name in (
        OWN_FOLDER,
        ASIDE_FOLDER,
        PAGES_FOLDER,
        SETTINGS_FILE,
        CORRECTIONS_FILE,
        *TOP_NAMES,
    )
)


class Refusals:
    """The sources that this run refuses a name, beside those that earlier runs refused."""

    def __init__(self, records: Records) -> None:
        self._earlier = {
            head.source.path_strings[0]: (path, head) for path, head in records.refused()
        }
        self._now: dict[str, Head] = {}
        self._accepted: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._earlier or self._now)

    def accept(self, source: Source) -> None:
        if self._earlier:
            self._accepted.add(source.path_strings[0])

    def refuse(self, source: Source, owner: str | None, replaceable: bool = False) -> str:
        """Note that a source's name is taken, and return the message.

        `owner` is the folder of the source that has the name, or None if plic itself needs it.
        """
        why = "plic's own files"
        if owner is not None:
            why = f"a file in {_apart(owner, source.folder)}"
            why += ", which --force would replace" * replaceable
        place = _apart(source.folder, owner or source.folder)
        cause = (
            f"the name {source.name} of the file in {place} "
            f"is taken by {why}; --root DIR keeps names apart"
        )
        name = f"{source.name} #{key_of(source.folder)[:6]}"
        self._now[source.path_strings[0]] = Head(name, source.folder, list(source.files), [], cause)
        return cause

    def save(self, store: Store) -> None:
        """Store the new refusals, and drop those whose file is gone or now has a name."""
        for file, (path, head) in self._earlier.items():
            if self._now.get(file) == head:
                del self._now[file]
            elif file in self._now or file in self._accepted or is_gone(file):
                store.lift_refusal(path)
        for head in self._now.values():
            store.refuse(head)


def _apart(folder: str, other: str) -> str:
    """The shortest end of a folder's path that tells it from the other.

    The message goes into tables, which get shared, so it should not reveal whole paths.
    """
    ours, theirs = Path(folder).parts[1:], Path(other).parts[1:]
    depth = next((n for n in range(1, len(ours) + 1) if ours[-n:] != theirs[-n:]), 1)
    return "/".join(ours[-depth:])
