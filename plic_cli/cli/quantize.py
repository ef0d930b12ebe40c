"""`plic quantize`: redraw images in the colours or grey levels that they need."""

import sys
from typing import Any

import click

from plic_cli.cli.headings import Headed
from plic_cli.cli.options import batch_options, level_options, out_option, take_batch, take_levels


@click.command(cls=Headed, first="--out --kmax --k")
@out_option
@level_options
@batch_options
def quantize(quiet: bool, verbose: bool, **options: Any) -> None:
    """Redraw images in as many colours or grey levels as they need.

    Writes a palette PNG for each image, and quantize.csv with its K, PSNR and size.

    \b
      plic quantize photos/ --kmax 64
    """
    from plic_cli.batch.tasks.quantize import QuantizeTask
    from plic_cli.cli.terminal import run_batch

    task = QuantizeTask(take_levels(options))
    columns = ("k", "psnr", "bytes", "message")
    sys.exit(run_batch(take_batch(options), task, quiet, verbose, columns))
