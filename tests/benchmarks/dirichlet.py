"""The Dirichlet-process methods: the samplers' speed, brain slices and texture mosaics."""

from functools import partial

import nibabel
import numpy as np
from PIL import Image as Picture
from scipy.spatial import KDTree
from sklearn.cluster import KMeans, MeanShift

import plic_cli
from plic_cli.engine.dirichlet.centres import group_histograms
from plic_cli.engine.dirichlet.ddcrp import sample_shared_tables, sample_tables
from plic_cli.engine.dirichlet.dp_mixture import sample_mixture
from plic_cli.engine.scaling import Scaling
from plic_cli.measure.agreement import compare
from plic_cli.methods.dirichlet.features import Features
from plic_cli.methods.dirichlet.parameters import Parameters
from plic_cli.types import Image
from tests.benchmarks.timing import DATA, header, row, timed
from tests.mosaics import DRAWN, PHOTOGRAPHED, mosaic

SWEEPS = 30
MOSAIC_SEED = 100
"""The texture constants were chosen on mosaics from other seeds."""


def run(quick: bool) -> None:
    speed(quick)
    if DATA:
        brains(DATA, quick)
    else:
        print("\nSkipped the IBSR slices and Outex mosaics: PLIC_BENCH_DATA is not set.")
    textures(DATA, quick)


