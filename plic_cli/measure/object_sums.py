"""What is summed over an object's pixels. The sums of its parts in several slabs add up."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np

from plic_cli.measure.neighbours import directions, pairs
from plic_cli.types import Array


@dataclass(frozen=True)
class Sums:
    """Each array has the objects along its last axis. Coordinates are in pixels."""

    pixels: Array
    first: Array
    """The flat index of the first pixel."""
    centre: Array
    scatter: Array
    """Summed products of the offsets from the centre: a row for each pair of axes i <= j."""
    surface: Array
    """In a plane, the perimeter."""
    total: Array
    peak: Array
    """The sum and the maximum of the values, with a row for each channel."""
    on_border: Array

    @staticmethod
    def concatenated(parts: Sequence["Sums"]) -> "Sums":
        names = [field.name for field in fields(Sums)]
        return Sums(*(np.concatenate([getattr(part, n) for part in parts], -1) for n in names))

    def taken(self, chosen: Array) -> "Sums":
        return Sums(*(getattr(self, field.name)[..., chosen] for field in fields(self)))

    def merged(self, owners: Array, count: int) -> "Sums":
        """Add up parts into `count` objects. `owners` gives each part's object, and omits none."""

        def add(rows: Array) -> Array:
            return np.array([np.bincount(owners, row, count) for row in np.atleast_2d(rows)], float)

        def extreme(function: np.ufunc, rows: Array) -> Array:
            result = np.empty((*rows.shape[:-1], count), rows.dtype)
            result[..., owners] = rows
            for into, row in zip(np.atleast_2d(result), np.atleast_2d(rows), strict=True):
                function.at(into, owners, row)
            return result

        (pixels,) = add(self.pixels)
        centre = add(self.centre * self.pixels) / pixels
        # By the parallel axis theorem, a part adds its own scatter and that of its centre's offset.
        off, (i, j) = self.centre - centre[:, owners], np.triu_indices(len(centre))
        return Sums(
            pixels.astype(np.int64),
            extreme(np.minimum, self.first),
            centre,
            add(self.scatter + self.pixels * off[i] * off[j]),
            add(self.surface)[0],
            add(self.total),
            extreme(np.maximum, self.peak),
            add(self.on_border)[0] > 0,
        )


def sum_slab(
    numbers: Array, values: Array, start: int, bounds: Array, spacing: tuple[float, ...]
) -> Sums:
    """The sums of a slab from row `start` of an image. Its parts are numbered 1, 2, 3 and so on.

    `bounds` has the image's first and last index for each axis.
    Sums are taken over runs of pixels along the last axis, which are far fewer than the pixels.
    """
    flat = numbers.reshape(-1)
    begins = np.ones(flat.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:])
    begins[:: numbers.shape[-1]] = True
    edges = np.flatnonzero(begins)
    inside = flat[edges] > 0
    firsts, lengths = edges[inside], np.diff(edges, append=flat.size)[inside]
    owners = flat[firsts] - 1
    count = int(owners.max(initial=-1)) + 1

    low = np.array(np.unravel_index(firsts, numbers.shape))
    low[0] += start
    high = low.copy()
    high[-1] += lengths - 1
    scatter = np.zeros((numbers.ndim * (numbers.ndim + 1) // 2, len(firsts)))
    # A run of n pixels has the scatter n (n^2 - 1) / 12 along the last axis, and no other.
    scatter[-1] = lengths * (lengths**2.0 - 1) / 12
    channels = values.reshape(flat.size, -1).T
    # An axis of one pixel has no border, or every object in a single slice would lie on it.
    first, last = bounds.T[..., None]
    runs = Sums(
        lengths,
        firsts + start * (flat.size // len(numbers)),
        (low + high) / 2,
        scatter,
        np.zeros(len(firsts)),
        np.array([np.add.reduceat(each, edges, dtype=np.float64)[inside] for each in channels]),
        np.array([np.maximum.reduceat(each, edges)[inside] for each in channels]),
        (((low == first) | (high == last)) & (last > first)).any(axis=0),
    )
    sums = runs.merged(owners, count)
    padded = np.pad(numbers, 1)
    for weight, (here, there) in zip(crofton_weights(spacing), pairs(padded), strict=True):
        leaving = np.bincount(here[here != there], minlength=count + 1)
        sums.surface[:] += weight * leaving[1:]
    return sums


@lru_cache(8)
def crofton_weights(spacing: tuple[float, ...]) -> Array:
    """What a line adds to the surface each time it leaves an object, for each direction.

    By Cauchy's formula a perimeter is pi times the mean width, and a surface four times the mean
    shadow. Each direction stands for those that are nearer to it than to any other.
    """
    steps = np.array(directions(len(spacing))) * spacing
    lengths = np.linalg.norm(steps, axis=1)
    even = (np.arange(10_000) + 0.5) / 10_000
    if len(spacing) == 2:
        factor, rays = np.pi, [np.cos(np.pi * even), np.sin(np.pi * even)]
    else:  # a Fibonacci spiral covers a hemisphere evenly
        turn, ring = np.pi * (3 - np.sqrt(5)) * np.arange(len(even)), np.sqrt(1 - even**2)
        factor, rays = 4, [even, ring * np.cos(turn), ring * np.sin(turn)]
    nearest = abs(steps / lengths[:, None] @ rays).argmax(axis=0)
    shares = np.bincount(nearest, minlength=len(steps)) / len(even)
    return np.asarray(factor * shares * np.prod(spacing) / lengths)
