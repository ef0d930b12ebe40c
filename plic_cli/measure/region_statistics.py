"""The values in each region of an image."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from plic_cli.measure.distribution import Distribution
from plic_cli.types import Array

Piece = tuple[Array, Mapping[str, Array]]
"""Part of an image: its values, and by name the maps that number its regions from 1."""


def describe_regions(
    pieces: Callable[[], Iterable[Piece]], below: Sequence[float] = (), above: Sequence[float] = ()
) -> dict[tuple[str, int], list[Distribution]]:
    """For each map's name and number, a distribution for each channel.

    `pieces` is called again if the percentiles need another pass.
    """
    found: dict[tuple[str, int], list[Distribution]] = {}
    again = True
    while again:
        for values, maps in pieces():
            for name, numbers in maps.items():
                for number, own in _groups(values, numbers):
                    if (name, number) not in found:
                        found[name, number] = [Distribution(below, above) for _ in own]
                    for distribution, channel in zip(found[name, number], own, strict=True):
                        distribution.add(channel)
        again = sum(each.end_pass() for region in found.values() for each in region) > 0
    return found


def _groups(values: Array, numbers: Array) -> Iterator[tuple[int, Array]]:
    """Each number but 0, and its values as (channels, pixels)."""
    inside = numbers != 0
    numbers, values = numbers[inside], np.array([c[inside] for c in np.moveaxis(values, -1, 0)])
    if not numbers.size:
        return
    if numbers.min() != numbers.max():
        order = np.argsort(numbers, kind="stable")
        numbers, values = numbers[order], values.take(order, axis=1)
    starts = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
    firsts = numbers[np.append(0, starts)].astype(int).tolist()
    yield from zip(firsts, np.split(values, starts, axis=1), strict=True)
