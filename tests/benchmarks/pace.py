"""The default beside the quick recipes, on real and on large images, on one core."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from maxflow.fastmin import aexpansion_grid
from PIL import Image
from skimage.filters import gaussian, threshold_multiotsu

from plic_cli import segment
from plic_cli.cli import main
from plic_cli.measure.agreement import compare
from tests import scenes
from tests.benchmarks.accuracy import labelled
from tests.benchmarks.timing import DATA, header, one_core, row, timed


def run(quick: bool) -> None:
    with one_core():
        _large(quick)
        if DATA:
            _real(quick)
            _with_a_model()


def _large(quick):
    header("Simulated, K chosen", "ns a pixel", "Times as fast", "Wrong", "Recipe's wrong")
    rng = np.random.default_rng(5)
    for part, repeats in (((500, 500), (12, 12)), ((64, 128, 128), (2, 4, 4))):
        truth = np.tile(
            1 + scenes.clouds(part, 4, rng, 6).astype(np.uint8), 1 if quick else repeats
        )
        image = np.rint(500 + 10 * scenes.normal(truth, rng, 2)).astype(np.uint16)
        ours, result = timed(partial(segment, image))
        theirs, labels = timed(partial(_blur_and_threshold, image))
        wrong = (f"{compare(each, truth).pixel_error:.1%}" for each in (result.labels, labels))
        name = " x ".join(map(str, image.shape))
        row(name, f"{ours / image.size * 1e9:.0f}", f"{theirs / ours:.2f}", *wrong)


def _real(quick):
    ratios = {}
    for case, image, _ in list(labelled(DATA / "labelled"))[:: 8 if quick else 1]:
        if image.valid is None and np.prod(image.shape) >= 50_000:
            ours = timed(partial(segment, image.values, channel_axis=-1))[0]
            theirs = timed(partial(_graph_cuts, image.values, int(case["k"])), 1)[0]
            ratios[case["image"]] = theirs / ours
    worst = min(ratios, key=ratios.get)
    header("Real images, K chosen", "Times as fast as graph cuts' one K")
    row(f"Geometric mean of {len(ratios)}", f"{np.exp(np.log([*ratios.values()]).mean()):.1f}")
    row(f"The worst, {worst}", f"{ratios[worst]:.1f}")


def _with_a_model():
    def plic(*args):
        try:
            main([*map(str, args)])
        except SystemExit as end:
            if end.code:
                raise

    def only_copy(folder):
        for path in folder.iterdir():
            Image.fromarray((tifffile.imread(path) > 0).astype(np.uint8)).save(io.BytesIO(), "PNG")

    scans = DATA / "lung_ct" / "scans"
    with tempfile.TemporaryDirectory() as scratch:
        model, flags = Path(scratch, "model.json"), ("-j", 1, "-q", "--force", "--no-preview")
        plic("fit", scans, "-o", model, "-j", 1, "-q")
        ours = timed(
            partial(plic, "segment", scans, "-o", f"{scratch}/out", "--model", model, *flags)
        )
    header("`--model` on real CT slices", "Time over reading them and writing PNGs")
    row("Without start-up", f"{ours[0] / timed(partial(only_copy, scans))[0]:.1f}")


def _blur_and_threshold(image):
    blurred = gaussian(image.astype(np.float32), preserve_range=True)
    return 1 + np.digitize(blurred, threshold_multiotsu(blurred, 4, nbins=128))


def _graph_cuts(values, k):
    """Alpha-expansion and refitting in turn, from equal shares of the brightness."""
    pixels = values.astype(float)
    ranks = pixels.sum(axis=-1)
    labels = np.searchsorted(np.quantile(ranks, np.linspace(0, 1, k + 1)[1:-1]), ranks).astype("i1")
    for _ in range(3):
        means = [pixels[labels == c].sum(axis=0) / max(np.sum(labels == c), 1) for c in range(k)]
        misfit = np.square(pixels[..., None, :] - np.array(means)).sum(axis=-1)
        misfit /= 2 * misfit.min(axis=-1).mean()
        labels = aexpansion_grid(misfit, 1.7 - 1.7 * np.eye(k), max_cycles=1, labels=labels)
    return labels
