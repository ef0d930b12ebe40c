"""Cut rasters into frames: one for each position and time point, and on request each slice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from plic_cli.errors import ImageError
from plic_cli.formats.raster import WHOLE, Raster
from plic_cli.formats.read_options import ReadOptions
from plic_cli.formats.scan import Frame

Indices = dict[int, int]
"""An index for each of some axes."""
PLAIN_PATH = re.compile(r"\w[\w-]*(/\w[\w-]*)*")
"""A name from within a file, such as a well's, becomes part of a path only if it is this plain."""


def cut_frames(rasters: Sequence[Raster], options: ReadOptions) -> list[Frame]:
    """The frames of a source, in the order of their names."""
    named = [_with_axes(raster, options.axes) for raster in rasters]
    positions = [(raster, at) for raster in named for at in _along(raster, "P")]
    names = [raster.name for raster, _ in positions]
    is_named = len(set(names)) == len(names) and all(map(PLAIN_PATH.fullmatch, names))
    starts = [
        f"/{name}" if is_named else _suffix("s", n, len(names), 2) for n, name in enumerate(names)
    ]
    return [
        replace(frame, suffix=starts[n] + frame.suffix, position=n)
        for n, (raster, at) in enumerate(positions)
        for frame in _frames(raster, at, options.slices)
    ]


def _with_axes(raster: Raster, axes: str | None) -> Raster:
    """Give the raster the letters of --axes, which may leave out axes of length 1."""
    long = [size for size in raster.shape if size > 1]
    sizes = "x".join(map(str, long))
    if axes is None or len(long) < 2:
        if raster.axes_doubt:
            raise ImageError(f"{raster.axes_doubt} ({sizes}); name them with --axes, such as TZYX")
        return raster
    if len(axes) == len(long):
        letters = iter(axes)
        axes = "".join(next(letters) if size > 1 else "T" for size in raster.shape)
    elif len(axes) != len(raster.axes) or raster.format not in ("NIfTI", "TIFF"):
        raise ImageError(f"--axes {axes} names {len(axes)} axes, and the file's are {sizes}")
    doubt = raster.volume_doubt if "Z" in axes else ""
    return replace(raster, axes=axes, guess="", volume_doubt=doubt)


def _frames(raster: Raster, position: Indices, slices: bool) -> Iterator[Frame]:
    space = _long(raster, "ZYX")
    if len(space) < 2 or 0 in raster.shape:
        sizes = [str(n) for n, axis in zip(raster.shape, raster.axes, strict=True) if axis in "YX"]
        raise ImageError(f"too small to segment: {'x'.join(sizes)} pixels")
    if raster.volume_doubt and not slices:
        raise ImageError(f"{raster.volume_doubt}; --slices segments them one by one")
    whole = {i: WHOLE for i, axis in enumerate(raster.axes) if i in space or axis == "C"}
    times, planes = _along(raster, "T"), _along(raster, "Z" if slices and len(space) == 3 else "")
    for (t, time), (z, plane) in product(enumerate(times), enumerate(planes)):
        at: dict[int, int | slice] = {**whole, **position, **time, **plane}
        key = tuple(at.get(i, 0) for i in range(len(raster.axes)))
        if key not in raster.holes:
            suffix = _suffix("t", t, len(times), 3) + _suffix("z", z, len(planes), 3)
            yield Frame(raster, key, suffix)


def _long(raster: Raster, letters: str) -> list[int]:
    return [i for i, size in enumerate(raster.shape) if size > 1 and raster.axes[i] in letters]


def _along(raster: Raster, letter: str) -> list[Indices]:
    axes = _long(raster, letter)
    indices = product(*(range(raster.shape[i]) for i in axes))
    return [dict(zip(axes, index, strict=True)) for index in indices]


def _suffix(letter: str, index: int, count: int, digits: int) -> str:
    """A frame's suffix, such as /t003, padded so that names sort as their numbers do."""
    return f"/{letter}{index:0{max(digits, len(str(count - 1)))}}" if count > 1 else ""
