"""One tree of classes: the distinct ones, Ward's merges above them, and further cuts below."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plic_cli.engine.histogram import Histogram
from plic_cli.engine.ward import merging_costs
from plic_cli.methods.default.cuts import Cut, Group, Scale, best_cut, cut_between
from plic_cli.types import Array

HOPEFUL = 0.3
"""Cuts are made down to this margin, since a poor one may lay bare a good one."""
SPARE = 4
"""Groups beyond the most wanted, since some will be merged again."""

Groups = list[Group]


class Call(NamedTuple):
    """A verdict, and the groups that it concerns."""

    margin: float
    groups: tuple[Group, ...] = ()


SURE, HOPELESS = Call(np.inf), Call(0)


@dataclass(eq=False)
class Tree:
    histogram: Histogram
    scale: Scale
    distinct: Groups
    weakest: Call = SURE
    """The two distinct groups that came nearest to being one."""
    strongest: Call = HOPELESS
    """The group that came nearest to being two."""
    _cuts: dict[tuple[Group, bool], Cut] = field(default_factory=dict)

    def search(self, most: int) -> None:
        """Cut the groups wherever there is hope, and merge those that are not distinct."""
        self._merge(self._grown(most + SPARE, HOPEFUL))
        # Merging can bring together what no cut had seen whole.
        if len(groups := self._grown(most + SPARE, 1)) > len(self.distinct):
            self._merge(groups)

    def _grown(self, most: int, least: float) -> Groups:
        groups = self.distinct
        while len(groups) < most and (more := self._split(groups, least)):
            groups = more
        return groups

    def _merge(self, groups: Groups) -> None:
        between: dict[tuple[Group, Group], Cut] = {}
        while len(groups) > 1:
            pairs = _close(groups)
            for pair in pairs:
                if pair not in between:
                    others = [group for group in groups if group not in pair]
                    between[pair] = cut_between(*pair, others, self.scale)
            alike = [pair for pair in pairs if between[pair].margin < 1]
            if not alike:
                pair = min(pairs, key=lambda pair: between[pair].margin)
                self.weakest = Call(between[pair].margin, pair)
                break
            # The nearest first, or a few stray pixels could join a class that is far from them.
            pair = min(alike, key=lambda pair: np.linalg.norm(pair[0].centre - pair[1].centre))
            groups = _merged(groups, *pair)
            if between[pair].margin > self.strongest.margin:
                self.strongest = Call(between[pair].margin, (groups[-1],))
        self.distinct = groups

    def merge_neighbours(self, apart: Callable[[Group, Group], float]) -> None:
        """Merge groups that are each other's nearest while `apart` gives them less than 1."""
        while len(groups := self.distinct) > 1:
            costs = merging_costs(np.ones(len(groups)), self.moments(groups)[1])
            pairs = [(groups[a], groups[costs[a].argmin()]) for a in costs.min(axis=1).argsort()]
            pair = next((pair for pair in pairs if apart(*pair) < 1), None)
            if pair is None:
                return
            self.distinct, self.weakest, self.strongest = (
                _merged(groups, *pair),
                SURE,
                HOPELESS,
            )

    def cut_until(self, explained: float) -> None:
        """Force cuts until the groups hold this share of the denoised image's variance."""
        while (left := self.unexplained) > 1 - explained:
            if not (groups := self._split(self.distinct, 0, forced=True)):
                return
            self.distinct, self.strongest = groups, HOPELESS
            self.weakest = Call(left / (1 - explained), tuple(groups[-2:]))
        nearly = Call(left / (1 - explained), (max(self.distinct, key=lambda g: g.scatter),))
        self.strongest = max(self.strongest, nearly, key=lambda call: call.margin)

    @property
    def unexplained(self) -> float:
        return sum(group.scatter for group in self.distinct) / self.scale.denoised

    def levels(self, ks: range) -> dict[int, Groups]:
        """Return nested groups for each K, as far as the histogram has bins for them."""
        levels = {len(self.distinct): self.distinct}
        while (k := min(levels)) > ks[0]:
            counts, means = self.moments(levels[k])
            a, b = divmod(int(merging_costs(counts, means).argmin()), k)
            levels[k - 1] = _merged(levels[k], levels[k][a], levels[k][b])
        while (k := max(levels)) < ks[-1] and (more := self._split(levels[k], 0, forced=True)):
            levels[k + 1] = more
        return levels

    def moments(self, groups: Groups) -> tuple[Array, Array]:
        """Return the groups' sizes and their mean levels, untamed."""
        counts = np.array([group.count.sum() for group in groups])
        sums = np.array([group.count @ self.histogram.level[group.bins] for group in groups])
        return counts, sums / counts[:, None]

    def _split(self, groups: Groups, least: float, forced: bool = False) -> Groups | None:
        """Make the best cut of any group, if its margin is above `least`."""
        for group in groups:
            if (group, forced) not in self._cuts:
                others = [other for other in groups if other is not group]
                self._cuts[group, forced] = best_cut(group, others, self.scale, forced)
        group = max(groups, key=lambda each: self._cuts[each, forced].margin)
        cut = self._cuts[group, forced]
        if cut.margin <= least:
            return None
        return [*(g for g in groups if g is not group), group[cut.upper], group[~cut.upper]]


def _merged(groups: Groups, a: Group, b: Group) -> Groups:
    return [*(group for group in groups if group not in (a, b)), a + b]


def _close(groups: Groups) -> list[tuple[Group, Group]]:
    """Return the pairs with no group between them (Gabriel's graph), or within their noise."""
    centres = np.array([group.centre for group in groups])
    noise = np.array([group.noise for group in groups])
    squares = ((centres[:, None] - centres) ** 2).sum(axis=-1)
    detours = (squares[:, None] + squares).min(axis=-1)
    close = (detours >= 0.98 * squares) | (squares < np.minimum(noise[:, None], noise) / 4)
    return [(groups[a], groups[b]) for a, b in combinations(range(len(groups)), 2) if close[a, b]]
