"""The Dirichlet-process mixture of histograms, with or without a Markov random field.

The joint is  alpha^K · prod_k Gamma(n_k) DM(c_k) · exp(lambda · links within a class),  where DM is
the Dirichlet-multinomial evidence of a class's counts. It is sampled by algorithm 2 of "Markov
Chain Sampling Methods for Dirichlet Process Mixture Models": with each class's bin probabilities
drawn, a site's likelihood is one dot product.
"""

import math

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.chains import (
    MOST_SAMPLED,
    NEGLIGIBLE,
    Chain,
    Graph,
    Histograms,
    renumber,
)
from plic_cli.engine.jit import helper, kernel
from plic_cli.types import Array

IMPOSSIBLE = -1e300
"""The log odds of an option that must not be drawn."""
CEILINGS = np.append(np.exp(np.arange(0, NEGLIGIBLE, -1)), 0.0)
"""Entry n is exp(-n), an upper bound of exp(-x) for x from n up. The last, for NEGLIGIBLE, is 0."""


def sample_mixture(
    data: Histograms,
    graph: Graph,
    start: Array,
    rng: Generator,
    *,
    alpha: float,
    coupling: float,
    sweeps: int,
    keep: int,
    most: int = MOST_SAMPLED,
) -> tuple[Chain, Array]:
    """Run the sampler from the classes `start`; return the chain and each site's modal class.

    `coupling` is lambda, and no class is born while `most` exist.
    """
    slots = np.empty((min(keep, sweeps), len(start)), np.uint8)
    identities = np.empty((len(slots), most), np.int32)
    k = np.empty(sweeps, np.int32)
    constants = (float(data.prior), float(data.temper), math.log(alpha), float(coupling))
    _sweep(data.counts, graph, start.astype(np.uint8), constants, rng, slots, identities, k)
    # A class's slot is reused once it empties, so two classes may have held one. Each also has an
    # identity that no other ever gets, and the mode is taken over those.
    identities = renumber(identities.ravel()).reshape(identities.shape)
    mode = np.empty(len(start), np.int32)
    _mode(slots, identities, np.zeros(identities.max() + 1, np.int32), mode)
    return Chain(slots, k), renumber(mode)


@helper
def _draw_log_probabilities(
    counts: Array, prior: float, temper: float, rng: Generator, out: Array
) -> None:
    """Draw bin probabilities from their Dirichlet posterior, as tempered logarithms."""
    peak = -math.inf
    for b in range(len(out)):
        shape = prior + temper * counts[b]
        # A gamma draw of small shape underflows, so draw at shape + 1 and scale it in logs.
        out[b] = math.log(rng.standard_gamma(shape + 1)) + math.log(1 - rng.random()) / shape
        peak = max(peak, out[b])
    total = 0.0
    for b in range(len(out)):
        total += math.exp(out[b] - peak)
    for b in range(len(out)):
        out[b] = temper * (out[b] - peak - math.log(total))


@helper
def _log_evidence(counts: Array, prior: float, temper: float) -> float:
    """Return the log Dirichlet-multinomial probability of counts in a class of their own."""
    evidence, total = 0.0, 0.0
    for count in counts:
        if count:
            evidence += math.lgamma(prior + temper * count) - math.lgamma(prior)
            total += temper * count
    return evidence + math.lgamma(prior * len(counts)) - math.lgamma(prior * len(counts) + total)


@helper
def _draw_option(weight: Array, log_odds: Array, options: int, rng: Generator) -> int:
    """Draw an index in proportion to weight · exp(log_odds). Both arrays get overwritten.

    This is rejection sampling: propose with the log odds rounded up to whole numbers below their
    peak, whose exponentials are tabulated, and accept with exp(what was rounded off). It is exact,
    and seldom needs an exp.
    """
    peak = IMPOSSIBLE
    for c in range(options):
        peak = max(peak, log_odds[c])
    total = 0.0
    for c in range(options):
        step = np.uint32(min(peak - log_odds[c], -NEGLIGIBLE))
        total += weight[c] * CEILINGS[step]
        weight[c], log_odds[c] = total, log_odds[c] - peak + step
    while True:
        draw, choice = rng.random() * total, 0
        for c in range(options - 1):
            choice += weight[c] <= draw
        if log_odds[choice] == 0 or rng.random() < math.exp(log_odds[choice]):
            return choice


