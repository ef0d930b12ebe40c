"""How sure the choice of K is: as a probability in the table, and in words where it is close."""

import math
from dataclasses import replace

import numpy as np

from plic_cli.methods.default.groups import Group, labels_of_bins
from plic_cli.methods.default.tree import Call, Groups, Tree
from plic_cli.types import Score, Status

WAVER = 0.12
"""About how far the log of a margin moves when an image is trimmed or faintly disturbed."""
CLOSE = 1
"""A call is close if the log of its margin is within this many times the share of the pixels that
would change class. So the more it matters, the sooner it is noted."""
_USUAL_PIXELS = 1 << 17  # both are for an image of this size


def judged(rows: dict[int, Score], tree: Tree, chosen: int, ks: range) -> tuple[Score, ...]:
    """Give each row its status, and the chance that a like image would get its K."""
    found, leads = len(tree.distinct), [_lead(call, tree) for call in tree.calls]
    fewer = 1 - _chance(min((each for each in leads if each >= 0), default=math.inf))
    more = _chance(max((each for each in leads if each < 0), default=-math.inf))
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
    owners = labels_of_bins(groups)

    def label_of(part: Group) -> int:
        return int(np.bincount(owners[part.bins], part.count).argmax())

    def closeness(call: Call) -> float:
        share = min(call.a.pixels, call.b.pixels) / tree.whole.pixels
        return abs(_lead(call, tree)) / share

    k, found = len(groups), len(tree.distinct)
    if k > found:
        parts = (np.unique(owners[group.bins]).tolist() for group in tree.distinct)
        return tuple(
            f"classes {_listed(each)} are not distinct" for each in sorted(parts) if each[1:]
        )
    if k < found:
        return (f"K reached --kmax {k}, and more classes are distinct",) if len(ks) > 1 else ()
    said = ["the image holds only noise"] if k == 1 else []
    call = min(tree.calls, key=closeness, default=None)
    if call and closeness(call) < CLOSE and len(ks) > 1:
        pair = sorted({label_of(call.a), label_of(call.b)})
        two = len(pair) == 2
        said.append(
            f"classes {_listed(pair)} are barely distinct" if two else f"class {pair[0]} may be two"
        )
    return tuple(said)


def _lead(call: Call, tree: Tree) -> float:
    """Return the log of a margin, discounted in a small image, where margins waver more."""
    return math.log(call.margin or 1e-9) * math.pow(tree.whole.pixels / _USUAL_PIXELS, 0.25)


def _chance(lead: float) -> float:
    """Return the chance that a like image would find the two groups distinct."""
    return 0.5 * math.erfc(-lead / WAVER / math.sqrt(2))


def _listed(numbers: list[int]) -> str:
    return f"{', '.join(map(str, numbers[:-1]))} and {numbers[-1]}"
