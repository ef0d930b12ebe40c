"""`plic evaluate`: score label files against truth."""

import sys
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import click

from plic_cli.cli.options import EXISTING
from plic_cli.cli.process import complain
from plic_cli.errors import ImageError, UsageError

if TYPE_CHECKING:
    from plic_cli.measure.agreement import Agreement

SCORES = ("pair_error", "ari", "pixel_error")
MOST_DICE_SHOWN = 8
"""More would wrap the line. The CSV has them all."""


@click.command()
@click.argument("labels", type=EXISTING)
@click.argument("truth", type=EXISTING)
@click.option("--mask", type=EXISTING, help="Score only inside this mask, or a folder of them.")
@click.option(
    "--ignore", type=int, multiple=True, metavar="VALUE", help="Leave out this value of the truth."
)
@click.option(
    "--csv",
    "-o",
    "destination",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE.csv",
    help="Write the scores here too. With -, print CSV in place of the table.",
)
def evaluate(
    labels: Path, truth: Path, mask: Path | None, ignore: tuple[int, ...], destination: str | None
) -> None:
    """Score label files, or folders of them, against truth.

    Gives the pair error, the adjusted Rand index, the pixel error under the best matching of
    labels to true classes, and each true class's Dice coefficient. In folders, the truth of
    a.tif is a.png, a.truth.png or the like, in any format.

    \b
      plic evaluate plic-out/a.tif.labels.png a.truth.png
      plic evaluate plic-out truth/ --ignore 0 --csv scores.csv
    """
    from plic_cli.batch.commands.evaluation import Evaluation, as_csv, check_replaceable
    from plic_cli.batch.store.atomic import write_whole

    if destination not in (None, "-") and not str(destination).lower().endswith(".csv"):
        raise UsageError(f"--csv takes a name that ends in .csv, or -, not {destination}")
    if destination and not Path(destination).parent.is_dir():
        raise UsageError(f"--csv {destination}: there is no such folder")
    if destination and destination != "-":
        check_replaceable(Path(destination))
    evaluation = Evaluation(labels, truth, mask, ignore)
    scores, failures = {}, 0
    for name, file in evaluation.files.items():
        try:
            if found := evaluation.score(name):
                scores[name] = found
        except ImageError as error:
            failures += 1
            complain(f"{file}: {str(error).removeprefix(f'{file}: ')}")
    if labels.is_dir() and (unscored := evaluation.truths.left_over()):
        complain(f"{len(unscored)} of the truth files had no labels, such as {unscored[0]}")
    if scores and destination != "-":
        _show(scores)
    if scores and destination == "-":
        click.echo(as_csv(scores), nl=False)
    elif scores and destination:
        write_whole(Path(destination), as_csv(scores).encode())
    if not scores and not failures:
        complain("no pixel is left to score")
    sys.exit(1 if failures or not scores else 0)


def _show(scores: dict[str, "Agreement"]) -> None:
    from plic_cli.cli.terminal import show_table

    rows: list[list[object]] = []
    for name, found in scores.items():
        dice = [f"{value}:{share:.3f}" for value, share in found.dice.items()]
        shown = " ".join(dice[:MOST_DICE_SHOWN]) + " ..." * (len(dice) > MOST_DICE_SHOWN)
        figures = [f"{getattr(found, score):.4f}" for score in SCORES]
        rows.append([name, found.pixels, found.k, found.true_k, *figures, shown])
    if len(scores) > 1:
        means = (fmean(getattr(found, score) for found in scores.values()) for score in SCORES)
        rows.append([f"mean of {len(scores)}", "", "", "", *(f"{mean:.4f}" for mean in means), ""])
    show_table(["image", "pixels", "k", "true_k", *SCORES, "dice"], rows)
