"""The values that a Dirichlet-process run uses: the user's, else a preset's, else the defaults."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from plic_cli.settings import Settings
from plic_cli.types import Image

MOST_SITES = {"intensity": 1 << 19, "texture": 1 << 17}
"""The default mesh widens to stay near this, which bounds the samplers' time and memory."""
COLOUR_BINS = 32
"""More than for grey levels, since the learnt colours have several dimensions to cover."""
STARTING_SWEEPS = 6
"""The sweeps of ddcrp and rddcrp when the finish takes only the classes' means. Those settle long
before the borders do, and the finish draws the borders anew."""
SITES_PER_RADIUS = {2: 3, 3: 2}
"""By dimension, for textures. Closer sites would repeat their neighbours' wide windows."""


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Fields down to `finish` are the options of those names. The rest are not options."""

    features: str = "intensity"
    bins: int = 16
    radius: int = 2
    mesh: int = 2
    alpha: float = 1e-3
    beta: float | None = None
    """None gives each bin half a count."""
    lambda_: float = 0.5
    gamma: float = 1e-3
    sweeps: int = 30
    decay: str = "window"
    decay_scale: float = 1.0
    link_distance: int = 1
    finish: bool = True

    margin: float | None = 0.5
    """How far the grey bins reach past the bulk of the values; see `code_values`."""
    tempered: bool = True
    """Whether counts are scaled down, so that a pixel in several windows counts once in all."""
    starting_classes: int = 12
    """Generous, since the samplers lose spare classes far sooner than they find new ones."""
    kept_share: float = 1 / 3
    """The mode is taken over this last part of the sweeps."""
    log_rho: float = -5.0
    """The log of a prior factor for each table in ddcrp. Alpha alone cannot limit the tables: two
    sites that link to each other make one without any self-link."""

    @classmethod
    def of(cls, image: Image, settings: Settings, planes: int) -> "Parameters":
        given = {
            field.name: value
            for field in fields(cls)
            if (value := getattr(settings, field.name, None)) is not None
        }
        if settings.preset:
            return replace(PUBLISHED, **given)
        dimensions, texture = len(image.shape), settings.features == "texture"
        usual = cls(bins=COLOUR_BINS) if planes > 1 else cls()
        if settings.method in ("ddcrp", "rddcrp"):
            means_only = settings.finish is not False and not texture
            usual = replace(usual, alpha=1e-8, sweeps=STARTING_SWEEPS if means_only else 60)
        if texture:
            radius = settings.radius or {2: 12, 3: 6}[dimensions]
            mesh = max(1, radius // SITES_PER_RADIUS[dimensions])
            usual = replace(
                usual, features="texture", bins=32, radius=radius, mesh=mesh, lambda_=2, margin=0
            )
        pixels = math.prod(image.shape) if image.valid is None else np.count_nonzero(image.valid)
        mesh = settings.mesh or usual.mesh
        most = math.inf if settings.mesh else MOST_SITES[usual.features]
        while pixels / math.prod(by_axis(image, mesh, 1)) > most:
            mesh += 1
        # A wider mesh needs wider windows, or pixels between them would go uncounted. The finish
        # for textures also needs several cells in a window, to place borders within it.
        least = mesh * SITES_PER_RADIUS[dimensions] if texture else mesh // 2
        return replace(replace(usual, mesh=mesh, radius=max(usual.radius, least)), **given)

    @property
    def link_weights(self) -> list[float]:
        """The decay function at each number of jumps from 1 to the link distance."""
        jumps = np.arange(1, self.link_distance + 1)
        weights = {
            "window": np.ones(len(jumps)),
            "exponential": np.exp(-jumps / self.decay_scale),
            "logistic": 1 / (1 + np.exp(jumps - self.decay_scale)),
        }
        return list(weights[self.decay])


PUBLISHED = Parameters(
    bins=8,
    alpha=1e-7,
    beta=8.0,
    lambda_=1.0,
    sweeps=100,
    finish=False,
    margin=None,
    tempered=False,
    starting_classes=1,
    kept_share=1 / 2,
    log_rho=0.0,
)
"""The procedure of "Image segmentation using Dirichlet process mixture model"."""


def by_axis(image: Image, length: int, least: int) -> tuple[int, ...]:
    """Turn a length along the finest axis into as long a run of pixels along each axis."""
    spacing = image.spacing or (1.0,) * len(image.shape)
    return tuple(max(least, round(length * min(spacing) / step)) for step in spacing)
