"""Each sampler against the posterior that exact enumeration gives on a 2 x 3 grid."""

from collections import Counter
from functools import cache
from itertools import combinations, product
from math import exp, lgamma, log, prod

import numpy as np
import pytest

from plic_cli.engine.dirichlet import ddcrp
from plic_cli.engine.dirichlet.chains import Histograms
from plic_cli.engine.dirichlet.ddcrp import sample_shared_tables, sample_tables
from plic_cli.engine.dirichlet.dp_mixture import sample_mixture
from plic_cli.engine.dirichlet.sites import Sites, extend

COUNTS = np.array([[3, 1, 0], [2, 1, 1], [0, 1, 3], [2, 2, 0], [1, 1, 2], [0, 0, 4]], np.uint16)
PRIOR, ALPHA, GAMMA, SWEEPS = 0.5, 0.7, 0.5, 200_000
GRID = Sites.cover(np.ones((2, 3), bool), (1, 1)).links()
START = np.zeros(6, int)


def jumps(i, j):
    return abs(i // 3 - j // 3) + abs(i % 3 - j % 3)


def canonical(labels):
    first = {}
    return tuple(first.setdefault(label, len(first)) for label in labels)


def partitions(n):
    return [p for p in product(*(range(i + 1) for i in range(n))) if p == canonical(p)]


@cache
def evidence(partition, temper):
    total = 0.0
    for c in set(partition):
        pooled = temper * COUNTS[np.equal(partition, c)].sum(0)
        total += lgamma(3 * PRIOR) - lgamma(3 * PRIOR + pooled.sum())
        total += sum(lgamma(PRIOR + count) - lgamma(PRIOR) for count in pooled)
    return exp(total)


def crp(partition, concentration):
    sizes = Counter(partition).values()
    scale = lgamma(concentration) - lgamma(concentration + len(partition))
    return exp(scale + sum(log(concentration) + lgamma(size) for size in sizes))


def posterior(prior, temper=1.0, most=6):
    weights = {p: w * evidence(p, temper) for p, w in prior.items() if max(p) < most}
    total = sum(weights.values())
    return {p: w / total for p, w in weights.items()}


def mixture_prior(coupling):
    pairs = [(i, j) for i, j in combinations(range(6), 2) if jumps(i, j) == 1]
    return {
        p: crp(p, ALPHA) * exp(coupling * sum(p[i] == p[j] for i, j in pairs))
        for p in partitions(6)
    }


@cache
def table_prior(decay=(1.0,), rho=1.0):
    weight = (ALPHA, *decay)
    prior = Counter()
    for links in product(*([j for j in range(6) if jumps(i, j) <= len(decay)] for i in range(6))):
        table = list(range(6))
        for i, j in enumerate(links):
            table = [table[j] if t == table[i] else t for t in table]
        chance = prod(weight[jumps(i, j)] for i, j in enumerate(links))
        prior[canonical(table)] += chance * rho ** len(set(table))
    return prior


def shared_prior(decay=(1.0,)):
    prior = Counter()
    for tables, weight in table_prior(decay).items():
        for classes in partitions(max(tables) + 1):
            prior[canonical(classes[t] for t in tables)] += weight * crp(classes, GAMMA)
    return prior


def total_variation(chain, exact):
    codes = chain.slots.astype(int) @ 256 ** np.arange(6)
    _, rows, visits = np.unique(codes, return_index=True, return_counts=True)
    seen = Counter()
    for row, count in zip(rows, visits, strict=True):
        partition = canonical(chain.slots[row].tolist())
        assert chain.k[row] == max(partition) + 1
        seen[partition] += count / SWEEPS
    return sum(abs(seen[p] - exact.get(p, 0)) for p in {*seen, *exact}) / 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (lambda: mixture_prior(0), (2.627787, 0.047866, 0.594610)),
        (lambda: mixture_prior(0.6), (1.996747, 0.240631, 0.750412)),
        (table_prior, (2.512970, 0.009018, 0.558673)),
        (shared_prior, (2.011290, 0.084490, 0.717184)),
    ],
)
def test_the_enumeration_gives_the_known_mean_k_and_probabilities(prior, expected):
    exact = posterior(prior())
    moments = sum(w * np.array([max(p) + 1, max(p) == 0, p[0] == p[1]]) for p, w in exact.items())
    assert moments == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("coupling", "temper", "most"), [(0, 1, 255), (0.6, 1, 255), (0.6, 0.4, 255), (0.3, 1, 2)]
)
def test_mixture(rng, coupling, temper, most):
    data = Histograms(COUNTS, PRIOR, temper)
    options = {"alpha": ALPHA, "coupling": coupling, "most": most}
    chain, _ = sample_mixture(data, GRID, START, rng, sweeps=SWEEPS, keep=SWEEPS, **options)
    assert total_variation(chain, posterior(mixture_prior(coupling), temper, most)) < 0.02


