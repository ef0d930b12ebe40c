"""The distance-dependent Chinese restaurant process, and its regional form.

Every site (the literature's customer) links to itself, with weight alpha, or to a site nearby.
Sites joined by links form a table. In ddcrp each table has its own multinomial; in rddcrp, tables
share classes through a second restaurant process. The multinomials are integrated out.

Each table is kept as a tree whose nodes hold their subtree's size and counts. A site's parent is
its link, except at the root, whose link closes the table's one cycle. A Gibbs step cuts one site's
link, which frees its subtree, and draws a new link j with probability proportional to

    weight(j) · p(the subtree's counts | those of j's table or class)   if j is outside the subtree,
    weight(j) · p(the subtree's counts as a table alone)                if j is inside it.

Moving a link within its table updates the counts along the tree's path from the old end to the new.
Such paths lengthen with the table, so a move over d steps is accepted only with probability
min(1, NEAR / d). That is the same for the move back, so detailed balance holds.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.chains import MOST_SAMPLED, NEGLIGIBLE, Chain, Graph, Histograms
from plic_cli.engine.jit import helper, kernel
from plic_cli.errors import ImageError
from plic_cli.types import Array

NONE = -1
TABULATED = 1 << 20
"""Log-gammas of counts up to this are looked up."""
STIRLING_FROM = 16.0
"""From here, Stirling's series to its second term errs by under 1e-9."""
NEAR = 8.0
"""A link moves freely if the links from its two ends meet within this many steps."""


class _Forest(NamedTuple):
    """The tables as trees."""

    parent: Array
    size: Array
    """The sites in each site's subtree."""
    sums: Array
    """Counts by bin, then their total: a row for each site's subtree, one for each class, and
    an empty one."""


class _Likelihood(NamedTuple):
    prior: float
    temper: float
    log_gammas: Array
    """For each count n, log Gamma(a + temper · n): in row 0 with a as one bin's prior, and in row 1
    as that of all bins together."""


class _Classes(NamedTuple):
    """The second restaurant process of rddcrp, in which tables choose classes."""

    gamma: float
    tables_in: Array
    """The tables in each class."""
    fit: Array
    """The log probability of the current subtree in each."""
    cumulative: Array
    """The running total of the weights with which it would choose each, and then a new one."""


def sample_tables(
    data: Histograms,
    graph: Graph,
    rng: Generator,
    *,
    alpha: float,
    sweeps: int,
    keep: int = 1,
    log_rho: float = 0.0,
) -> Chain:
    """Sample ddcrp, starting from self-links. The prior has a further factor rho for each table."""
    start = np.zeros(len(data.counts), np.int32)
    return _sample(data, graph, start, rng, (float(alpha), float(log_rho), 0.0), sweeps, keep, 0)


def sample_shared_tables(
    data: Histograms,
    graph: Graph,
    start: Array,
    rng: Generator,
    *,
    alpha: float,
    gamma: float,
    sweeps: int,
    keep: int = 1,
    most: int = MOST_SAMPLED,
) -> Chain:
    """Sample rddcrp, starting from self-links and the classes `start`. The chain holds classes."""
    return _sample(data, graph, start, rng, (float(alpha), 0.0, float(gamma)), sweeps, keep, most)


def _sample(
    data: Histograms,
    graph: Graph,
    start: Array,
    rng: Generator,
    priors: tuple[float, float, float],
    sweeps: int,
    keep: int,
    most: int,
) -> Chain:
    """`priors` are alpha, log rho and gamma. `most` is the room for classes: 0 in ddcrp."""
    sites, bins = data.counts.shape
    total = int(data.counts.sum(dtype=np.int64))
    if total > np.iinfo(np.int32).max:
        raise ImageError("the windows hold over 2^31 counts in all; raise --mesh or lower --radius")
    sums = np.zeros((sites + most + 1, bins + 1), np.int32)
    sums[:sites, :bins] = data.counts
    sums[:sites, bins] = data.counts.sum(1, dtype=np.int32)
    forest = _Forest(np.full(sites, NONE, np.int32), np.ones(sites, np.int32), sums)
    log_gammas = np.empty((2, min(total + 1, TABULATED)))
    likelihood = _Likelihood(float(data.prior), float(data.temper), log_gammas)
    chain = Chain(np.empty((min(keep, sweeps), sites), np.int32), np.empty(sweeps, np.int32))
    classes = start.astype(np.int32)
    _sweep(data.counts, forest, graph, likelihood, classes, priors, NEAR, rng, chain.slots, chain.k)
    return chain


