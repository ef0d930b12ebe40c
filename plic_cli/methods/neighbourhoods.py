"""The lattices that the settings ask for on an image."""

from plic_cli.engine.lattice import (
    CLOSE_NEIGHBOURS,
    NEIGHBOURHOODS,
    REACH,
    USUAL_NEIGHBOURS,
    Lattice,
)
from plic_cli.settings import PUBLISHED_METHODS, Settings
from plic_cli.types import Image


def lattices(image: Image, settings: Settings) -> list[Lattice]:
    """Return the neighbourhoods to compare, the usual one first. They share one flat layout."""
    axes = len(image.shape)
    published = settings.method in PUBLISHED_METHODS
    sizes = [(USUAL_NEIGHBOURS if published else CLOSE_NEIGHBOURS)[axes]]
    if settings.neighbours == "auto":
        sizes += [size for size in NEIGHBOURHOODS[axes] if size not in sizes]
    elif settings.neighbours is not None:
        sizes = [int(settings.neighbours)]
    return [Lattice(image.shape, image.spacing, size, REACH) for size in sizes]
