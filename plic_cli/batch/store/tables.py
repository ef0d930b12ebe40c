"""The CSV tables: the same records give the same bytes."""

import csv
import math
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from plic_cli.batch.store.kinds import Kind
from plic_cli.batch.store.records import Entry, Record
from plic_cli.batch.store.text import as_path_cell, legible, looks_like_formula

PATH_COLUMNS = ("image", "labels", "file")


def write_tables(records: Iterable[Record], kind: Kind, folder: Path) -> None:
    """Write all of a kind's tables in one pass over its records."""
    columns = {table: header.split(",") for table, header in kind.tables.items()}
    with ExitStack() as files:
        writers = {}
        for table in columns:
            file = files.enter_context((folder / table).open("w", encoding="utf-8", newline=""))
            writers[table] = csv.writer(file, lineterminator="\n")
            writers[table].writerow(columns[table])
        for record in records:
            for entry in entries_of(record, kind):
                image = cell(entry.name, "image")
                for table, rows in entry.rows.items():
                    rest = columns[table][1:]
                    writers[table].writerows(
                        [image, *[cell(row.get(column), column) for column in rest]] for row in rows
                    )


def entries_of(record: Record, kind: Kind) -> list[Entry]:
    """A record's images; for a failed source, one that says so in the kind's first table."""
    head, first = record.head, next(iter(kind.tables))
    if head.failure:
        kept = "; its earlier files are kept" * bool(record.entries)
        row = {"status": "failed", "message": head.failure + kept}
        row["method"] = record.settings.get("method", "")
        return [Entry(head.name, [], {first: [row]})]
    edited = set(head.edited)
    return [_marked(entry, edited, first) for entry in record.entries] if edited else record.entries


def _marked(entry: Entry, edited: set[str], table: str) -> Entry:
    endings = [file.removeprefix(f"{entry.name}.") for file in entry.files if file in edited]
    rows = [row | {"edited": " ".join(endings)} for row in entry.rows[table]]
    return entry._replace(rows=entry.rows | {table: rows})


def cell(value: object, column: str) -> object:
    """The csv module writes None as nothing, and floats with all their digits."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    if column in PATH_COLUMNS:
        value = as_path_cell(value)
    elif looks_like_formula(value):
        value = f"'{value}"
    return legible(value).replace("\r", "\\r")  # a bare \r would go unquoted and split the row