@helper
def _log_gamma(x: float) -> float:
    if x < STIRLING_FROM:
        return math.lgamma(x)
    series = (1 / 12 - 1 / (360 * x * x)) / x
    return (x - 0.5) * math.log(x) - x + 0.5 * math.log(2 * math.pi) + series


@helper
def _log_predictive(
    sums: Array, host: int, inside: bool, subtree: Array, likelihood: _Likelihood
) -> float:
    """Return the log probability of a subtree's counts, given those in row `host`.

    This is the Dirichlet-multinomial's ratio of gamma functions. `inside` says that the host's
    counts still include the subtree's. `subtree` lists (column, count) for its non-zero columns,
    and ends with its total.
    """
    prior, temper, log_gammas = likelihood
    bins = sums.shape[1] - 1
    result, n = 0.0, np.uint64(0)  # unsigned indices spare numba its test for negative ones
    while True:
        column, count = subtree[n, 0], subtree[n, 1]
        low = np.uint32(sums[np.uint32(host), column] - inside * count)
        last = np.uint64(column == bins)
        if low + count < np.uint64(log_gammas.shape[1]):
            log_ratio: float = log_gammas[last, low + count] - log_gammas[last, low]
        else:
            base = (prior * bins if last else prior) + temper * low
            log_ratio = _log_gamma(base + temper * count) - _log_gamma(base)
        if last:
            return result - log_ratio
        result += log_ratio
        n += np.uint64(1)


@helper
def _add_row(sums: Array, target: int, source: int, sign: int) -> None:
    for b in range(sums.shape[1]):
        sums[target, b] += sign * sums[source, b]


@helper
def _descends(forest: _Forest, site: int, ancestor: int) -> bool:
    """Whether a site is in another's subtree. Only smaller subtrees can lie below it."""
    parent, size, _ = forest
    while size[site] < size[ancestor] and parent[site] != NONE:
        site = parent[site]
    return site == ancestor


@helper
def _links_meet(link: Array, a: int, b: int, steps: float, seen: Array, mark: int) -> bool:
    """Whether following the links from two sites leads to a common one within so many steps.

    The two walks leave `mark` and `-mark` in `seen`. Each call has a new mark, so none clears it.
    """
    while steps >= 0:
        if a == b or seen[a] == -mark or seen[b] == mark:
            return True
        seen[a], seen[b] = mark, -mark
        a, b, steps = link[a], link[b], steps - 1
    return False


@helper
def _set_parent(forest: _Forest, site: int, new: int) -> None:
    """Give a site a new parent. Only the nodes below the two parents' meeting point change."""
    parent, size, sums = forest
    old = parent[site]
    parent[site] = new
    while old != new:
        if new == NONE or (old != NONE and size[old] <= size[new]):
            node, sign, old = old, -1, parent[old]
        else:
            node, sign, new = new, 1, parent[new]
        size[node] += sign * size[site]
        _add_row(sums, node, site, sign)


@helper
def _total_subtrees(forest: _Forest, counts: Array, waiting: Array) -> None:
    """Count every subtree anew, from the leaves up. `waiting` is scratch for uncounted children."""
    parent, size, sums = forest
    for site in range(len(parent)):
        size[site], waiting[site], sums[site, -1] = 1, 0, 0
        for b in range(counts.shape[1]):
            sums[site, b] = counts[site, b]
            sums[site, -1] += counts[site, b]
    for above in parent:
        if above != NONE:
            waiting[above] += 1
    for site in range(len(parent)):
        node = site
        while waiting[node] == 0 and parent[node] != NONE:
            waiting[node], above = NONE, parent[node]
            waiting[above] -= 1
            size[above] += size[node]
            _add_row(sums, above, node, 1)
            node = above


