"""Classes that a person chose: by marks, by their levels, or by an atlas."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from plic_cli.errors import ImageError
from plic_cli.methods.taught import hints, marks
from plic_cli.model import tiles
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import Settings
from plic_cli.types import Image, Score


def steering(layers: Collection[str], settings: Settings) -> str:
    """Return which of the three chooses the classes of an image with these layers, if any does."""
    return "means" if settings.means else next((n for n in ("marks", "priors") if n in layers), "")


def fit(survey: Survey, settings: Settings, examples: Sequence[Image] = ()) -> Model:
    """Fit to the examples if there are any, or else to the means or the survey's priors."""
    if examples:
        model = marks.fit(survey, tiles.side_by_side(examples), settings)
    elif settings.means:
        model = hints.from_levels(survey, settings)
    elif survey.image.priors is not None:
        model = hints.from_atlas(survey, settings)
    else:
        raise ImageError("no pixel that counts is marked")
    return replace(model, table=(Score(model.k, model.phi, chosen=True),))
