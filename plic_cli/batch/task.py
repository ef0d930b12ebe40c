"""What a command has to supply to be run over folders."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from plic_cli.batch.fingerprints import Item
from plic_cli.batch.parts.budget import Demand
from plic_cli.batch.store.kinds import Kind
from plic_cli.formats.output.contents import Content
from plic_cli.formats.read_options import ReadOptions

if TYPE_CHECKING:
    from plic_cli.formats.scan import Frame, Scan
    from plic_cli.model.vast import Vast
    from plic_cli.types import Image

Row = dict[str, Any]
"""Cells by column: text, Python numbers, booleans or None. `image` is filled in for the task."""


@dataclass(frozen=True)
class Work:
    """One opened source."""

    name: str
    scan: "Scan"
    """The mask is already applied."""
    companions: Mapping[str, Path]
    """The files that options such as --mask pair with this source, by option."""
    threads: int
    scratch: Path
    """A folder for temporary files, on the disk of the results."""
    images: "Callable[[Scan], Sequence[Image | Vast]]" = attrgetter("images")
    """Those of one position. They come in parts only to a task that has a `demand`."""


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
    """Small and picklable. Its module imports numpy only inside `run`, so reruns start fast."""

    kind: ClassVar[Kind]
    streams: ClassVar[bool] = False
    """Whether it reads windows, so that an image need not fit in memory."""
    compiles: ClassVar[bool] = True
    """Whether it uses the engine, which is slow to load."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the results, as JSON values. When it changes, images are redone."""

    def own_settings(self, name: str) -> dict[str, Any]:
        """Further settings that hold for one source alone."""
        return {}

    def stored(self) -> dict[str, Any]:
        """What a record needs beside the settings, so that the task can be made again from it."""
        return {}

    @abstractmethod
    def run(self, work: Work) -> Iterator[Result]:
        """Give a result for each image of a source. An error fails the source as a whole."""

    def for_item(self, item: Item, read: ReadOptions) -> tuple["Task", ReadOptions]:
        """The task and the way of reading for one source, where they differ between sources."""
        return self, read

    def with_companions(self, scan: "Scan", companions: Mapping[str, Path]) -> "Scan":
        """The scan with those of its companions that this task has to find in each image."""
        return scan

    def memory(self, frame: "Frame", threads: int) -> int:
        """The bytes that a process needs for one image."""
        return frame.memory + self.extra_bytes(threads) * math.prod(frame.shape)

    def extra_bytes(self, threads: int) -> int:
        """What it needs for each pixel, beyond what the default method does."""
        return 0

    def demand(self, name: str) -> Demand | None:
        """What it makes of a source's parts. None if it needs that source's images whole."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise UsageError for a fault that is too slow to look for unless there is work."""
