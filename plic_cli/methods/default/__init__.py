"""The default method: the highest PLIC among the fits whose classes are all distinct.

`find` searches the image, or tiles of a large one. `deliver` chooses K and labels the whole.
"""

from dataclasses import dataclass

import numpy as np

from plic_cli.engine.field import Field
from plic_cli.methods.channels import mixed_scaling
from plic_cli.methods.default.choice import choose, close_calls
from plic_cli.methods.default.fit import Fit
from plic_cli.methods.default.scene import Scene
from plic_cli.methods.default.search import Search
from plic_cli.methods.default.shading import Shading
from plic_cli.methods.default.start import first_fit
from plic_cli.methods.default.unshading import unshaded
from plic_cli.methods.grids import lattices
from plic_cli.methods.inputs import is_constant
from plic_cli.methods.summary import arrange
from plic_cli.model import cleaning, labelling, tiles
from plic_cli.model.model import Model
from plic_cli.settings import Settings
from plic_cli.types import Array, Image, Segmentation

_WEAKER = (1, 0.5, 0.25, 0)  # shares of phi to try, until every class keeps some pixels


@dataclass(frozen=True, eq=False)
class Findings:
    sample: tiles.Sample
    limits: Array
    search: Search
    shading: Shading | None

    def unshade(self, block: Field, window: tiles.Window) -> None:
        if self.shading:
            self.shading.remove(block, self.shading.height(window))


def segment(image: Image, settings: Settings, threads: int) -> Segmentation:
    findings = find(image, settings, settings.ks)
    findings.search.fill(settings.ks)
    if settings.k not in (None, findings.search.best.k):
        findings.search.reconsider(settings.ks[0])
    return deliver(image, findings, settings, settings.ks, threads)


def find(image: Image, settings: Settings, ks: range, start: Array | None = None) -> Findings:
    """Search for distinct classes, from the labels `start` if there are any."""
    sample = tiles.Sample.of(image)
    if is_constant(sample.image):  # what little differs lies where no tile looked
        sample = tiles.Sample.of(image, image.values.size)
    lattice = lattices(sample.image, settings)[0]
    field = Field.of(sample.image, mixed_scaling(sample.image), lattice)
    limits = cleaning.usual_range(field)
    scene = Scene(cleaning.with_blur(cleaning.without_hot_pixels(field, limits)))
    if start is None:
        first = first_fit(scene, ks[-1])
    else:
        labels = lattice.flatten(sample.gather(lambda window: start[window]), np.uint16)
        first = Fit.of(scene, labels).settled(2)
    search, shading = Search(first, ks), None
    if settings.shading != "off":
        always = settings.shading == "on"
        search, shading = unshaded(search, sample, tiles.bounds(image), ks, always=always)
    return Findings(sample, limits, search, shading)


def deliver(
    image: Image, findings: Findings, settings: Settings, ks: range, threads: int
) -> Segmentation:
    sample, search = findings.sample, findings.search
    fit, table = choose(search, ks, lattices(sample.image, settings), settings.phi)
    phi = next(row.phi for row in table if row.chosen)
    guess = None
    if len(sample.windows) == 1:
        guess = np.zeros(image.shape, np.uint8)
        guess[sample.windows[0]] = fit.scene.field.lattice.view(fit.labels)
    for share in _WEAKER:
        model = as_model(fit, image.channels, findings.limits, share * (phi or 0))
        labels, planes = labelling.label(
            image, model, guess, findings.unshade, settings.probabilities, threads
        )
        labels, classes, order = arrange(image, labels, fit.k)
        if len(classes) < fit.k and guess is not None:
            labels, classes, order = arrange(image, guess, fit.k)
        if len(classes) == fit.k:
            break
    notes = tuple(close_calls(search, fit.k, ks))
    if findings.shading:
        notes += ("shading was removed",)
    planes = None if planes is None else _reordered(planes, order)
    return Segmentation(labels, len(classes), phi, classes, table, model.neighbours, notes, planes)


def as_model(fit: Fit, channels: int, limits: Array, phi: float) -> Model:
    field = fit.scene.field
    robust = len(field.blur) > 0
    return Model(
        channels, field.scaling, limits, fit.densities, field.lattice.neighbours, phi, robust
    )


def _reordered(planes: Array, order: Array) -> Array:
    """Reorder in place, a slice at a time, since the planes may fill most of the memory."""
    for part in planes.swapaxes(0, 1):
        kept = part[order]
        part[: len(order)] = kept / np.maximum(kept.sum(axis=0), 1e-30)
    return planes[: len(order)]
