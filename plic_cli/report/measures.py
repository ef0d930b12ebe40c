"""What `plic measure` found: each image's rows, and their spread over the study."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from plic_cli.batch.commands.segmented import source_of
from plic_cli.batch.fingerprints import companion_digest, companion_stamp, key_of
from plic_cli.batch.store.kinds import MEASURE
from plic_cli.batch.store.records import Entry, Record, Records
from plic_cli.batch.task import Row
from plic_cli.report.charts import Axis
from plic_cli.report.overview import outlier_test

NAMES = {"roi": "Region", "left": "Left lung", "right": "Right lung"}
MOST_STRIPS = 24
WIDTH, MARGIN, ROWS = 320, 20, 7
"""A strip's dots lie in this many rows, so that they hide each other less."""
LEAST_SHARE, LEAST_RATIO, LEAST_DEVIATIONS = 0.02, 0.2, 0.5
"""However alike the others are, a smaller difference of a share, size or mean is no oddity."""


def current_measures(out: Path, record: Record) -> dict[str, Entry]:
    """By image. Measures of labels that have since changed are left out."""
    measured = Records(out, MEASURE).get(record.head.name)
    if measured is None or measured.head.failure or (source := source_of(out, record)).problem:
        return {}
    head = measured.head
    try:
        same = head.companion_stamp == companion_stamp(source)
        same = same or head.companion_digest == companion_digest(source)
    except OSError:
        return {}
    is_whole = all((out / file).exists() for file in head.outputs)
    return {entry.name: entry for entry in measured.entries} if same and is_whole else {}


def object_maps(entry: Entry | None) -> list[str]:
    """The file that numbers an image's objects, if it has one."""
    return [file for file in entry.files if not file.endswith(".csv")] if entry else []


def first_channel(entry: Entry | None) -> list[Row]:
    """A row for each region."""
    rows = entry.rows["regions.csv"] if entry else []
    return [row for row in rows if row["channel"] == rows[0]["channel"]]


def shares_of(row: Row) -> list[str]:
    return [column for column in row if column.startswith(("below_", "above_"))]


@dataclass(frozen=True)
class Strip:
    """One measure of one region, with a dot for each image."""

    title: str
    axis: Axis
    dots: list[tuple[float, int]]
    """Each has its place and its row. Those that would coincide are drawn once."""
    outliers: list[Row]
    """The farthest first, each with its name, page, value and place."""
    usual: float


class Spread:
    """Collects the images' measures."""

    def __init__(self) -> None:
        self._values: dict[tuple[object, str], dict[str, float]] = defaultdict(dict)
        self._gaps: dict[tuple[object, str], list[float]] = defaultdict(list)
        self._classes: set[object] = set()

    def add(self, record: Record, measures: Mapping[str, Entry]) -> None:
        for entry in record.entries if measures else ():
            rows = first_channel(measures.get(entry.name))
            regions = [row for row in rows if isinstance(row["region"], str)]
            if not regions:
                self._classes.add(record.settings["model"] or entry.rows["summary.csv"][0]["k"])
            for row in regions or rows:
                for title, value, gap in _figures(row):
                    self._values[row["region"], title][entry.name] = value
                    self._gaps[row["region"], title].append(gap)

    def strips(self) -> list[Strip]:
        """Classes are compared only where they come from one model, or are as many everywhere."""
        return [
            _strip(f"{_named(region)}: {title}", values, median(self._gaps[region, title]))
            for (region, title), values in self._values.items()
            if len(values) > 1 and (isinstance(region, str) or len(self._classes) == 1)
        ][:MOST_STRIPS]


def _figures(row: Row) -> Iterator[tuple[str, float, float]]:
    """Each measure's title and value, and the least difference that matters."""
    unit = row["unit"].replace("^2", "²").replace("^3", "³")
    yield f"size, {unit}", row["size"], LEAST_RATIO * row["size"]
    if row["objects"] is not None:
        yield "objects", row["objects"], max(1, LEAST_RATIO * row["objects"])
    if row["pixels"]:
        yield "mean", row["mean"], LEAST_DEVIATIONS * row["sd"]
        for column in shares_of(row):
            yield f"share {column.replace('_', ' ')}", row[column], LEAST_SHARE


def _named(region: object) -> str:
    return NAMES.get(str(region), f"Class {region}")


def _strip(title: str, values: Mapping[str, float], least_gap: float) -> Strip:
    usual, is_far = outlier_test([*values.values()], least_gap)
    low, high = min(values.values()), max(values.values())
    room = (high - low) / 50 or abs(usual) / 10 or 1
    axis = Axis(low - room, high + room, MARGIN, WIDTH - MARGIN, 60)
    near = [value for value in values.values() if not is_far(value)]
    dots = sorted({(round(axis.place(value)), n % ROWS) for n, value in enumerate(near)})
    outliers = [
        {"name": name, "page": key_of(name), "value": value, "x": axis.place(value)}
        for name, value in sorted(values.items(), key=lambda pair: -abs(pair[1] - usual))
        if is_far(value)
    ]
    return Strip(title, axis, [*dots], outliers, usual)
