"""How often each method finds the right K, and how well its labels agree with the truth."""

import csv
from itertools import product

import numpy as np

from plic_cli import formats, segment
from plic_cli.measure.agreement import compare
from plic_cli.pipeline import segment_image
from plic_cli.settings import Settings
from tests import scenes
from tests.benchmarks.timing import DATA, header, row

METHODS = "plic", "classic", "mmic"


def run(quick: bool) -> None:
    _simulated(range(100, 101 if quick else 103))
    if DATA:
        _real(DATA / "labelled")
    else:
        print("\nSkipped the real images: PLIC_BENCH_DATA is not set.")


def _simulated(seeds):
    header("Right K, and adjusted Rand index", *(f"`{method}`" for method in METHODS))
    for noise in scenes.NOISES:
        scores = []
        for seed, layout, k in product(seeds, scenes.LAYOUTS, (1, 2, 3, 4, 6)):
            rng = np.random.default_rng([seed, k])
            truth = 1 + layout((160, 160), k, rng)
            image = noise(truth - 1, rng)
            axis = -1 if image.ndim > 2 else None
            results = (segment(image, method=m, channel_axis=axis) for m in METHODS)
            scores.append([(r.k == k, compare(r.labels, truth).ari) for r in results])
        row(noise.__name__, *(f"{right:.0%}, {ari:.2f}" for right, ari in np.mean(scores, axis=0)))


def labelled(folder):
    """Yield each case, its image, and its truth from 1, with 0 where that is unknown."""
    for case in csv.DictReader((folder / "cases.csv").read_text().splitlines()):
        (source,) = formats.find_sources([folder / case["image"]], named_outright=True)
        mask = folder / case["mask"] if case["mask"] else None
        (image,) = formats.open_scan(source, formats.ReadOptions(), mask=mask).images
        truth = formats.read_labels(folder / case["truth"]).astype(int)
        truth += case["zero_is_unlabelled"] != "true"
        yield case, image, truth


def _real(folder):
    header("Image", "True K", "Chosen", "K chosen", "K given", "Best peer, K given")
    scores = []
    for case, image, truth in labelled(folder):
        free, told = (segment_image(image, Settings(k=k)) for k in (None, int(case["k"])))
        known = (truth > 0) & (free.labels > 0)
        scores.append([compare(r.labels[known], truth[known]).ari for r in (free, told)])
        scores[-1].append(float(case["peer_ari"]))
        row(case["image"].split(".")[0], case["k"], free.k, *(f"{s:.2f}" for s in scores[-1]))
    row("Mean", "", "", *(f"{s:.3f}" for s in np.mean(scores, axis=0)))
