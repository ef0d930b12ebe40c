"""OUT/corrections.toml, which `plic correct` writes and people may type."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from plic_cli.batch.store.folder import Store
from plic_cli.batch.store.kinds import CORRECTIONS_FILE
from plic_cli.batch.store.records import Records
from plic_cli.batch.store.text import legible
from plic_cli.batch.store.toml_file import read_toml
from plic_cli.batch.store.traces import stamp_at
from plic_cli.corrections import ACTIONS, Correction
from plic_cli.errors import UsageError

PREAMBLE = """\
# Every run of plic segment applies these, in this order. Each has an image's name, as in
# summary.csv, and one of k = 3, merge = [1, 4] and split = 2. Its means may be left out."""
FRAME = re.compile(r"(.+?)(/s\d{2,})?(/t\d{3,})?(/z\d{3,})?", re.DOTALL)


@dataclass(frozen=True)
class Wish:
    """One entry of the file."""

    image: str
    correction: Correction


def covers(image: str, source: str, suffix: str = "", shared: bool = True) -> bool:
    """Whether a wish for `image` concerns this frame of a source.

    If the frames of one stage position have `shared` classes, a wish for one concerns them all.
    """
    if suffix and not shared:
        return f"{spelled(source)}{suffix}/".startswith(f"{image}/")
    source, (named, position) = spelled(source), _parts(image)
    here = _parts(source + suffix)[1] if suffix else position
    return image == source or (named == source and position in ("", here))


def spelled(name: str) -> str:
    """One spelling of a name, however it was typed or copied from a table."""
    return unicodedata.normalize("NFC", legible(name)).strip().removeprefix("./")


def read_wishes(out: Path) -> dict[str, list[Wish]]:
    """The wishes, by the sources that they may concern. Cached until the file changes."""
    path = f"{out}/{CORRECTIONS_FILE}"
    return _wishes(path, stamp) if (stamp := stamp_at(path)) else {}


def unheeded(out: Path) -> list[str]:
    """The names in the corrections that no image of OUT has."""
    wishes = read_wishes(out)
    sources = {spelled(head.name) for head in Records(out).heads()} if wishes else set()
    heeded = {wish.image for source in sources & wishes.keys() for wish in wishes[source]}
    return sorted({wish.image for some in wishes.values() for wish in some} - heeded)


def add_wish(store: Store, wish: Wish) -> None:
    """Append a wish to the file, keeping its comments and layout."""
    import tomlkit

    correction = wish.correction
    numbers = [*correction.numbers] if correction.action == "merge" else correction.numbers[0]
    entry: dict[str, Any] = {"image": wish.image, correction.action: numbers}
    if correction.means:
        entry["means"] = [float(f"{mean:.12g}") for mean in correction.means]
    with store.exclusively():
        document = _document(store.out)
        document.setdefault("correction", tomlkit.aot()).append(entry)
        _save(store, document.as_string())


def drop_wish(store: Store, source: str, suffix: str, shared: bool) -> bool:
    """Remove the last wish that concerns a frame. Returns whether there was one."""
    with store.exclusively():
        document = _document(store.out)
        entries = document.get("correction", [])
        for index in reversed(range(len(entries))):
            if covers(spelled(entries[index]["image"]), source, suffix, shared):
                # tomlkit deletes the comments after an entry with it, though they may head the
                # next.
                lines = entries[index].as_string().splitlines(keepends=True)
                comments = "".join(line for line in lines if line.lstrip().startswith("#"))
                del entries[index]
                if comments and index < len(entries):
                    entries[index].trivia.indent, comments = comments, ""
                _save(store, document.as_string() + comments)
                return True
    return False


def _parts(name: str) -> tuple[str, str]:
    """A frame's source and its stage position."""
    found = FRAME.fullmatch(name)
    return (found[1], found[2] or "") if found else (name, "")


@lru_cache(1)
def _wishes(path: str, _stamp: str) -> dict[str, list[Wish]]:
    document = read_toml(Path(path))
    entries = document.pop("correction", [])
    if document or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
        raise UsageError(f"{path}: start each entry with [[correction]], and write nothing else")
    wishes = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            wish = _wish(entry)
        except UsageError as error:
            raise UsageError(f"{path}, correction {number}: {error}") from error
        for source in {wish.image, _parts(wish.image)[0]}:
            wishes[source].append(wish)
    return dict(wishes)


def _wish(entry: dict[str, Any]) -> Wish:
    actions = [key for key in entry if key in ACTIONS]
    if unknown := entry.keys() - {"image", "means", *ACTIONS}:
        raise UsageError(f"unknown key {min(unknown)!r}")
    if not isinstance(entry.get("image"), str) or len(actions) != 1:
        raise UsageError('it needs image = "NAME" and exactly one of k, merge and split')
    means = entry.get("means", [])
    means = means if isinstance(means, list) else [means]
    if not all(type(mean) in (int, float) for mean in means):
        raise UsageError("means takes numbers")
    numbers = whole_numbers(entry[actions[0]])
    return Wish(spelled(entry["image"]), Correction(actions[0], numbers, tuple(map(float, means))))


def whole_numbers(value: object) -> tuple[int, ...]:
    """From 2, [1, 4] or, as on the command line, "1,4"."""
    words = value if isinstance(value, list) else re.split(r"[\s,;]+", str(value).strip())
    if not words or not all(re.fullmatch(r"[0-9]{1,9}", str(word).strip()) for word in words):
        raise UsageError(f"{value!r} is not a whole number, or a list of them")
    return tuple(map(int, words))


def _document(out: Path) -> Any:
    import tomlkit

    read_wishes(out)  # refuses a faulty file with its cause
    path = out / CORRECTIONS_FILE
    text = path.read_text("utf-8-sig") if path.exists() else ""
    return tomlkit.parse((text.rstrip() or PREAMBLE) + "\n\n")


def _save(store: Store, text: str) -> None:
    store.write(os.path.realpath(store.out / CORRECTIONS_FILE), f"{text.rstrip()}\n".encode())
