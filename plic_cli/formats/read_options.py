"""The choices that change how a file is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from plic_cli.errors import UsageError
from plic_cli.formats.files.group_pattern import Pattern
from plic_cli.selection import Selection


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a source. Raises UsageError for options that make no sense."""

    axes: str | None = None
    """A letter of TZCYX for each of the file's axes, in place of what the file says."""
    slices: bool = False
    """Make each slice of a volume an image of its own."""
    group: Pattern | None = None
    selection: Selection = field(default_factory=Selection)
    max_memory: int | None = None
    """In bytes; None means what is available. It never changes a result."""
    scratch: Path | None = None
    """A folder in which to unpack compressed volumes, so that they give windows."""

    def __post_init__(self) -> None:
        if self.max_memory is not None and self.max_memory <= 0:
            raise UsageError("--max-memory must be above 0")
        if self.axes is not None:
            axes = self.axes.upper().replace("S", "C")  # tifffile's letter for colour samples
            if not set("YX") <= set(axes) <= set("TZCYX") or len(set(axes)) < len(axes):
                raise UsageError(
                    f"--axes takes Y, X and any of T, Z and C, once each, not {self.axes!r}"
                )
            object.__setattr__(self, "axes", axes)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From a command's options or a record's settings, which may lack any of them."""
        return cls(
            axes=given.get("axes"),
            slices=bool(given.get("slices")),
            group=None if given.get("group") is None else Pattern(given["group"]),
            selection=Selection.of(*map(given.get, ("channels", "crop", "nodata"))),
            max_memory=given.get("max_memory"),
        )

    def as_settings(self) -> dict[str, Any]:
        """The options that change a result, as JSON values."""
        own = {"axes": self.axes, "slices": self.slices, "group": self.group and self.group.text}
        return own | self.selection.as_settings()
