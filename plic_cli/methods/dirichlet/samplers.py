"""Run the sampler that a method names on an image's features."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.centres import group_histograms
from plic_cli.engine.dirichlet.chains import MOST_SAMPLED, Chain, Histograms, renumber
from plic_cli.engine.dirichlet.ddcrp import sample_shared_tables, sample_tables
from plic_cli.engine.dirichlet.dp_mixture import sample_mixture
from plic_cli.engine.dirichlet.sites import extend
from plic_cli.engine.scaling import Scaling
from plic_cli.methods.dirichlet.features import Features
from plic_cli.methods.dirichlet.parameters import Parameters
from plic_cli.settings import Settings
from plic_cli.types import Array, Image

MOST_KEPT = 50
"""The most sweeps that a mode is taken over; each costs a byte for every site."""


@dataclass(frozen=True, eq=False)
class SampledPartition:
    """A sampler's result, and what it was drawn from."""

    parameters: Parameters
    features: Features
    partition: Array
    """Each site's class from 0, or its table in ddcrp."""
    chain: Chain
    most: int
    """The classes that the sampler was allowed."""

    @property
    def notes(self) -> tuple[str, ...]:
        at_limit = self.chain.k[-1] == self.most
        return (f"the sampler reached its limit of {self.most} classes",) if at_limit else ()


def draw_partition(image: Image, settings: Settings) -> SampledPartition:
    """Count an image's local histograms, and sample a partition of them."""
    scaling, rng = Scaling.of(image), np.random.default_rng(settings.seed)
    parameters = Parameters.of(image, settings, scaling.planes)
    features = Features.of(image, scaling, parameters, rng)
    # Where a finish follows, it applies --kmax: merging spare classes beats a sampler held to few.
    most = MOST_SAMPLED if parameters.finish else settings.kmax or MOST_SAMPLED
    partition, chain = _run(settings.method, features, image.edges, parameters, most, rng)
    return SampledPartition(parameters, features, partition, chain, most)


def _run(
    method: str,
    features: Features,
    edges: Array | None,
    parameters: Parameters,
    most: int,
    rng: Generator,
) -> tuple[Array, Chain]:
    """Return each site's class from 0 (its table, for ddcrp), and the chain behind it."""
    data, graph = features.data, extend(features.sites.links(edges), parameters.link_weights)
    alpha, sweeps = parameters.alpha, parameters.sweeps
    if method == "ddcrp":
        chain = sample_tables(
            data, graph, rng, alpha=alpha, sweeps=sweeps, log_rho=parameters.log_rho
        )
        return renumber(chain.slots[-1]), chain
    start = renumber(group_histograms(data.counts, min(parameters.starting_classes, most), rng))
    if method == "rddcrp":
        chain = sample_shared_tables(
            data, graph, start, rng, alpha=alpha, gamma=parameters.gamma, sweeps=sweeps, most=most
        )
        return renumber(chain.slots[-1]), chain
    coupling = parameters.lambda_ if method == "dp-mrf" else 0.0
    keep = min(math.ceil(parameters.kept_share * sweeps), MOST_KEPT)
    chain, mode = sample_mixture(
        data, graph, start, rng, alpha=alpha, coupling=coupling, sweeps=sweeps, keep=keep, most=most
    )
    return keep_largest(data, mode, most), chain


def keep_largest(data: Histograms, classes: Array, most: int) -> Array:
    """Keep the `most` largest classes, and give each other one to the kept class it fits best."""
    sizes = np.bincount(classes)
    if len(sizes) <= most:
        return classes
    kept = np.argsort(-sizes, kind="stable")[:most]
    successor = (data.pooled(classes) @ data.log_probabilities(classes)[kept].T).argmax(1)
    successor[kept] = np.arange(most)
    return np.asarray(successor[classes])
