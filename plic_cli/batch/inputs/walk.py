"""Find the images under the inputs."""

import fnmatch
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from plic_cli.batch.inputs.arguments import Inputs, Start
from plic_cli.batch.inputs.companions import Companions
from plic_cli.batch.inputs.items import Item
from plic_cli.batch.inputs.pairing import ENDINGS
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.store.kinds import ASIDE_FOLDER, KINDS, OWN_FOLDER, PAGES_FOLDER
from plic_cli.errors import UsageError
from plic_cli.formats import Source, find_sources

OUTPUT_SUFFIXES = tuple(suffix for kind in KINDS for suffix in kind.suffixes)
CLUTTER_FOLDERS = ("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found")
"""What archivers, file servers and disks add. Some hold thumbnails, and some cannot be opened."""
CHUNKED_SUFFIXES, ZARR_MARKS = (".zarr", ".n5"), (".zarray", ".zgroup", "zarr.json")
CHUNKED = "Zarr and N5 folders are not supported; convert to TIFF or NIfTI"


def is_marked(folder: Path | str) -> bool:
    """Whether this is an output folder."""
    return os.path.isdir(f"{folder}/{OWN_FOLDER}")


def _holds_only_results(folder: Path) -> bool:
    """The rest of an output folder is walked, since someone may keep images there too."""
    return any(
        folder.match(name) and is_marked(folder.parents[name.count("/")])
        for name in (PAGES_FOLDER, ASIDE_FOLDER)
    )


def _is_chunked(folder: str) -> bool:
    return folder.lower().endswith(CHUNKED_SUFFIXES) or any(
        os.path.exists(f"{folder}/{name}") for name in ZARR_MARKS
    )


def nothing_found(inputs: Inputs) -> UsageError:
    """The error for inputs without an image, with the likely cause."""
    first, others = inputs.paths[0], len(inputs.paths) - 1
    message = f"no image found in {first}" + f" or {others} more" * bool(others)
    if is_marked(first):
        return UsageError(f"{message}: it is an output folder, and results are never inputs")
    if inputs.include or inputs.exclude:
        return UsageError(f"{message} that --include and --exclude let through")
    return UsageError(message)


class Walk:
    """The items under one start. It goes on past a folder that it cannot read."""

    def __init__(self, start: Start, inputs: Inputs, probes: Probes) -> None:
        self.start = start
        self.errors: list[tuple[str, str]] = []
        """Folders that could not be read, each with the cause."""
        self._probes = probes
        self._include, self._exclude = _Globs(inputs.include), _Globs(inputs.exclude)
        self._companions = Companions(inputs.companions, start)
        self._helpers = {path.resolve() for path in inputs.companions.values()}

    def __iter__(self) -> Iterator[Item]:
        start = self.start
        if start.files:
            files = [start.folder / name for name in start.files if not self._excluded(name)]
            yield from self._items(str(start.folder), "", find_sources(files, named_outright=True))
            return
        # Links come last, so that a folder which is also linked to keeps its real name.
        pending = deque([(str(start.folder), "")])
        visited = set(start.folder.parents)
        while pending:
            folder, below = pending.popleft()
            real = Path(folder).resolve()
            if real in visited or _holds_only_results(real) or (below and real in self._helpers):
                continue
            visited.add(real)
            if _is_chunked(folder):
                parent, name = os.path.split(folder)
                yield Item((start.prefix + below).rstrip("/") or name, parent, (name,), (), CHUNKED)
                continue
            try:
                files, folders, links = self._list(folder, below, real)
            except OSError as error:
                self.errors.append((folder, f"cannot be listed: {error.strerror}"))
                continue
            pending.extendleft((f"{folder}/{n}", f"{below}{n}/") for n in sorted(folders)[::-1])
            pending.extend((f"{folder}/{n}", f"{below}{n}/") for n in sorted(links))
            with self._probes.of(folder) as probe:
                yield from self._items(folder, below, find_sources(files, probe=probe))

    def _list(self, folder: str, below: str, real: Path) -> tuple[list[Path], list[str], list[str]]:
        """A folder's files, folders and links to folders, less those to pass over."""
        files, folders, links = [], list[str](), list[str]()
        base = Path(folder)
        helpers = {path.name for path in self._helpers if path.parent == real}
        outputs = OUTPUT_SUFFIXES if any(map(is_marked, (real, *real.parents))) else ()
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name in helpers or self._excluded(below + name):
                    continue
                if entry.is_symlink() and not os.path.exists(entry):
                    if name.lower().endswith(ENDINGS):  # named like an image, it fails aloud
                        files.append(base / name)
                elif entry.is_file() and not name.endswith(outputs):
                    files.append(base / name)
                elif entry.is_dir() and name.lower() not in CLUTTER_FOLDERS:
                    (links if entry.is_symlink() else folders).append(name)
        return files, folders, links

    def _items(self, folder: str, below: str, sources: list[Source]) -> Iterator[Item]:
        prefix = self.start.prefix
        for source in sources:
            files = tuple([path.name for path in source.paths])
            if self._excluded(below + source.name):
                continue
            if self._include and not any(
                self._include.match(prefix, below + name) for name in (source.name, *files)
            ):
                continue
            yield self._companions.pair(Item(prefix + below + source.name, folder, files))

    def _excluded(self, path: str) -> bool:
        return bool(self._exclude) and self._exclude.match(self.start.prefix, path)


class _Globs(list[re.Pattern[str]]):
    """A glob matches a file or folder at any depth below the INPUT, whatever the letter case."""

    def __init__(self, globs: Sequence[str]) -> None:
        globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
        forms = ("{}", "*/{}", "{}/*", "*/{}/*")
        super().__init__(_compiled(form.format(glob)) for glob in globs for form in forms)
        self._whole = [_compiled(g + end) for g in globs if "/" in g for end in ("", "/*")]

    def match(self, prefix: str, path: str) -> bool:
        """One with a slash may also spell out the image's whole name."""
        return any(glob.match(path) for glob in self) or any(
            glob.match(prefix + path) for glob in self._whole
        )


def _compiled(glob: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(glob), re.IGNORECASE)
