"""Score the label files at a path, each against its truth."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from plic_cli.batch.inputs.pairing import Partners, files_under, stem_of
from plic_cli.batch.inputs.walk import is_marked
from plic_cli.batch.store.kinds import ASIDE_FOLDER
from plic_cli.batch.store.tables import cell
from plic_cli.errors import ImageError, UsageError
from plic_cli.formats.drawings import find_drawing
from plic_cli.formats.files.signatures import is_zarr
from plic_cli.formats.files.sources import source_at
from plic_cli.formats.opening import open_scan, read_labels
from plic_cli.measure.agreement import Agreement, compare

COLUMNS = ("pixels", "k", "true_k", "pair_error", "ari", "pixel_error")
FRAME = re.compile(r".*/[stz]\d{2,}(\.[\w.]+)?")
"""The name of one position, time point or slice of a source."""


class Evaluation:
    def __init__(self, labels: Path, truth: Path, mask: Path | None, ignore: Sequence[int]) -> None:
        self.files = _label_files(labels)
        if not self.files:
            raise UsageError(f"{labels} holds no label files")
        self.truths = Partners(truth, "truth", self.files.values())
        self._masks = mask and Partners(mask, "mask", self.files.values())
        self._ignore = ignore
        tops = {name.partition("/")[0] for name in self.files}
        self._prefixed = is_marked(labels) or len(tops) == 1

    def score(self, name: str) -> Agreement | None:
        """Compare one label file with its truth, which is aligned to it as a mask would be.

        Returns None for a slice or time point with nothing to score, as at a volume's ends.
        """
        file = self.files[name]
        short = name.split("/", 1)[-1] if self._prefixed else name
        names = name, short, name.rpartition("/")[2].startswith("series-")
        true_file, mask = self.truths.of(*names), self._masks.of(*names) if self._masks else None
        labels, truth = read_labels(file), read_labels(true_file, like=file)
        frames = open_scan(source_at(file), mask=mask).frames
        stored = () if find_drawing(true_file) else open_scan(source_at(true_file)).frames
        if any(frame.raster.lossy for frame in (*frames, *stored)):
            raise ImageError("lossy compression has altered the labels or the truth; use PNG")
        where = ~np.isin(truth, self._ignore)
        if mask and truth.shape == labels.shape:
            where &= np.reshape([frame.mask(None) for frame in frames if frame.mask], labels.shape)
        return None if FRAME.fullmatch(name) and not where.any() else compare(labels, truth, where)


def _label_files(path: Path) -> dict[str, Path]:
    """The label files by their images' names. If any is plic's, all other files are passed over."""
    files = dict(files_under(path)) if path.is_dir() and not is_zarr(path) else {path.name: path}
    # The TIFF beside a PNG comes later and wins, as only it says where the labels lie.
    own = {
        n.rpartition(".labels.")[0]: f for n, f in files.items() if stem_of(n).endswith(".labels")
    }
    if is_marked(path):
        return {n: own[n] for n in sorted(own) if not n.startswith(f"{ASIDE_FOLDER}/")}
    return dict(sorted((own or files).items()))


def check_replaceable(path: Path) -> None:
    """Raise UsageError if there is a file that holds anything but earlier scores."""
    if not path.exists():
        return
    with path.open(encoding="utf-8", errors="replace") as file:
        header = file.readline(1 << 20)
    if header and not re.fullmatch(rf"image,{','.join(COLUMNS)},mean_dice(,dice_-?\d+)*\n", header):
        raise UsageError(f"{path} holds something other than plic's scores; choose another --csv")


def as_csv(scores: Mapping[str, Agreement]) -> str:
    """A row for each image, with a column of Dice coefficients for each true class."""
    classes = sorted({value for found in scores.values() for value in found.dice})
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["image", *COLUMNS, "mean_dice", *(f"dice_{value}" for value in classes)])
    for name, found in scores.items():
        figures = [getattr(found, column) for column in COLUMNS]
        dice = [fmean(found.dice.values()), *map(found.dice.get, classes)]
        writer.writerow([cell(name, "image"), *figures, *dice])
    return text.getvalue()
