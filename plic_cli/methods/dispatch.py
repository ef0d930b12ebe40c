"""Hand the pixels to the method that the settings name. Each loads only when it is used."""

from collections.abc import Sequence

from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import DIRICHLET_METHODS, PUBLISHED_METHODS, Settings
from plic_cli.types import Image, Segmentation


def fit(survey: Survey, settings: Settings, sources: Sequence[int] | None = None) -> Model:
    """Turn a survey that is not constant into a model."""
    if settings.method in PUBLISHED_METHODS:
        from plic_cli.methods import classic

        return classic.fit(survey, settings)
    if settings.method in DIRICHLET_METHODS:
        from plic_cli.methods import dirichlet

        return dirichlet.fit(survey, settings, sources)
    from plic_cli.methods import default

    return default.fit(survey, settings, sources=sources)


def partition(image: Image, settings: Settings, threads: int) -> Segmentation:
    """Label an image by a method whose fit is a labelling of every pixel already."""
    if settings.method in PUBLISHED_METHODS:
        from plic_cli.methods import classic

        return classic.segment(image, settings, threads)
    from plic_cli.methods import dirichlet

    return dirichlet.segment(image, settings, threads)
