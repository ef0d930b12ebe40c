"""What a command has to supply to be run over folders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from plic_cli.batch.store.kinds import Kind

if TYPE_CHECKING:
    from plic_cli.formats import Scan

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


@dataclass(frozen=True)
class Result:
    """What a task made of one image."""

    name: str
    """The source's name and the frame's suffix."""
    files: Mapping[str, bytes]
    """By suffix."""
    rows: Mapping[str, list[Row]]
    """By table."""


class Task(ABC):
    """Small and picklable. Its module imports numpy only inside `run`, so reruns start fast."""

    kind: ClassVar[Kind]

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the results, as JSON values. When it changes, images are redone."""

    @abstractmethod
    def run(self, work: Work) -> Iterator[Result]:
        """Give a result for each image of a source. An error fails the source as a whole."""

    def extra_bytes(self, threads: int) -> int:
        """What it needs for each pixel, beyond what the default method does."""
        return 0

    def check(self) -> None:  # noqa: B027
        """Raise UsageError for a fault that is too slow to look for unless there is work."""
