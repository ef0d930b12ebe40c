"""`plic measure`: tables of regions and objects, from stored labels."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from plic_cli.cli.headings import Headed
from plic_cli.cli.options import FOLDER, flag, take_batch, worker_options
from plic_cli.settings import Measures


def _threshold(side: str) -> Callable[[Any], Any]:
    help = f"Add the share of pixels {side} this value. May be repeated."
    return click.option(f"--{side}", type=float, multiple=True, metavar="X", help=help)


@click.command(cls=Headed, first="--below --above --objects --separate --min-size --report")
@click.argument("out", type=FOLDER, default="plic-out")
@_threshold("below")
@_threshold("above")
@flag("--objects", help="Measure each connected part of the region, or of each class.")
@flag("--separate", help="Part objects that touch.")
@click.option(
    "--min-size",
    type=float,
    default=0,
    metavar="SIZE",
    help="Drop smaller objects. In the unit of their size, such as um^2.",
)
@flag("--report", help="Then write OUT/report/index.html.")
@flag("--force", help="Redo measures that are up to date, and set edited files aside.")
@flag("-n", "--dry-run", help="Say what would be done and why, and write nothing.")
@worker_options
def measure(
    out: Path,
    below: tuple[float, ...],
    above: tuple[float, ...],
    objects: bool,
    separate: bool,
    min_size: float,
    report: bool,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Measure the regions and objects that plic segment left in OUT, with your edits.

    Writes regions.csv, and objects.csv with --objects. Run again, it does only what has changed.

    \b
      plic segment ct/ --roi lung -o lungs && plic measure lungs --below -950
      plic segment plate/ --roi bright && plic measure --objects --separate
    """
    from plic_cli.batch.commands.segmented import segmented
    from plic_cli.batch.tasks.measure import MeasureTask
    from plic_cli.cli.provenance import record_settings
    from plic_cli.cli.terminal import keep_report_current, run_batch

    measures = Measures(
        below=tuple(sorted({*below})),
        above=tuple(sorted({*above})),
        objects=objects or separate or min_size > 0,
        separate=separate,
        min_size=min_size,
    )
    batch = take_batch(options | {"out": out, "inputs": ()})
    columns = ("region", "channel", "size", "unit", "mean", "objects", "message")
    code = run_batch(
        batch, MeasureTask(out.resolve(), measures), quiet, verbose, columns, segmented
    )
    record_settings(batch, measures)
    keep_report_current(batch, quiet, verbose, wanted=report)
    sys.exit(code)
