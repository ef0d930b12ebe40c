"""Put a series' planes on a grid of time points and slices, and account for any that are amiss."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from plic_cli.errors import ImageError
from plic_cli.formats.dicom.planes import Plane
from plic_cli.formats.faults import listed
from plic_cli.types import Array

SAME_POSITION = 1e-3
"""In millimetres, or in slice numbers: finer than micro-CT's slices, coarser than rounding."""
OFF_GRID = 0.25
"""How far, in steps, a slice may lie from its place. Positions are often rounded to 0.1 mm."""
MOST_MISSING = 0.75
"""With a larger share of empty places, the files are a few samples and no volume."""
ROUNDINGS = (1, 2, 3)
"""The decimals to which scanners and anonymisers cut positions."""


@dataclass
class PlaneGrid:
    """The planes by time point and slice, ascending along their normal. None is a missing one."""

    planes: list[list[Plane | None]]
    step: Array | None = None
    """From one slice to the next: three patient coordinates, or one where there are none."""
    origin: Array | None = None
    notes: list[str] = field(default_factory=list)
    doubt: str = ""


def stack(planes: Sequence[Plane]) -> PlaneGrid:
    """Order by position, else by SliceLocation, else by number."""
    notes = []
    if all(plane.position for plane in planes):
        points = np.array([plane.position for plane in planes])
        depths, measured = points @ planes[0].normal, True
    else:
        locations = [plane.location for plane in planes]
        measured = None not in locations and len(set(locations)) > 1
        numbers = locations if measured else [plane.number for plane in planes]
        if len(planes) > 1 and (None in numbers or len(set(numbers)) == 1):
            return PlaneGrid([list(planes)], doubt="its slices have neither positions nor numbers")
        depths = np.array([number or 0 for number in numbers], float)
        points = depths[:, None]
        if len({plane.path for plane in planes}) > 1:
            tag = "SliceLocation" if measured else "InstanceNumber"
            notes.append(f"its slices have no positions, and are ordered by {tag}")
    order = np.argsort(depths, kind="stable")
    levels = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_POSITION) + 1)
    by_level = [[planes[i] for i in level] for level in levels]
    rows = _by_index(by_level) or _time_points(by_level, notes)
    firsts = [level[0] for level in levels]
    grid = _regular(rows, points[firsts], depths[firsts])
    grid.notes = notes + _missing(grid)
    if not measured:
        grid.step = None
    elif grid.step is not None and len(grid.step) == 3:
        grid.step = _squared(grid.step, len(grid.planes[0]), points, planes[0])
    return grid


def separate(planes: Sequence[Plane]) -> list[list[Plane]]:
    """The planes of each image that a multi-frame file holds."""
    parts: dict[object, list[Plane]] = {}
    for plane in sorted(planes, key=lambda plane: plane.index.part):
        parts.setdefault(plane.index.part, []).append(plane)
    return [stack for part in parts.values() for stack in _by_site(part)]


def _by_site(planes: list[Plane]) -> list[list[Plane]]:
    """Split time points that share no position, such as a moving table's stations, into images."""
    moments: dict[object, list[Plane]] = {}
    for plane in sorted(planes, key=lambda plane: plane.index.moment):
        moments.setdefault(plane.index.moment, []).append(plane)
    are_apart = len({plane.position for plane in planes} - {None}) == len(planes)
    are_stacks = all(len(stack) > 1 for stack in moments.values())
    return list(moments.values()) if are_apart and are_stacks else [planes]


def _by_index(levels: list[list[Plane]]) -> list[list[Plane | None]]:
    """The time points by the file's own indices, if those tell apart the frames at a position."""
    found = [{plane.index.moment: plane for plane in level} for level in levels]
    moments = sorted(set[tuple[int, ...]]().union(*found))
    sizes = list(map(len, levels))
    # An index that merely counts the frames differs at every position.
    if max(sizes) == 1 or list(map(len, found)) != sizes or len(moments) == sum(sizes) > sizes[0]:
        return []
    return [[level.get(moment) for level in found] for moment in moments]


