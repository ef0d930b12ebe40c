"""Show a batch as it runs: progress and results on a terminal, and only failures elsewhere."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, Self

import click

from plic_cli.batch.parts.progress import Progress
from plic_cli.batch.plan import Need
from plic_cli.batch.run import Batch, Run, Watcher
from plic_cli.batch.store.kinds import Kind
from plic_cli.batch.store.records import Records
from plic_cli.batch.store.report_state import report_is_behind
from plic_cli.batch.store.tables import entries_of
from plic_cli.batch.task import Task
from plic_cli.batch.workers.executors import Resources
from plic_cli.cli.process import complain, printable
from plic_cli.formats.files.sources import Source

MOST_ROWS = 15
"""More would scroll the failures off the screen."""


def run_batch(
    batch: Batch,
    task: Task,
    quiet: bool,
    verbose: bool,
    columns: Sequence[str],
    sources: Callable[[Batch, Watcher], Iterable[Source]] | None = None,
) -> int:
    """Run a task and return the exit code. `columns` of its first table go to a terminal.

    `sources` gives the sources, where there are no inputs to walk.
    """
    with Terminal(quiet, verbose, batch.dry_run) as terminal:
        run = Run(batch, task, terminal)
        run.execute(sources(batch, terminal) if sources else None)
    if sys.stdout.isatty() and not quiet:
        if batch.dry_run:
            click.echo(f"{run.tally['up to date']} up to date. Nothing was written.")
        else:
            _show_results(batch, task.kind, terminal.first_names, columns)
            counts = ", ".join(f"{count} {state}" for state, count in (+run.tally).items())
            tables = f", with {', '.join(task.kind.tables)}" * batch.tables
            click.echo(printable(f"{counts}. Results are in {batch.out}{tables}."))
    return 1 if run.tally["failed"] else 0


def keep_report_current(batch: Batch, quiet: bool, verbose: bool, wanted: bool = False) -> None:
    """Write the report if that is `wanted`, or if there is one that the run has outdated."""
    if not batch.dry_run and (wanted or (batch.tables and report_is_behind(batch.out))):
        run_report(batch.out, batch.resources, batch.read.max_memory, quiet, verbose)


def run_report(
    out: Path,
    resources: Resources,
    max_memory: int | None,
    quiet: bool,
    verbose: bool,
    force: bool = False,
) -> None:
    """Write the report, and tell a terminal where it is."""
    from plic_cli.report import write_report

    with Terminal(quiet, verbose) as terminal:
        page = write_report(out, resources, max_memory, terminal, force)
    if sys.stdout.isatty() and not quiet:
        click.echo(printable(f"The report is {page}"))


class Terminal:
    """A `Watcher` that prints: progress only on a terminal, and failures everywhere."""

    def __init__(self, quiet: bool, verbose: bool, dry_run: bool = False) -> None:
        self.first_names: list[str] = []
        self._verbose, self._dry_run = verbose and not quiet, dry_run
        self._live = sys.stderr.isatty() and not quiet
        self._bar: Any = None
        self._told_compiling = False
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()
        if self._bar is not None:
            self._bar.close()

    def planned(self, name: str, need: Need) -> None:
        if len(self.first_names) <= MOST_ROWS and need is not Need.PRUNE:
            self.first_names.append(name)
        if self._verbose or (self._dry_run and need is not Need.NOTHING):
            click.echo(printable(f"{name}: {need.value}"), err=not self._dry_run)

    def started(self, count: int) -> None:
        if self._live:
            from tqdm import tqdm

            self._bar = tqdm(total=count, unit="image", leave=False, dynamic_ncols=True)

    def follow(self, steps: Callable[[], Iterable[Progress]]) -> None:
        if self._live:
            from plic_cli.cli.part_progress import showing

            self._closing.enter_context(showing(steps))

    def compiling(self) -> None:
        if (self._live or self._verbose) and not self._told_compiling:
            self._told_compiling = True
            with self._above_bar():
                complain("compiling for this machine; later runs start at once")

    def finished(self, name: str) -> None:
        if self._verbose:
            with self._above_bar():
                click.echo(printable(f"{name}: finished"), err=True)
        if self._bar is not None:
            self._bar.update()

    def failed(self, location: str, cause: str) -> None:
        self.tell(f"{location}: {cause}")

    def tell(self, text: str) -> None:
        with self._above_bar():
            complain(text)

    def hint(self, text: str) -> None:
        if self._live:
            self.tell(text)

    def _above_bar(self) -> AbstractContextManager[None]:
        return nullcontext() if self._bar is None else self._bar.external_write_mode(sys.stderr)


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    lines = [header, *([_short(value) for value in row] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for cells in lines:
        click.secho("  ".join(map(str.ljust, cells, widths)).rstrip(), bold=cells is header)


def _show_results(batch: Batch, kind: Kind, names: list[str], columns: Sequence[str]) -> None:
    records, table = Records(batch.out, kind), next(iter(kind.tables))
    rows = [
        [entry.name, *map(row.get, columns)]
        for record in filter(None, map(records.get, names))
        for entry in entries_of(record, kind)
        for row in entry.rows[table]
    ]
    if rows:
        show_table(["image", *columns], rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        click.echo("...")


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else printable(value)
