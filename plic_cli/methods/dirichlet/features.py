"""The local histograms that the samplers cluster."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from plic_cli.engine.dirichlet.chains import Histograms
from plic_cli.engine.dirichlet.coding import code_values
from plic_cli.engine.dirichlet.sites import Coding, Sites
from plic_cli.engine.scaling import Scaling
from plic_cli.methods.dirichlet.parameters import Parameters, by_axis
from plic_cli.types import Image

HALF_A_COUNT = 0.5
"""Each bin's pseudo-count under Jeffreys' prior."""
PIXELS_PER_TEXTON = 2
"""Neighbours mostly share their textons, so this many pixels count as one observation."""


@dataclass(frozen=True, eq=False)
class Features:
    """What the samplers and the finishes know of an image."""

    sites: Sites
    codings: list[Coding]
    radius: tuple[int, ...]
    data: Histograms

    @classmethod
    def of(
        cls, image: Image, scaling: Scaling, parameters: Parameters, rng: Generator
    ) -> "Features":
        valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        sites = Sites.cover(valid, by_axis(image, parameters.mesh, 1))
        radius = by_axis(image, parameters.radius, 0)
        # A pixel lies in (window size / cell size) windows. Raising the likelihood to the inverse
        # of that makes it count once in all.
        temper = min(1, math.prod(sites.mesh) / math.prod(2 * r + 1 for r in radius))
        if parameters.features == "texture":
            from plic_cli.engine.dirichlet.textons import code_textons

            codings = code_textons(image, scaling, parameters.bins, rng)
            codings.append(
                code_values(image, scaling, max(2, parameters.bins // 2), rng, parameters.margin)
            )
            temper /= PIXELS_PER_TEXTON * len(codings)
        else:
            codings = [code_values(image, scaling, parameters.bins, rng, parameters.margin)]
        counts = sites.histograms(codings, radius)
        prior = parameters.beta / counts.shape[1] if parameters.beta else HALF_A_COUNT
        data = Histograms(counts, prior, temper if parameters.tempered else 1.0)
        return cls(sites, codings, radius, data)
