"""Co-occurrence matrices and the features of "Textural Features for Image Classification"."""

from itertools import product

import numpy as np
from scipy.special import entr
from skimage.feature import graycoprops

from plic_cli.types import Array

_FROM_SKIMAGE = {
    "asm": "ASM",
    "energy": "energy",
    "contrast": "contrast",
    "dissimilarity": "dissimilarity",
    "homogeneity": "homogeneity",
    "correlation": "correlation",
    "mean": "mean",
    "variance": "variance",
    "entropy": "entropy",
}
FEATURES = (
    *_FROM_SKIMAGE,
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
    "max_correlation",
)

BLOCK = 2**20
"""Pairs are counted this many at a time, as counting takes eight bytes for each."""


def directions(ndim: int) -> list[tuple[int, ...]]:
    """One of each pair of opposite steps to a touching pixel: 4 in 2-D, 13 in 3-D."""
    return [step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim]


def cooccurrence(levels: Array, k: int, offset: tuple[int, ...]) -> Array:
    """The symmetric k x k counts of levels that lie `offset` apart. Pairs with a 0 are left out."""
    first, second = (
        levels[
            tuple(
                slice(sign * step, None) if sign * step >= 0 else slice(sign * step)
                for step in offset
            )
        ]
        for sign in (1, -1)
    )
    counts = np.zeros((k + 1) ** 2, np.int64)
    rows = max(1, BLOCK * len(first) // max(1, first.size))
    for start in range(0, len(first), rows):
        pairs = first[start : start + rows].astype(np.intp) * (k + 1) + second[start : start + rows]
        counts += np.bincount(pairs.reshape(-1), minlength=len(counts))
    matrix = counts.reshape(k + 1, k + 1)[1:, 1:]
    return matrix + matrix.T


def haralick(counts: Array) -> dict[str, float]:
    """The features of a symmetric matrix that is not all 0. Levels run from 1; logs are natural."""
    p = counts / counts.sum()
    features = {
        name: float(graycoprops(p[..., None, None], theirs)[0, 0])  # type: ignore[no-untyped-call]
        for name, theirs in _FROM_SKIMAGE.items()
    }
    features["mean"] += 1  # scikit-image numbers the levels from 0
    i, j = np.indices(p.shape) + 1
    sums, differences = (np.bincount(each.flat, p.flat) for each in (i + j, abs(i - j)))
    margin = p.sum(axis=0)
    margin_entropy = float(entr(margin).sum())
    # Haralick's HXY1 and HXY2 both equal twice the margin's entropy, which leaves this.
    information = max(0.0, 2 * margin_entropy - features["entropy"])
    return features | {
        "sum_average": 2 * features["mean"],
        "sum_variance": _variance(sums),
        "sum_entropy": float(entr(sums).sum()),
        "difference_variance": _variance(differences),
        "difference_entropy": float(entr(differences).sum()),
        "imc1": -information / margin_entropy if information else 0.0,
        "imc2": float(np.sqrt(1 - np.exp(-2 * information))),
        "max_correlation": _maximal_correlation(p, margin),
    }


def _variance(distribution: Array) -> float:
    values = np.arange(len(distribution))
    return float(distribution @ (values - distribution @ values) ** 2)


def _maximal_correlation(p: Array, margin: Array) -> float:
    """The root of the second eigenvalue of Haralick's Q, which is this matrix's singular value."""
    used = margin > 0
    if used.sum() < 2:
        return 1.0  # as scikit-image has it for the correlation of a constant image
    scaled = p[used][:, used] / np.sqrt(np.outer(margin[used], margin[used]))
    return float(np.linalg.svd(scaled, compute_uv=False)[1])
