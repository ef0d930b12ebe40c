"""`plic segment`: segment files and folders."""

import sys
from typing import Any

import click

from plic_cli.cli.dirichlet_options import dirichlet_options
from plic_cli.cli.headings import Headed
from plic_cli.cli.options import (
    EXISTING,
    batch_options,
    class_options,
    flag,
    model_option,
    out_option,
    region_options,
    roi_option,
    take_batch,
    take_model,
    take_settings,
    within_option,
)
from plic_cli.cli.process import complain
from plic_cli.cli.steering_options import settle_steering, steering_options


@click.command(cls=Headed, first="--out --kmax --k --mask --roi --model --report")
@out_option
@class_options
@steering_options
@click.option("--priors", type=EXISTING, help="An atlas: a plane of probabilities for each class.")
@model_option
@flag("--smooth", help="Remove specks from the labels, by opening and closing.")
@roi_option("Also write a region of interest")
@region_options
@within_option
@flag("--probabilities", help="Write each class's probability too.")
@flag("--fractions", help="Write each class's share of each pixel too.")
@flag("--corrected", help="Write the shading, and the image without it.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(["auto", "tif", "geojson", "seg"]),
    multiple=True,
    help="Also write labels as TIFF, polygons or a DICOM SEG. May be repeated.",
)
@flag("--no-preview", help="Write no previews.")
@flag("--report", help="Write a report to look through, OUT/report/index.html.")
@batch_options
@dirichlet_options
def segment(
    formats: tuple[str, ...],
    no_preview: bool,
    report: bool,
    quiet: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Segment files and folders, choosing the number of classes.

    Writes labels and a preview for each image, and the tables summary.csv, plic.csv and
    classes.csv. Run again, it does only what has changed.

    \b
      plic segment scans/ --kmax 8
      plic segment ct/ --roi lung --report -o lungs
    """
    from plic_cli.batch.store.corrections_file import unheeded
    from plic_cli.batch.store.kinds import CORRECTIONS_FILE
    from plic_cli.batch.tasks.segment import SegmentTask
    from plic_cli.cli.provenance import record_settings
    from plic_cli.cli.terminal import keep_report_current, run_batch

    model = take_model(options)
    steering = settle_steering(options)
    settings = take_settings(options)
    settings.check_use(edges=bool(options.get("edges")), model=bool(model), **steering)
    exports = tuple(sorted({*formats} - {"auto", "tif"}))
    batch = take_batch(options)
    task = SegmentTask(
        settings, model, "tif" in formats, not no_preview, exports, batch.out.resolve()
    )
    code = run_batch(batch, task, quiet, verbose, ("k", "phi", "shape", "message"))
    record_settings(batch, settings)
    if strays := [] if batch.dry_run else unheeded(batch.out):
        complain(f"{batch.out / CORRECTIONS_FILE} names no image there: {', '.join(strays)}")
    keep_report_current(batch, quiet, verbose, wanted=report)
    sys.exit(code)
