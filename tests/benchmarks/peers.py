"""plic beside other tools, on one core: how many times as fast, and how many pixels are wrong."""

import os
from functools import partial

import nibabel
import numpy as np
import tifffile
from maxflow.fastmin import aexpansion_grid
from sklearn.mixture import GaussianMixture

from plic_cli import segment
from plic_cli.measure.agreement import compare
from tests import scenes
from tests.benchmarks.timing import DATA, header, one_core, row, timed

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"


def run(quick: bool) -> None:
    rng = np.random.default_rng(11)
    side = 256 if quick else 1024
    segment(rng.normal(size=(64, 64)), method="classic")
    header("Image", "plic", "Peer", "plic, s", "Peer, s", "Times as fast", "Wrong", "Peer's wrong")
    with one_core():
        truth = 1 + scenes.clouds((side, side), 4, rng, 6)
        image = np.rint(500 + 10 * scenes.normal(truth, rng, 2)).astype(np.uint16)
        ours = {"K given": {"k": 4}, "K chosen": {}, "classic, K chosen": {"method": "classic"}}
        _race(f"Grey {side}²", image, truth, ours, {"graph cuts": partial(graph_cuts, k=4)})

        for name, image, mask, truth in _volumes(quick, rng):
            peers = {"nipy": partial(nipy, mask=mask), "Atropos": partial(atropos, mask=mask)}
            _race(name, image, truth, {"K given": {"k": 3, "mask": mask}}, peers)

        for name, image, truth in _spectra(side // 2, rng):
            ours = {"K chosen": {"channel_axis": -1}}
            _race(name, image, truth, ours, {"mixture with BIC": mixture_by_bic})


def _race(name, image, truth, ours, peers):
    def wrong(labels):
        return f"{compare(labels[truth > 0], truth[truth > 0]).pixel_error:.1%}"

    times = {how: timed(partial(segment, image, **options)) for how, options in ours.items()}
    for peer, label in peers.items():
        theirs, labels = timed(partial(label, image), 2)
        for how, (seconds, result) in times.items():
            speeds = f"{seconds:.2f}", f"{theirs:.1f}", f"{theirs / seconds:.1f}"
            row(name, how, peer, *speeds, wrong(result.labels), wrong(labels))


def _volumes(quick, rng):
    truth = 1 + scenes.clouds((48,) * 3 if quick else (128,) * 3, 3, rng, 3)
    image = 100 + 10 * scenes.normal(truth, rng).astype(np.float32)
    yield f"Volume {len(truth)}³", image, truth > 0, truth
    for name in () if quick or not DATA else ("brainweb", "IBSR_01"):
        files = (DATA / "labelled" / f"{name}{part}.nii.gz" for part in ("", ".mask", ".truth"))
        image, mask, truth = (
            np.ascontiguousarray(nibabel.load(f).dataobj).squeeze() for f in files
        )
        yield name, image, mask > 0, truth * (mask > 0)


def _spectra(side, rng):
    truth = scenes.clouds((side, side), 5, rng, 8)
    for count in (3, 12):
        yield f"{count} bands {side}²", scenes.bands(truth, rng, count), 1 + truth
    for name in ("sentinel2_amazon", "jasper") if DATA else ():
        from PIL import Image

        truth = np.asarray(Image.open(DATA / "labelled" / f"{name}.truth.png"))
        yield f"{name}, 12 bands", tifffile.imread(DATA / "labelled" / f"{name}.tif"), truth


def graph_cuts(image, k):
    """Alpha-expansion and refitting in turn, at the smoothing that suits these scenes best."""
    values = image.astype(float)
    means = np.percentile(values, np.linspace(0, 100, 2 * k + 1)[1::2])
    labels = np.abs(values[..., None] - means).argmin(axis=-1).astype(np.int8)
    for _ in range(3):
        means = np.array([values[labels == c].mean() for c in range(k)])
        misfit = np.square(values[..., None] - means) / (2 * np.var(values - means[labels]))
        labels = aexpansion_grid(misfit, 1.7 - 1.7 * np.eye(k), max_cycles=1, labels=labels)
    return 1 + labels


def nipy(image, mask):
    from nipy.algorithms.segmentation import BrainT1Segmentation

    return BrainT1Segmentation(image.astype(float), mask=mask, model="3k").label


def atropos(image, mask):
    import ants

    scan, region = (ants.from_numpy(a.astype(np.float32)) for a in (image, mask))
    result = ants.atropos(a=scan, x=region, i="kmeans[3]", m="[0.2,1x1x1]")
    return result["segmentation"].numpy().astype(int)


def mixture_by_bic(image):
    pixels = image.reshape(-1, image.shape[-1]).astype(float)
    fits = [GaussianMixture(k, random_state=0).fit(pixels) for k in range(1, 9)]
    return 1 + min(fits, key=lambda fit: fit.bic(pixels)).predict(pixels).reshape(image.shape[:-1])
