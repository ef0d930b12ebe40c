"""`plic fit`: fit one set of classes to many images."""

import sys
from pathlib import Path
from typing import Any

import click

from plic_cli.cli.headings import Headed
from plic_cli.cli.options import (
    class_options,
    input_options,
    is_typed,
    region_options,
    roi_option,
    take_batch,
    take_settings,
    within_option,
    worker_options,
)
from plic_cli.cli.process import complain, printable
from plic_cli.cli.steering_options import settle_steering, steering_options
from plic_cli.errors import UsageError


@click.command(cls=Headed, first="--out --kmax --k --mask")
@click.option(
    "-o",
    "--out",
    "--output",  # its key in a configuration file, where `out` is a folder
    "out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="MODEL.json",
    help="The model to write.",
)
@class_options
@steering_options
@roi_option("The region for --within")
@region_options
@within_option
@input_options
@worker_options
def fit(quiet: bool, verbose: bool, **options: Any) -> None:
    """Choose K and the classes over many images, so that a label means the same in each.

    \b
      plic fit study/ -o study.json
      plic segment study/ --model study.json
    """
    from plic_cli.batch.commands.study_fit import fit_study
    from plic_cli.cli.terminal import Terminal, show_table

    # A configuration file may hold a region for `segment` alone.
    if any(map(is_typed, ("roi", "keep", "fill_holes"))) and not options["within"]:
        raise UsageError("a region changes a fit only with --within")
    if not options["within"]:
        options |= {"roi": None, "keep": None, "fill_holes": False}
    steering = settle_steering(options)
    settings, batch = take_settings(options), take_batch(options)
    settings.check_use(**steering)
    if settings.method == "ddcrp":
        raise UsageError("--method ddcrp finds one image's regions, which no other image shares")
    with Terminal(quiet, verbose) as terminal:
        model, failures = fit_study(batch, settings, terminal)
    is_shown = sys.stdout.isatty() and not quiet
    for note in model.notes if is_shown or steering["marks"] else ():
        complain(note)
    if is_shown:
        rows = [
            [found.label, channel, mean, sd, found.fraction]
            for found in model.classes
            for channel, (mean, sd) in enumerate(zip(found.mean, found.sd, strict=True), 1)
        ]
        show_table(["label", "channel", "mean", "sd", "fraction"], rows)
        click.echo(printable(f"K = {model.k}. The model is in {batch.out}."))
    sys.exit(1 if failures else 0)
