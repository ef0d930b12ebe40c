"""What is taken out of an image's values before they are compared with any classes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plic_cli.model import gain
from plic_cli.model.shading import Shading
from plic_cli.model.survey import Survey
from plic_cli.types import Array, Image, Window


@dataclass(frozen=True, eq=False)
class Lighting:
    shading: Shading | None = None
    gain: float | None = None
    """None where there is nothing to compare the image with."""

    @classmethod
    def of(cls, survey: Survey, shading: str, usual: Array | None = None) -> Self:
        """Find the shading as `--shading` says, and the gain over a study's usual brightness."""
        if survey.image.calibrated:
            return cls()
        varies = shading != "off" and survey.observed.scaling.planes and not survey.exact_levels
        lighting = cls(Shading.of(survey, always=shading == "on") if varies else None)
        if usual is None:
            return lighting
        own = gain.brightness(survey.corrected(lighting.removed).image)
        return replace(lighting, gain=None if own is None else gain.gain(own, usual))

    def removed(self, block: Image, window: Window) -> Image:
        if self.shading:
            block = self.shading.removed(block, window)
        if self.gain not in (None, 1):
            block = replace(block, values=block.values / np.float64(self.gain))
        return block
