"""Refuse an output folder in which a run could harm the user's files."""

import os
from pathlib import Path

from plic_cli.batch.inputs.arguments import Inputs
from plic_cli.batch.inputs.walk import OUTPUT_SUFFIXES, is_marked
from plic_cli.batch.store.kinds import KINDS, REPORT_INDEX, Kind
from plic_cli.errors import UsageError
from plic_cli.formats.files.sources import Source

TOP_NAMES = (*(table for kind in KINDS for table in kind.tables), REPORT_INDEX)


def check_out(out: Path, inputs: Inputs) -> None:
    """Raise UsageError unless the resolved path `out` is a safe place for these inputs' results."""
    for option, path in inputs.companions.items():
        # Refused here in one line, or every image would fail for lack of its file.
        if path.is_dir() and not any(path.glob("*")):
            raise UsageError(f"--{option} {path} is an empty or unreadable folder")
    walked = {start.folder for start in inputs.starts if not start.files}
    if out in walked:
        raise UsageError(f"{out} is an INPUT, so it cannot be the output folder; choose another -o")
    # OUT may lie within an INPUT folder, since the walk passes over results.
    around = walked.intersection(out.parents)
    holders = {start.folder for start in inputs.starts}
    for start in inputs.starts:
        target = (out / start.prefix).resolve()
        if target in holders or (walked - around).intersection(target.parents):
            raise UsageError(f"outputs would land among the inputs in {target}; choose another -o")
        if target != out and is_marked(target):
            raise UsageError(f"outputs would land in the output folder {target}; choose another -o")
    if not out.is_dir() or is_marked(out):
        return
    # Look for .plic again, since another run may have made it and its files meanwhile.
    if (stranger := _file_like_ours(out)) and not is_marked(out):
        raise UsageError(f"{stranger} was not written here by plic, and could be replaced; "
                         "choose another -o")  # fmt: skip


def check_companions(source: Source, out: Path, kind: Kind) -> None:
    """Raise UsageError if the run could replace or delete a file that it reads."""
    for option, path in source.companions:
        real = os.path.realpath(path)
        if real.startswith(f"{out}/") and real.endswith(kind.suffixes):
            raise UsageError(f"--{option} {real} is a result that this run could replace; "
                             "choose another -o")  # fmt: skip


def _file_like_ours(out: Path) -> Path | None:
    for name in TOP_NAMES:
        if os.path.lexists(out / name):
            return out / name
    for folder, folders, files in os.walk(out):
        folders[:] = [name for name in folders if not is_marked(f"{folder}/{name}")]
        for name in files:
            if name.endswith(OUTPUT_SUFFIXES):
                return Path(folder, name)
    return None
