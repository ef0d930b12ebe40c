"""Choose among the search's fits by PLIC, and write down why."""

from collections.abc import Iterator
from dataclasses import replace

from plic_cli.engine import mixture
from plic_cli.engine.lattice import Lattice
from plic_cli.methods import scoring
from plic_cli.methods.default.distinct import CLOSE_CALL
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.search import Search
from plic_cli.types import Score


def choose(
    search: Search, ks: range, lattices: list[Lattice], phi: float | None
) -> tuple[Fit, tuple[Score, ...]]:
    """Return the best fit and the table. Fits are polished until the best is a polished one."""

    def score(fit: Fit) -> Score:
        return fit.score(fit.phi if phi is None else phi)

    reached = [k for k in ks if k in search.fits] or [max(k for k in search.fits if k < ks[0])]
    fits = {k: search.fits[k] for k in reached}
    rows = {k: score(fit) for k, fit in fits.items()}
    eligible, polished = list(filter(search.is_distinct, reached)) or reached[:1], set()
    while (best := max(eligible, key=lambda k: rows[k].plic or 0)) not in polished:
        fits[best] = _on_best_lattice(fits[best], lattices, phi)
        rows[best] = score(fits[best])
        polished.add(best)

    field = search.best.scene.field
    points = mixture.Points.of(field)
    table = {k: Score(k, status="empty") for k in ks}
    for k, row in rows.items():
        flaw = search.flaws[k]
        mmic = scoring.mmic(field, scoring.marginal(points, fits[k].gaussians))
        table[k] = replace(row, mmic=mmic, status=flaw.status if flaw and flaw.margin < 1 else "ok")
    return fits[best], scoring.conclude([table[k] for k in sorted(table)], best)


def close_calls(search: Search, k: int, ks: range) -> Iterator[str]:
    if flaw := search.flaws[k]:
        yield "two classes are " + ("barely distinct" if flaw.margin >= 1 else "not distinct")
    if k + 1 in ks and (flaw := search.flaws.get(k + 1)) and 1 / CLOSE_CALL < flaw.margin < 1:
        yield f"two classes were barely merged: see --k {k + 1}"


def _on_best_lattice(fit: Fit, lattices: list[Lattice], phi: float | None) -> Fit:
    fits = [_polished(fit.for_labelling(lattice), phi) for lattice in lattices]
    if len(fits) == 1:
        return fits[0]
    return max(fits, key=lambda fit: fit.score(fit.best_phi).plic or 0)


def _polished(fit: Fit, phi: float | None) -> Fit:
    """Settle at the phi that the labels themselves suggest, instead of the search's firm one.

    A fine scene has the farther to go.
    """
    for _ in range(2 if fit.is_fine else 1):
        settled = fit.settled(2, fit.phi if phi is None else phi)
        if settled.k < fit.k:
            break
        fit = settled
    return fit
