"""A 2-D or 3-D grid laid out flat, so that one set of kernels serves every shape.

Rows follow each other with a margin of invalid pixels between them. A neighbour is then a fixed
step away, wherever the pixel is, and a kernel takes `RUN` pixels at a time with no bounds to test.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.types import Array

RUN = 256
"""Pixels that a kernel takes at once: long enough for vectors, short enough for the L1 cache."""

# For each number of axes and of neighbours: the farthest step along an axis, and on how many axes.
NEIGHBOURHOODS = {
    2: {4: (1, 1), 8: (1, 2), 24: (2, 2)},
    3: {6: (1, 1), 18: (1, 2), 26: (1, 3)},
}
USUAL_NEIGHBOURS = {2: 8, 3: 26}
CLOSE_NEIGHBOURS = {2: 8, 3: 6}
"""In a volume, six neighbours keep thin sheets such as the cortex, which twenty-six wear away."""
REACH = 4
"""The farthest that any kernel looks along an axis."""


@dataclass(frozen=True)
class Lattice:
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    neighbours: int
    margin: int = 2
    """The invalid pixels after each row: the farthest that a kernel may look along an axis."""

    def __post_init__(self) -> None:
        sizes = NEIGHBOURHOODS[len(self.shape)]
        if self.neighbours not in sizes:
            raise ImageError(
                f"a {len(self.shape)}-D image takes --neighbours {', '.join(map(str, sizes))}"
                f" or auto, not {self.neighbours}"
            )

    @cached_property
    def strides(self) -> Array:
        """The flat step along each axis."""
        return np.array([math.prod(self._padded[a + 1 :]) for a in range(len(self.shape))])

    @cached_property
    def stretch(self) -> Array:
        """Each axis's spacing over the least spacing."""
        spacing = np.array(self.spacing or (1.0,) * len(self.shape))
        return np.asarray(spacing / spacing.min())

    @cached_property
    def steps(self) -> Array:
        """The flat step to one neighbour of each opposite pair."""
        return (_offsets(len(self.shape), self.neighbours) @ self.strides).astype(np.uint64)

    @cached_property
    def weights(self) -> Array:
        """Each step's weight: 1 on a square grid, and less where the spacing stretches it."""
        lengths = np.linalg.norm(_offsets(len(self.shape), self.neighbours), axis=1)
        return np.asarray(
            lengths
            / np.linalg.norm(_offsets(len(self.shape), self.neighbours) * self.stretch, axis=1),
            "f4",
        )

    @cached_property
    def by_weight(self) -> tuple[Array, Array]:
        """The steps and their weights, with those of one weight together."""
        order = self.weights.argsort(kind="stable")
        return self.steps[order], self.weights[order]

    @cached_property
    def total_weight(self) -> float:
        return 2 * float(self.weights.sum())

    @cached_property
    def size(self) -> int:
        return 2 * self._first + math.prod(self._padded) + RUN

    def view(self, flat: Array) -> Array:
        """Return the part of a flat array that is the grid, in the grid's shape."""
        padded = flat[..., self._first : self._first + math.prod(self._padded)]
        inside = tuple(map(slice, (*flat.shape[:-1], *self.shape)))
        return padded.reshape(*flat.shape[:-1], *self._padded)[inside]

    def flatten(self, grid: Array | bool, dtype: type) -> Array:
        flat: Array = np.zeros(self.size, dtype)
        self.view(flat)[...] = grid
        return flat

    def coordinates(self, pixels: Array) -> Array:
        """Return where flat indices lie in the grid, as (pixels, axes)."""
        return np.stack(np.unravel_index(pixels - self._first, self._padded), axis=1)

    def runs(self, flat: Array) -> Array:
        """Return where those runs start that hold anything but zeros."""
        count = -(-math.prod(self._padded) // RUN)
        used = flat[self._first : self._first + count * RUN].reshape(count, RUN).any(axis=1)
        return (self._first + RUN * np.flatnonzero(used)).astype(np.uint64)

    def interior(self, valid: Array) -> Array:
        """Return the valid pixels whose whole neighbourhood is valid."""
        inside = valid.copy()
        for step in self.steps.tolist():
            inside[:-step] &= valid[step:]
            inside[step:] &= valid[:-step]
        return inside

    @cached_property
    def _padded(self) -> tuple[int, ...]:
        return (self.shape[0], *(side + self.margin for side in self.shape[1:]))

    @cached_property
    def _first(self) -> int:
        return self.margin * int(self.strides.sum())


@cache
def _offsets(axes: int, neighbours: int) -> Array:
    reach, turns = NEIGHBOURHOODS[axes][neighbours]
    box = product(range(-reach, reach + 1), repeat=axes)
    return np.array([o for o in box if o > (0,) * axes and axes - o.count(0) <= turns])
