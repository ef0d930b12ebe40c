"""The results of one step's parts, kept on the disk so that a stopped run goes on from them.

Each is a file: a line of JSON that describes its arrays, and then their values.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plic_cli.formats.values import in_c_order
from plic_cli.types import Array


@dataclass(frozen=True)
class SavedParts(Sequence[Mapping[str, Array]]):
    folder: Path
    size: int
    first_axis_fastest: bool
    """Whether to store arrays in NIfTI's order. Matching the output lets its writer read long
    runs."""

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, number: Any) -> Any:
        if number >= self.size:
            raise IndexError(number)
        return _Arrays(self.folder / str(number), self.first_axis_fastest)

    def lacking(self) -> list[int]:
        done = set(os.listdir(self.folder))
        return [number for number in range(self.size) if str(number) not in done]

    def put(self, number: int, arrays: Mapping[str, Array]) -> None:
        """Save a part's arrays. The file appears whole or not at all, even through a power cut."""
        index, offset = {}, 0
        for name, array in arrays.items():
            index[name], offset = (array.dtype.str, array.shape, offset), offset + array.nbytes
        partial = self.folder / f".{os.urandom(8).hex()}"
        with partial.open("wb") as file:
            file.write(json.dumps(index).encode() + b"\n")
            for array in arrays.values():
                file.write(in_c_order(array.T if self.first_axis_fastest else array).data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.folder / str(number))


class _Arrays(Mapping[str, Array]):
    """One part's arrays. They are memory-mapped, so only what is used of them is read."""

    def __init__(self, path: Path, first_axis_fastest: bool) -> None:
        self._path, self._is_turned = path, first_axis_fastest
        with path.open("rb") as file:
            self._index, self._start = json.loads(file.readline()), file.tell()

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[str]:
        yield from self._index

    def __getitem__(self, name: str) -> Array:
        dtype, shape, offset = self._index[name]
        if 0 in shape:
            return np.empty(shape, dtype)
        start = self._start + offset
        with self._path.open("rb") as file:
            mapped = np.memmap(
                file, dtype, "r", start, tuple(shape), "F" if self._is_turned else "C"
            )
        return np.asarray(mapped)
