"""Pairs of pixels that share a face, an edge or a corner."""

from collections.abc import Iterator
from itertools import product

from plic_cli.types import Array

_HERE = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}


def directions(ndim: int) -> list[tuple[int, ...]]:
    """One of each two opposite steps: 4 in a plane and 13 in a volume."""
    return [step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim]


def pairs(array: Array) -> Iterator[tuple[Array, Array]]:
    """For each direction, views of the pixels with a neighbour there, and of those neighbours."""
    for step in directions(array.ndim):
        yield array[tuple(_HERE[s] for s in step)], array[tuple(_HERE[-s] for s in step)]
