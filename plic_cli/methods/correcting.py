"""Apply corrections to the labels of images that share their classes, whatever the method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from plic_cli.corrections import Correction
from plic_cli.errors import ImageError
from plic_cli.methods.naming import named
from plic_cli.methods.summary import summarise
from plic_cli.settings import DIRICHLET_METHODS, POTTS_METHODS, Settings
from plic_cli.types import Array, ClassSummary, Image, Score, Segmentation

SAME_CLASS = 0.5
"""A class is known again if its mean has moved by less than this many of its deviations."""

Results = list[Segmentation]
Segmenter = Callable[[Sequence[Image], Settings], Iterable[Segmentation]]


def corrected(
    images: Sequence[Image],
    results: Results,
    corrections: Sequence[Correction],
    settings: Settings,
    segment: Segmenter,
    fixed: bool,
    needed: Sequence[str] = (),
) -> Results:
    """`fixed` says that the classes were given, so that labels keep their numbers.

    A correction that does not apply, or would lose a `needed` name, is left out with a note.
    """
    notes = []
    unused = {*range(1, results[0].highest_label)} - {each.label for each in results[0].classes}
    results = [_with_every_label(result) for result in results] if unused else results
    for correction in corrections:
        try:
            if correction.action == "k":
                after = _with_k(images, correction.numbers[0], settings, segment, fixed)
                table = _choosing(results[0].table, after[0].table)
                after = [replace(result, table=table) for result in after]
            else:
                labels, after = _known_again(correction, results), results
                if correction.action == "split":
                    after = _split(images, results, labels[0], settings, segment)
                after = _renumbered(images, after, labels, fixed)
            if lost := [name for name in needed if name not in after[0].names.values()]:
                raise ImageError(f"it leaves no class named {lost[0]}, which --roi asks for")
            results = after
        except ImageError as error:
            notes.append(correction.lapsed(str(error)))
    results = [_without(unused, result) for result in results] if unused else results
    return [replace(result, notes=(*notes, *result.notes)) for result in results]


def _with_every_label(result: Segmentation) -> Segmentation:
    """Marks may leave numbers out. Here each gets a plane, so that planes go by label."""
    k, planes = result.highest_label, result.probabilities
    if planes is not None:
        planes = np.zeros((k, *result.labels.shape), np.float32)
        planes[[each.label - 1 for each in result.classes]] = result.probabilities
    return replace(result, k=k, probabilities=planes)


def _without(unused: set[int], result: Segmentation) -> Segmentation:
    classes, planes = (
        tuple(c for c in result.classes if c.label not in unused),
        result.probabilities,
    )
    planes = None if planes is None else planes[[each.label - 1 for each in classes]]
    return replace(result, k=len(classes), classes=classes, probabilities=planes)


def pooled(classes: Iterable[ClassSummary]) -> dict[int, ClassSummary]:
    """By label, one summary for all images, with the channels averaged into one."""
    sums: dict[int, Array] = {}
    for each in (each for each in classes if each.mean):
        moments = each.pixels * np.array([1, np.mean(each.mean), np.mean(each.sd)])
        sums[each.label] = sums.get(each.label, 0) + moments
    total = sum(moments[0] for moments in sums.values())
    return {
        label: ClassSummary(label, (float(mean / n),), (float(sd / n),), int(n), float(n / total))
        for label, (n, mean, sd) in sorted(sums.items())
    }


def _with_k(
    images: Sequence[Image], k: int, settings: Settings, segment: Segmenter, fixed: bool
) -> Results:
    if fixed or settings.method in DIRICHLET_METHODS:
        raise ImageError("the classes are given" if fixed else f"{settings.method} decides K")
    results = list(segment(images, settings.with_k(k)))
    if (filled := max(result.k for result in results)) < k:
        raise ImageError(f"only {filled} of the classes can be filled")
    # The doubts have been settled.
    return [replace(named(result, settings.names), notes=()) for result in results]


def _choosing(table: Sequence[Score], chosen: Sequence[Score]) -> tuple[Score, ...]:
    """The first fit's table stays, so that one can see what was overruled."""
    rows = {row.k: replace(row, posterior=None) for row in chosen} | {row.k: row for row in table}
    k = next(row.k for row in chosen if row.chosen)
    return tuple(replace(row, chosen=row.k == k) for _, row in sorted(rows.items()))


