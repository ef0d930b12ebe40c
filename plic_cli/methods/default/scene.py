"""The pixels that the search works on, and what can be known of them before any labelling."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from plic_cli.engine import surroundings
from plic_cli.engine.field import Field
from plic_cli.engine.local import REACH
from plic_cli.types import Array

PASSES = (0, 1, 4, 12)
"""The scales looked at, in passes of a three-pixel average: deviations of 0 to 2.8 pixels."""
SEARCH_SHARING = 0.4
"""Enough that no class is judged at a tiny scale of its own."""
LABEL_SHARING = 0.15
"""Less, so that a quiet background keeps to its own values beside varied objects."""


class View(NamedTuple):
    """The scene at one scale. The smoothing is linear, so normal noise keeps a single mode."""

    field: Field
    flatness: Array
    """Weights that fall on slopes, where a pixel lies between classes rather than in one."""
    area: float
    """The pixels of a plane that the smoothing averages."""


@dataclass(frozen=True, eq=False)
class Scene:
    field: Field
    sharing: float = SEARCH_SHARING
    """The part of the pooled covariance that each class takes in place of its own."""

    @cached_property
    def whole(self) -> Array:
        """The labels of a single class."""
        return self.field.valid.astype(np.uint16)

    @cached_property
    def grain(self) -> Array:
        """The squared differences between neighbours that are no part of a slope."""
        least, ramp = self._next_door
        return np.asarray(least - ramp)

    @cached_property
    def roughness(self) -> Array:
        """The log of the squared differences next door over those `REACH` away: 0 if white."""
        rounding = np.float32((self.field.scaling.step**2).sum() / 2)
        near, far = self._next_door[0], surroundings.differences(self.field, REACH)[0]
        return np.asarray(np.log((near + rounding) / (far + rounding)) * (far > 0))

    @cached_property
    def slope(self) -> Array:
        return np.sqrt(self.field.blur)

    @cached_property
    def views(self) -> list[View]:
        views, field, done = [], self.field, 0
        for passes in PASSES:
            if passes:
                smooth = surroundings.smoothed(field, field.values, self.whole, passes - done)
                field, done = replace(field, values=smooth), passes
            least = surroundings.differences(field, 1)[0] if passes else self._next_door[0]
            typical = np.float32(float(least.sum()) / field.count / 2 + 1e-20)
            flatness = 1 / (1 + (least if passes else field.blur) / typical) ** 2
            views.append(View(field, flatness, 4 * np.pi * passes * 2 / 3))
        return views

    @cached_property
    def _next_door(self) -> tuple[Array, Array]:
        return surroundings.differences(self.field, 1)
