"""Give the classes a person's names."""

from collections.abc import Sequence
from dataclasses import replace

from plic_cli.errors import ImageError, UsageError
from plic_cli.model.model import Model
from plic_cli.settings import Settings
from plic_cli.types import Segmentation


def names_of(labels: Sequence[int], names: Sequence[str], are_marks: bool) -> dict[int, str]:
    """Names go to the labels in order. If marks show only some of the classes, by number."""
    if len(names) == len(labels):
        return dict(zip(labels, names, strict=True))
    if are_marks and labels[-1] <= len(names):
        return {label: names[label - 1] for label in labels}
    listed = ", ".join(map(str, labels))
    raise ImageError(f"--names lists {len(names)} classes, but the labels are {listed}")


def check_names(settings: Settings, model: Model | None) -> None:
    if model and settings.names and len(settings.names) != model.k:
        raise UsageError(
            f"--names lists {len(settings.names)} classes, and the model has {model.k}"
        )


def named(result: Segmentation, names: Sequence[str] | None) -> Segmentation:
    """Add the names, unless one of the fitted classes is missing and it is unknown which."""
    if not names or (len(names) != result.k and (result.names or not result.steering)):
        return result
    labels = [each.label for each in result.classes]
    return replace(result, names=names_of(labels, names, result.steering == "marks"))