def _known_again(correction: Correction, results: Results) -> list[int]:
    """The labels that the classes concerned have now."""
    classes = pooled(each for result in results for each in result.classes)
    if not correction.means:
        if absent := [label for label in correction.numbers if label not in classes]:
            raise ImageError(f"there is no class {absent[0]}")
        return list(correction.numbers)
    labels: list[int] = []
    for label, then in zip(correction.numbers, correction.means, strict=True):
        gaps = {
            other: gap
            for other, each in classes.items()
            if (gap := abs(each.mean[0] - then)) <= SAME_CLASS * each.sd[0] + 1e-9 * abs(then)
            if other not in labels
        }
        if not gaps:
            raise ImageError(f"no class now has a mean near {then:.4g}, as class {label} had")
        labels.append(min(gaps, key=gaps.__getitem__))
    return labels


def _split(
    images: Sequence[Image], results: Results, label: int, settings: Settings, segment: Segmenter
) -> Results:
    """Segment the class's pixels in two. The brighter part becomes a new, last class."""
    method = settings.method if settings.method in POTTS_METHODS else "plic"
    in_two = Settings(k=2, method=method, phi=settings.phi, probabilities=settings.probabilities)
    if not any(result.shading_range for result in results):
        in_two = replace(in_two, shading="off")  # within one class, its two parts could pass for it
    pairs = zip(images, results, strict=True)
    within = [replace(i, valid=r.labels == label, marks=None, priors=None) for i, r in pairs]
    halves = list(segment(within, in_two))
    if len(pooled(each for half in halves for each in half.classes)) < 2:
        raise ImageError(f"class {label} has no two parts")
    k, parted = max(result.k for result in results) + 1, []
    for image, result, half in zip(images, results, halves, strict=True):
        labels = result.labels.astype(np.min_scalar_type(k))
        labels[half.labels == 2] = k
        if (planes := result.probabilities) is not None and half.probabilities is not None:
            planes = np.concatenate([planes, np.zeros((k - len(planes), *labels.shape), "f4")])
            if half.k == 2 and label <= result.k:
                planes[-1] = planes[label - 1] * np.where(half.labels, half.probabilities[1], 0.5)
                planes[label - 1] -= planes[-1]
        classes = summarise(image, labels, k)
        parted.append(replace(result, labels=labels, k=k, classes=classes, probabilities=planes))
    return parted


def _renumbered(images: Sequence[Image], results: Results, one: list[int], fixed: bool) -> Results:
    """Make one class of the labels in `one`, and unless they are `fixed`, order all by mean."""
    k = max(result.k for result in results)
    numbers = np.arange(k + 1, dtype=np.min_scalar_type(k))
    numbers[one] = min(one)
    if not fixed:
        parts = (each for result in results for each in result.classes)
        classes = pooled(replace(each, label=int(numbers[each.label])) for each in parts)
        ranks, k = np.zeros_like(numbers), len(classes)
        ranks[sorted(classes, key=lambda label: classes[label].mean)] = range(1, k + 1)
        numbers = ranks[numbers]
    renumbered = []
    for image, result in zip(images, results, strict=True):
        labels, planes = numbers[result.labels], result.probabilities
        if planes is not None:
            now = numbers[1 : len(planes) + 1]
            planes = np.stack([planes[now == label].sum(axis=0) for label in range(1, k + 1)])
        result = replace(result, labels=labels, k=k, classes=summarise(image, labels, k))
        names = result.names
        if not fixed:  # each follows its class, and a merged class has that of its lowest label
            names = {int(numbers[n]): names[n] for n in sorted(names, reverse=True) if numbers[n]}
        # The fit's notes name classes by numbers that are gone.
        renumbered.append(replace(result, probabilities=planes, notes=(), names=names))
    return renumbered
