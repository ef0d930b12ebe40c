"""Fit classes whose levels are known, or whose places roughly are."""

from dataclasses import replace

import numpy as np

from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.observed import Observed
from plic_cli.engine.picking import every_few
from plic_cli.errors import ImageError
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.model.model import Model
from plic_cli.model.priors import log_priors
from plic_cli.model.survey import Survey
from plic_cli.settings import Settings
from plic_cli.types import Array

LEEWAY = 1 / 3
"""How far a class may move from its level, as a share of the way to the next."""
OWN_SPREAD = 0.5
"""How far an atlas's class moves from the common covariance to its own."""
MOST_COUPLING = 12
"""Phi times the neighbours' weight is sought up to here."""
_SITES = 1 << 15
_ROUNDS = 12
_MAD = 0.6745  # of a normal, in deviations


def from_levels(survey: Survey, settings: Settings) -> Model:
    """One class near each of `--means`. Medians move them, since other matter joins each class."""
    observed, sites = survey.observed, _sites(survey.observed)
    direction, origin = observed.scaling.brightness
    given, smooth = np.array(settings.means), survey.denoised.values
    brightness = direction @ smooth[:, sites] + origin
    gaps = np.abs(given[:, None] - given)
    leeway = LEEWAY * np.where(gaps > 0, gaps, np.inf).min(axis=1)
    levels = given.copy()
    for _ in range(_ROUNDS):
        owners = np.abs(brightness - levels[:, None]).argmin(axis=0)
        for c in np.unique(owners):
            levels[c] = np.median(brightness[owners == c])
        # A class that this image lacks must not be drawn into its neighbour's tail.
        levels = np.where(np.abs(levels - given) <= leeway, levels, given)
    means = observed.scaling.apply(np.repeat(levels[:, None], survey.image.channels, 1)).T
    for c in np.unique(owners):  # its colour is that of its pixels
        colour = np.median(smooth[:, sites[owners == c]], axis=1)
        means[c] = colour + direction * (levels[c] - direction @ colour - origin) / (
            direction @ direction
        )
    spread = np.median(np.abs(observed.values[:, sites] - means[owners].T)) / _MAD
    covariances = np.tile(np.diag(spread**2 + observed.scaling.step**2), (len(given), 1, 1))
    counts = np.bincount(owners, minlength=len(given)) + 1.0
    gaussians = Gaussians(counts, means, covariances, observed.scaling.step)
    densities = replace(observed, values=smooth).log_densities(gaussians.classes)
    return _model(survey, gaussians, densities, settings, "means")


def from_atlas(survey: Survey, settings: Settings) -> Model:
    """Fit a mixture by EM, in which the classes' shares differ from pixel to pixel."""
    observed, sites = survey.observed, _sites(survey.observed)
    priors = log_priors(survey.image, observed.lattice)
    values, before = observed.values[:, sites].astype(float), priors[:, sites]
    if (before.max(axis=0) == before.min(axis=0)).all():
        raise ImageError("the priors favour no class anywhere in the image")
    scores = before
    for _ in range(_ROUNDS):
        shares = np.exp(scores - scores.max(axis=0))
        shares /= shares.sum(axis=0)
        counts = shares.sum(axis=1) + 1e-9
        means = shares @ values.T / counts[:, None]
        gaps = values - means[..., None]
        own = (gaps * shares[:, None]) @ gaps.mT / counts[:, None, None]
        covariances = OWN_SPREAD * own + (1 - OWN_SPREAD) * np.average(own, 0, counts)
        gaussians = Gaussians(counts, means, covariances, observed.scaling.step)
        _, whiteners, peaks = gaussians.classes
        scores = before + peaks[:, None] - ((whiteners @ gaps) ** 2).sum(axis=1) / 2
    smooth = replace(observed, values=survey.denoised.values)
    densities = smooth.log_densities(gaussians.classes)
    np.add(densities, priors, out=densities, where=observed.valid)
    return _model(survey, gaussians, densities, settings, "priors")


def _sites(observed: Observed) -> Array:
    return every_few(np.flatnonzero(observed.valid), _SITES)


def _model(
    survey: Survey, gaussians: Gaussians, densities: Array, settings: Settings, method: str
) -> Model:
    """Estimate phi from the labels that these densities give, as the default method does."""
    observed, k = (
        replace(survey.observed, lattice=lattices(survey.image, settings)[0]),
        len(gaussians),
    )
    phi = settings.phi
    if phi is None:
        labels = ((densities.argmax(axis=0) + 1) * observed.valid).astype(np.uint16)
        phi = observed.phi(labels, k, observed.valid, most_coupling=MOST_COUPLING)
        observed.icm(labels, gaussians.classes, phi, observed.sums(labels, k))
        phi = observed.phi(labels, k, observed.valid, phi, most_coupling=MOST_COUPLING)
    channels, neighbours = survey.image.channels, observed.lattice.neighbours
    return Model(channels, observed.scaling, gaussians, neighbours, phi, robust=True, method=method)
