"""A person's wish for one image's classes: another K, a merge or a split."""

from dataclasses import dataclass

from plic_cli.errors import UsageError
from plic_cli.settings import MOST_CLASSES

ACTIONS = ("k", "merge", "split")


@dataclass(frozen=True)
class Correction:
    """Labels are numbered as they were after the corrections before this one."""

    action: str
    numbers: tuple[int, ...]
    """K, or the labels concerned."""
    means: tuple[float, ...] = ()
    """Those labels' means over all channels, by which their classes are known again."""

    def __post_init__(self) -> None:
        if self.action == "merge" and len(set(self.numbers)) < max(2, len(self.numbers)):
            raise UsageError("merge takes two or more different labels, such as 1,4")
        if self.action != "merge" and len(self.numbers) != 1:
            raise UsageError(f"{self.action} takes one number")
        if min(self.numbers) < 1:
            raise UsageError(f"{self.action} takes numbers from 1")
        if self.action == "k" and self.numbers[0] > MOST_CLASSES:
            raise UsageError(f"k must be at most {MOST_CLASSES}")
        if self.means and (self.action == "k" or len(self.means) != len(self.numbers)):
            raise UsageError("means needs one number for each label; or leave it out")

    def __str__(self) -> str:
        return f"{self.action} {','.join(map(str, self.numbers))}"

    def lapsed(self, cause: str) -> str:
        """The note for an image that it could not be applied to."""
        return f"the correction '{self}' does not apply: {cause}"
