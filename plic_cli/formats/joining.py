"""Make one raster of the files that --group joins."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.faults import about, listed
from plic_cli.formats.files.group_pattern import Pattern, natural
from plic_cli.formats.files.side_files import side_names
from plic_cli.formats.files.sources import Source
from plic_cli.formats.layers.regridding import Regridding, regridding, turn
from plic_cli.formats.raster import WHOLE, Key, Pixels, Raster, ranges_of, shape_of
from plic_cli.formats.scan import Frame
from plic_cli.selection import Selection
from plic_cli.types import Window

LEAST_PRESENT = {"z": 0.25, "t": 0.75}
"""Numbered files leave gaps for the missing ones if at least this share of the numbers is there.
With fewer, the numbers are more likely dates or depths."""

Cell = tuple[str, str, str]
"""The text of a member's time, slice and channel."""


@dataclass(frozen=True)
class Member:
    """One frame of one file, on the image's grid."""

    name: str
    frame: Frame
    regridding: Regridding

    def read(self, window: Window) -> Pixels:
        with about(self.name):
            return self.regridding(self.frame.decode, window)


def joined(
    source: Source,
    pattern: Pattern,
    selection: Selection,
    frames_of: Callable[[Source], list[Frame]],
) -> Raster:
    """The raster has the axes of a member, with any slices before and time and channels after."""
    files = _files(source, pattern)
    times, slices, channels = (_places({cell[i] for cell in files}, f) for i, f in enumerate("tzc"))
    numbers = _numbers(channels)
    if selection.channels and channels != [""]:
        chosen = selection.numbers(numbers, channels)
        channels, numbers = [channels[numbers.index(n)] for n in chosen], chosen
    notes, frames = [], {}
    for t, z in product(times, slices):
        absent = [c for c in channels if (t, z, c) not in files]
        known = pattern.fields(next(iter(files.values())).name) or {}
        names = [pattern.name(known | {"t": t, "z": z, "c": c}) for c in absent]
        if absent and slices == [""] and absent != channels:
            raise ImageError(f"it lacks {listed(names)}")
        notes += names
        for c in () if absent else channels:
            with about(files[t, z, c].name):
                frames[t, z, c] = frames_of(files[t, z, c])
    if not frames:
        raise ImageError(f"it lacks {listed(notes)}")
    members, grid = _on_one_grid(
        frames, {cell: files[cell].name for cell in frames}, slices != [""]
    )
    # Each file may be a film of its own.
    moments = list(product(times, range(len(next(iter(members.values()))))))
    cells = [
        [[members[t, z, c][n] for c in channels if (t, z, c) in members] for z in slices]
        for t, n in moments
    ]
    raster = _raster(cells, grid, slices != [""])
    if channels != [""] and raster.shape[-1] == len(channels):
        raster = replace(raster, channel_numbers=numbers, channel_names=tuple(channels))
    lost = [f"missing, and left empty: {listed(notes)}"] * bool(notes)
    return replace(raster, notes=(*lost, *raster.notes))


def _files(source: Source, pattern: Pattern) -> dict[Cell, Source]:
    by_name, files = {path.name: path for path in source.paths}, dict[Cell, Source]()
    spellings: dict[object, str] = {}
    for name, path in by_name.items():
        if fields := pattern.fields(name):
            # rec_7 and rec_007 are the same slice, and T1 and t1 the same contrast.
            t, z, c = (spellings.setdefault((f, natural(v := fields.get(f, ""))), v) for f in "tzc")
            if (t, z, c) in files:
                raise ImageError(f"{files[t, z, c].name} and {name} have the same place in it")
            sides = side_names(name, by_name.__contains__)
            files[t, z, c] = Source.of((path, *map(by_name.__getitem__, sides)), name)
    return files


def _places(texts: set[str], field: str) -> list[str]:
    """A field's values in natural order, with those filled in that an evenly numbered run lacks."""
    order = sorted(texts, key=natural)
    if field not in LEAST_PRESENT or len(order) < 3 or not all(t.isdecimal() for t in order):
        return order
    found = {int(text): text for text in order}
    run = range(min(found), max(found) + 1, math.gcd(*(b - a for a, b in pairwise(found))))
    if len(found) >= LEAST_PRESENT[field] * ((run.stop - run.start) / run.step):
        return [found.get(number, str(number).zfill(min(map(len, order)))) for number in run]
    if field == "z":
        gap = max(pairwise(found), key=lambda pair: pair[1] - pair[0])
        raise ImageError(
            "its slices are not evenly numbered: none is between {} and {}".format(*gap)
        )
    return order


def _numbers(channels: list[str]) -> tuple[int, ...]:
    """The channels' numbers: the files' own if all have one, as band 11 does, or else from 1."""
    if all(text.isdecimal() for text in channels):
        return tuple(map(int, channels))
    return tuple(range(1, len(channels) + 1))


