"""Which channels and pixels of an image count: --channels, --crop and --nodata."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from operator import and_
from typing import TYPE_CHECKING, Any, Self, cast

from plic_cli.errors import ImageError, UsageError

if TYPE_CHECKING:
    from plic_cli.types import Array, Image

NEARLY_LARGEST = 3.4028e38
"""Programs cut float32's limits, their favourite no-data values, to as few as six digits."""


@dataclass(frozen=True)
class Selection:
    """The default selects everything."""

    channels: tuple[str, ...] = ()
    """Numbers or names."""
    crop: tuple[tuple[int | None, int | None], ...] = ()
    """A start and a stop for each spatial axis."""
    nodata: float | None = None

    @classmethod
    def of(cls, channels: Any = None, crop: Any = None, nodata: Any = None) -> Self:
        """From the text of the options, or from numbers and slices."""
        return cls(_channels(channels), _crop(crop), None if nodata is None else _number(nodata))

    def as_settings(self) -> dict[str, str | None]:
        """In one spelling, which `of` takes back."""
        ranges = (":".join("" if end is None else str(end) for end in ends) for ends in self.crop)
        return {
            "channels": ",".join(self.channels) or None,
            "crop": ",".join(ranges) or None,
            "nodata": None if self.nodata is None else repr(self.nodata),
        }

    def apply(self, image: "Image") -> "Image":
        """To an array, whose channels count from 1."""
        if numbers := self.numbers(range(1, image.channels + 1)):
            image = replace(image, values=image.values.take([n - 1 for n in numbers], -1))
        limits = [] if image.valid is None else [image.valid]
        if self.nodata is not None:
            limits.append(self.has_data(image.values))
        if self.crop:
            limits.append(within(self.box(image.shape), [*map(range, image.shape)]))
        return replace(image, valid=reduce(and_, limits)) if limits else image

    def numbers(self, available: Sequence[int], names: Sequence[str] = ()) -> tuple[int, ...]:
        """The chosen ones of a file's channel numbers. A number is never taken for a name."""
        chosen = []
        for word in self.channels:
            if word.isdecimal():
                found = [number for number in available if number == int(word)]
            else:
                named = zip(available, names, strict=False)
                found = [number for number, name in named if name.casefold() == word.casefold()]
            if len(found) != 1:
                known = ", ".join(map(str, available if len(available) < 20 else ("1", "2", "...")))
                count = "several channels" if found else "no channel"
                raise ImageError(
                    f"it has {count} {word}; its {len(available)} are numbered {known}"
                )
            chosen += found
        return tuple(dict.fromkeys(chosen))

    def box(self, shape: Sequence[int]) -> tuple[range, ...]:
        """The indices that the crop keeps along each axis."""
        sizes = "x".join(map(str, shape))
        if len(self.crop) != len(shape):
            raise ImageError(f"--crop has {len(self.crop)} ranges, and the image is {sizes}")
        box = tuple(range(n)[slice(*ends)] for n, ends in zip(shape, self.crop, strict=True))
        if not all(box):
            raise ImageError(f"--crop {self.as_settings()['crop']} leaves nothing of {sizes}")
        return box

    def has_data(self, values: "Array") -> "Array":
        """For (*spatial, channels). In 8-bit colour, pure red is no gap for having a 0 in it."""
        assert self.nodata is not None
        gaps = equal_to(values, self.nodata)
        is_colour = values.itemsize == 1 and values.shape[-1] == 3
        return cast("Array", ~(gaps.all(-1) if is_colour else gaps.any(-1)))


def within(box: Sequence[range], window: Sequence[range]) -> "Array":
    """Booleans of the window's shape."""
    import numpy as np

    inside = np.zeros([len(part) for part in window], bool)
    pairs = zip(box, window, strict=True)
    inside[*(slice(max(b.start - w.start, 0), max(b.stop - w.start, 0)) for b, w in pairs)] = True
    return inside


def equal_to(stored: "Array", value: float) -> "Array":
    """Where an array holds a no-data value, as people and programs write those."""
    found: Array
    if value != value:
        found = stored != stored
    elif stored.dtype.char == "f" and abs(value) >= NEARLY_LARGEST:
        found = stored >= NEARLY_LARGEST if value > 0 else stored <= -NEARLY_LARGEST
    else:  # numpy compares a Python number in the array's own type, where alone -9999.9 matches
        found = stored == (int(value) if value.is_integer() and stored.dtype.kind != "f" else value)
    return found


def _channels(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    listed = given.split(",") if isinstance(given, str) else given
    words = [str(word).strip() for word in ([given] if isinstance(given, Integral) else listed)]
    if not any(words):
        raise UsageError("--channels takes numbers or names, such as 2,3")
    return tuple(str(int(word)) if word.isdecimal() else word for word in words if word)


def _crop(given: Any) -> tuple[tuple[int | None, int | None], ...]:
    if given is None:
        return ()
    found: list[Any]
    if isinstance(given, str):
        end = r"\s*([+-]?\d+)?\s*"
        parts = given.replace("\u2212", "-").strip().strip("[]").split(",")
        found = [re.fullmatch(f"{end}:{end}", part) for part in parts]
        ends = [tuple(n and int(n) for n in match.groups()) for match in found if match]
    else:
        found = list(given) if isinstance(given, Sequence) else [None]
        ends = [(s.start, s.stop) for s in found if isinstance(s, slice) and s.step in (None, 1)]
    if not len(ends) == len(found) in (2, 3):
        raise UsageError(f"--crop takes START:STOP for each axis, such as :110,: and not {given!r}")
    return tuple((int(a) if a else None, None if b is None else int(b)) for a, b in ends)


def _number(given: Any) -> float:
    try:
        return float(given.replace("\u2212", "-") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        raise UsageError(f"--nodata takes a number, not {given!r}") from None
