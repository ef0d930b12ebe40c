"""How sure the choice of K is: as a probability in the table, and in words where it is close."""

import math
from dataclasses import replace

import numpy as np

from plic_cli.methods.default.groups import Group
from plic_cli.methods.default.tree import Groups, Tree
from plic_cli.types import Score, Status

WAVER = 0.12
"""About how far the log of a margin moves when an image is trimmed or faintly disturbed. A margin
this near to 1 is a close call."""


def judged(rows: dict[int, Score], tree: Tree, chosen: int, ks: range) -> tuple[Score, ...]:
    """Give each row its status, and the chance that a like image would get its K."""
    found = len(tree.distinct)
    fewer, more = 1 - _chance(tree.weakest.margin), _chance(tree.strongest.margin)
    posteriors = dict.fromkeys(rows, 0.0)
    for k, chance in ((found - 1, fewer), (found, 1 - fewer - more), (found + 1, more)):
        posteriors[min(max(k, min(rows)), max(rows))] += chance
    table = {k: Score(k, status="empty") for k in ks}
    for k, row in rows.items():
        status: Status = "ok" if k <= found else "not-distinct"
        table[k] = replace(row, status=status, posterior=posteriors[k], chosen=k == chosen)
    return tuple(table[k] for k in sorted(table))


def notes(tree: Tree, groups: Groups, ks: range) -> tuple[str, ...]:
    """Say what deserves a look about the chosen groups, which are in the order of their labels."""

    def labels(part: Group) -> list[int]:
        return [n for n, group in enumerate(groups, 1) if np.isin(group.bins, part.bins).any()]

    k, found = len(groups), len(tree.distinct)
    if k > found:
        parted = [each for each in map(labels, tree.distinct) if len(each) > 1]
        return tuple(f"classes {_listed(each)} are not distinct" for each in parted)
    if k < found:
        reason = f"K reached --kmax {k}, and more classes are distinct"
        return (reason,) if len(ks) > 1 else ()
    said = ["the image holds only noise"] if k == 1 else []
    if k - 1 in ks and math.log(tree.weakest.margin) < WAVER:
        pair = sorted(n for group in tree.weakest.groups for n in labels(group))
        said.append(f"classes {_listed(pair)} are barely distinct")
    if k + 1 in ks and tree.strongest.margin > math.exp(-WAVER):
        said.append(f"class {labels(tree.strongest.groups[0])[0]} may be two")
    return tuple(said)


def _chance(margin: float) -> float:
    """Return the chance that a margin would be above 1 on a like image."""
    return 0.5 * math.erfc(-math.log(margin) / WAVER / math.sqrt(2)) if margin else 0.0


def _listed(numbers: list[int]) -> str:
    return f"{', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"
