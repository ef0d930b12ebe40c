"""Turn any method's partition into a result that compares with every other method's."""

from dataclasses import replace

import numpy as np

from plic_cli.engine import mixture
from plic_cli.engine.field import Field
from plic_cli.methods import default, scoring
from plic_cli.methods.channels import mixed_scaling
from plic_cli.methods.grids import lattices
from plic_cli.methods.summary import arrange
from plic_cli.settings import Settings
from plic_cli.types import Array, Image, Segmentation

_MOST_CLASSES = 16  # that the finish splits towards; it keeps more if the labels hold more


def finish(image: Image, labels: Array, settings: Settings, threads: int) -> Segmentation:
    """Run the default method's search and polish from the given labels."""
    findings = default.find(image, settings, range(1, _MOST_CLASSES + 1), labels)
    k = findings.search.best.k
    k = min(k, settings.kmax or k)
    findings.search.fill(range(k, k + 1))
    return default.deliver(image, findings, settings, range(k, k + 1), threads)


def describe(image: Image, labels: Array, settings: Settings) -> Segmentation:
    """Leave the partition as it is, number it by rising mean, and score it."""
    labels, classes, _ = arrange(image, labels, int(labels.max()))
    k, lattice, scaling = len(classes), lattices(image, settings)[0], mixed_scaling(image)
    whole, flat = Field.of(image, scaling, lattice), lattice.flatten(labels, np.uint16)
    gaussians = whole.gaussians(flat, k)
    field, sampled = scoring.sampled(image, labels, scaling, lattice.neighbours)
    phi = field.phi(sampled, k, field.valid) if settings.phi is None else settings.phi
    row = scoring.score(field, sampled, field.valid, gaussians, phi)
    marginal = scoring.marginal(mixture.Points.of(field), gaussians)
    table = scoring.conclude([replace(row, mmic=scoring.mmic(field, marginal))], k)
    planes = None
    if settings.probabilities:
        planes = lattice.view(whole.posteriors(flat, gaussians.classes, phi))
    return Segmentation(labels, k, row.phi, classes, table, lattice.neighbours, (), planes)