def speed(quick):
    rng, times = np.random.default_rng(0), {}
    sides = (64, 128) if quick else (128, 256, 512, 1024)
    for side in sides:
        for name, sampler in samplers(cells(side, rng), rng).items():
            times.setdefault(name, []).append(timed(sampler)[0] / SWEEPS / (side // 2) ** 2)
    sizes = [f"{(side // 2) ** 2:,} sites" for side in sides]
    header("ns per site and sweep", *sizes, "Largest over smallest")
    for name, each in times.items():
        row(name, *(f"{1e9 * t:.0f}" for t in each), f"{each[-1] / each[0]:.2f}")

    picture = cells(sides[-1], rng)
    whole = {
        method: timed(partial(plic_cli.segment, picture, method=method))[0]
        for method in ("plic", "dp-mrf", "ddcrp", "rddcrp")
    }
    header(f"Whole method, {sides[-1]} x {sides[-1]}", "Seconds", "Over the default method")
    for method, seconds in whole.items():
        row(method, f"{seconds:.3f}", f"{seconds / whole['plic']:.1f}")


def cells(side, rng):
    """Six classes in 24 cells, three noise deviations apart."""
    places = np.moveaxis(np.indices((side, side)), 0, -1)
    truth = KDTree(rng.uniform(0, side, (24, 2))).query(places)[1] % 6
    return 3 * truth + rng.normal(size=truth.shape)


def samplers(picture, rng):
    image = Image(picture[..., None])
    features = Features.of(image, Scaling.of(image), Parameters(), rng)
    data, graph = features.data, features.sites.links()
    start = group_histograms(data.counts, 8, rng)
    mixture = {"alpha": 1e-3, "coupling": 0.5, "sweeps": SWEEPS, "keep": 10, "most": 8}
    links = {"alpha": 1e-8, "sweeps": SWEEPS}
    return {
        "dp-mrf, K up to 8": partial(sample_mixture, data, graph, start, rng, **mixture),
        "ddcrp": partial(sample_tables, data, graph, rng, log_rho=-5, **links),
        "rddcrp": partial(sample_shared_tables, data, graph, start, rng, gamma=1e-3, **links),
    }


def brains(folder, quick):
    slices = []
    for name in ("IBSR_01", "IBSR_07"):
        scan, truth = (
            np.squeeze(nibabel.load(folder / f"labelled/{name}{kind}.nii.gz").get_fdata())
            for kind in ("", ".truth")
        )
        extent = np.flatnonzero(truth.any((0, 2)))
        for share in (0.5,) if quick else (0.2, 0.4, 0.6, 0.8):
            at = extent[int(share * len(extent))]
            slices.append((scan[:, at], truth[:, at]))

    def report(title, methods):
        header(title, "K", "Pair error", "In the brain", "ARI in the brain", "Label changes")
        for name, method in methods.items():
            scores = [brain_scores(method(scan), truth) for scan, truth in slices]
            k, whole, inside, ari, changes = np.mean(scores, 0)
            row(name, f"{k:.1f}", f"{whole:.1%}", f"{inside:.1%}", f"{ari:.2f}", f"{changes:.2f}")

    published = partial(ours, method="dp-mrf", preset="published")
    alphas, couplings = (1e-11, 1e-7, 1e-4, 1), (0, 1, 2, 5)
    report("Published, alpha", {f"{a:g}": partial(published, alpha=a) for a in alphas})
    report("Published, lambda", {c: partial(published, lambda_=c) for c in couplings})
    methods = {}
    for method in ("dp", "dp-mrf", "rddcrp"):
        methods[f"`{method} --no-finish`"] = partial(ours, method=method, finish=False)
        methods[f"`{method}`"] = partial(ours, method=method)
    methods["`plic`"] = ours
    for k in (4, 5):
        methods[f"k-means, K = {k}"] = partial(by_grey, KMeans(k, n_init=3, random_state=0))
    for width in (0.2, 0.1):
        shift = MeanShift(bandwidth=width, bin_seeding=True)
        methods[f"Mean shift, bandwidth {width}"] = partial(by_grey, shift)
    report("Method", methods)
    changes = np.mean([brain_scores(truth, truth)[-1] for _, truth in slices])
    print(f"\nThe truth's labels change at {changes:.2f} of the steps between sites in the brain.")


def ours(picture, **settings):
    return plic_cli.segment(picture, **settings).labels


def by_grey(clusterer, scan):
    return clusterer.fit_predict(scan.reshape(-1, 1) / scan.max()).reshape(scan.shape)


def brain_scores(labels, truth):
    whole, inside = compare(labels, truth), compare(labels, truth, truth > 0)
    sites, brain = labels[::2, ::2], truth[::2, ::2] > 0
    changes = [(a[1:] != a[:-1])[b[1:] & b[:-1]] for a, b in ((sites, brain), (sites.T, brain.T))]
    return whole.k, whole.pair_error, inside.pair_error, inside.ari, np.concatenate(changes).mean()


def textures(folder, quick):
    rng, count = np.random.default_rng(MOSAIC_SEED), 1 if quick else 9
    names = PHOTOGRAPHED + DRAWN
    sets = {
        "One texture": [mosaic([name], 256, rng) for name in names[:count]],
        "Two to six": [mosaic(rng.permutation(names)[: 2 + n % 5], 320, rng) for n in range(count)],
        "Brick, grass, gravel": [mosaic(PHOTOGRAPHED, 320, rng) for _ in range(count)],
    }
    if folder:
        truths = sorted((folder / "texture").glob("*.truth.png"))[:count]
        pairs = [(truth.with_name(truth.name.replace(".truth", "")), truth) for truth in truths]
        sets["Outex, five"] = [[np.asarray(Picture.open(path)) for path in pair] for pair in pairs]
    header("Right K, and ARI", *sets)
    for name, settings in {
        "`dp-mrf`, texture": {"method": "dp-mrf", "features": "texture"},
        "The same, `--no-finish`": {"method": "dp-mrf", "features": "texture", "finish": False},
        "`rddcrp`, texture": {"method": "rddcrp", "features": "texture"},
        "`dp-mrf`, intensity": {"method": "dp-mrf"},
    }.items():
        found = [[compare(ours(x, **settings), truth) for x, truth in s] for s in sets.values()]
        row(name, *map(tally, found))


def tally(found):
    right = sum(each.k == each.true_k for each in found)
    return f"{right}/{len(found)}, {np.mean([each.ari for each in found]):.2f}"
