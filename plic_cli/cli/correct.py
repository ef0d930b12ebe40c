"""`plic correct`: change one image's classes, now and in every later run."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from plic_cli.cli.options import FOLDER, flag, is_typed, worker_options
from plic_cli.cli.process import complain
from plic_cli.errors import UsageError


@click.command()
@click.argument("out", type=FOLDER)
@click.argument("name")
@click.option("--k", metavar="N", help="Use this many classes.")
@click.option("--merge", metavar="1,4", help="Make one class of these.")
@click.option("--split", metavar="LABEL", help="Make two classes of this one.")
@flag("--undo", help="Take back the image's last correction.")
@flag("--force", help="Set the image's edited files aside.")
@worker_options
def correct(out: Path, name: str, force: bool, quiet: bool, verbose: bool, **options: Any) -> None:
    """Change the classes of the image NAME, and note that in OUT/corrections.toml.

    The image is redone now, with the options that it last had, and every later run obeys the
    correction. NAME is as in summary.csv, and labels are numbered as they now are.

    \b
      plic correct plic-out scans/a.tif --k 3
      plic correct plic-out scans/a.tif --merge 1,4
    """
    from plic_cli.batch.commands.correction import Target
    from plic_cli.batch.inputs.arguments import Inputs
    from plic_cli.batch.run import Batch
    from plic_cli.batch.store.corrections_file import whole_numbers
    from plic_cli.batch.store.folder import Store, writing_to
    from plic_cli.batch.store.kinds import SEGMENT
    from plic_cli.batch.workers.executors import Resources
    from plic_cli.cli.terminal import keep_report_current, run_batch
    from plic_cli.corrections import ACTIONS, Correction

    # A configured k is meant for `segment`, so only the command line counts.
    wishes = {wish: options.pop(wish) for wish in (*ACTIONS, "undo")}
    if len(asked := [*filter(is_typed, wishes)]) != 1:
        raise UsageError("give one of --k, --merge, --split and --undo")
    action, max_memory = asked[0], options.pop("max_memory")
    correction = None if action == "undo" else Correction(action, whole_numbers(wishes[action]))
    resources, target = Resources(**options), Target.named(out, name)
    with writing_to(out), Store(out.resolve(), SEGMENT) as store:
        if not force:
            target.check_unedited(store)
        if correction:
            target.add(store, correction)
        else:
            target.undo(store)
    read = replace(target.record.read_options, max_memory=max_memory)
    batch = Batch(inputs=Inputs(paths=()), out=out, read=read, resources=resources, force=force)
    columns = ("k", "correction", "message")
    code = run_batch(
        batch, target.task(out.resolve()), quiet, verbose, columns, lambda *_: [target.source]
    )
    keep_report_current(batch, quiet, verbose)
    if correction and (note := target.lapse_of(out, correction)):
        complain(f"{name}: {note}; --undo takes it back")
        code = 1
    sys.exit(code)