@helper
def _relabel_subtree(
    parent: Array, graph: Graph, site: int, table: Array, new: int, stack: Array
) -> None:
    """Give a site's whole subtree a new table."""
    starts, targets, _ = graph
    stack[0], height = site, 1
    while height:
        height -= 1
        node = stack[height]
        table[node] = new
        for link in range(starts[node], starts[node + 1]):
            if parent[targets[link]] == node:
                stack[height] = targets[link]
                height += 1


@helper
def _draw_index(cumulative: Array, last: int, rng: Generator) -> int:
    """Draw an index from 0 to `last` by its running total of weights."""
    draw = rng.random() * cumulative[last]
    index = 0
    for option in range(last):
        index += cumulative[option] <= draw
    return index


@helper
def _weigh_classes(
    classes: _Classes,
    sums: Array,
    own: int,
    subtree: Array,
    log_evidence: float,
    likelihood: _Likelihood,
    end: int,
) -> tuple[float, int]:
    """Weigh the subtree's table joining each class below `end`, and then founding one.

    Return the log of the weights' sum, and the number that a new class would get.
    """
    gamma, tables_in, fit, cumulative = classes
    first = len(sums) - len(tables_in)
    peak, free = -math.inf, end
    for c in range(end):
        if tables_in[c]:
            fit[c] = _log_predictive(sums, first + c, c == own, subtree, likelihood)
            peak = max(peak, fit[c])
        else:
            free = min(free, c)
    birth = log_evidence if free < len(tables_in) - 1 else -math.inf
    peak, total = max(peak, birth), 0.0
    for c in range(end):
        if tables_in[c] and fit[c] - peak > NEGLIGIBLE:
            total += tables_in[c] * math.exp(fit[c] - peak)
        cumulative[c] = total
    cumulative[end] = total + gamma * math.exp(birth - peak)
    return peak + math.log(cumulative[end]), free