def _squared(step: Array, count: int, points: Array, plane: Plane) -> Array:
    """The step along the normal, if it leaves that only by the rounding of the positions.

    A step that is slightly off would make the labels' grid sheared, which ITK refuses to open.
    """
    square = np.asarray(step @ plane.normal * plane.normal)
    rounding = next((n for n in ROUNDINGS if np.allclose(points, points.round(n), 0)), 6)
    allowed = max(np.sqrt(3) * 10.0**-rounding, OFF_GRID * min(plane.spacing or (0,)))
    return square if np.linalg.norm(step - square) * (count - 1) <= allowed else step


def _time_points(levels: list[list[Plane]], notes: list[str]) -> list[list[Plane | None]]:
    """Sort the images at each position into time points, and drop duplicates.

    Several images at most positions are time points or echoes. At only a few, they are copies.
    """
    doubles: list[Plane] = []
    for level in levels:
        level.sort(key=lambda plane: (plane.moment, plane.number or 0, len(plane.path.name)))
        originals: dict[object, Plane] = {}
        for plane in level:
            if originals.setdefault((plane.instance, plane.number), plane) is not plane:
                doubles.append(plane)
        level[:] = originals.values()
    count = max(map(len, levels))
    rows: list[list[Plane | None]]
    if all(len(level) == count for level in levels):
        rows = [[level[t] for level in levels] for t in range(count)]
        if count > 1 and levels[0][0].moment == levels[0][1].moment:
            notes.append(f"each position has {count} images, which are read as time points")
    elif 2 * sum(len(level) > 1 for level in levels) <= len(levels):
        doubles += [plane for level in levels for plane in level[1:]]
        rows = [[level[0] for level in levels]]
    else:
        rows = _by_moment(levels, count)
    if doubles:
        names = listed([plane.path.name for plane in doubles])
        notes.append(f"{_slices(len(doubles))} doubled, and left out: {names}")
    return rows


def _by_moment(levels: list[list[Plane]], count: int) -> list[list[Plane | None]]:
    """Find the time points by a tag, since with images missing their order no longer tells."""
    for tag in range(len(levels[0][0].moment)):
        found = [{plane.moment[tag]: plane for plane in level} for level in levels]
        moments = sorted(set[float]().union(*found))
        if len(moments) == count and list(map(len, found)) == list(map(len, levels)):
            return [[level.get(moment) for level in found] for moment in moments]
    raise ImageError(
        f"slices are missing or doubled: positions hold from {min(map(len, levels))} to {count} "
        "images, and no tag tells their time points"
    )


def _regular(rows: list[list[Plane | None]], points: Array, depths: Array) -> PlaneGrid:
    """Leave a place for each missing slice, so that the others keep theirs."""
    if len(depths) == 1:
        return PlaneGrid(rows, origin=points[0])
    gaps = np.diff(depths)
    single = gaps[gaps < 1.5 * gaps.min()].mean()
    places = np.concatenate([[0], np.rint(gaps / single).cumsum()]).astype(int)
    step = (points[-1] - points[0]) / places[-1]
    astray = np.linalg.norm(points - points[0] - places[:, None] * step, axis=1).max()
    if astray > OFF_GRID * single or len(places) < (1 - MOST_MISSING) * (places[-1] + 1):
        steps = f"steps from {gaps.min():.4g} to {gaps.max():.4g}"
        return PlaneGrid(rows, doubt=f"its slices are not evenly spaced along one line ({steps})")
    placed = [dict(zip(places.tolist(), row, strict=True)) for row in rows]
    return PlaneGrid(
        [[row.get(z) for z in range(places[-1] + 1)] for row in placed], step, points[0]
    )


def _missing(grid: PlaneGrid) -> list[str]:
    places = [
        f"t{t:03}/z{z:03}" if len(grid.planes) > 1 else f"z{z:03}"
        for t, row in enumerate(grid.planes)
        for z, plane in enumerate(row)
        if plane is None
    ]
    return [f"{_slices(len(places))} missing, and left empty: {listed(places)}"] * bool(places)


def _slices(count: int) -> str:
    return "1 slice is" if count == 1 else f"{count} slices are"
