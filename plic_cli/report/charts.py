"""Where the marks of a small chart go. `templates/chart.html` draws them, as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

Point = tuple[float, float]
LEFT, BELOW, MARGIN = 42, 22, 8
"""The room for the numbers on the two axes, and on the other sides."""


@cache
def colour_of(label: int) -> str:
    from plic_cli.formats.output.colours import label_colours

    return f"#{label_colours(label)[label].tobytes().hex()}"


@dataclass(frozen=True)
class Axis:
    """Lays the values from `low` to `high` on the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    tick_pixels: int
    """The room that a tick needs."""
    least_step: float = 0
    unit: str = ""

    def place(self, value: float) -> float:
        """What lies beyond the limits is drawn at the edge."""
        share = float(value - self.low) / float(self.high - self.low)
        return round(self.start + (self.end - self.start) * min(1, max(0, share)), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """The place and text of each, at round values."""
        most = abs(self.end - self.start) // self.tick_pixels
        least = max(self.least_step, (self.high - self.low) / most)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(decade * m for m in (1, 2, 5, 10) if decade * m >= least)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self.place(n * step), self._text(n * step)) for n in numbers]

    def _text(self, value: float) -> str:
        for size, prefix in ((1e6, "M"), (1e3, "k")):
            if 10 * size <= self.high - self.low < 1e10 and value:
                return f"{value / size:g}{prefix}"
        return f"{value:.9g}{self.unit}"


@dataclass
class Plot:
    """Marks between fixed limits. Colours are CSS, so they may name the style sheet's."""

    width: int
    height: int
    x: Axis
    y: Axis
    paths: list[tuple[str, str, str]] = field(default_factory=list)
    """Each has its kind, "line" or "area", its colour, and its points as SVG spells them."""
    dots: list[tuple[str, Point]] = field(default_factory=list)
    """Each has its class in the style sheet, and its centre."""

    @classmethod
    def of(
        cls, size: tuple[int, int], x: Point, y: Point, y_unit: str = "", whole_x: bool = False
    ) -> "Plot":
        width, height = size
        across = Axis(*x, LEFT, width - MARGIN, 22 if whole_x else 44, least_step=whole_x)
        return cls(width, height, across, Axis(*y, height - BELOW, MARGIN, 22, unit=y_unit))

    def line(self, points: Sequence[Point], colour: str) -> None:
        self.paths.append(("line", colour, _spelled(map(self._place, points))))

    def dot(self, point: Point, kind: str) -> None:
        self.dots.append((kind, self._place(point)))

    def bars(self, edges: Iterable[float], heights: Iterable[float], colour: str) -> None:
        """One outline for all the bars, which is a fraction of the size of a rectangle each."""
        levels = [0.0, *map(float, heights), 0.0]
        steps = zip(edges, levels, levels[1:], strict=False)
        corners = [(x, y) for x, old, new in steps if old != new for y in (old, new)]
        self.paths.append(("area", colour, _spelled(map(self._place, corners))))

    def _place(self, point: Point) -> Point:
        return self.x.place(point[0]), self.y.place(point[1])


def _spelled(points: Iterable[Point]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)
