"""Find label files, and the truth or mask that goes with each, for `plic evaluate`."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from plic_cli.batch.inputs.companions import ENDINGS, stem_of
from plic_cli.batch.inputs.walk import is_marked
from plic_cli.errors import ImageError

TRUTH_TAGS = (".truth", "_truth", "_gt", ".labels", "_labels", "_label", "_seg", "", "_mask")
MASK_TAGS = (".mask", "_mask", ".roi", "")
"""What may follow an image's name, in order of preference, since the image may lie there too."""
TELLING_TAGS = (".truth", "_truth", "_gt", ".mask")
"""No image's own name ends in one of these."""


def find_labels(path: Path) -> dict[str, Path]:
    """The label files at a path, by the name of their image.

    Where there are plic's own, the previews and other outputs beside them are passed over.
    """
    files = dict(_images_under(path)) if path.is_dir() else {path.name: path}
    # The TIFF beside a PNG comes later and wins, as only it says where the labels lie.
    own = {
        n.rpartition(".labels.")[0]: f for n, f in files.items() if stem_of(n).endswith(".labels")
    }
    return dict(sorted((own if own or is_marked(path) else files).items()))


class Partners:
    """One file for all labels, or a folder with a file for each under the image's name."""

    def __init__(
        self, path: Path, role: str, tags: tuple[str, ...], labels: Iterable[Path]
    ) -> None:
        """The `labels` may lie in the same folder, and are nobody's partners."""
        self._path, self._role, self._tags = path, role, tags
        self._files: dict[str, list[Path]] = defaultdict(list)
        self._used: dict[str, str] = {}
        scored = {*map(Path.resolve, labels)}
        for name, file in _images_under(path):
            if file.resolve() not in scored:
                self._files[stem_of(name)].append(file)
        if self._untagged_are_images():
            self._tags = tuple(filter(None, tags))

    def of(self, name: str, prefixed: bool) -> Path:
        """`prefixed` says that the name may start with the INPUT folder's, as plic's names do."""
        if not self._path.is_dir():
            return self._path
        for spelling in _spellings(PurePosixPath(name.lower()), prefixed):
            for tag in self._tags:
                files = self._files.get(spelling + tag, [])
                exact = [file for file in files if file.name == PurePosixPath(name).name]
                if len(files) > 1 and not exact and tag not in (".labels", ".roi"):
                    raise ImageError(f"its {self._role} could be {' or '.join(map(str, files))}")
                if files:
                    self._used[spelling + tag] = tag
                    return (exact or files)[-1]
        raise ImageError(f"{self._path} has no {self._role} by this name")

    def left_over(self) -> list[Path]:
        """The files that are named like those in use, but that no labels asked for."""
        tags = tuple(set(self._used.values()))
        unused = (stem for stem in self._files if stem.endswith(tags) and stem not in self._used)
        return [self._files[stem][0] for stem in unused]

    def _untagged_are_images(self) -> bool:
        """Beside a.truth.png, or both a.png and a_seg.png, b.png is not the truth of b."""
        stems, preferred = self._files, self._tags[: self._tags.index("")]
        telling = tuple(tag for tag in preferred if tag in TELLING_TAGS)
        return any(
            stem.endswith(telling) or any(stem + tag in stems for tag in preferred)
            for stem in stems
        )


def _spellings(name: PurePosixPath, prefixed: bool) -> Iterator[str]:
    """For scans/a.tif: scans/a.tif, scans/a, a.tif and a. A DICOM series may go by its folder."""
    for parts in (name.parts, name.parts[1:]) if prefixed else (name.parts,):
        yield "/".join(parts)
        yield "/".join([*parts[:-1], *map(stem_of, parts[-1:])])
        yield "/".join(map(stem_of, parts))
        if name.name.startswith("series-"):
            yield "/".join(parts[:-1])


def _images_under(folder: Path) -> Iterator[tuple[str, Path]]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail) if folder.is_dir() else ():
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(ENDINGS) and not name.startswith("."):
                file = Path(parent, name)
                yield file.relative_to(folder).as_posix(), file
