"""One tree of classes: the distinct ones, Ward's merges above them, and further cuts below."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plic_cli.engine.ward import merging_costs
from plic_cli.methods.default.cuts import SPECK, Cut, best_cut, cut_between
from plic_cli.methods.default.groups import Group, Whole

HOPEFUL = 0.3
"""Cuts are first made down to this margin, since a poor one may lay bare a good one."""

Groups = list[Group]


class Call(NamedTuple):
    """A verdict on two groups: they are distinct if the margin is 1 or more."""

    margin: float
    a: Group
    b: Group


@dataclass(eq=False)
class Tree:
    whole: Whole
    distinct: Groups
    calls: list[Call] = field(default_factory=list)
    """The verdicts that the distinct groups rest on."""
    _cuts: dict[tuple[Group, bool], Cut] = field(default_factory=dict)

    @property
    def unexplained(self) -> float:
        """The share of the denoised image's variance that lies within the distinct groups."""
        return sum(group.scatter for group in self.distinct) / self.whole.denoised

    def search(self, most: int) -> None:
        """Cut the groups wherever there is hope, and merge those that are not distinct."""
        self._merge(self._grown(most, HOPEFUL))
        # Merging can bring together what no cut had seen whole.
        if len(groups := self._grown(most, 1)) > len(self.distinct):
            self.calls = [call for call in self.calls if call.margin < 1]
            self._merge(groups)
        for group in self.distinct:
            if (cut := self._cut(group, self.distinct)).margin:
                self.calls.append(Call(min(cut.margin, 0.99), group[cut.upper], group[~cut.upper]))

    def cut_until(self, explained: float) -> None:
        """Force cuts until the groups explain this share of the variance."""
        while groups := self._split(self.distinct, 0, forced=True):
            call = Call(self.unexplained / (1 - explained), *groups[-2:])
            if min(call.a.pixels, call.b.pixels) < SPECK:  # what is left is a few hot pixels
                return
            if call.margin < 1:
                self.calls.append(call)
                return
            self.distinct, self.calls = groups, [*(c for c in self.calls if c.margin >= 1), call]

    def merge_nearest(self, alike: Callable[[Group, Group], bool]) -> None:
        """Merge a group with its nearest, for as long as any such two are `alike`."""
        while len(groups := self.distinct) > 1:
            costs = merging_costs(np.ones(len(groups)), np.array([each.mean for each in groups]))
            pairs = [(groups[a], groups[costs[a].argmin()]) for a in costs.min(axis=1).argsort()]
            if not (pair := next((pair for pair in pairs if alike(*pair)), None)):
                return
            self.distinct, self.calls = _merged(groups, *pair), []

    def levels(self, ks: range) -> dict[int, Groups]:
        """Return nested groups for each K, as far as the histogram has bins for them."""
        levels = {len(self.distinct): self.distinct}
        while (k := min(levels)) > ks[0]:
            groups = levels[k]
            sizes, means = np.array([g.pixels for g in groups]), np.array([g.mean for g in groups])
            a, b = divmod(int(merging_costs(sizes, means).argmin()), k)
            levels[k - 1] = _merged(groups, groups[a], groups[b])
        while (k := max(levels)) < ks[-1] and (more := self._split(levels[k], 0, forced=True)):
            levels[k + 1] = more
        return levels

    def _grown(self, most: int, least: float) -> Groups:
        groups = self.distinct
        while len(groups) < most and (more := self._split(groups, least)):
            groups = more
        return groups

    def _split(self, groups: Groups, least: float, forced: bool = False) -> Groups | None:
        """Make the best cut of any group, if its margin is above `least`."""
        group = max(groups, key=lambda each: self._cut(each, groups, forced).margin)
        cut = self._cut(group, groups, forced)
        if cut.margin <= least:
            return None
        return [*(g for g in groups if g is not group), group[cut.upper], group[~cut.upper]]

    def _cut(self, group: Group, groups: Groups, forced: bool = False) -> Cut:
        if (group, forced) not in self._cuts:
            others = [other for other in groups if other is not group]
            self._cuts[group, forced] = best_cut(group, others, self.whole, forced)
        return self._cuts[group, forced]

    def _merge(self, groups: Groups) -> None:
        """Merge close groups that are not distinct, until none is left."""
        margins: dict[tuple[Group, Group], float] = {}
        while pairs := _close(groups):
            for pair in pairs:
                if pair not in margins:
                    others = [group for group in groups if group not in pair]
                    margins[pair] = cut_between(*pair, others, self.whole).margin
            if not (alike := [pair for pair in pairs if margins[pair] < 1]):
                self.calls += [Call(margins[pair], *pair) for pair in pairs]
                break
            # The nearest first, or a few stray pixels could join a class that is far from them.
            pair = min(alike, key=lambda pair: np.linalg.norm(pair[0].centre - pair[1].centre))
            groups = _merged(groups, *pair)
            self.calls.append(Call(margins[pair], *pair))
        self.distinct = groups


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
