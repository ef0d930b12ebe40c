"""What a command supplies to be run over folders, and what a worker is given for a source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from plic_cli.batch.parts.budget import Demand
from plic_cli.batch.store.kinds import Kind
from plic_cli.formats.files.sources import Source
from plic_cli.formats.memory import PROCESS_BYTES
from plic_cli.formats.output.contents import Content
from plic_cli.formats.read_options import ReadOptions
from plic_cli.settings import ALGORITHM

if TYPE_CHECKING:
    from plic_cli.batch.parts.runner import PartRunner, Spread
    from plic_cli.formats.scan import Frame, Scan
    from plic_cli.model.large_image import LargeImage
    from plic_cli.types import Image

Row = dict[str, Any]
"""Cells by column: text, Python numbers, booleans or None. `image` is filled in for the task."""


@dataclass(frozen=True)
class Result:
    """What a task made of one image."""

    name: str
    """The source's name and the frame's suffix."""
    files: Mapping[str, Content]
    """By suffix."""
    rows: Mapping[str, list[Row]]
    """By table."""
    failure: str = ""
    """Why there are neither files nor rows. The source's other images keep theirs."""


class Task(ABC):
    """What one command does with a source.

    It is sent to workers, so it must be small and picklable. Its module imports numpy only inside
    functions, so that a rerun with nothing to do starts fast.
    """

    kind: ClassVar[Kind]
    streams: ClassVar[bool] = False
    """Whether it reads windows, so that an image need not fit in memory."""
    compiles: ClassVar[bool] = True
    """Whether it uses the engine, which is slow to load."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the results, as JSON values. When it changes, images are redone."""

    def own_settings(self) -> Callable[[str], dict[str, Any]]:
        """A look-up by name of the further settings that now hold for one source alone."""
        return lambda _: {}

    def stored(self) -> dict[str, Any]:
        """What a record needs beside the settings, so that the task can be made again from it."""
        return {}

    @abstractmethod
    def run(self, job: "Job", scan: "Scan") -> Iterator[Result]:
        """Give a result for each image of a source. An error fails the source as a whole."""

    def for_source(self, source: Source, read: ReadOptions) -> tuple["Task", ReadOptions]:
        """The task and the way of reading for one source, where they differ between sources."""
        return self, read

    def with_companions(self, scan: "Scan", companions: Mapping[str, Path]) -> "Scan":
        """The scan with any companions that this task needs on each image's grid, such as marks."""
        return scan

    def memory(self, frame: "Frame", threads: int) -> int:
        """The bytes that a process needs for one image."""
        return frame.memory + self.extra_bytes(threads) * math.prod(frame.shape)

    def extra_bytes(self, threads: int) -> int:
        """The bytes that it needs for each pixel, beyond what the default method does."""
        return 0

    def demand(self, name: str) -> Demand | None:
        """What it writes for each pixel, if it can take this source in parts; otherwise None."""
        return None

    @property
    def needs_check(self) -> bool:
        """Whether it has a setting that is slow to check, such as a model."""
        return False

    def check(self) -> None:  # noqa: B027
        """Raise UsageError if such a setting is bad. Called only if there is work."""


@dataclass(frozen=True)
class Job:
    """A task to be done on one source, with all that a worker needs to know."""

    source: Source
    task: Task
    read: ReadOptions
    staging: Path
    """The run's folder for unfinished and temporary files, on the disk of the results."""
    threads: int = 1
    memory: int | None = None
    """The bytes set aside for it, if it shares the machine. Needing more, it is handed back."""
    algorithm: int = field(default_factory=lambda: ALGORITHM)
    """That of the command's plic, so that a cluster's worker with another can refuse the job."""
    spread: "Spread | None" = None
    """How to have a large image's parts done elsewhere. Otherwise the threads do them."""
    runner: "PartRunner | None" = None
    """Set by the worker if an image has to be taken in parts."""

    @property
    def out(self) -> Path:
        """The output folder, which holds the staging folder as .plic/tmp/RUN."""
        return self.staging.parents[2]

    @property
    def companions(self) -> dict[str, Path]:
        """The files that options such as --mask pair with the source, by option."""
        return {option: Path(path) for option, path in self.source.companions}

    @property
    def compiling(self) -> Path:
        """A file that exists once a job of this run compiles, which holds up the others too."""
        return self.staging / "compiling"

    def open(self, read: ReadOptions) -> "Scan":
        """The source with its mask, edges, marks and priors. No pixel is decoded yet."""
        from plic_cli.formats.opening import open_scan

        companions = self.companions
        scan = open_scan(self.source, read, companions.get("mask"), companions.get("edges"))
        return self.task.with_companions(scan, companions)

    def images(self, scan: "Scan") -> "Sequence[Image | LargeImage]":
        """The images of one position. They come in parts only to a task that has a `demand`."""
        return self.runner.images(scan) if self.runner else scan.images

    def memory_for(self, frame: "Frame") -> int:
        """The bytes that the task needs for one whole image."""
        return max(self.task.memory(frame, self.threads), PROCESS_BYTES + frame.mask_bytes)
