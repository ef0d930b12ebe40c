"""Pairs of pixels that share a face, an edge or a corner."""

from collections.abc import Iterator
from itertools import product

from plic_cli.types import Array


def directions(ndim: int) -> list[tuple[int, ...]]:
    """One of each two opposite steps: 4 in a plane and 13 in a volume."""
    return [step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim]


def pairs_at(array: Array, offset: tuple[int, ...]) -> tuple[Array, Array]:
    """Views of the pixels that have another one at this offset, and of those others."""
    here = tuple(slice(-step) if step > 0 else slice(-step, None) for step in offset)
    there = tuple(slice(step) if step < 0 else slice(step, None) for step in offset)
    return array[here], array[there]


def pairs(array: Array) -> Iterator[tuple[Array, Array]]:
    """The pairs of neighbours in each of the directions."""
    return (pairs_at(array, step) for step in directions(array.ndim))
