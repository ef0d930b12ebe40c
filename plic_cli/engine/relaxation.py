"""Mean field in 16-bit integers, which take twice as many pixels to a vector as floats do.

A belief is a straight-sided sigmoid of the class's lead over its strongest rival, so a sweep needs
neither an exponential nor a division. Arrays are flat, as in `rows`.
"""

from itertools import cycle

import numpy as np
from numpy import float32, int16, int32, uint16, uint64

from plic_cli.engine import lattice
from plic_cli.engine.evidence import NAT, STRONGEST
from plic_cli.engine.jit import helper, kernel
from plic_cli.engine.observed import Observed
from plic_cli.types import Array

WARM_UP = 0.5
"""The share of phi in the first sweep: the whole coupling at once would freeze the noise in."""
SETTLED = 3e-3
"""The share of labels that may still change in the last sweep."""
RUN = uint64(lattice.RUN)
_MOST_SWEEPS = 16
_CERTAIN = 8192  # a belief of 1, so that a coupling in 512ths times it is 2^16 scores
_LEAD = 160  # in scores: a lead of 2.5 in log odds is certainty
_LOWEST = -(1 << 14)  # below any score, with room to subtract
_SLOPE = _CERTAIN // (2 * _LEAD) + 1


def relax(
    observed: Observed, evidence: Array, phi: float, *, scored: bool = False
) -> tuple[Array, Array]:
    """Return the flat labels that mean field settles on and, if `scored`, each class's score."""
    grid, runs, beliefs = observed.lattice, observed.runs, np.zeros(evidence.shape, int16)
    labels = observed.valid.astype(uint16)
    scores = np.zeros(evidence.shape if scored else (0, 0), int16)
    # The sweep takes four steps at a time; those to spare have no weight.
    spare = -len(grid.steps) % 4
    steps = np.append(grid.steps, [grid.steps[0]] * spare).astype(uint64)
    weights = np.append(grid.weights, [0] * spare)
    couplings = 512 * weights * min(phi, STRONGEST / grid.total_weight, 63)
    # A run skips a class so far behind that all neighbours together could not give it any belief.
    # That changes no label, but would leave their support out of the class's score.
    most_support = 2 * couplings.sum() * _CERTAIN / 2**16
    hopeful = scored | (_best_in_runs(evidence, labels, runs) > -(most_support + _LEAD))
    # Down and up by turns, or borders would drift the way of the sweeps.
    ways = cycle(((runs, hopeful), (runs[::-1].copy(), hopeful[::-1].copy())))

    def sweep(share: float) -> int:
        coupling = (share * couplings).astype(int16)
        return _sweep(evidence, *next(ways), steps, coupling, beliefs, labels, scores)

    sweep(WARM_UP)
    for _ in range(_MOST_SWEEPS):
        if sweep(1) <= SETTLED * observed.count:
            break
    return labels, scores


def probabilities(scores: Array, labels: Array) -> Array:
    """Return each class's probability from `relax`'s scores, and 0 where there is no label."""
    odds = np.exp((scores - scores.max(axis=0).astype(float32)) / float32(NAT))
    return np.asarray(odds * ((labels > 0) / odds.sum(axis=0)), float32)


@kernel
def _best_in_runs(evidence: Array, labels: Array, runs: Array) -> Array:
    """Return the most evidence for each class at any valid pixel, as (runs, classes)."""
    out = np.empty((len(runs), len(evidence)), int16)
    for run, at in enumerate(runs):
        for k in range(len(evidence)):
            best = int16(_LOWEST)
            for x in range(RUN):
                own = evidence[k, at + x]
                best = max(best, own if labels[at + x] else int16(_LOWEST))
            out[run, k] = best
    return out


@helper
def _support(before: int16, after: int16, coupling: int16) -> int16:
    pair = int16(before + after)
    return int16(int32(int32(pair) * int32(coupling)) >> int32(16))


@kernel
def _sweep(
    evidence: Array,
    runs: Array,
    hopeful: Array,
    steps: Array,
    couplings: Array,
    beliefs: Array,
    labels: Array,
    scores: Array,
) -> int:
    """Update the beliefs and labels, and `scores` unless it is empty; count the changed labels.

    `hopeful` says, as (runs, classes), which classes to update. The others keep no belief.
    """
    score = np.empty((len(beliefs), lattice.RUN), int16)
    first, second = np.empty(lattice.RUN, int16), np.empty(lattice.RUN, int16)
    best, ceiling = np.empty(lattice.RUN, uint16), np.empty(lattice.RUN, int16)
    changes = 0
    for run, at in enumerate(runs):
        for x in range(RUN):
            first[x] = second[x] = _LOWEST
            best[x] = 0
        for k in range(len(beliefs)):
            if not hopeful[run, k]:
                continue
            label = uint16(k + 1)
            for n in range(0, len(steps), 4):
                a, b, c, d = steps[n], steps[n + 1], steps[n + 2], steps[n + 3]
                p, q, r, s = couplings[n], couplings[n + 1], couplings[n + 2], couplings[n + 3]
                for x in range(RUN):
                    i = at + x
                    score[k, x] = int16(
                        (score[k, x] if n else evidence[k, i])
                        + _support(beliefs[k, i - a], beliefs[k, i + a], p)
                        + _support(beliefs[k, i - b], beliefs[k, i + b], q)
                        + _support(beliefs[k, i - c], beliefs[k, i + c], r)
                        + _support(beliefs[k, i - d], beliefs[k, i + d], s)
                    )
            for x in range(RUN):
                rival, top = score[k, x], first[x]
                best[x] = max(best[x], label if rival > top else uint16(0))
                first[x], second[x] = max(top, rival), max(second[x], min(top, rival))
        changed = uint16(0)
        for x in range(RUN):
            old = labels[at + x]
            counts = min(old, uint16(1))
            new = uint16(best[x] * counts)
            changed = uint16(changed + uint16(new != old))
            labels[at + x], ceiling[x] = new, counts * _CERTAIN
        changes += int(changed)
        for k in range(len(beliefs)):
            if not hopeful[run, k]:
                continue
            for x in range(RUN):
                # The strongest rival is the second for the first, and the first for the others.
                own = score[k, x]
                lead = int16(int16(own - first[x]) + int16(max(own, second[x]) - second[x]))
                lead = min(max(lead, int16(-_LEAD)), int16(_LEAD))
                beliefs[k, at + x] = min(int16((lead + _LEAD) * _SLOPE), ceiling[x])
            if len(scores):
                for x in range(RUN):
                    scores[k, at + x] = score[k, x]
    return changes
