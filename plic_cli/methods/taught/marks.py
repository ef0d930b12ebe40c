"""Learn classes from marked pixels, and how common each is from the unmarked ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plic_cli.engine.lattice import RUN
from plic_cli.engine.observed import Observed
from plic_cli.engine.picking import evenly
from plic_cli.errors import ImageError
from plic_cli.methods.inputs import is_constant
from plic_cli.methods.neighbourhoods import lattices
from plic_cli.model.channels import mixed_scaling
from plic_cli.model.looks import Looks, blur_count, features
from plic_cli.model.model import Model
from plic_cli.model.survey import Survey
from plic_cli.settings import MOST_CLASSES, Settings
from plic_cli.types import Array, Image

COUPLING = {2: 4, 3: 1.5}
"""Phi times the neighbours' total weight. The blurs have done much of its work already."""
RIDGE = (0.01, 0.015, 0.06, 0.35)
"""For each blur, the share of its variance over the image that is added to every look's, since a
few strokes miss some of a class's variety."""
TEXTURE_RIDGE = 2.5
"""The same for roughness, which a few strokes show so poorly that only a clear change counts."""
POOLED = 0.7
"""How far each look's covariance moves towards the common one."""
GAP = 6
"""In deviations of the ridge: examples with so wide a gap between them are of two kinds."""
MOST_KINDS = 8
CONTRADICTION = 0.125
"""The share of a class's marks that may look like another class without a note."""
_EXAMPLES = 1500  # for each class
_UNMARKED = 1 << 15, 1 << 12  # pixels that are filtered, and those of them that are used
_LEAST_LOOK = 8


def fit(survey: Survey, marked: Image, settings: Settings) -> Model:
    """`marked` holds the marks, and `survey` stands for all the pixels."""
    assert marked.marks is not None
    plain = Survey.of(survey.image, _UNMARKED[0]).image
    scaling = mixed_scaling(_varied(plain, marked))
    if not scaling.planes:
        raise ImageError("the marked pixels and all around them have one value")
    observed, wide = (
        Observed.of(each, scaling, lattices(each, settings)[0]) for each in (marked, plain)
    )
    marks = observed.lattice.flatten(marked.marks, np.uint16) * observed.valid
    numbers = np.unique(marks[marks > 0])
    if not 2 <= len(numbers) <= MOST_CLASSES:
        raise ImageError(
            f"the marks must show 2 to {MOST_CLASSES} classes, and they show {len(numbers)}"
            + "; 0 is unmarked, so mark the background too" * (len(numbers) < 2)
        )
    places = [_some(np.flatnonzero(marks == number), _EXAMPLES) for number in numbers]
    planes = features(observed)
    classes = [planes[:, own].T.astype(float) for own in places]
    unmarked = features(wide)[:, _some(np.flatnonzero(wide.valid), _UNMARKED[1])].T

    count, axes = scaling.planes, len(marked.shape)
    looks = _looks(classes, _ridge(classes, unmarked, count, blur_count(axes)))
    notes = tuple(
        _contradictions([_log_densities(looks, own, count) for own in classes], numbers.tolist())
    )
    shares = _shares(_log_densities(looks, unmarked, count))
    looks = replace(looks, weights=looks.weights * shares[looks.owners])
    labels = (numbers.searchsorted(marks) + 1).astype(np.uint16) * (marks > 0)
    return Model(
        marked.channels,
        scaling,
        observed.gaussians(labels, len(numbers)),
        observed.lattice.neighbours,
        COUPLING[axes] / observed.lattice.total_weight if settings.phi is None else settings.phi,
        robust=False,
        method="marks",
        notes=notes,
        looks=looks,
        numbers=tuple(numbers.tolist()),
    )


def _varied(plain: Image, marked: Image) -> Image:
    """A sample of an image that is nearly all of one value may lack the rest."""
    return marked if is_constant(plain) else plain


def _some(places: Array, most: int) -> Array:
    return evenly(places, min(most, len(places)))


def _ridge(classes: list[Array], unmarked: Array, count: int, blurs: int) -> Array:
    """The planes of one blur share a variance, so that a faint channel's noise stays faint."""
    variances = np.vstack([unmarked, *classes]).var(axis=0)
    shared = variances[: blurs * count].reshape(blurs, -1).max(axis=1) * RIDGE[:blurs]
    ridge = np.append(shared.repeat(count), TEXTURE_RIDGE * variances[blurs * count :])
    return np.asarray(ridge + 1e-10)


def _looks(classes: list[Array], ridge: Array) -> Looks:
    parts = [(c, part) for c, own in enumerate(classes) for part in _parted(own, np.sqrt(ridge))]
    owners = np.array([c for c, _ in parts])
    weights = np.array([len(part) / len(classes[c]) for c, part in parts])
    weights /= np.bincount(owners, weights)[owners]
    means = np.array([part.mean(axis=0) for _, part in parts])
    gaps = [part - mean for (_, part), mean in zip(parts, means, strict=True)]
    own = np.array([each.T @ each / len(each) for each in gaps])
    covariances = (1 - POOLED) * own + POOLED * np.average(own, 0, weights) + np.diag(ridge)
    return Looks(owners, weights, means, covariances)


def _parted(rows: Array, unit: Array, most: int = MOST_KINDS) -> list[Array]:
    """Part a class's examples at clear gaps. Each kind is then a look, and so are its halves."""
    if len(rows) < 2 * _LEAST_LOOK:
        return [rows]
    gaps = (rows - rows.mean(axis=0)) / unit
    along = gaps @ np.linalg.eigh(gaps.T @ gaps)[1][:, -1]
    order = np.argsort(along, kind="stable")
    rows, along = rows[order], along[order]
    below = np.arange(_LEAST_LOOK, len(rows) - _LEAST_LOOK + 1)
    otsu = np.cumsum(along)[below - 1] ** 2 / (below * (len(rows) - below))
    cut, few = below[otsu.argmax()], min(len(rows) // 32, _LEAST_LOOK - 1)
    if most > 1 and along[cut + few] - along[cut - 1 - few] > GAP:
        return _parted(rows[:cut], unit, most // 2) + _parted(rows[cut:], unit, most // 2)
    return [rows, rows[:cut], rows[cut:]]


def _log_densities(looks: Looks, rows: Array, count: int) -> Array:
    """Return each class's log densities for rows of features."""
    starts = np.arange(0, len(rows), RUN, dtype=np.uint64)
    planes = np.zeros((rows.shape[1], len(starts) * RUN), np.float32)
    planes[:, : len(rows)] = rows.T
    return looks.log_densities(planes, starts, count)[:, : len(rows)]


def _shares(densities: Array) -> Array:
    """Fit the classes' shares of the unmarked pixels by EM."""
    odds, shares = np.exp(densities - densities.max(axis=0)), np.ones(len(densities), "f4")
    for _ in range(10):
        shares = shares * (odds @ (1 / (shares @ odds))) / odds.shape[1] + 1e-3
    return np.asarray(shares / shares.sum(), float)


def _contradictions(densities: list[Array], numbers: list[int]) -> Iterator[str]:
    taken = [each.argmax(axis=0) for each in densities]
    confused = np.array([np.bincount(each, minlength=len(taken)) / len(each) for each in taken])
    np.fill_diagonal(confused, 0)
    a, b = np.unravel_index(confused.argmax(), confused.shape)
    if confused[a, b] > CONTRADICTION:
        yield (
            f"the marks contradict each other: {confused[a, b]:.0%} of those of class"
            f" {numbers[a]} look like class {numbers[b]}"
        )
