"""Where the search starts: from one class or, in an image of a few values, from one for each."""

from dataclasses import replace

import numpy as np

from plic_cli.engine.field import Field
from plic_cli.methods.default.fit import TOGETHER, Fit
from plic_cli.methods.default.scene import Scene
from plic_cli.types import Array

_FEW = 16


def first_fit(scene: Scene, most: int) -> Fit:
    labels = _levels(scene.field, max(most, _FEW))
    if labels is None:
        return Fit.of(scene, scene.whole)
    fit = Fit.of(scene, labels)
    if fit.togetherness.min() < TOGETHER:  # as the rarer levels of low photon counts are
        return fit
    return Fit.of(Scene(replace(scene.field, scaling=scene.field.scaling.exact())), labels)


def _levels(field: Field, most: int) -> Array | None:
    """Return a label for each value, unless there are more than `most`."""
    labels, left = np.zeros(len(field.valid), np.uint16), field.valid.copy()
    for label in range(1, most + 1):
        same = left & (field.values == field.values[:, [left.argmax()]]).all(axis=0)
        labels[same] = label
        left &= ~same
        if not left.any():
            return labels
    return None
