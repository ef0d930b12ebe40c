"""Marks beside a random forest, and fractions beside the posteriors of Atropos, on one core.

antspyx needs an old numpy, so PLIC_BENCH_ANTS may name the Python of another environment.
"""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier

from plic_cli import segment
from plic_cli.measure.agreement import compare
from tests import scenes
from tests.benchmarks.accuracy import labelled
from tests.benchmarks.timing import DATA, header, one_core, row, timed

ATROPOS = """
import sys, time, ants, numpy as np
image = np.load(sys.argv[1]).astype("f4")
scan, mask = ants.from_numpy(image), ants.from_numpy(np.ones_like(image))
start = time.perf_counter()
found = ants.atropos(a=scan, x=mask, i="kmeans[3]", m=f"[0.2,{'x'.join('1' * image.ndim)}]")
print(time.perf_counter() - start)
np.save(sys.argv[1], [each.numpy() for each in found["probabilityimages"]])
"""


def run(quick: bool) -> None:
    with one_core():
        _marks(_real() if DATA and not quick else _simulated())
        _fractions(quick)


def touches(truth, rng, count=6, radius=3):
    """What a square brush leaves of each class, where it is set down at random within that."""
    marks = np.zeros_like(truth)
    for label in np.unique(truth[truth > 0]):
        inside = truth == label
        core = ndimage.binary_erosion(inside)
        centres = np.zeros_like(inside)
        centres.flat[rng.choice(np.flatnonzero(core if core.any() else inside), count)] = True
        brush = np.ones(truth.ndim, int)
        brush[np.argsort(truth.shape)[-2:]] = 2 * radius + 1
        marks[ndimage.maximum_filter(centres, brush) & inside] = label
    return marks


def forest(values, valid, marks):
    """Fifty trees on scikit-image's filters of at most four principal components."""
    pixels = values[valid].astype("f4")
    planes = np.zeros((min(4, pixels.shape[1]), *valid.shape), "f4")
    planes[:] = np.moveaxis(values @ PCA(len(planes)).fit(pixels).components_.T, -1, 0)
    filtered = [multiscale_basic_features(np.nan_to_num(each), sigma_max=4) for each in planes]
    rows, known = np.concatenate(filtered, -1)[valid], marks[valid]
    trees = RandomForestClassifier(50, random_state=0).fit(rows[known > 0], known[known > 0])
    labels = np.zeros_like(marks)
    labels[valid] = trees.predict(rows)
    return labels


def _real():
    for _, image, truth in labelled(DATA / "labelled"):
        valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        (box,) = ndimage.find_objects(valid.view("u1"))
        yield image.values[box], valid[box], image.spacing, (truth * valid)[box]


def _simulated():
    rng = np.random.default_rng(0)
    for noise in scenes.NOISES:
        truth = 1 + scenes.LAYOUTS[0]((256, 256), 3, rng)
        yield np.atleast_3d(noise(truth - 1, rng)), truth > 0, None, truth


def _marks(cases):
    rng, groups = np.random.default_rng(7), defaultdict(list)
    for values, valid, spacing, truth in cases:
        marks = touches(truth, rng)
        options = {"mask": valid, "channel_axis": -1, "spacing": spacing, "marks": marks}
        ours = timed(lambda: segment(values, **options).labels, 2)  # noqa: B023
        theirs = timed(lambda: forest(values, valid, marks), 1)  # noqa: B023
        scored = (truth > 0) & (marks == 0)
        figures = [compare(labels[scored], truth[scored]).ari for _, labels in (ours, theirs)]
        for group in (f"{truth.ndim}-D", "All"):
            groups[group].append([*figures, ours[0], theirs[0]])
    header("Images", "Count", "plic, ARI", "Forest, ARI", "plic, s", "Forest, s", "Times as fast")
    for group, rows in sorted(groups.items()):
        scores, (ours, theirs) = np.mean(rows, axis=0)[:2], np.sum(rows, axis=0)[2:]
        times = f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"
        row(group, len(rows), *(f"{each:.3f}" for each in scores), *times)


def _fractions(quick):
    header("Scene", "Noise", "Method", "Wrong in mixed pixels", "In pure ones", "Sizes off", "s")
    rng = np.random.default_rng(0)
    for shape in [(96, 96)] if quick else [(256, 256), (48, 48, 48)]:
        fine = rng.normal(size=(3, *(4 * side for side in shape)))
        fine = ndimage.gaussian_filter(fine, [0] + [12] * len(shape)).argmax(axis=0)
        cells = fine.reshape([n for side in shape for n in (side, 4)])
        truth = np.array([(cells == c).mean(tuple(range(1, cells.ndim, 2))) for c in range(3)])
        for noise in (15, 60):
            image = rng.normal(np.tensordot([200, 500, 900], truth, 1), noise)
            ours = timed(lambda: segment(image, k=3, fractions=True).fractions)  # noqa: B023
            for name, (seconds, found) in {"plic": ours, "Atropos": _atropos(image)}.items():
                wrong, mixed = np.abs(found - truth).sum(axis=0) / 2, truth.max(axis=0) < 1
                off = np.abs(found.reshape(3, -1).sum(1) / truth.reshape(3, -1).sum(1) - 1).max()
                shares = (
                    f"{each:.1%}" for each in (wrong[mixed].mean(), wrong[~mixed].mean(), off)
                )
                row("x".join(map(str, shape)), noise, name, *shares, f"{seconds:.2f}")


def _atropos(image):
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "image.npy"), image)
        command = [os.environ.get("PLIC_BENCH_ANTS", sys.executable), "-c", ATROPOS, path]
        alone = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1", "TMPDIR": folder}
        return float(subprocess.check_output(command, env=alone).split()[-1]), np.load(path)
