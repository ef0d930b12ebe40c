"""How K was chosen: in a sentence, row by row, and in the charts of the criteria."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.task import Row
from plic_cli.batch.tasks.segment import SegmentTask
from plic_cli.report.charts import Plot
from plic_cli.settings import POTTS_METHODS, PUBLISHED_METHODS, STEERINGS, Settings

REASONS = {
    "empty": "A class was left without pixels",
    "edge": "A class is only the blurred edge between others",
    "shading": "Two classes differ only by shading",
    "not-distinct": "Two classes are not distinct",
}
"""By status. Results of version 0.1 have all four."""
CLOSE_MARGIN = 10
"""On the scale of BIC, a smaller lead falls short of what is counted as very strong evidence."""


class Neighbours(NamedTuple):
    """What would become of an image's classes with one class more, and with one fewer."""

    cut: int | None = None
    joined: tuple[int, ...] = ()


def is_overruled(entry: Entry) -> bool:
    """Whether a person has had a say in the labels."""
    summary = entry.rows["summary.csv"][0]
    return bool(summary.get("correction")) or "labels" in summary.get("edited", "")


def other_ks(entry: Entry) -> list[int]:
    """The K of the table that `plic correct --k` could give in place of the stored labels."""
    summary = entry.rows["summary.csv"][0]
    if summary["method"] not in POTTS_METHODS or "labels" in summary.get("edited", ""):
        return []
    rows = [row for row in entry.rows.get("plic.csv", []) if row["status"] != "empty"]
    return [row["k"] for row in rows if not row["chosen"] or is_overruled(entry)]


def fit_settings(record: Record) -> Settings:
    """Those that give a source's labels, and nothing more."""
    settings = SegmentTask.from_stored(record.settings).segmentation
    return replace(settings.without_region(), probabilities=False, corrected=False, fractions=False)


def verdict(entry: Entry, neighbours: Neighbours) -> str:
    """One sentence on why the image has as many classes as it has."""
    summary, table = entry.rows["summary.csv"][0], entry.rows["plic.csv"]
    k, method = summary["k"], summary["method"]
    if "labels" in summary.get("edited", ""):
        why = "its labels were edited"
    elif summary.get("correction"):
        why = f"it was corrected ({summary['correction']})"
    elif method == "model":
        why = "that is how many the model has"
    elif method in STEERINGS:
        why = f"that is how many --{method} gave"
    elif method not in POTTS_METHODS:
        why = f"{method} inferred that many"
    elif len(table) == 1:
        why = "--k or --names asked for that many"
    elif method in PUBLISHED_METHODS:
        peaks = table[-1]["k"] > k
        why = f"{_criterion(method).upper()} {'first peaks' if peaks else 'is still rising'} there"
    else:
        why = _why_distinct(k, {row["k"]: row for row in table}, neighbours)
    return f"It has {k} class{'es' * (k != 1)}, because {why}."


def _why_distinct(k: int, rows: dict[int, Row], neighbours: Neighbours) -> str:
    if rows.get(k, {}).get("status") == "not-distinct":
        return "--kmin asks for that many, though not all are distinct"
    pair = " and ".join(map(str, neighbours.joined))
    fewer = f"K = {k - 1} would join {f'classes {pair}' if pair else 'two'}, which are distinct"
    if k + 1 not in rows:
        more = "--kmax allows no more"
    elif rows[k + 1]["status"] == "empty":
        more = "its values leave no room for another"
    else:
        cut = f"class {neighbours.cut}" if neighbours.cut else "a class"
        more = f"K = {k + 1} would cut {cut} into parts that are not"
        more += " distinct" * (k - 1 not in rows)
        scores = {other: row["plic"] for other, row in rows.items() if row["plic"] is not None}
        if max(scores, key=scores.__getitem__, default=k) > k:
            more += ", though PLIC rewards such cuts"
    return f"{fewer}, and {more}" if k - 1 in rows else more


def reason(row: Row, table: Sequence[Row], method: str, corrected: bool = False) -> str:
    """Why this K was taken or passed over."""
    fault = REASONS.get(row["status"], "" if row["status"] == "ok" else str(row["status"]))
    if row["chosen"]:
        return f"Chosen. {fault}" if fault else "Chosen"
    if fault or corrected:
        return fault
    if method not in PUBLISHED_METHODS:
        return "Joins distinct classes"
    lead = _lead(row, table, method)
    if lead is None:
        return ""
    return "Scores lower" if lead >= 0 else "Comes after the first peak"


def standing(row: Row) -> str:
    """A K's class in the style sheet."""
    return "chosen" if row["chosen"] else "ok" if row["status"] == "ok" else "passed"


def close_rival(table: Sequence[Row], method: str) -> int | None:
    """For a method that goes by a criterion, an acceptable K that scores nearly as well."""
    if method not in PUBLISHED_METHODS:
        return None
    leads = {
        row["k"]: abs(lead)
        for row in table
        if row["status"] == "ok" and not row["chosen"]
        if (lead := _lead(row, table, method)) is not None and abs(lead) < CLOSE_MARGIN
    }
    return min(leads, key=leads.__getitem__, default=None)


def criterion_chart(table: Sequence[Row], criterion: str) -> Plot | None:
    """Each K's score less the highest, if there are scores to compare."""
    rows = [row for row in table if row[criterion] is not None and abs(row[criterion]) < 1e300]
    if len(rows) < 2:
        return None
    best = max(row[criterion] for row in rows)
    points = [(row["k"], row[criterion] - best) for row in rows]
    depth = max(1, *(-y for _, y in points))
    ks = table[0]["k"] - 0.4, table[-1]["k"] + 0.4
    plot = Plot.of((340, 140), ks, (-1.08 * depth, 0.08 * depth), whole_x=True)
    plot.line(points, "var(--faint)")
    for row, point in zip(rows, points, strict=True):
        plot.dot(point, standing(row))
    return plot


def _lead(row: Row, table: Sequence[Row], method: str) -> float | None:
    """By how much the chosen K beats this one, on the criterion that the method goes by."""
    criterion = _criterion(method)
    chosen = next((other[criterion] for other in table if other["chosen"]), None)
    return None if chosen is None or row[criterion] is None else float(chosen - row[criterion])


def _criterion(method: str) -> str:
    return "mmic" if method == "mmic" else "plic"
