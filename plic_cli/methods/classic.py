"""Stanford and Raftery's two procedures as published: `classic` chooses by PLIC, `mmic` by MMIC."""

from dataclasses import dataclass, replace

import numpy as np

from plic_cli.engine import mixture
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.observed import Observed
from plic_cli.engine.picking import every_few
from plic_cli.engine.rows import Classes
from plic_cli.engine.scaling import Scaling
from plic_cli.methods import scoring
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.methods.summary import described
from plic_cli.model.channels import mixed_scaling
from plic_cli.model.model import Model
from plic_cli.model.parallel import in_order
from plic_cli.model.survey import Survey
from plic_cli.settings import Settings
from plic_cli.types import Array, Image, Score, Segmentation

MOST_ROUNDS = 30
_PHI_RUNS = 256  # what phi is estimated from between sweeps; its last estimate uses every run
_LEAST_INTERIOR = 0.25  # with a smaller share of whole neighbourhoods, partial ones are scored too


@dataclass(frozen=True, eq=False)
class Fit:
    score: Score
    labels: Array
    gaussians: Gaussians
    classes: Classes
    phi: float
    converged: bool = True


def segment(image: Image, settings: Settings, threads: int) -> Segmentation:
    """Return the labels that were scored, as the paper does."""
    observed, best, table = _choose(image, Scaling.of(image), settings, threads)
    planes = None
    if settings.probabilities:
        planes = observed.lattice.view(observed.posteriors(best.labels, best.classes, best.phi))
    return described(
        image,
        observed.lattice.view(best.labels),
        len(best.gaussians),
        observed.lattice.neighbours,
        phi=best.score.phi,
        table=table,
        notes=_notes(best, settings),
        probabilities=planes,
    )


def fit(survey: Survey, settings: Settings) -> Model:
    """Return the classes alone, for other images to be labelled with."""
    image = survey.image
    observed, best, table = _choose(image, mixed_scaling(image), settings, 1)
    order = np.argsort(best.gaussians.means @ observed.scaling.brightness[0], kind="stable")
    return Model(
        image.channels,
        observed.scaling,
        best.gaussians[order],
        observed.lattice.neighbours,
        best.phi,
        robust=False,
        method=settings.method,
        table=table,
        notes=_notes(best, settings),
    )


def _choose(
    image: Image, scaling: Scaling, settings: Settings, threads: int
) -> tuple[Observed, Fit, tuple[Score, ...]]:
    """Fit each K on each lattice, and keep the lattice whose chosen fit has the highest PLIC."""
    grids = lattices(image, settings)
    observed = Observed.of(image, scaling, grids[0])
    scored = max(grids, key=lambda lattice: lattice.neighbours).interior(observed.valid)
    if np.count_nonzero(scored) < _LEAST_INTERIOR * observed.count:
        scored = observed.valid
    candidates = [replace(observed, lattice=lattice) for lattice in grids]
    return max(
        (
            (observed, *_first_maximum(observed, scored, settings, threads))
            for observed in candidates
        ),
        key=lambda result: result[1].score.plic or -np.inf,
    )


def _notes(best: Fit, settings: Settings) -> tuple[str, ...]:
    notes = () if best.converged else (f"ICM had not converged after {MOST_ROUNDS} sweeps",)
    if len(settings.ks) > 1 and len(best.gaussians) == settings.ks[-1]:
        return (*notes, f"K reached --kmax {settings.ks[-1]}: there may be more classes")
    return notes


def _first_maximum(
    observed: Observed, scored: Array, settings: Settings, threads: int
) -> tuple[Fit, tuple[Score, ...]]:
    """Raise K while the criterion rises. A fit with an empty class ends the choice too."""
    criterion = "mmic" if settings.method == "mmic" else "plic"
    points = mixture.Points.of(observed)
    fits = in_order(
        lambda k: fit_one(observed, scored, mixture.fit(points, k), settings),
        settings.ks,
        1 if settings.stop_early else threads,
    )
    best = next(fits)
    table, rising = [best.score], best.score.status == "ok"
    for rival in fits:
        table.append(rival.score)
        rising = (
            rising
            and rival.score.status == "ok"
            and getattr(rival.score, criterion) > getattr(best.score, criterion)
        )
        if rising:
            best = rival
        elif settings.stop_early:
            break
    return best, scoring.conclude(table, best.score.k, criterion)


def fit_one(observed: Observed, scored: Array, marginal: Gaussians, settings: Settings) -> Fit:
    """Label by the marginal mixture, refine by ICM unless the method is `mmic`, and score."""
    k = len(marginal)
    labels = observed.valid.astype(np.uint16)
    observed.icm(labels, marginal.mixture, 0, (np.zeros_like(marginal.means), _no_sums(marginal)))
    converged, phi = True, 1.0
    if settings.method == "classic" and k > 1:
        converged, phi = _iterate_modes(observed, labels, scored, k, settings.phi)
    gaussians = observed.gaussians(labels, k)
    if not gaussians.counts.all():
        filled = gaussians.counts > 0
        labels = np.append(0, filled.cumsum()).astype(np.uint16)[labels]
        return Fit(
            Score(k, status="empty"), labels, gaussians[filled], gaussians[filled].mixture, 0
        )
    phi = observed.phi(labels, k, scored, phi) if settings.phi is None else settings.phi
    score = scoring.score(observed, labels, scored, gaussians, phi)
    score = replace(score, mmic=scoring.mmic(observed, marginal))
    if settings.method == "mmic":
        return Fit(score, labels, marginal, marginal.mixture, 0)
    return Fit(score, labels, gaussians, gaussians.classes, phi, converged)


def _iterate_modes(
    observed: Observed, labels: Array, scored: Array, k: int, fixed_phi: float | None
) -> tuple[bool, float]:
    """Besag's ICM: estimate the classes and phi, sweep, and repeat until no label changes."""
    sums = observed.sums(labels, k)
    runs = every_few(observed.lattice.runs(scored), _PHI_RUNS)
    phi = 1.0
    for _ in range(MOST_ROUNDS):
        gaussians = Gaussians.from_sums(*sums, observed.scaling.step)
        if not gaussians.counts.all():
            break
        phi = observed.phi(labels, k, scored, phi, runs) if fixed_phi is None else fixed_phi
        if not observed.icm(labels, gaussians.classes, phi, sums):
            return True, phi
    return False, phi


def _no_sums(gaussians: Gaussians) -> Array:
    k, planes = gaussians.means.shape
    return np.zeros((k, planes + 1, planes + 1))