@pytest.mark.parametrize(
    ("decay", "rho", "temper"), [((1.0,), 1, 1), ((1.0,), 0.2, 0.4), ((0.6, 0.2), 1, 1)]
)
def test_tables(rng, decay, rho, temper):
    data, graph = Histograms(COUNTS, PRIOR, temper), extend(GRID, decay)
    options = {"alpha": ALPHA, "log_rho": log(rho)}
    chain = sample_tables(data, graph, rng, sweeps=SWEEPS, keep=SWEEPS, **options)
    assert total_variation(chain, posterior(table_prior(decay, rho), temper)) < 0.02


@pytest.mark.parametrize(("decay", "most"), [((1.0,), 255), ((0.6, 0.2), 255), ((1.0,), 2)])
def test_shared_tables(rng, decay, most):
    data, graph = Histograms(COUNTS, PRIOR), extend(GRID, decay)
    options = {"alpha": ALPHA, "gamma": GAMMA, "most": most}
    chain = sample_shared_tables(data, graph, START, rng, sweeps=SWEEPS, keep=SWEEPS, **options)
    assert total_variation(chain, posterior(shared_prior(decay), most=most)) < 0.02


def test_rationing_far_moves_keeps_the_posterior(monkeypatch, rng):
    monkeypatch.setattr(ddcrp, "NEAR", 0.3)  # on so small a grid, no move is far otherwise
    data, options = Histograms(COUNTS, PRIOR), {"alpha": ALPHA, "sweeps": SWEEPS, "keep": SWEEPS}
    chain = sample_tables(data, GRID, rng, log_rho=log(0.2), **options)
    assert total_variation(chain, posterior(table_prior(rho=0.2))) < 0.02
    chain = sample_shared_tables(data, GRID, START, rng, gamma=GAMMA, **options)
    assert total_variation(chain, posterior(shared_prior())) < 0.02


def test_counts_past_the_look_up_table_give_the_same_chain(monkeypatch):
    def run():
        data, rng = Histograms(COUNTS * 5, PRIOR, 0.7), np.random.default_rng(0)
        return sample_tables(data, GRID, rng, alpha=ALPHA, sweeps=500, keep=500).slots

    tabulated = run()
    monkeypatch.setattr(ddcrp, "TABULATED", 1)
    assert np.array_equal(run(), tabulated)


def test_the_mode_keeps_classes_apart_that_used_the_same_slot(rng):
    # So large an alpha gives every site a newborn class in every sweep.
    data = Histograms(COUNTS, PRIOR)
    _, mode = sample_mixture(data, GRID, START, rng, alpha=1e12, coupling=0, sweeps=20, keep=10)
    assert len(set(mode)) == 6


def test_the_mode_is_steadier_than_a_sample(rng):
    truth = np.arange(400) % 2
    counts = np.where(truth[:, None], [3, 1], [1, 3]).astype(np.uint16)
    graph = Sites.cover(np.ones((20, 20), bool), (1, 1)).links()
    data = Histograms(counts * 2, PRIOR)
    chain, mode = sample_mixture(
        data, graph, truth, rng, alpha=1e-9, coupling=0, sweeps=30, keep=25
    )
    assert (chain.slots != truth).any()
    assert np.array_equal(mode, truth)
