"""Find the images under the inputs."""

import fnmatch
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from plic_cli.batch.inputs.arguments import Inputs, Start
from plic_cli.batch.inputs.companions import Companions
from plic_cli.batch.inputs.pairing import ENDINGS
from plic_cli.batch.inputs.probes import Probes
from plic_cli.batch.store.kinds import ASIDE_FOLDER, KINDS, OWN_FOLDER, PAGES_FOLDER
from plic_cli.errors import UsageError
from plic_cli.formats.files.addresses import as_path, is_address
from plic_cli.formats.files.group_pattern import suggest
from plic_cli.formats.files.signatures import ZARR_MARKS, is_zarr
from plic_cli.formats.files.sources import Source, find_sources

OUTPUT_SUFFIXES = tuple(suffix for kind in KINDS for suffix in kind.suffixes)
CLUTTER_FOLDERS = ("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found")
"""What archivers, file servers and disks add. Some hold thumbnails, and some cannot be opened."""
CHUNKED_SUFFIXES = (".zarr", ".n5")
NO_ZARR = "folders of chunks without Zarr's description, such as N5, are not supported"
LOOKED_AT = 200
"""How many of a folder's names are examined for a pattern to suggest for --group."""

Listing = tuple[list[Path], list[str], list[str]]
"""A folder's files, folders and links to folders, less those to pass over."""


def is_marked(folder: Path | str) -> bool:
    """Whether this is an output folder."""
    return os.path.isdir(f"{folder}/{OWN_FOLDER}")


def _holds_only_results(folder: Path) -> bool:
    """Whether this is the report's or the set-aside folder of some OUT.

    Only these are skipped outright. The rest of an output folder is walked, since someone may keep
    images there too.
    """
    return any(
        folder.match(name) and is_marked(folder.parents[name.count("/")])
        for name in (PAGES_FOLDER, ASIDE_FOLDER)
    )


