"""Turn a partition that no model describes into a result that compares with any other."""

from dataclasses import replace

import numpy as np

from plic_cli.engine.observed import Observed
from plic_cli.methods import scoring
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.methods.summary import described
from plic_cli.model.channels import mixed_scaling
from plic_cli.settings import Settings
from plic_cli.types import Array, Image, Segmentation


def describe(image: Image, labels: Array, settings: Settings) -> Segmentation:
    """Leave the partition as it is, number it by rising mean, and score it."""
    lattice, scaling = lattices(image, settings)[0], mixed_scaling(image)
    result = described(image, labels, int(labels.max()), lattice.neighbours)
    labels, k = result.labels, result.k
    whole, flat = Observed.of(image, scaling, lattice), lattice.flatten(labels, np.uint16)
    gaussians = whole.gaussians(flat, k)
    observed = scoring.scored_part(whole, k)
    phi = observed.phi(flat, k, observed.valid) if settings.phi is None else settings.phi
    row = scoring.score(observed, flat, observed.valid, gaussians, phi)
    marginal = scoring.marginal(scoring.points(observed, k), gaussians)
    table = scoring.conclude([replace(row, mmic=scoring.mmic(observed, marginal))], k)
    planes = None
    if settings.probabilities:
        planes = lattice.view(whole.posteriors(flat, gaussians.classes, phi))
    return replace(result, phi=row.phi, table=table, probabilities=planes)
