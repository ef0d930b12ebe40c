"""What a run has to know of the report, without loading what draws it."""

from pathlib import Path

from plic_cli.batch.store.kinds import MEASURE, REPORT_INDEX
from plic_cli.batch.store.records import Records


def has_report(out: Path) -> bool:
    """Whether the folder has a report that plic wrote. Its index links to plic's style sheet."""
    index = out / REPORT_INDEX
    return index.is_file() and b"plic-pages/report.css" in index.read_bytes()


def report_is_behind(out: Path) -> bool:
    """Whether there is a report, and a record has been written or deleted since."""
    records = Records(out)
    places = records.folder, records.refusals, Records(out, MEASURE).folder
    folders = [path for path in map(Path, places) if path.is_dir()]
    return has_report(out) and any(
        folder.stat().st_mtime_ns >= (out / REPORT_INDEX).stat().st_mtime_ns for folder in folders
    )