def _is_chunked(folder: str, in_results: bool) -> bool:
    """Whether a folder is one image, as Zarr is.

    In an output folder the suffix proves nothing: plate.zarr there is a plain folder with the
    labels of the plate's wells.
    """
    return is_zarr(as_path(folder)) or (
        folder.lower().endswith(CHUNKED_SUFFIXES) and not in_results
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


def check_groups(inputs: Inputs, walks: "Sequence[Walk]") -> None:
    """Refuse a --group that matches no file, or a typo would make an image of every slice."""
    if inputs.group and not any(walk.has_groups for walk in walks):
        raise UsageError(f"--group {inputs.group.text} matches no file")


class Walk:
    """The sources under one start. It goes on past a folder that it cannot read."""

    def __init__(self, start: Start, inputs: Inputs, probes: Probes) -> None:
        self.start = start
        self.errors: list[tuple[str, str]] = []
        """Folders that could not be read, each with the cause."""
        self.has_groups = False
        self.pattern = ""
        """A pattern to suggest for --group, if that is not given and a folder seems to need it."""
        self._inputs, self._probes = inputs, probes
        self._visited = set(start.folder.parents if isinstance(start.folder, Path) else ())
        self._include, self._exclude = _Globs(inputs.include), _Globs(inputs.exclude)
        self._companions = Companions(inputs, start)
        self._helpers = {path.resolve() for path in inputs.companions.values()}

    def __iter__(self) -> Iterator[Source]:
        start = self.start
        if start.files:
            files = [start.folder / name for name in start.files if not self._excluded(name)]
            yield from self._selected(
                str(start.folder), "", find_sources(files, named_outright=True)
            )
            return
        # Links come last, so that a folder which is also linked to keeps its real name.
        pending = deque([(str(start.folder), "")])
        while pending:
            folder, below = pending.popleft()
            try:
                listing = (self._list_objects if is_address(folder) else self._list)(folder, below)
            except OSError as error:
                self.errors.append((folder, f"cannot be listed: {error.strerror}"))
                continue
            if listing is None:
                parent, name = folder.rsplit("/", 1)
                source = Source((start.prefix + below).rstrip("/") or name, parent, (name,))
                source = source if is_zarr(as_path(folder)) else source._replace(problem=NO_ZARR)
                if not below or self._is_included(below.rstrip("/")):
                    yield self._companions.pair(source)
                continue
            files, folders, links = listing
            pending.extendleft((f"{folder}/{n}", f"{below}{n}/") for n in sorted(folders)[::-1])
            pending.extend((f"{folder}/{n}", f"{below}{n}/") for n in sorted(links))
            with self._probes.of(folder) as probe:
                yield from self._selected(folder, below, find_sources(files, probe=probe))

    def _list(self, folder: str, below: str) -> Listing | None:
        """What to take from a local folder, or None if the folder itself is one image."""
        files, folders, links = list[Path](), list[str](), list[str]()
        base, real = Path(folder), Path(folder).resolve()
        if real in self._visited or _holds_only_results(real) or (below and real in self._helpers):
            return files, folders, links
        self._visited.add(real)
        in_results = any(map(is_marked, (real, *real.parents)))
        if _is_chunked(folder, in_results):
            return None
        helpers = {path.name for path in self._helpers if path.parent == real}
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if name in helpers or self._is_passed_over(below, name, in_results):
                    continue
                if entry.is_symlink() and not os.path.exists(entry):
                    # A dead link that is named like an image is kept, so that it is reported as a
                    # failure.
                    if name.lower().endswith(ENDINGS):
                        files.append(base / name)
                elif entry.is_file():
                    files.append(base / name)
                elif entry.is_dir() and name.lower() not in CLUTTER_FOLDERS:
                    (links if entry.is_symlink() else folders).append(name)
        return files, folders, links

    def _list_objects(self, folder: str, below: str) -> Listing | None:
        """As `_list`, for object storage. An output folder that was copied there is skipped."""
        if folder.lower().endswith(CHUNKED_SUFFIXES) and is_zarr(as_path(folder)):
            return None
        entries = {entry.name: entry for entry in as_path(folder).iterdir()}
        if OWN_FOLDER in entries:
            return [], [], []
        if not entries.keys().isdisjoint(ZARR_MARKS):
            return None
        kept = [entry for n, entry in entries.items() if not self._is_passed_over(below, n, False)]
        folders = [entry.name for entry in kept if entry.is_dir()]
        folders = [name for name in folders if name.lower() not in CLUTTER_FOLDERS]
        return [entry for entry in kept if entry.is_file()], folders, []

    def _is_passed_over(self, below: str, name: str, in_results: bool) -> bool:
        is_result = in_results and name.endswith(OUTPUT_SUFFIXES)
        return name.startswith(".") or is_result or self._excluded(below + name)

    def _selected(self, folder: str, below: str, sources: list[Source]) -> Iterator[Source]:
        """One folder's sources that the globs let through: grouped, named in full, and paired."""
        sources = [
            source
            for source in sources
            if not self._excluded(below + source.name)
            and (
                not self._include or any(self._is_included(below + name) for name in _names(source))
            )
        ]
        if group := self._inputs.group:
            self.has_groups |= any(group.fields(n) for source in sources for n in _names(source))
            sources = group.join(sources, self._inputs.channels)
        elif len(sources) > 1 and not self.pattern:
            self.pattern = suggest([source.name for source in sources[:LOOKED_AT]])
        for source in sources:
            name = (self.start.prefix + below + source.name).rstrip("/") or as_path(folder).name
            yield self._companions.pair(source._replace(name=name))

    def _is_included(self, path: str) -> bool:
        return not self._include or self._include.match(self.start.prefix, path)

    def _excluded(self, path: str) -> bool:
        return bool(self._exclude) and self._exclude.match(self.start.prefix, path)


def _names(source: Source) -> tuple[str, ...]:
    return source.name, *(file.rpartition("/")[2] for file in source.files)


class _Globs(list[re.Pattern[str]]):
    """A glob matches a file or folder at any depth below the INPUT, whatever the letter case."""

    def __init__(self, globs: Sequence[str]) -> None:
        globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
        forms = ("{}", "*/{}", "{}/*", "*/{}/*")
        super().__init__(_compiled(form.format(glob)) for glob in globs for form in forms)
        self._whole = [_compiled(g + end) for g in globs if "/" in g for end in ("", "/*")]

    def match(self, prefix: str, path: str) -> bool:
        """Whether a path matches. A glob with a slash may also start with the INPUT's own name."""
        return any(glob.match(path) for glob in self) or any(
            glob.match(prefix + path) for glob in self._whole
        )


def _compiled(glob: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(glob), re.IGNORECASE)
