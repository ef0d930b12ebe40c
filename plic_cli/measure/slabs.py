"""Go through an image in slabs along its first axis, so that it need never be in memory whole."""

import math
from typing import Protocol

from plic_cli.types import Array

SLAB = 2**22
"""Pixels. Each takes some tens of bytes while it is measured."""


class Sliced(Protocol):
    """An array, or anything else that gives one for a range of its first axis."""

    def __getitem__(self, rows: slice, /) -> Array: ...


def slabs(shape: tuple[int, ...], pixels: int = SLAB, least: int = 1) -> list[slice]:
    """Ranges of the first axis with about this many pixels, and at least this many rows."""
    rows = max(least, pixels // math.prod(shape[1:]))
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]