@kernel
def _sweep(
    counts: Array,
    forest: _Forest,
    graph: Graph,
    likelihood: _Likelihood,
    class_of: Array,
    priors: tuple[float, float, float],
    near: float,
    rng: Generator,
    kept: Array,
    k: Array,
) -> None:
    """Run len(k) Gibbs sweeps. Record every K in `k`, and the last partitions in `kept`."""
    alpha, log_rho, gamma = priors
    parent, size, sums = forest
    starts, targets, weights = graph
    sites, bins = len(parent), sums.shape[1] - 1
    empty = len(sums) - 1
    most = empty - sites  # 0 in the plain process, which has no classes
    prior, temper, log_gammas = likelihood
    for count in range(log_gammas.shape[1]):
        log_gammas[0, count] = _log_gamma(prior + temper * count)
        log_gammas[1, count] = _log_gamma(prior * bins + temper * count)

    table = np.zeros(sites, np.int32)
    root = np.zeros(sites, np.int32)  # by table, like class_of
    link = np.zeros(sites, np.int32)
    unused = np.zeros(sites, np.int32)  # from `tables` on: the numbers that no table has
    stack = np.zeros(sites, np.int32)  # scratch, as are `seen` and `subtree`
    seen = np.zeros(sites, np.int64)
    subtree = np.zeros((bins + 1, 2), np.uint32)
    classes = _Classes(gamma, np.zeros(most + 1, np.int32), np.zeros(most + 1), np.zeros(most + 1))
    _, tables_in, class_fit, class_cumulative = classes
    odds = np.zeros(sites + 1)  # by possible link, like `outside`; the self-link is last
    outside = np.zeros(sites + 1, np.int32)
    tables, end = sites, 0  # `end` is one past the last class in use
    for i in range(sites):
        table[i] = root[i] = link[i] = i
        if most:
            tables_in[class_of[i]] += 1
            end = max(end, class_of[i] + 1)
            _add_row(sums, sites + class_of[i], i, 1)

    for sweep in range(len(k)):
        for i in range(sites):
            # Cut the link, and list the counts that this frees.
            own = table[i]
            top, own_class = root[own], class_of[own]
            if top != i and _descends(forest, link[top], i):
                # The site lies on the cycle, so the cut splits nothing: it becomes the root.
                _set_parent(forest, i, NONE)
                _set_parent(forest, top, link[top])
                root[own] = top = i
            whole = top == i  # the subtree is all of its table
            width = 0
            for b in range(bins + 1):
                subtree[width, 0], subtree[width, 1] = b, sums[i, b]
                width += sums[i, b] > 0

            # The log weight of the subtree as a table by itself.
            alone = log_rho + _log_predictive(sums, empty, False, subtree, likelihood)
            free = end
            if most:
                tables_in[own_class] -= whole
                alone, free = _weigh_classes(
                    classes, sums, own_class, subtree, alone, likelihood, end
                )
                alone -= math.log(tables - whole + gamma)

            # A link into the subtree leaves it alone; any other joins it to that site's table.
            first, degree = starts[i], starts[i + 1] - starts[i]
            peak, host, fit = alone, NONE, 0.0
            for n in range(degree):
                j = targets[first + n]
                outside[n] = table[j] != own or not (whole or _descends(forest, j, i))
                if outside[n] and table[j] != host:
                    host = table[j]
                    if most:
                        fit = class_fit[class_of[host]]
                    else:
                        fit = _log_predictive(sums, root[host], host == own, subtree, likelihood)
                odds[n] = fit if outside[n] else alone
                peak = max(peak, odds[n])
            total = 0.0
            for n in range(degree):
                total += weights[first + n] * (math.exp(odds[n] - peak) if odds[n] < peak else 1.0)
                odds[n] = total
            odds[degree], outside[degree] = total + alpha * math.exp(alone - peak), False
            choice = _draw_index(odds, degree, rng)
            target = targets[first + choice] if choice < degree else i
            if outside[choice] and table[target] == own:
                # The partition stays as it is. A path of d steps passes with probability near / d.
                steps, mark = near / (1 - rng.random()), 1 + sweep * sites + i
                if _links_meet(link, link[i], target, steps, seen, mark) and link[i] != target:
                    link[i] = target
                    _set_parent(forest, i, target)
                continue
            link[i] = target

            # The subtree joins another table, splits off as a new one, or stays a table alone.
            new = own
            if outside[choice]:
                new = table[target]
            elif not whole:
                new = unused[tables]
                tables += 1
                root[new] = i
            if whole and outside[choice]:
                tables -= 1
                unused[tables] = own
                if size[i] > size[root[new]]:  # the smaller of the two is renumbered
                    _relabel_subtree(parent, graph, root[new], table, own, stack)
                    root[own], class_of[own] = root[new], class_of[new]
                    unused[tables], new = new, own
            if sweep == 0 and outside[choice]:
                # In the first sweep every site is still a root when its turn comes, so only roots'
                # counts are read. The others are totalled once, after the sweep.
                parent[i] = target
                size[root[new]] += size[i]
                _add_row(sums, root[new], i, 1)
            else:
                _set_parent(forest, i, target if outside[choice] else NONE)
            if new != own:
                _relabel_subtree(parent, graph, i, table, new, stack)

            if most:  # a table alone draws its class; any other has that of the table it joined
                if not outside[choice]:
                    c = _draw_index(class_cumulative, end, rng)
                    class_of[new] = c if c < end else free
                    tables_in[class_of[new]] += 1
                    end = max(end, class_of[new] + 1)
                if class_of[new] != own_class:
                    _add_row(sums, sites + own_class, i, -1)
                    _add_row(sums, sites + class_of[new], i, 1)

        if sweep == 0:
            _total_subtrees(forest, counts, stack)
        k[sweep] = 0 if most else tables
        for c in range(end):
            k[sweep] += tables_in[c] > 0
        row = sweep - len(k) + len(kept)
        if row >= 0:
            for i in range(sites):
                kept[row, i] = class_of[table[i]] if most else table[i]
