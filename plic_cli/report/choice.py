"""How K was chosen: each K's reason, the runner-up, and the charts of the criteria."""

from collections.abc import Sequence

from plic_cli.batch.task import Row
from plic_cli.report.charts import Plot

REASONS = {
    "empty": "A class was left without pixels",
    "edge": "A class is only the blurred edge between others",
    "shading": "Two classes differ only by shading",
    "not-distinct": "Two classes are not distinct",
}
CLOSE_MARGIN = 10
"""On the scale of BIC, a smaller lead falls short of what is counted as very strong evidence."""


def reason(row: Row, table: Sequence[Row], method: str) -> str:
    """Why this K was taken or passed over."""
    fault = REASONS.get(row["status"], "" if row["status"] == "ok" else str(row["status"]))
    if row["chosen"]:
        return f"Chosen. {fault}" if fault else "Chosen"
    if fault:
        return fault
    lead = _lead(row, table, method)
    if lead is None:
        return ""
    return "Scores lower" if lead >= 0 else "Comes after the first peak"


def standing(row: Row) -> str:
    """A K's class in the style sheet."""
    return "chosen" if row["chosen"] else "ok" if row["status"] == "ok" else "passed"


def close_rival(table: Sequence[Row], method: str) -> int | None:
    """An acceptable K that scores nearly as the chosen one does."""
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
    criterion = "mmic" if method == "mmic" else "plic"
    chosen = next((other[criterion] for other in table if other["chosen"]), None)
    return None if chosen is None or row[criterion] is None else float(chosen - row[criterion])
