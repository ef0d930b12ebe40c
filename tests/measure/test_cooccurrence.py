from itertools import product

import numpy as np
import pytest
from skimage.feature import graycomatrix

from plic_cli.measure import cooccurrence as module
from plic_cli.measure.cooccurrence import FEATURES, cooccurrence, haralick
from plic_cli.measure.neighbours import directions

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("offset", [*directions(2), (0, 3), (2, -2)])
def test_matrices_match_scikit_image(offset, monkeypatch):
    monkeypatch.setattr(module, "BLOCK", 100)
    levels = RNG.integers(0, 6, (23, 31), dtype=np.uint8)
    theirs = graycomatrix(levels, [np.hypot(*offset)], [np.arctan2(*offset)], 6, symmetric=True)
    assert np.array_equal(cooccurrence(levels, 5, offset), theirs[1:, 1:, 0, 0])


def test_a_volume_s_directions_count_each_pair_of_neighbours_once_each_way():
    levels = RNG.integers(0, 4, (3, 4, 5), dtype=np.uint8)
    expected = np.zeros((4, 4), int)
    for a, b in product(np.ndindex(levels.shape), repeat=2):
        expected[levels[a], levels[b]] += np.abs(np.subtract(a, b)).max() == 1
    assert len(directions(3)) == 13
    assert np.array_equal(sum(cooccurrence(levels, 3, d) for d in directions(3)), expected[1:, 1:])


def test_an_offset_beyond_the_image_finds_no_pairs():
    assert not cooccurrence(np.ones((4, 4), np.uint8), 1, (9, -9)).any()


def test_features_match_their_definitions():
    counts = RNG.integers(1, 30, (5, 5)) + 60 * np.eye(5, dtype=int)
    counts += counts.T
    p = counts / counts.sum()
    i, j = np.indices(p.shape) + 1
    px = p.sum(axis=1)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    sums = np.array([p[i + j == n].sum() for n in range(2, 11)])
    gaps = np.array([p[abs(i - j) == n].sum() for n in range(5)])
    independent = np.outer(px, px)

    def entropy(weights, of=None):
        return -(weights * np.log(weights if of is None else of)).sum()

    q = np.einsum("ik,jk,i,k->ij", p, p, 1 / px, 1 / px)
    expected = {
        "asm": (p**2).sum(),
        "energy": np.sqrt((p**2).sum()),
        "contrast": ((i - j) ** 2 * p).sum(),
        "dissimilarity": (abs(i - j) * p).sum(),
        "homogeneity": (p / (1 + (i - j) ** 2)).sum(),
        "correlation": ((i * j * p).sum() - mean**2) / variance,
        "mean": mean,
        "variance": variance,
        "entropy": entropy(p),
        "sum_average": ((i + j) * p).sum(),
        "sum_variance": ((i + j - 2 * mean) ** 2 * p).sum(),
        "sum_entropy": entropy(sums),
        "difference_variance": ((i - j) ** 2 * p).sum() - (abs(i - j) * p).sum() ** 2,
        "difference_entropy": entropy(gaps),
        "imc1": (entropy(p) - entropy(p, independent)) / entropy(px),
        "imc2": np.sqrt(1 - np.exp(-2 * (entropy(independent) - entropy(p)))),
        "max_correlation": np.sqrt(np.sort(np.linalg.eigvals(q).real)[-2]),
    }
    assert tuple(haralick(counts)) == FEATURES
    assert haralick(counts) == pytest.approx(expected)


def test_one_level_has_finite_features():
    features = haralick(np.diag([0, 8, 0]))
    assert np.isfinite(list(features.values())).all()
    assert (features["mean"], features["contrast"], features["asm"]) == (2, 0, 1)
