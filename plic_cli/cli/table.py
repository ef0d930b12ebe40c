"""`plic table`: write the tables from stored results."""

import sys
from pathlib import Path

import click

from plic_cli.cli.options import FOLDER
from plic_cli.cli.process import complain, printable
from plic_cli.errors import UsageError


@click.command()
@click.argument("out", type=FOLDER, default="plic-out")
def table(out: Path) -> None:
    """Write the tables of OUT from its stored results, after edits or runs with --no-tables."""
    from plic_cli.batch.edits.intake import refresh_tables
    from plic_cli.batch.store.folder import Store, writing_to
    from plic_cli.batch.store.kinds import KINDS
    from plic_cli.batch.store.records import Records
    from plic_cli.batch.store.report_state import report_is_behind
    from plic_cli.batch.workers.executors import Resources
    from plic_cli.cli.terminal import run_report

    kinds = [kind for kind in KINDS if Records(out, kind).exist()]
    if not kinds:
        raise UsageError(f"{out} holds no results of plic")
    for kind in kinds:
        with writing_to(out), Store(out.resolve(), kind, complain) as store:
            refresh_tables(store, force=True)
        if sys.stdout.isatty():
            click.echo("\n".join(printable(out / name) for name in kind.tables))
    if report_is_behind(out):
        run_report(out, Resources(), None, quiet=False, verbose=False)
