"""Hand an image to the method that the settings name."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from plic_cli.methods.grids import lattices
from plic_cli.methods.inputs import checked, is_constant, restore_shape, tidied
from plic_cli.methods.summary import summarise
from plic_cli.settings import DIRICHLET_METHODS, Settings
from plic_cli.types import Image, Score, Segmentation

# Each module has `segment(image, settings, threads)`, and loads only when it is used.
_MODULES = {
    "plic": "default",
    "classic": "classic",
    "mmic": "classic",
    **dict.fromkeys(DIRICHLET_METHODS, "dirichlet"),
}


def segment(image: Image, settings: Settings, threads: int) -> Segmentation:
    shape, image = image.shape, checked(image)
    if is_constant(image):
        result = one_class(image, settings)
    else:
        method = import_module(f"{__package__}.{_MODULES[settings.method]}")
        result = method.segment(image, settings, threads)
    notes, ks = result.notes, settings.ks
    if settings.method not in DIRICHLET_METHODS:
        if result.k < ks[0]:
            notes += (f"only {result.k} of the {ks[0]} classes asked for could be filled",)
        elif len(ks) > 1 and result.k == ks[-1]:
            notes += (f"K reached --kmax {result.k}: there may be more classes",)
    return restore_shape(replace(result, notes=notes), shape)


def one_class(image: Image, settings: Settings) -> Segmentation:
    """One class and no scores, where there is nothing to explain."""
    shape, image = image.shape, tidied(image)
    labels = np.ones(image.shape, np.uint8) if image.valid is None else image.valid.astype(np.uint8)
    others = [] if settings.method in DIRICHLET_METHODS else [k for k in settings.ks if k > 1]
    table = (Score(1, chosen=True), *(Score(k, status="empty") for k in others))
    planes = labels[None].astype(np.float32) if settings.probabilities else None
    classes, neighbours = summarise(image, labels, 1), lattices(image, settings)[0].neighbours
    return restore_shape(
        Segmentation(labels, 1, None, classes, table, neighbours, (), planes), shape
    )
