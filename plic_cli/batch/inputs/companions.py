"""Pair each image with its mask, or with the file of another option that works as --mask does."""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from plic_cli.batch.inputs.arguments import Start
from plic_cli.batch.inputs.items import Item
from plic_cli.errors import ImageError
from plic_cli.formats.sources import DICOM_SUFFIXES, IMAGE_SUFFIXES

ENDINGS = IMAGE_SUFFIXES + DICOM_SUFFIXES


class Companions:
    """In a folder, a companion has the image's whole name, or its name less a prefix."""

    def __init__(self, given: Mapping[str, Path], start: Start) -> None:
        self._given = [(option, path.resolve(), path.is_dir()) for option, path in given.items()]
        # A file named under --root drops the top folder, as it would if that were the INPUT.
        self._prefix = start.prefix.partition("/")[0] + "/" if start.files else start.prefix
        self._stems_in = lru_cache(8)(_stems_in)

    def pair(self, item: Item) -> Item:
        """The item with its companions, or with the problem that one is missing."""
        if not self._given:
            return item
        try:
            pairs = [
                (option, str(self._find(option, path, item) if is_folder else path))
                for option, path, is_folder in self._given
            ]
        except ImageError as error:
            return item._replace(problem=str(error))
        except OSError as error:
            return item._replace(problem=f"{error.filename} cannot be listed: {error.strerror}")
        return item._replace(companions=tuple(pairs))

    def _find(self, option: str, folder: Path, item: Item) -> Path:
        short = item.name.removeprefix(self._prefix)
        for place in (folder / item.name, folder / short):
            if os.path.isfile(place):
                return place
            # For a.tif: a.tif.png, the a.tif.roi.png of an earlier run, or a.png.
            stems = place.name, f"{place.name}.roi", stem_of(place.name)
            if found := self._one_of(option, place.parent, stems):
                return found
            if len(item.files) > 1:  # nobody knows a series' name, but its folder's will do
                above = place.parent
                if above != folder and (found := self._one_of(option, above.parent, [above.name])):
                    return found
                files = [f.name.lower() for f in above.glob("[!.]*") if f.is_file()]
                # At the top, a lone p2.nii.gz is another image's mask; only slices need no name.
                if files and (
                    above != folder or not any(f.endswith(IMAGE_SUFFIXES) for f in files)
                ):
                    return above
        raise ImageError(f"the {option} folder has no {short} in any format")

    def _one_of(self, option: str, folder: Path, stems: Iterable[str]) -> Path | None:
        for stem in stems:
            files = self._stems_in(folder).get(stem.lower(), [])
            if len(files) > 1:
                raise ImageError(f"its {option} could be {' or '.join(sorted(files))}")
            if files:
                return folder / files[0]
        return None


def _stems_in(folder: Path) -> dict[str, list[str]]:
    stems: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.lower().endswith(ENDINGS):
            stems.setdefault(stem_of(name), []).append(name)
    # plic writes one region in several formats, so any of them will do.
    return {s: sorted(names)[:1] if s.endswith(".roi") else names for s, names in stems.items()}


def stem_of(name: str) -> str:
    name = name.lower()
    if not name.endswith(ENDINGS):
        return name
    return name.removesuffix(".gz").rpartition(".")[0].removesuffix(".ome")