def _on_one_grid(
    frames: dict[Cell, list[Frame]], names: dict[Cell, str], are_slices: bool
) -> tuple[dict[Cell, list[Member]], Frame]:
    """Put the members on one grid: the finest if all have coordinates, or else the commonest."""

    def traits(own: list[Frame]) -> dict[str, object]:
        found = {"frames": len(own), "channels": own[0].channel_count}
        depth = own[0].raster.itemsize if own[0].raster.format != "DICOM" else 0
        return {**found, "bytes a value": depth if are_slices else 0}

    firsts = [own[0] for own in frames.values()]
    usual = Counter(tuple(traits(own).items()) for own in frames.values()).most_common(1)[0][0]
    is_placed = all(frame.placement for frame in firsts) and not are_slices
    shape = Counter(frame.shape for frame in firsts).most_common(1)[0][0]
    grid = (
        min(firsts, key=_pixel_size) if is_placed else next(f for f in firsts if f.shape == shape)
    )
    members = {}
    for cell, own in frames.items():
        name = names[cell]
        for trait, count in usual:
            if traits(own)[trait] != count:
                raise ImageError(f"{name} has {traits(own)[trait]} {trait}, and the others {count}")
        if own[-1].position or (are_slices and len(own[0].shape) == 3):
            raise ImageError(
                f"{name} holds {'several positions' if own[-1].position else 'a volume'}"
            )
        fit = regridding if is_placed else partial(turn, by_place=False)
        members[cell] = [Member(name, frame, fit(frame, grid, name)) for frame in own]
    return members, grid


def _pixel_size(frame: Frame) -> float:
    assert frame.placement
    return float(f"{math.prod(frame.spacing or frame.placement.lengths):.4g}")


def _raster(cells: list[list[list[Member]]], grid: Frame, are_slices: bool) -> Raster:
    """`cells` has the channels' members by time and slice, and none for a missing plane."""
    members = [member for row in cells for cell in row for member in cell]
    rasters, like = list(dict.fromkeys(member.frame.raster for member in members)), grid.raster
    count = max(len(cell) for row in cells for cell in row)
    depth = [len(cells[0])] * are_slices
    shape = (*depth, *grid.shape, len(cells), grid.channel_count * count)
    space = range(len(depth), len(shape) - 2)
    gives_windows = all(member.frame.gives_windows for member in members)

    def spread(values: Sequence[object], neutral: object) -> tuple:  # type: ignore[type-arg]
        return (*[neutral] * len(depth), *values, neutral, neutral)

    place = None if are_slices else grid.placement
    # A NIfTI header describes axes by their places, so it is kept only if those are unchanged.
    keeps_axes = not are_slices and grid.spatial == tuple(space)
    return Raster(
        format=like.format,
        axes="Z" * are_slices + grid.axes + "TC",
        shape=shape,
        itemsize=max(raster.itemsize for raster in rasters),
        decode=partial(_decode, cells, shape, are_slices),
        lazy_axes=(*range(len(depth)), *(space if gives_windows else ()), len(shape) - 2),
        chunk=spread(grid.chunk, 1),
        spacing=grid.spacing and spread(grid.spacing, None),
        unit=like.unit,
        placement=place and replace(place, steps=np.array(spread(place.steps.tolist(), [0] * 3))),
        geo_tags=() if are_slices else like.geo_tags,
        nifti_header=like.nifti_header if keeps_axes else None,
        remote=like.remote,
        calibrated=all(raster.calibrated for raster in rasters),
        channel_names=like.channel_names,
        notes=tuple(dict.fromkeys(note for r in rasters for note in (*r.notes, r.guess) if note)),
        holes=tuple(
            (*[z] * are_slices, *[WHOLE] * len(space), t, WHOLE)
            for t, row in enumerate(cells)
            for z, cell in enumerate(row)
            if not cell
        ),
    )


def _decode(
    cells: list[list[list[Member]]], shape: tuple[int, ...], are_slices: bool, key: Key
) -> Pixels:
    *ranges, times, _ = ranges_of(key, shape)
    slices = ranges.pop(0) if are_slices else range(1)
    window = tuple(slice(part.start, part.stop) for part in ranges)
    outer = (len(slices), *map(len, ranges), len(times))
    # Zeros take no memory until they are written, and most images exclude nothing.
    values, excluded, numbers = None, np.zeros((*outer, 1), bool), None
    for (i, z), (j, t) in product(enumerate(slices), enumerate(times)):
        if not (parts := [member.read(window) for member in cells[t][z]]):
            excluded[i, ..., j, :] = True
            continue
        found = (
            np.concatenate([part.values for part in parts], -1) if parts[1:] else parts[0].values
        )
        if values is None:
            values = np.zeros((*outer, found.shape[-1]), found.dtype)
            numbers = None if parts[1:] else parts[0].channels
        if found.shape[-1] != values.shape[-1]:
            raise ImageError(f"{cells[t][z][0].name} has other channels than the files before it")
        values = values.astype(np.promote_types(values.dtype, found.dtype), copy=False)
        values[i, ..., j, :] = found
        for valid in (part.valid for part in parts if part.valid is not None):
            excluded[i, ..., j, 0] |= ~valid
    values = np.zeros((*outer, shape[-1]), np.uint8) if values is None else values
    pixels = Pixels(values, ~excluded if excluded.any() else None, numbers)
    return pixels.map(lambda array: array.reshape(*shape_of(key, shape)[:-1], -1))
