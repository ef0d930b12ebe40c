"""The INPUT arguments, and the names that their images get."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from plic_cli.batch.inputs.pairing import Partners
from plic_cli.errors import UsageError
from plic_cli.formats.files.addresses import is_address
from plic_cli.formats.files.group_pattern import Pattern


class Start(NamedTuple):
    """A folder to walk, or files of one folder that were named outright."""

    folder: Path
    """Absolute, with symbolic links resolved."""
    prefix: str
    """What the names of the images in it start with: nothing, or a path that ends in a slash."""
    files: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Which images a run covers."""

    paths: tuple[Path, ...]
    root: Path | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    group: Pattern | None = None
    channels: tuple[str, ...] = ()
    """Those of --channels. If it is given, a group need not have the files of other channels."""
    companions: Mapping[str, Path] = field(default_factory=dict)
    """By option, such as "mask": one file for all images, or a folder with one for each."""
    optional: tuple[str, ...] = ()
    """The options among `companions` for which an image need not have a file."""

    @cached_property
    def partners(self) -> dict[str, Partners]:
        """What finds each option's files. All walks share them, so a folder is listed only once."""
        return {name: Partners(path.resolve(), name) for name, path in self.companions.items()}

    @cached_property
    def starts(self) -> list[Start]:
        """Where to walk. Named files of one folder make one start, since they may be a series."""
        named: dict[tuple[Path, str], set[str]] = {}
        folders = []
        for path in self.paths:
            if path.is_dir():
                folders.append(Start(path.resolve(), self._prefix(path, _own_name(path))))
            else:
                place = path.parent.resolve(), self._prefix(path.parent, "")
                named.setdefault(place, set()).add(path.name)
        files = [Start(*place, tuple(sorted(names))) for place, names in named.items()]
        return [*dict.fromkeys(folders), *files]

    def _prefix(self, folder: Path, default: str) -> str:
        if self.root is None:
            return f"{default}/" if default else ""
        if is_address(f"{folder}") and f"{folder}/".startswith(f"{self.root}/"):
            return f"{folder}/".removeprefix(f"{self.root}/")
        for spelled in (os.path.abspath, os.path.realpath) if isinstance(folder, Path) else ():
            below, root = Path(spelled(folder)), spelled(str(self.root))
            if below.is_relative_to(root):
                return "".join(f"{part}/" for part in below.relative_to(root).parts)
        raise UsageError(f"{folder} is not under --root {self.root}")


def _own_name(folder: Path) -> str:
    """The name that a folder was given by, even if it is a link; for . and .., the real one."""
    return folder.resolve().name if folder.name in ("", "..") else folder.name
