"""`plic texture`: co-occurrence matrices and Haralick features."""

import sys
from typing import Any

import click

from plic_cli.cli.headings import Headed
from plic_cli.cli.options import (
    EXISTING,
    batch_options,
    flag,
    level_options,
    model_option,
    out_option,
    region_options,
    roi_option,
    take_batch,
    take_levels,
    take_model,
    take_settings,
)


@click.command(cls=Headed, first="--out --distance --directions --regions --roi --mask")
@out_option
@level_options
@model_option
@click.option(
    "--distance",
    "distances",
    type=click.IntRange(1),
    multiple=True,
    default=(1,),
    show_default=True,
    metavar="N",
    help="Pixels between the two of a pair. May be repeated.",
)
@flag("--directions", help="Write a row for each direction, beside their mean.")
@click.option(
    "--regions",
    type=EXISTING,
    help="A label image, given as --mask is: each value but 0 is a region.",
)
@roi_option("Segment, and measure only this region")
@region_options
@batch_options
def texture(
    distances: tuple[int, ...], directions: bool, quiet: bool, verbose: bool, **options: Any
) -> None:
    """Measure texture, on as many grey levels as each image needs.

    Writes Haralick's features to texture.csv, and each image's co-occurrence matrices beside it.

    \b
      plic texture samples/ --distance 1 --distance 4
      plic texture ct/ --roi lung --model study.json
    """
    from plic_cli.batch.tasks.haralick import TextureTask
    from plic_cli.cli.terminal import run_batch

    model, levels = take_model(options), take_levels(options)
    task = TextureTask(
        levels, take_settings(options), model, tuple(sorted({*distances})), directions
    )
    columns = ("region", "distance", "k", "contrast", "correlation", "entropy", "message")
    sys.exit(run_batch(take_batch(options), task, quiet, verbose, columns))
