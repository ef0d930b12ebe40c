"""An image's values, counted by class and set beside the normal curves of the classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from plic_cli.batch.task import Row
from plic_cli.report.charts import Plot, colour_of
from plic_cli.report.pages import shown_channels
from plic_cli.types import Array, Image

MOST_BINS = 96
SAMPLE_SIZE = 200_000
"""Enough for smooth bars, and to tell which class went where; more would only cost time."""
TAIL = 0.001
"""The share of pixels at either end that may not stretch the axis."""
MOST_CLASSES = 32
"""More could not be told apart."""
SPIKE_BINS, SPIKE_HEIGHT = 3, 2
"""A few bars, such as padding's, are cut off at this multiple of the next, so the rest shows."""


@dataclass(frozen=True)
class HistogramChart:
    """One channel's chart."""

    channel: int
    plot: Plot
    by_class: bool
    cut_off: bool


def histograms(image: Image, labels: Array, classes: Sequence[Row]) -> list[HistogramChart]:
    """A chart for each channel that is shown."""
    at = sampled_pixels(labels.shape)
    values, labels = image.values[at], labels[at]
    labelled = labels > 0
    if not labelled.any():
        return []
    numbers = list(dict.fromkeys(row["channel"] for row in classes))
    shown = shown_channels(image.channels)
    return [
        _histogram(
            values[..., index][labelled].astype(float),
            labels[labelled],
            [
                row
                for row in classes
                if row["channel"] == numbers[index] and row["mean"] is not None
            ],
            narrow=len(shown) > 1,
        )
        for index in shown
    ]


def sampled_pixels(shape: tuple[int, ...]) -> tuple[Array, ...]:
    """An index that takes random pixels, or all if they are few."""
    if (size := math.prod(shape)) <= SAMPLE_SIZE:
        return ()
    # A regular stride could fall in step with the rows.
    return np.unravel_index(np.random.default_rng(0).integers(size, size=SAMPLE_SIZE), shape)


def bin_edges(values: Array, means: Sequence[float]) -> Array:
    """Where values come in steps, each bin holds as many steps, or the bars would be a comb."""
    ordered = np.sort(values)
    tail = int(TAIL * len(ordered))
    ends = np.searchsorted(ordered, [min(means), max(means)]).clip(0, len(ordered) - 1)
    inner = ordered[min(tail, max(0, ends[0] - 1)) : max(len(ordered) - tail, ends[1] + 1)]
    gaps = np.diff(inner)
    span = inner[-1] - inner[0]
    step = np.median(gaps[gaps > 0]) if span else max(1, abs(inner[0]) / MOST_BINS)
    if np.count_nonzero(gaps) < MOST_BINS / 4:  # a few lone values stay narrow
        step = span / (MOST_BINS - 1) or step
    width = step * np.ceil((span + step) / step / MOST_BINS - 1e-9)
    return np.asarray(inner[0] - step / 2 + width * np.arange((span + step / 2) // width + 2))


def _histogram(values: Array, labels: Array, classes: list[Row], narrow: bool) -> HistogramChart:
    edges = bin_edges(values, [row["mean"] for row in classes])
    count, width = len(edges) - 1, edges[1] - edges[0]
    bins = np.floor((values - edges[0]) / width)
    inside = (bins >= 0) & (bins < count)
    bins, labels = bins[inside].astype(np.intp), labels[inside]

    def percent(chosen: Array) -> Array:
        return np.bincount(chosen, minlength=count) * (100 / len(values))

    total = percent(bins)
    tallest = np.sort(total[total > 0])[::-1]
    top = tallest[0]
    if len(tallest) > MOST_BINS / 4:
        top = min(top, SPIKE_HEIGHT * tallest[SPIKE_BINS])
    size = (230, 160) if narrow else (560, 180)
    plot = Plot.of(size, (edges[0], edges[-1]), (0, 1.05 * top), y_unit="%")
    plot.bars(edges, total, "var(--bars)")
    drawn = classes if len(classes) <= MOST_CLASSES else []
    for row in drawn:
        plot.bars(edges, percent(bins[labels == row["label"]]), colour_of(row["label"]))
    centres = (edges[:-1] + width / 2).tolist()
    for row in drawn:
        if row["sd"]:
            below = [*map(NormalDist(row["mean"], row["sd"]).cdf, edges.tolist())]
            heights = (100 * row["fraction"] * np.diff(below)).tolist()
            visible = [(x, y) for x, y in zip(centres, heights, strict=True) if y > top / 500]
            plot.line(visible, colour_of(row["label"]))
    return HistogramChart(classes[0]["channel"], plot, bool(drawn), bool(top < tallest[0]))
