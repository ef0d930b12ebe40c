"""Where the parts of one source's images are read, worked on and kept."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.parts.progress import Progress
from plic_cli.batch.parts.saved import SavedParts
from plic_cli.batch.store.folder import writing_to
from plic_cli.formats.files.addresses import forget
from plic_cli.formats.scan import Frame, Scan
from plic_cli.model.grid import Arrays
from plic_cli.model.large_image import LargeImage
from plic_cli.types import Image, Window

Spread = Callable[[Sequence[Callable[[], None]]], Iterator[None]]
"""Runs some calls side by side, on threads or a cluster, and yields as each one ends."""

_reopened: dict[tuple[Path, Path], Scan] = {}
"""On a cluster's worker: the source whose parts it last got, kept open for the next."""


@dataclass(frozen=True)
class PartRunner:
    name: str
    out: Path
    folder: Path
    """Holds the finished parts. Its name is a hash of all that decides them, so a later run with
    the same content and settings goes on from there."""
    staging: Path
    reopen: Callable[[], Scan]
    spread: Spread
    part_pixels: Callable[[Frame], int]
    """The pixels in each part of a frame, or 0 for one that is taken whole."""

    def images(self, scan: Scan) -> Sequence[Image | LargeImage]:
        """The images of one position, in parts if they are too large."""
        if not (pixels := self.part_pixels(scan.frames[0])):
            return scan.images
        return [LargeImage(_PartSource(self, frame, pixels)) for frame in scan.frames]


def fresh_folder(parent: Path, key: str) -> Path:
    """Make the folder `key`, and delete its siblings: parts of other content or settings."""
    for other in parent.glob("*"):
        if other.name != key:
            shutil.rmtree(other, ignore_errors=True)
    (parent / key).mkdir(parents=True, exist_ok=True)
    return parent / key


def in_threads(count: int, jobs: Sequence[Callable[[], None]]) -> Iterator[None]:
    pool = ThreadPoolExecutor(count)
    try:
        yield from pool.map(lambda job: job(), jobs)
    finally:
        pool.shutdown(cancel_futures=True)


class _PartSource:
    """One frame, as `LargeImage` needs it.

    An open file cannot be pickled, so a cluster's worker gets this without its frame, and opens the
    source again.
    """

    def __init__(self, runner: PartRunner, frame: Frame, part_pixels: int) -> None:
        self.shape, self.chunk, self.part_pixels = frame.shape, frame.chunk, part_pixels
        self._runner, self._suffix, self._key = runner, frame.suffix, frame.suffix
        self._frame: Frame | None = frame
        self._is_x_first = frame.axes.startswith("X")
        # Remote data are read in whole planes, or each row would cost a request.
        if frame.raster.remote and math.prod(self.chunk) == 1:
            slowest = len(self.shape) - 1 if self._is_x_first else 0
            self.chunk = tuple(1 if i == slowest else n for i, n in enumerate(self.shape))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": None}

    def image(self, window: Window) -> Image:
        if self._frame is None:
            runner = self._runner
            if (scan := _reopened.get(key := (runner.folder, runner.staging))) is None:
                # The worker may have cached the store's listing in an earlier run.
                forget()
                _reopened.clear()
                scan = _reopened[key] = runner.reopen()
            self._frame = scan.frames[scan.suffixes.index(self._suffix)]
        return self._frame.image(window)

    def each(
        self, step: str, work: Callable[[Window], Arrays], parts: Sequence[Window]
    ) -> Sequence[Arrays]:
        runner, out = self._runner, self._runner.out
        # The key covers the earlier steps too, since this one works on their results.
        self._key = key_of(f"{self._key} {step} {self.part_pixels} {len(parts)}")
        saved = SavedParts(runner.folder / self._key, len(parts), self._is_x_first)
        with writing_to(out):
            os.makedirs(saved.folder, exist_ok=True)
            lacking = saved.lacking()
        # In the file's order, so that the next part finds its disk pages cached.
        if self._is_x_first:
            lacking.sort(key=lambda number: [at.start for at in reversed(parts[number])])
        progress = Progress(runner.name + self._suffix, step.split()[0], 0, len(parts))
        jobs = [partial(_do, work, parts[number], saved, number, out) for number in lacking]
        for done, _ in enumerate(runner.spread(jobs), len(parts) - len(lacking) + 1):
            with writing_to(out):
                progress._replace(done=done).note(runner.staging)
        return saved


def _do(
    work: Callable[[Window], Arrays], part: Window, saved: SavedParts, number: int, out: Path
) -> None:
    arrays = work(part)
    with writing_to(out):
        saved.put(number, arrays)