@kernel
def _sweep(
    counts: Array,
    graph: Graph,
    slot: Array,
    constants: tuple[float, float, float, float],
    rng: Generator,
    kept_slots: Array,
    kept_identities: Array,
    k: Array,
) -> None:
    """Run len(k) Gibbs sweeps from the classes in `slot`. Record every K, and the last sweeps.

    A site joins class c with odds  n_c · p(its counts | theta_c) · exp(lambda · its links into c),
    and founds a class with odds  alpha · DM(its counts).
    """
    prior, temper, log_alpha, coupling = constants
    starts, targets, _ = graph
    sites, bins = counts.shape
    most = kept_identities.shape[1]
    members = np.zeros(most, np.int64)
    identity = np.zeros(most, np.int64)
    pooled = np.zeros((most, bins))
    log_theta = np.zeros((most, bins), np.float32)
    site = np.zeros(bins, np.float32)
    weight, log_odds = np.zeros(most + 1), np.zeros(most + 1)  # by class, then for a newborn
    log_birth = np.zeros(sites)
    end = 0  # one past the last slot in use
    for i in range(sites):
        log_birth[i] = log_alpha + _log_evidence(counts[i], prior, temper)
        members[slot[i]] += 1
        identity[slot[i]] = slot[i]
        end = max(end, slot[i] + 1)
        for b in range(bins):
            pooled[slot[i], b] += counts[i, b]
    next_identity = most

    for sweep in range(len(k)):
        while not members[end - 1]:
            end -= 1
        for c in range(end):
            if members[c]:
                _draw_log_probabilities(pooled[c], prior, temper, rng, log_theta[c])

        for i in range(sites):
            old = slot[i]
            members[old] -= 1
            for b in range(bins):
                site[b] = counts[i, b]
            for c in range(end):
                fit = np.float32(0)
                for b in range(bins):
                    fit += site[b] * log_theta[c, b]
                log_odds[c] = fit
            for link in range(starts[i], starts[i + 1]):
                log_odds[slot[targets[link]]] += coupling

            free = end
            for c in range(end):
                weight[c] = members[c]
                if not members[c]:
                    free, log_odds[c] = min(free, c), IMPOSSIBLE
            weight[end], log_odds[end] = 1, log_birth[i] if free < most else IMPOSSIBLE
            new = _draw_option(weight, log_odds, end + 1, rng)
            if new == end:
                new, end = free, max(end, free + 1)
                identity[new] = next_identity
                next_identity += 1
                _draw_log_probabilities(counts[i], prior, temper, rng, log_theta[new])
            members[new] += 1
            if new != old:
                slot[i] = new
                for b in range(bins):
                    pooled[old, b] -= counts[i, b]
                    pooled[new, b] += counts[i, b]

        k[sweep] = 0
        for c in range(end):
            k[sweep] += members[c] > 0
        row = sweep - len(k) + len(kept_slots)
        if row >= 0:
            for i in range(sites):
                kept_slots[row, i] = slot[i]
            for c in range(most):
                kept_identities[row, c] = identity[c]


@kernel
def _mode(slots: Array, identities: Array, votes: Array, mode: Array) -> None:
    """Find each site's most frequent class over the kept sweeps. `votes` is zeros, by identity."""
    for i in range(len(mode)):
        most_votes = 0
        for sweep in range(len(slots)):
            identity = identities[sweep, slots[sweep, i]]
            votes[identity] += 1
            if votes[identity] >= most_votes:
                mode[i], most_votes = identity, votes[identity]
        for sweep in range(len(slots)):
            votes[identities[sweep, slots[sweep, i]]] = 0
