"""Phi, PLIC and MMIC for each level of the tree, as the paper defines them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plic_cli.engine import mixture
from plic_cli.engine.gaussians import Gaussians
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed, tally
from plic_cli.engine.picking import every_few
from plic_cli.methods import scoring
from plic_cli.methods.default.groups import labels_of_bins
from plic_cli.methods.default.tree import Groups
from plic_cli.types import Array, Score

MOST_COUPLING = 10
"""Phi times the neighbours' weight is sought up to here. More would wear away thin structures."""
_COLOURS = 1024  # pixels that EM runs on, where no histogram will do
_PHI_RUNS = 256  # for the phi that the labels will depend on


class Settled(NamedTuple):
    labels: Array
    gaussians: Gaussians
    phi: float


class Scorer:
    """Scores every K on the same runs of pixels, spread evenly over the survey."""

    def __init__(
        self, observed: Observed, bins: Array, lattices: list[Lattice], phi: float | None
    ) -> None:
        self.observed = replace(observed, lattice=lattices[0])
        self.bins, self.lattices, self.phi = bins, lattices, phi
        # Neighbourhoods differ in fine detail, so comparing them takes more of it.
        self.sweeps = 1 if len(lattices) == 1 else 5
        self.part = self.observed.thinned(scoring.TABLE_PIXELS)
        self.pixels = np.flatnonzero(self.part.valid)
        self.values = observed.values.take(self.pixels, axis=1)
        widest = max(lattices, key=lambda lattice: lattice.neighbours)
        self.around = np.flatnonzero(~widest.interior(~self.part.valid))

    @cached_property
    def points(self) -> mixture.Points:
        return mixture.Points.of(self.part, _COLOURS)

    def choose_lattice(self, groups: Groups) -> None:
        """Keep the neighbourhood under which these classes have the highest PLIC."""

        def plic(lattice: Lattice) -> float:
            self.observed, self.part = (
                replace(f, lattice=lattice) for f in (self.observed, self.part)
            )
            return self.score(groups).plic or 0

        if len(self.lattices) > 1:
            plic(max(self.lattices, key=plic))

    def score(self, groups: Groups, closely: bool = False) -> Score:
        """Return a row of the table."""
        labels, found, phi = self.settled(groups, closely)
        row = scoring.score(self.part, labels, self.part.valid, found, phi)
        return replace(row, mmic=scoring.mmic(self.part, scoring.marginal(self.points, found)))

    def settled(self, groups: Groups, closely: bool) -> Settled:
        """Label the scored pixels. `closely` estimates phi from more of them, for labelling."""
        k, owners = len(groups), np.insert(labels_of_bins(groups), 0, 0)  # bin 0 is for no pixel
        observed, runs = self.observed, self.part.runs
        if closely:
            labels = owners.take(self.bins)
            runs = np.union1d(runs, every_few(observed.runs, _PHI_RUNS))
        else:  # only the scored pixels and their neighbours are read
            labels = np.zeros(len(self.bins), np.uint16)
            labels[self.around] = owners.take(self.bins.take(self.around))
        origins, sums = tally(self.values, labels[self.pixels], k)
        found, phi = Gaussians.from_sums(origins, sums, observed.scaling.step), self.phi or 0

        def estimate(start: float) -> float:
            return observed.phi(labels, k, observed.valid, start, runs, MOST_COUPLING)

        if k > 1 and self.phi is None:
            phi = MOST_COUPLING / 2 / observed.lattice.total_weight
            phi = estimate(phi) if closely or self.sweeps > 1 else phi
        # ICM gives back the detail that denoising took, and with it the true phi.
        for _ in range(self.sweeps if k > 1 else 0):
            observed.icm(labels, found.classes, phi, (origins, sums), runs)
            phi = estimate(phi) if self.phi is None else phi
            found = Gaussians.from_sums(*tally(self.values, labels[self.pixels], k), found.step)
        return Settled(labels, found, phi if k > 1 else 0)
