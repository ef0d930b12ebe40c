"""`plic report`: write the pages for looking over stored results."""

from pathlib import Path
from typing import Any

import click

from plic_cli.cli.options import FOLDER, flag, worker_options


@click.command()
@click.argument("out", type=FOLDER, default="plic-out")
@flag("--force", help="Draw pages that are up to date too.")
@worker_options
def report(
    out: Path, force: bool, max_memory: int | None, quiet: bool, verbose: bool, **resources: Any
) -> None:
    """Write OUT/report/index.html from the stored results of plic segment.

    It opens in a browser with no server and no network, and lists the images that deserve a
    look first. Run again, it draws only the images that have changed.
    """
    from plic_cli.batch.workers.executors import Resources
    from plic_cli.cli.terminal import run_report

    run_report(out, Resources(**resources), max_memory, quiet, verbose, force)
