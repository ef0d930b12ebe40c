"""The one rule by which an image finds its mask, marks or truth in a folder."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path, PurePosixPath

from plic_cli.batch.inputs import bids
from plic_cli.errors import ImageError
from plic_cli.formats.files.signatures import is_zarr
from plic_cli.formats.files.sources import DICOM_SUFFIXES, IMAGE_SUFFIXES

ENDINGS = IMAGE_SUFFIXES + DICOM_SUFFIXES
GEOJSON = ".geojson"
PARTNER_ENDINGS = (*ENDINGS, GEOJSON)
TAGS = {
    "truth": (".truth", "_truth", "_gt", ".labels", "_labels", "_label", "_seg", "", "_mask"),
    "mask": (".mask", "_mask", ".roi", ""),
}
"""What may follow an image's name, in order of preference, since the image may lie there too."""
TELLING_TAGS = (".truth", "_truth", "_gt", ".mask", ".marks")
"""Tags that mark a file as a partner for certain, since no image's own name ends in one."""
OWN_TAGS = (".labels", ".roi")
"""plic writes these in several formats, and any of them will do."""


class UnpairedError(ImageError):
    """An image has no file in the folder."""


class Partners:
    """One file for all images, or a folder with a file for each under the image's name."""

    def __init__(self, path: Path, role: str, barred: Iterable[Path] = ()) -> None:
        """`role` is the option's name, such as "mask". A `barred` file is never a partner."""
        self._path, self._role, self._is_folder = path, role, path.is_dir() and not is_zarr(path)
        self._tags = TAGS.get(role, (f".{role}", f"_{role}", ".roi", ""))
        self._barred = {*map(os.path.realpath, barred)}
        self._listing = lru_cache(8)(self._list)
        self._used: set[Path] = set()
        self._used_tags: set[str] = set()

    def of(self, name: str, short: str, is_series: bool) -> Path:
        """The partner of the image `name`. Raises ImageError if there is none, or several.

        `short` is the name without the INPUT folder's. A DICOM series has a made-up name that no
        user knows, so its partner may be named after its folder instead.
        """
        if not self._is_folder:
            return self._path
        names = [PurePosixPath(each) for each in dict.fromkeys((name, short))]
        for each in names:
            if found := self._named(each) or (is_series and self._of_series(each.parent)):
                return found
        if found := self._by_bids(self._path, names[0].name):
            return found
        raise UnpairedError(f"the {self._role} folder has no {short} in any format")

    def left_over(self) -> list[Path]:
        """The files that are named like those in use, but that no image asked for."""
        tags, used = tuple(self._used_tags), {(f.parent, stem_of(f.name)) for f in self._used}
        return [
            file
            for _, file in files_under(self._path, PARTNER_ENDINGS)
            if stem_of(file.name).endswith(tags)
            and (file.parent, stem_of(file.name)) not in used
            and os.path.realpath(file) not in self._barred
        ]

    def _named(self, name: PurePosixPath) -> Path | None:
        """For a.tif: a.tif.mask.png, a.tif.png, a_mask.png, a.png and the like."""
        # The frames of a.tif may have their partners in a folder a.
        for parts in dict.fromkeys((name.parts[:-1], tuple(map(_bare, name.parts[:-1])))):
            folder = self._folder(parts)
            stems = self._listing(folder).files
            for stem, tag in product((name.name.lower(), stem_of(name.name)), self._tags):
                files = stems.get(stem + tag, [])
                if not tag and os.path.isfile(folder / name.name):
                    files = self._allowed(folder, [name.name]) or files
                if files and not tag and (found := self._by_bids(folder, name.name)):
                    return found
                if files and (tag or not self._holds_images):
                    self._used_tags.add(tag)
                    return self._only(folder, files[:1] if tag in OWN_TAGS else files)
            if found := self._by_bids(folder, name.name):
                return found
        return None

    @cached_property
    def _holds_images(self) -> bool:
        """Whether the folder also holds images, so that a file without a tag is no partner.

        A file such as a.truth.png shows that, and so does a pair such as a.png and a_seg.png.
        """
        preferred = self._tags[: self._tags.index("")]
        telling = tuple(tag for tag in preferred if tag in TELLING_TAGS)
        for parent, _, names in os.walk(self._path):
            stems = _Listing(self._allowed(Path(parent), names)).files
            if any(s.endswith(telling) or any(s + t in stems for t in preferred) for s in stems):
                return True
        return False

    def _of_series(self, above: PurePosixPath) -> Path | None:
        """A file named as the series' folder, or what lies in a folder of that name."""
        if above.name and (found := self._named(above)):
            return found
        folder = self._folder(above.parts)
        files = [file.name.lower() for file in folder.glob("[!.]*") if file.is_file()]
        # At the top of the partners' folder, a file such as p2.nii.gz belongs to another image.
        # Only a series of slices can be a partner there without being named after its image.
        is_named = above.name or not any(f.endswith((*IMAGE_SUFFIXES, GEOJSON)) for f in files)
        return folder if files and is_named else None

    def _by_bids(self, folder: Path, name: str) -> Path | None:
        if not name.startswith("sub-"):
            return None
        files = self._listing(folder).by_subject.get(bids.subject(stem_of(name)), {})
        stems = bids.partners(stem_of(name), files, self._role)
        return self._only(folder, [f for stem in stems for f in files[stem]]) if stems else None

    def _only(self, folder: Path, files: Sequence[str]) -> Path:
        if len(files) > 1:
            raise ImageError(f"its {self._role} could be {' or '.join(sorted(files))}")
        self._used.add(folder / files[0])
        return folder / files[0]

    def _folder(self, parts: Sequence[str]) -> Path:
        """A subfolder, in whatever letter case it has."""
        folder = self._path
        for part in parts:
            if not os.path.isdir(folder / part):
                part = self._listing(folder).spellings.get(part.lower(), part)
            folder /= part
        return folder

    def _list(self, folder: Path) -> "_Listing":
        return _Listing(self._allowed(folder, os.listdir(folder) if os.path.isdir(folder) else []))

    def _allowed(self, folder: Path, names: list[str]) -> list[str]:
        barred = self._barred
        return [n for n in names if not barred or os.path.realpath(folder / n) not in barred]


