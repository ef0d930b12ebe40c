"""The pattern of --group, by which the files of one folder form images."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from plic_cli.errors import UsageError
from plic_cli.formats.files.side_files import SIDE_SUFFIXES
from plic_cli.formats.files.sources import Source

FIELDS = {"image": ".+", "c": ".+?", "t": ".+?", "z": r"(?<![\d.])-?\d+(?:\.\d+)?|(?<!\d)\d+"}
"""What each field matches. {z} must be a number, so that rec_preview.tif is no slice."""
LEAST_SLICES = 10
"""Fewer numbered files are as likely to be separate pictures."""
CONTRASTS = r"t1w?|t1c|t1ce|t1gd|t1n|t2w?|t2f|flair|pd|pdw|adc|dwi"


@dataclass(frozen=True)
class Pattern:
    text: str

    def __post_init__(self) -> None:
        names = [name.lower() for name in re.findall(r"\{([^{}]*)\}", self.text)]
        if len(set(names)) < len(names) or not set(names) <= set(FIELDS) or set(names) <= {"image"}:
            raise UsageError(
                "--group takes a file name with {z}, {c} or {t}, and perhaps {image}, once each, "
                f"such as 'rec_{{z}}.tif', not {self.text!r}"
            )
        if "/" in self.text:
            raise UsageError(f"--group joins the files of one folder, so give no path: {self.text}")

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        parts = re.split(r"\{(\w+)\}", self.text.strip())
        parts[::2] = (re.escape(part).replace(r"\*", ".*?") for part in parts[::2])
        parts[1::2] = (f"(?P<{name.lower()}>{FIELDS[name.lower()]})" for name in parts[1::2])
        return re.compile("".join(parts), re.IGNORECASE | re.DOTALL)

    def fields(self, name: str) -> dict[str, str] | None:
        """What a file's name has in the place of each field, if it is a member's."""
        match = None if name.lower().endswith(SIDE_SUFFIXES) else self._expression.fullmatch(name)
        return match and match.groupdict()

    def name(self, fields: dict[str, str]) -> str:
        """The file that would have these fields."""
        return re.sub(r"\{(\w+)\}", lambda match: fields[match[1].lower()], self.text)

    def join(self, sources: Iterable[Source], channels: Sequence[str] = ()) -> list[Source]:
        """One folder's sources, with the members of each image merged into one.

        Without {image} in the pattern, its name is empty, which stands for the folder's. An image
        that lacks a channel which others here have gets a problem, unless `channels` were chosen.
        """
        others = []
        paths: dict[str, list[Path]] = defaultdict(list)
        found: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
        for source in sources:
            files = source.paths
            members = {path: at for path in files if (at := self.fields(path.name))}
            if not members:
                others.append(source)
            for path, fields in members.items():
                image = fields.get("image", "")
                paths[image] += [path, *(p for p in files if p not in members)]
                found[image][fields.get("c", "").casefold()] = fields
        usual = {c: fields.get("c", "") for each in found.values() for c, fields in each.items()}
        for image, own in found.items():
            absent = [usual[c] for c in usual if c not in own and not channels]
            some = next(iter(own.values()))
            names = ", ".join(self.name(some | {"c": c}) for c in absent)
            problem = f"it lacks {names}, unlike other images here; see --channels" * bool(absent)
            others.append(Source.of(tuple(dict.fromkeys(paths[image])), image, problem))
        return sorted(others, key=lambda source: source.name)


def natural(text: str) -> tuple[tuple[float, str], ...]:
    """A key that puts 2 before 10, and 8A between 8 and 9."""
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return ((float(text), ""),)
    parts = re.findall(r"(\d*)(\D*)", text.casefold())[:-1]
    return tuple((float(number or "inf"), word) for number, word in parts)


def suggest(names: Sequence[str]) -> str:
    """The pattern that would join these files of a folder, if they look like parts of images."""
    channels = (
        r"(.+)([_.-]B)(\d+A?)((?:_\d+m)?\.\w+)",
        rf"(.+)([_-])({CONTRASTS})(\.nii(?:\.gz)?)",
    )
    for expression in (*channels, r"(.+)([_-](?:ch?|w))(\d+)(\.[\w.]+)"):
        matches = [m for name in names if (m := re.fullmatch(expression, name, re.IGNORECASE))]
        shared = Counter((m[1], m[2], m[4]) for m in matches).most_common(1)
        for (_, before, after), count in shared:
            if count > 1 and 2 * len(matches) > len(names):
                return f"{{image}}{before}{{c}}{after}"
    numbered = (re.fullmatch(r"(.*?)\d+(\D*\.(?:tiff?|png|bmp|jp2))", n, re.I) for n in names)
    for (before, after), count in Counter(m.groups() for m in numbered if m).most_common(1):
        if count >= LEAST_SLICES and 2 * count > len(names):
            return f"{before}{{z}}{after}"
    return ""
