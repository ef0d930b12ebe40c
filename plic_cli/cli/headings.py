"""Help for a command with many options: the few that most people need, then the rest by subject."""

from collections.abc import Sequence
from typing import Any

import click

HEADINGS = {
    "Classes": "--kmax --kmin --k --method --model --phi --shading --neighbours --stop-early",
    "Your own classes": "--marks --means --priors --names",
    "Region of interest": "--roi --keep --fill-holes --within",
    "Inputs": "--include --exclude --mask --group --channels --crop --nodata --slices --axes",
    "Outputs": "--smooth --probabilities --fractions --corrected --format --no-preview"
    " --no-tables --report --root",
    "Running": "--dry-run --force --prune --jobs --timeout --max-memory --scheduler --quiet"
    " --verbose --config",
    "Dirichlet-process methods (dp, dp-mrf, ddcrp, rddcrp)": "--features --edges --no-finish"
    " --preset --seed --sweeps --bins --radius --mesh --alpha --beta --lambda --gamma"
    " --link-distance --decay --decay-scale",
}


class Headed(click.Command):
    """Lists the options `first`, then those of each heading, then any others."""

    def __init__(self, *args: Any, first: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.headings = {"Main options": f"{first} --help", **HEADINGS}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]

        def write(heading: str, options: Sequence[click.Option]) -> None:
            if rows := [row for option in options if (row := option.get_help_record(ctx))]:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=22)

        for heading, names in self.headings.items():
            options = [option for name in names.split() for option in left if name in option.opts]
            write(heading, options)
            left = [option for option in left if option not in options]
        write("Other options", left)