class _Listing:
    """One folder's files by their stems."""

    def __init__(self, names: Sequence[str]) -> None:
        self.spellings = {name.lower(): name for name in names}
        self.files: dict[str, list[str]] = {}
        self.by_subject: dict[str, dict[str, list[str]]] = defaultdict(dict)
        # Where labels exist in several formats, an image is preferred to GeoJSON or DICOM SEG.
        for name in sorted(names, key=lambda n: (not n.lower().endswith(IMAGE_SUFFIXES), n)):
            if name.lower().endswith(PARTNER_ENDINGS) and not name.startswith("."):
                self.files.setdefault(stem_of(name), []).append(name)
        for stem, files in self.files.items():
            if stem.startswith("sub-"):
                self.by_subject[bids.subject(stem)][stem] = files


def stem_of(name: str) -> str:
    """In lower case, without the format's ending."""
    return _bare(name).lower()


def files_under(folder: Path, endings: tuple[str, ...] = ENDINGS) -> Iterator[tuple[str, Path]]:
    """Each file with its path from the folder, in the order of their names."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail) if folder.is_dir() else ():
        chunked = [name for name in folders if is_zarr(Path(parent, name))]
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in chunked)
        for name in sorted(names + chunked):
            if name.lower().endswith(endings) and not name.startswith("."):
                file = Path(parent, name)
                yield file.relative_to(folder).as_posix(), file


def _bare(name: str) -> str:
    lower = name.lower()
    if not lower.endswith(PARTNER_ENDINGS):
        return name
    return name[: len(lower.removesuffix(".gz").rpartition(".")[0].removesuffix(".ome"))]
