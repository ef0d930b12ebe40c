"""From an image to its sites' histograms, and from those to a sampled partition."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.centres import group_histograms
from plic_cli.engine.dirichlet.chains import Chain, Histograms, renumber
from plic_cli.engine.dirichlet.coding import code_values
from plic_cli.engine.dirichlet.ddcrp import sample_shared_tables, sample_tables
from plic_cli.engine.dirichlet.mixture import sample_mixture
from plic_cli.engine.dirichlet.sites import Coding, Sites, extend
from plic_cli.engine.scaling import Scaling
from plic_cli.methods.dirichlet.plan import Plan, by_axis
from plic_cli.types import Array, Image

HALF_A_COUNT = 0.5
"""Jeffreys' prior for a bin."""
MOST_KEPT = 50
"""The most sweeps that a mode is taken over; each costs a byte for every site."""
PATTERN_PIXELS = 2
"""Neighbours mostly share their pattern codes, so this many pixels count as one observation."""


@dataclass(frozen=True, eq=False)
class Features:
    """What the samplers and the finishes know of an image."""

    sites: Sites
    codings: list[Coding]
    radius: tuple[int, ...]
    data: Histograms

    @classmethod
    def of(cls, image: Image, scaling: Scaling, plan: Plan, rng: Generator) -> "Features":
        valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        sites = Sites.cover(valid, by_axis(image, plan.mesh, 1))
        radius = by_axis(image, plan.radius, 0)
        # Windows overlap. This makes every pixel count once in all.
        temper = min(1, math.prod(sites.mesh) / math.prod(2 * r + 1 for r in radius))
        if plan.features == "texture":
            from plic_cli.engine.dirichlet.patterns import code_patterns

            codings = code_patterns(image, scaling, plan.bins, rng)
            codings.append(code_values(image, scaling, max(2, plan.bins // 2), rng, plan.margin))
            temper /= PATTERN_PIXELS * len(codings)
        else:
            codings = [code_values(image, scaling, plan.bins, rng, plan.margin)]
        counts = sites.histograms(codings, radius)
        prior = plan.beta / counts.shape[1] if plan.beta else HALF_A_COUNT
        data = Histograms(counts, prior, temper if plan.tempered else 1.0)
        return cls(sites, codings, radius, data)


def sample(
    method: str, features: Features, edges: Array | None, plan: Plan, most: int, rng: Generator
) -> tuple[Array, Chain]:
    """Return each site's class from 0 (its table, for ddcrp), and the chain behind it."""
    data, graph = features.data, extend(features.sites.links(edges), plan.link_weights)
    alpha, sweeps = plan.alpha, plan.sweeps
    if method == "ddcrp":
        chain = sample_tables(data, graph, rng, alpha=alpha, sweeps=sweeps, log_rho=plan.log_rho)
        return renumber(chain.slots[-1]), chain
    start = renumber(group_histograms(data.counts, min(plan.start, most), rng))
    if method == "rddcrp":
        chain = sample_shared_tables(
            data, graph, start, rng, alpha=alpha, gamma=plan.gamma, sweeps=sweeps, most=most
        )
        return renumber(chain.slots[-1]), chain
    coupling = plan.lambda_ if method == "dp-mrf" else 0.0
    keep = min(math.ceil(plan.kept_share * sweeps), MOST_KEPT)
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
