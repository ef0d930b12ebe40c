"""The CSV tables: the same records give the same bytes."""

import csv
import math
from collections.abc import Iterator
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path

from plic_cli.batch.store.kinds import Kind
from plic_cli.batch.store.records import Entry, Record, Records
from plic_cli.batch.store.text import as_path_cell, legible, looks_like_formula
from plic_cli.errors import RunError

PATH_COLUMNS = ("image", "labels", "file", "source")


def write_tables(out: Path, kind: Kind, folder: Path) -> None:
    """Write all of a kind's tables into a folder, with one record in memory at a time."""
    records = Records(out, kind)
    columns = {table: header.split(",") for table, header in kind.tables.items()}
    for record in records if kind.open_ended else ():
        for entry in entries_of(record, kind):
            found = {table: [*rows[0]] for table, rows in entry.rows.items() if rows}
            found |= {table: next(_lines(path)) for table, path in _parts(out, kind, entry)}
            for table, names in found.items():
                columns[table] += [name for name in names if name not in columns[table]]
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
                for table, path in _parts(out, kind, entry):
                    header = ["image", *next(lines := _lines(path)), ""]
                    places = {name: place for place, name in enumerate(header)}
                    pick = itemgetter(*(places.get(name, -1) for name in columns[table]))
                    writers[table].writerows(pick([image, *line, ""]) for line in lines)


def _parts(out: Path, kind: Kind, entry: Entry) -> Iterator[tuple[str, Path]]:
    """The gathered tables to which an image adds, with its file for each."""
    for table, suffix in kind.gathered.items():
        if entry.name + suffix in entry.files:
            yield table, out / (entry.name + suffix)


def _lines(path: Path) -> Iterator[list[str]]:
    """A CSV file's header and rows, without the blank ones that a spreadsheet leaves."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = filter(any, csv.reader(file))
            if len(header := next(lines, [])) < 2:
                raise ValueError
            yield header
            for line in lines:
                if len(line) != len(header):
                    raise ValueError
                yield line
    except (FileNotFoundError, ValueError, csv.Error) as error:
        cause = "is missing, or is no longer a table with commas"
        raise RunError(f"{path} {cause}; plic measure --force writes it again") from error


def entries_of(record: Record, kind: Kind) -> list[Entry]:
    """A record's images. A source or a frame that failed says so in the kind's first table."""
    head, first = record.head, next(iter(kind.tables))

    def failed(name: str, cause: str, kept: bool) -> Entry:
        row = {"status": "failed", "message": cause + "; its earlier files are kept" * kept}
        return Entry(name, [], {first: [row | {"method": record.settings.get("method", "")}]})

    if head.failure:
        return [failed(head.name, head.failure, bool(record.entries))]
    edited = set(head.edited)
    entries = [_marked(entry, edited, first) if edited else entry for entry in record.entries]
    for name, cause in head.failed_frames.items():
        entries.append(failed(name, cause, any(f.startswith(f"{name}.") for f in head.kept)))
    return sorted(entries, key=lambda entry: entry.name) if head.failed_frames else entries


def _marked(entry: Entry, edited: set[str], table: str) -> Entry:
    endings = [file.removeprefix(f"{entry.name}.") for file in entry.files if file in edited]
    rows = [row | {"edited": " ".join(endings)} for row in entry.rows[table]]
    return entry._replace(rows=entry.rows | {table: rows})


def cell(value: object, column: str) -> object:
    """A value as it goes into a table: NaN as empty, and text never as a formula."""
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
