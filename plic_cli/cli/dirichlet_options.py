"""The options of `plic segment` that only the Dirichlet-process methods take."""

import click

from plic_cli.cli.options import EXISTING, together
from plic_cli.settings import DECAYS, FEATURES, PRESETS

dirichlet_options = together(
    click.option(
        "--features",
        type=click.Choice(FEATURES),
        help="What tells classes apart.  [default: intensity]",
    ),
    click.option(
        "--edges",
        type=EXISTING,
        help="Edges that no link crosses, as a file or folder like --mask.",
    ),
    click.option("--bins", type=int, metavar="N", help="Histogram bins.  [default: 16 or 32]"),
    click.option(
        "--radius", type=int, metavar="N", help="A window's radius.  [default: 2; texture 12]"
    ),
    click.option("--mesh", type=int, metavar="N", help="Site spacing.  [default: 2; texture 4]"),
    click.option(
        "--alpha",
        type=float,
        help="Weight of a new class or a self-link.  [default: 1e-3 or 1e-8]",
    ),
    click.option("--beta", type=float, help="Prior counts over all bins.  [default: bins / 2]"),
    click.option("--sweeps", type=int, metavar="N", help="Gibbs sweeps.  [default: 6, 30 or 60]"),
    click.option(
        "--lambda",
        "lambda_",
        type=float,
        help="dp-mrf: the coupling of adjacent sites.  [default: 0.5; texture 2]",
    ),
    click.option("--gamma", type=float, help="rddcrp: weight of a new class.  [default: 1e-3]"),
    click.option(
        "--link-distance",
        type=int,
        metavar="N",
        help="ddcrp, rddcrp: the jumps that a link may span.  [default: 1]",
    ),
    click.option(
        "--decay",
        type=click.Choice(DECAYS),
        help="ddcrp, rddcrp: how links weaken with distance.  [default: window]",
    ),
    click.option("--decay-scale", type=float, help="The decay's length, in jumps.  [default: 1]"),
    click.option(
        "--no-finish",
        "finish",
        is_flag=True,
        callback=lambda _context, _option, given: False if given else None,
        help="Keep the sampler's labels, without refining them.",
    ),
    click.option("--preset", type=click.Choice(PRESETS), help="Run the method as first described."),
)
