"""How often each method finds the right K, and how well its labels agree with the truth."""

import csv
import re
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np

from plic_cli import segment
from plic_cli.formats.files.sources import find_sources
from plic_cli.formats.opening import open_scan, read_labels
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
        (source,) = find_sources([folder / case["image"]], named_outright=True)
        mask = folder / case["mask"] if case["mask"] else None
        (image,) = open_scan(source, mask=mask).images
        truth = read_labels(folder / case["truth"]).astype(int)
        truth += case["zero_is_unlabelled"] != "true"
        yield case, image, truth


def _real(folder):
    header("Collection", "Images", "K chosen", "K given", "Blur and k-means", "Best peer", "Steady")
    collections = defaultdict(list)
    for case, image, truth in labelled(folder):
        free, told = (segment_image(image, Settings(k=k)) for k in (None, int(case["k"])))
        known = (truth > 0) & (free.labels > 0)
        scores = [compare(r.labels[known], truth[known]).ari for r in (free, told)]
        scores += [float(case["kmeans_ari"]), float(case["peer_ari"]), *_steadiness(image, free)]
        collections[re.match("[A-Za-z]+", case["image"])[0]].append(scores)
    everything = [scores for each in collections.values() for scores in each]
    for name, scores in [*collections.items(), ("All", everything)]:
        *indices, same, agreement = np.mean(scores, axis=0)
        row(name, len(scores), *(f"{s:.2f}" for s in indices), f"{same:.0%}, {agreement:.2f}")


def _steadiness(image, original):
    """Return the share of moved copies that keep their K, and their mean agreement."""
    found = []
    for move in (np.flipud, np.rot90, lambda array: array[1:, 1:]):
        values, valid = (a if a is None else move(a).copy() for a in (image.values, image.valid))
        spacing = image.spacing
        if spacing and move is np.rot90:
            spacing = (spacing[1], spacing[0], *spacing[2:])
        copy = segment_image(
            replace(image, values=values, valid=valid, spacing=spacing), Settings()
        )
        before = move(original.labels)
        found.append(
            (copy.k == original.k, compare(copy.labels[before > 0], before[before > 0]).ari)
        )
    return np.mean(found, axis=0)
