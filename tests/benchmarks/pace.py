"""The default beside the quick recipes, on real and on large images, on one core."""

import shutil
import tempfile
from contextlib import chdir
from functools import partial
from itertools import product

import nibabel
import numpy as np
import skimage.data
import tifffile
from maxflow.fastmin import aexpansion_grid
from PIL import Image
from skimage.filters import gaussian, threshold_multiotsu

from plic_cli import segment
from plic_cli.measure.agreement import compare
from tests import scenes
from tests.benchmarks.accuracy import labelled
from tests.benchmarks.timing import DATA, header, one_core, plic, row, timed


def run(quick: bool) -> None:
    with one_core():
        _large(quick)
        if DATA:
            _real(quick)
            _with_a_model(2 if quick else 50)


def _large(quick):
    header("K chosen", "ns a pixel", "Times as fast as the recipe", "Wrong", "Recipe's wrong")
    rng = np.random.default_rng(5)
    for part, repeats in (((500, 500), (12, 12)), ((64, 128, 128), (2, 4, 4))):
        truth = np.tile(
            1 + scenes.clouds(part, 4, rng, 6).astype(np.uint8), 1 if quick else repeats
        )
        image = np.rint(500 + 10 * scenes.normal(truth, rng, 2)).astype(np.uint16)
        ours, result = timed(partial(segment, image))
        theirs, labels = timed(partial(_blur_and_threshold, image))
        wrong = (f"{compare(each, truth).pixel_error:.1%}" for each in (result.labels, labels))
        name = "Simulated, " + " x ".join(map(str, image.shape))
        row(name, f"{ours / image.size * 1e9:.0f}", f"{theirs / ours:.2f}", *wrong)
    retina, gravel = skimage.data.retina()[..., 1].copy(), skimage.data.gravel()
    real = {"Retina": retina}
    if not quick:
        real |= {
            "Retina, tiled": np.tile(retina, (4, 4)),
            "Gravel, tiled": np.tile(gravel, (11, 11)),
        }
    if DATA:
        chest = nibabel.load(DATA / "studies" / "chest" / "LUNG1-001.nii.gz")
        real["Chest CT"] = np.ascontiguousarray(np.asanyarray(chest.dataobj).T)
    for kind, image in real.items():
        ours, theirs = (timed(partial(way, image))[0] for way in (segment, _blur_and_threshold))
        name = f"{kind}, " + " x ".join(map(str, image.shape))
        row(name, f"{ours / image.size * 1e9:.0f}", f"{theirs / ours:.2f}", "", "")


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


def _with_a_model(copies):
    """Both sides read the same files and write the same labels."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        slices = sorted((DATA / "lung_ct" / "scans").iterdir())
        for copy in range(copies):
            shutil.copytree(slices[0].parent, f"scans/{copy}")
        plic("fit", "scans/0", "-o", "model.json")
        flags = "--model", "model.json", "--force", "--no-preview"
        ours, few = (
            timed(partial(plic, "segment", each, *flags))[0] for each in ("scans", "scans/0")
        )
        labels = [np.asarray(Image.open(f"plic-out/scans/0/{p.name}.labels.png")) for p in slices]

        def only_copy():
            for copy, (path, own) in product(range(copies), zip(slices, labels, strict=True)):
                tifffile.imread(f"scans/{copy}/{path.name}")
                Image.fromarray(own).save(f"scans/{copy}/{path.stem}.png")

        theirs = timed(only_copy)[0]
    header(f"`--model` on {copies * len(slices)} real CT slices", "Time over reading and writing")
    row("The whole command", f"{ours / theirs:.1f}")
    row("Each further slice", f"{(ours - few) / (theirs * (1 - 1 / copies)):.1f}")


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
