"""The list of all images, with what deserves a look in each."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.store.kinds import SEGMENT
from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.store.tables import entries_of
from plic_cli.batch.task import Row
from plic_cli.report.choice import close_rival, is_overruled

URGENCY = ("failed", "empty", "note", "unusual", "close", "stale")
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
NOTHING_FOUND = (
    "the image is blank",
    "the image holds only noise",
    "the region of interest is empty",
)
"""How the notes on such images begin. Those on a close call begin by naming a class."""


class Flag(NamedTuple):
    kind: str
    text: str
    weight: float = 0
    """Among flags of one kind, the heavier come first."""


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
    doubt: float = 0
    """The probability of any other K than the chosen one."""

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
        table = [] if is_overruled(entry) else entry.rows["plic.csv"]
        doubt = sum(row["posterior"] or 0 for row in table if not row["chosen"])
        rival = close_rival(table, summary["method"])
        return cls(entry.name, summary, shape, known, spread, rival, doubt)


def overview_rows(listings: Sequence[Listing], marks: Mapping[str, Row]) -> list[Row]:
    """For the browser, most urgent first. `marks` tell how each image's page came out."""
    oddities = _oddities(listings)
    rows = []
    for one in listings:
        mark = marks[one.name]
        flags = [*_flags(one), *oddities[one.name]]
        flags += [Flag("stale", mark["notice"])] if mark["notice"] else []
        flags.sort(key=_urgency)
        row = {
            "name": one.name,
            "page": key_of(one.name),
            "thumbnail": mark["thumbnail"],
            "k": one.traits.get("K"),
            "phi": _rounded(one.traits.get("phi")),
            "region": _rounded(one.traits.get("region")),
            "shape": one.shape,
            "flags": [(flag.kind, flag.text) for flag in flags],
        }
        # Of two with a like first flag, the one with a second is worse.
        rows.append(([*map(_urgency, flags), (len(URGENCY), -one.doubt)], row))
    return [row for _, row in sorted(rows, key=lambda ranked: ranked[0])]


def _urgency(flag: Flag) -> tuple[int, float]:
    return URGENCY.index(flag.kind), -flag.weight


def _flags(one: Listing) -> Iterator[Flag]:
    message = one.summary["message"]
    if one.summary["status"] != "ok":
        yield Flag("failed", message)
        return
    if one.rival is not None:
        yield Flag("close", f"K = {one.rival} scores nearly the same", one.doubt)
    for note in filter(None, message.split("; ")):
        if note.startswith(NOTHING_FOUND):
            yield Flag("empty", note)
        else:
            yield Flag("close" if note.startswith("class") else "note", note, one.doubt)


def _oddities(listings: Sequence[Listing]) -> dict[str, list[Flag]]:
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
            if is_far(value := one.traits[trait]):
                weight = abs(value - usual) / (LEAST_GAP[trait] * unit or 1)
                found[one.name].append(Flag("unusual", _contrast(trait, value, usual), weight))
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
        return f"its region covers {value:.0%}, where {usual:.0%} is usual"
    if trait == "K":
        return f"it has {value:g} class{'es' * (value != 1)}, where {usual:.0f} is usual"
    if trait == "phi":
        looks = "smoother" if value > usual else "more speckled"
        return f"its labels are {looks} than usual: phi is {value:.2f}, not {usual:.2f}"
    looks = "brighter" if value > usual else "darker"
    return f"it is {looks} than usual: its mean is {value:.4g}, not {usual:.4g}"


def _moments(classes: Sequence[Row], channels: int) -> tuple[float, float]:
    """The mean and standard deviation of all values, from those of the classes."""
    rows = [row for row in classes if row["mean"] is not None]
    mean = sum(row["fraction"] * row["mean"] for row in rows) / channels
    gaps = [(row["fraction"], row["sd"], row["mean"] - mean) for row in rows]
    return mean, (sum(share * (sd * sd + gap * gap) for share, sd, gap in gaps) / channels) ** 0.5


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
