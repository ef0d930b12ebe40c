"""OUT/settings.toml: a section for each command, with the version and settings of its last run."""

import re
import zlib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from plic_cli.batch.inputs.walk import is_marked
from plic_cli.batch.store.folder import Store, writing_to
from plic_cli.batch.store.kinds import SEGMENT, SETTINGS_FILE

HEADER = "# The settings of the last runs, for --config. Checksum "


def save_section(
    out: Path, command: str, lines: Sequence[str], tell: Callable[[str], None]
) -> None:
    """Replace one command's section. An edited file is set aside, and a foreign one is left."""
    if not is_marked(out):
        return
    section = "\n".join([f"\n[{command}] # plic {version('plic-cli')}", *lines, ""])
    section = section.encode(errors="replace").decode()
    path = out / SETTINGS_FILE
    if section in _sections(_read(path)).values():
        return
    with writing_to(out), Store(out.resolve(), SEGMENT, tell) as store, store.exclusively():
        text = _read(path)
        if text and not text.startswith(HEADER):
            tell(f"{path} was not written by plic, so this run's settings are not recorded")
            return
        sections = _sections(text)
        if text and text != _whole(sections):
            store.set_aside(SETTINGS_FILE)
            sections = {}
        store.write(path, _whole(sections | {command: section}).encode())


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.exists() else ""


def _sections(text: str) -> dict[str, str]:
    return {found[1]: found[0] for found in re.finditer(r"\n\[(\w+)\].*\n(?:.+\n)*", text)}


def _whole(sections: dict[str, str]) -> str:
    body = "".join(sections.values())
    return f"{HEADER}{zlib.crc32(body.encode()):08x}\n{body}"
