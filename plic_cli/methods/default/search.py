"""Find a good fit for each K: split while there is more to find, and merge what is not distinct."""

from collections.abc import Iterable

import numpy as np

from plic_cli.methods.default.distinct import Flaw, flaws, losses
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.splits import Cuts
from plic_cli.settings import DEFAULT_KMAX

_OVERSHOOT = 6  # classes beyond the most wanted, since some that splits make will not be distinct
_LEVELS = (5, 2, 2)  # of splitting before each round of merging
_COARSE = 4  # fits this small are kept on the way up: merging may never lead back to them
_NEAR_MISS = 0.88  # a margin that will do between uniform classes
_HOPELESS = 0.6  # a margin at which a merge need not wait to see the effect of the others


class Search:
    """The best fit seen for each K, and its worst flaw or closest call."""

    def __init__(self, start: Fit, ks: range) -> None:
        """Grow and prune from `start`, until that finds nothing new or enough classes for `ks`.

        With no `ks`, it only prunes.
        """
        self.fits: dict[int, Fit] = {}
        self.flaws: dict[int, Flaw | None] = {}
        fit = self._prune(start)
        for levels in _LEVELS if ks else ():
            grown, exhausted = self._grow(fit, max(ks[-1], DEFAULT_KMAX) + _OVERSHOOT, levels)
            before, fit = fit.k, fit if grown is fit else self._prune(grown, exhausted)
            if fit.k <= before or fit.k >= ks[-1] or (exhausted and fit is grown):
                break

    def is_distinct(self, k: int) -> bool:
        flaw = self.flaws[k]
        return flaw is None or flaw.margin >= 1

    @property
    def best(self) -> Fit:
        """The fit with the highest PLIC among those whose classes are all distinct."""
        return max(
            (fit for k, fit in self.fits.items() if self.is_distinct(k)), key=lambda f: f.plic
        )

    def fill(self, ks: range) -> None:
        """Reach every K asked for that the image has room for, by merging or by splitting."""
        fit = self.fits[max(filter(self.is_distinct, self.fits))]
        while fit.k > ks[0]:
            fit = _merge(fit, [_closest(fit)])
            self._note(fit)
        for k in range(max(k for k in self.fits if k <= ks[0]) + 1, ks[-1] + 1):
            if k not in self.fits and not self._split_to(k):
                return

    def reconsider(self, k: int) -> None:
        """Try the other ways to reach k: from one class more, and from one fewer."""
        if above := self.fits.get(k + 1):
            self._note(_merge(above, [_closest(above)]))
        if k - 1 in self.fits:
            self._split_to(k)

    def _split_to(self, k: int) -> bool:
        smaller = self.fits[k - 1]
        cuts = (Fit.of(smaller.scene, labels) for labels in Cuts.of(smaller).forced())
        if cut := next((cut for cut in cuts if cut.k == k), None):
            settled = cut.settled(1)
            self._note(settled if settled.k == k else cut)
        return k in self.fits

    def _note(self, fit: Fit) -> list[Flaw]:
        """Keep a fit unless a better one of its size is known; return the flaws to mend at once."""
        found: list[Flaw] = []
        closest = None

        def matters(flaw: Flaw) -> bool:
            touched = {c for other in found for c in other.pair}
            return not found or (flaw.margin < _HOPELESS and touched.isdisjoint(flaw.pair))

        for flaw in flaws(fit, matters):
            if flaw.margin >= 1:
                closest = closest or flaw
            elif matters(flaw):
                found.append(flaw)
        worst = found[0] if found else closest
        if fit.k not in self.fits or self._is_beaten_by(fit, worst):
            self.fits[fit.k], self.flaws[fit.k] = fit, worst
        return found

    def _is_beaten_by(self, fit: Fit, flaw: Flaw | None) -> bool:
        """The more nearly distinct fit is the better; of two distinct ones, that of higher PLIC."""
        new, old = (min(each.margin, 1) if each else 1 for each in (flaw, self.flaws[fit.k]))
        return fit.plic > self.fits[fit.k].plic if new == old else new > old

    def _grow(self, fit: Fit, most: int, levels: int) -> tuple[Fit, bool]:
        """Split every class that is worth it, again and again; say whether none was left."""
        for level in range(levels):
            labels = Cuts.of(fit).worthwhile(most - fit.k) if fit.k < most else None
            if labels is None:
                return fit, fit.k < most
            if level and fit.k <= _COARSE:
                self._note(fit)
            before, fit = fit.k, Fit.of(fit.scene, labels).settled(2)
            if fit.k <= before:
                return fit, True
        return fit, False

    def _prune(self, fit: Fit, exhausted: bool = False) -> Fit:
        while found := self._note(fit):
            # Where no class can be cut further, each is uniform, which slices of a range are not.
            flaw = found[0]
            near = flaw.status == "not-distinct" and flaw.margin > _NEAR_MISS
            if exhausted and near and not fit.is_fine:
                self.fits[fit.k], self.flaws[fit.k] = fit, flaw._replace(margin=1)
                break
            fit = _merge(fit, [flaw.pair for flaw in found])
        return fit


def _closest(fit: Fit) -> tuple[int, int]:
    loss = losses(fit)
    np.fill_diagonal(loss, np.inf)
    return divmod(int(loss.argmin()), fit.k)


def _merge(fit: Fit, pairs: Iterable[tuple[int, int]]) -> Fit:
    numbers = np.arange(fit.k)
    for gone, kept in pairs:
        numbers[gone] = kept
    numbers = np.append(0, 1 + np.unique(numbers, return_inverse=True)[1]).astype(np.uint16)
    return Fit.of(fit.scene, numbers.take(fit.labels)).settled(1)
