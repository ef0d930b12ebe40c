"""Fill the templates. Jinja escapes all text, and no file is named after an image."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from plic_cli.batch.fingerprints import key_of
from plic_cli.batch.store.kinds import PAGES_FOLDER, REPORT_INDEX
from plic_cli.batch.store.records import Entry
from plic_cli.batch.store.text import legible
from plic_cli.batch.task import Row
from plic_cli.report.charts import colour_of
from plic_cli.report.choice import (
    Neighbours,
    criterion_chart,
    is_overruled,
    other_ks,
    reason,
    standing,
    verdict,
)
from plic_cli.report.measures import Strip, shares_of

if TYPE_CHECKING:
    from plic_cli.report.histograms import HistogramChart
    from plic_cli.report.pictures import View

ASSETS = Path(__file__).with_name("assets")
MOST_CLASS_ROWS = 64


class Drawing(NamedTuple):
    """What only an image's pixels can give its page."""

    view: "View | None" = None
    histograms: "Sequence[HistogramChart]" = ()
    neighbours: Neighbours = Neighbours()
    measures: Sequence[Row] = ()


def page_stem(name: str) -> str:
    """The path from OUT of an image's page and thumbnail, without the suffix."""
    return f"{PAGES_FOLDER}/{key_of(name)}"


def shown_channels(count: int) -> list[int]:
    """The first, middle and last, as in the picture."""
    return sorted({0, count // 2, count - 1})


def shared_files(
    title: str, date: str, rows: Sequence[Row], strips: Sequence[Strip] = ()
) -> dict[str, bytes]:
    """By path from OUT, with the index last."""
    files = {f"{PAGES_FOLDER}/{path.name}": path.read_bytes() for path in ASSETS.iterdir()}
    # Pages read the list as a script, since browsers refuse them any other file from the disk.
    listed = json.dumps([_legible_row(row) for row in rows], separators=(",", ":"))
    files[f"{PAGES_FOLDER}/images.js"] = f"const IMAGES = {listed};\n".encode()
    return files | {
        REPORT_INDEX: _render(
            "index.html", title=title, date=date, strips=strips, base="plic-pages/"
        )
    }


def image_page(entry: Entry, settings: Mapping[str, Any], notice: str, drawing: Drawing) -> bytes:
    summary, table = entry.rows["summary.csv"][0], entry.rows.get("plic.csv", [])
    classes = [
        [*rows] for _, rows in groupby(entry.rows.get("classes.csv", []), itemgetter("label"))
    ]
    return _render(
        "image.html",
        title=entry.name,
        base="",
        page=key_of(entry.name),
        summary=summary,
        settings=settings,
        notice=notice,
        view=drawing.view,
        histograms=drawing.histograms,
        verdict=verdict(entry, drawing.neighbours) if summary["status"] == "ok" else "",
        other_ks=other_ks(entry),
        overruled=is_overruled(entry),
        measures=drawing.measures[:MOST_CLASS_ROWS],
        shares=shares_of(drawing.measures[0]) if drawing.measures else [],
        classes=classes[:MOST_CLASS_ROWS],
        classes_left_out=max(0, len(classes) - MOST_CLASS_ROWS),
        channels=shown_channels(summary.get("channels", 1)),
        colour_of=colour_of,
        standing=standing,
        table=[
            row | {"reason": reason(row, table, summary["method"], is_overruled(entry))}
            for row in table
        ],
        criteria={name: criterion_chart(table, name) for name in ("plic", "mmic")},
    )


def _render(template: str, **values: Any) -> bytes:
    text = templates().get_template(template).render(values)
    return legible(text).encode()


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment


def _number(value: float | None, digits: int = 4) -> str:
    """Whole digits are never rounded away."""
    if value is None:
        return ""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _legible_row(row: Row) -> Row:
    flags = [(kind, legible(text)) for kind, text in row["flags"]]
    return row | {"name": legible(row["name"]), "flags": flags}
