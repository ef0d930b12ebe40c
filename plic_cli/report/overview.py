"""The list of all images, with what deserves a look in each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from plic_cli.batch.inputs.items import key_of
from plic_cli.batch.store.kinds import SEGMENT
from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.store.tables import entries_of
from plic_cli.batch.task import Row
from plic_cli.report.choice import close_rival

URGENCY = ("failed", "close", "unusual", "stale", "note")
"""The kinds of flag, in the order in which the overview starts."""
FEWEST_PEERS = 10
"""Fewer images do not show what is usual."""
FAR = 3.5 / 0.6745
"""In median absolute deviations: a modified z-score of 3.5, the customary mark of an outlier."""
RARE = 0.1
"""A greater share of images that are as far out make a group of their own, and are no oddity."""
LEAST_GAP = {"K": 0.5, "phi": 0.3, "region": 0.05, "mean": 0.5}
"""However alike the others are, a smaller difference is not worth a look. The mean's is in
standard deviations of a typical image."""


@dataclass(frozen=True)
class Listing:
    """All that the overview needs of one image."""

    name: str
    summary: Row
    shape: tuple[int, ...]
    traits: dict[str, float]
    """What is compared between images."""
    spread: float
    rival: int | None

    @classmethod
    def all_of(cls, record: Record) -> list["Listing"]:
        return [cls._of(entry) for entry in entries_of(record, SEGMENT)]

    @classmethod
    def _of(cls, entry: Entry) -> "Listing":
        summary = entry.rows["summary.csv"][0]
        if summary["status"] != "ok":
            return cls(entry.name, summary, (), {}, 0, None)
        mean, spread = _moments(entry.rows["classes.csv"], summary["channels"])
        traits = {"K": summary["k"], "phi": summary["phi"], "mean": mean}
        if summary["roi_pixels"] is not None:
            traits["region"] = summary["roi_pixels"] / max(1, summary["pixels"])
        shape = tuple(map(int, summary["shape"].split("x")))
        known = {trait: value for trait, value in traits.items() if value is not None}
        rival = close_rival(entry.rows["plic.csv"], summary["method"])
        return cls(entry.name, summary, shape, known, spread, rival)


def overview_rows(listings: Sequence[Listing], marks: Mapping[str, Row]) -> list[Row]:
    """For the browser, most urgent first. `marks` tell how each image's page came out."""
    oddities = _oddities(listings)
    rows = []
    for one in listings:
        mark = marks[one.name]
        flags = [*_flags(one), *(("unusual", text) for text in oddities[one.name])]
        flags += [("stale", mark["notice"])] if mark["notice"] else []
        rows.append({
            "name": one.name,
            "page": key_of(one.name),
            "thumbnail": mark["thumbnail"],
            "k": one.traits.get("K"),
            "phi": _rounded(one.traits.get("phi")),
            "region": _rounded(one.traits.get("region")),
            "shape": one.shape,
            "flags": sorted(flags, key=lambda flag: URGENCY.index(flag[0])),
        })  # fmt: skip
    return sorted(rows, key=_urgency)


def _urgency(row: Row) -> int:
    return URGENCY.index(row["flags"][0][0]) if row["flags"] else len(URGENCY)


def _flags(one: Listing) -> Iterator[tuple[str, str]]:
    message = one.summary["message"]
    if one.summary["status"] != "ok":
        yield "failed", message
        return
    if one.rival is not None:
        yield "close", f"K = {one.rival} scores nearly the same"
    if one.traits.get("region") == 0:
        yield "unusual", "The region of interest is empty"
    for note in filter(None, message.split("; ")):
        yield "close" if "barely" in note else "note", note


def _oddities(listings: Sequence[Listing]) -> dict[str, list[str]]:
    """Images are compared with those that have as many axes and channels, and the same method."""
    groups = defaultdict(list)
    for one in listings:
        for trait in one.traits:
            kind = len(one.shape), one.summary["channels"], one.summary["method"]
            groups[trait, kind].append(one)
    found = defaultdict(list)
    for (trait, _), peers in groups.items():
        unit = median(one.spread for one in peers) if trait == "mean" else 1
        usual, is_far = outlier_test([one.traits[trait] for one in peers], LEAST_GAP[trait] * unit)
        for one in peers:
            if is_far(one.traits[trait]):
                found[one.name].append(_contrast(trait, one.traits[trait], usual))
    return found


def outlier_test(values: list[float], least_gap: float) -> tuple[float, Callable[[float], bool]]:
    """The usual value, and a test of whether one of the values is far from it, and rare."""
    values = sorted(values)
    usual = median(values)
    far = max(FAR * median(abs(value - usual) for value in values), least_gap)

    def is_far(value: float) -> bool:
        as_far_out = min(bisect_right(values, value), len(values) - bisect_left(values, value))
        is_rare = len(values) >= FEWEST_PEERS and as_far_out <= RARE * len(values)
        return is_rare and abs(value - usual) > far

    return usual, is_far


def _contrast(trait: str, value: float, usual: float) -> str:
    if trait == "region":
        return f"The region covers {value:.0%}, where {usual:.0%} is usual"
    subject = "The mean" if trait == "mean" else trait
    return f"{subject} is {value:.4g}, where {usual:.4g} is usual"


def _moments(classes: Sequence[Row], channels: int) -> tuple[float, float]:
    """The mean and standard deviation of all values, from those of the classes."""
    rows = [row for row in classes if row["mean"] is not None]
    mean = sum(row["fraction"] * row["mean"] for row in rows) / channels
    gaps = [(row["fraction"], row["sd"], row["mean"] - mean) for row in rows]
    return mean, (sum(share * (sd * sd + gap * gap) for share, sd, gap in gaps) / channels) ** 0.5


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
