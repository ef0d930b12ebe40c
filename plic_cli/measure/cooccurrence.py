"""Co-occurrence matrices and the features of "Textural Features for Image Classification"."""

import numpy as np
from scipy.special import entr
from skimage.feature import graycoprops

from plic_cli.measure.neighbours import pairs_at
from plic_cli.measure.slabs import slabs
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


def cooccurrence(levels: Array, k: int, offset: tuple[int, ...]) -> Array:
    """The symmetric k x k counts of levels that lie `offset` apart. Pairs with a 0 are left out."""
    first, second = pairs_at(levels, offset)
    counts = np.zeros((k + 1) ** 2, np.int64)
    for rows in slabs(first.shape, BLOCK):
        pairs = first[rows].astype(np.intp) * (k + 1) + second[rows]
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
    marginal = p.sum(axis=0)
    marginal_entropy = float(entr(marginal).sum())
    # In a symmetric matrix Haralick's HXY1 and HXY2 both equal 2 HX, so both of his information
    # measures follow from the mutual information, 2 HX - HXY.
    information = max(0.0, 2 * marginal_entropy - features["entropy"])
    return features | {
        "sum_average": 2 * features["mean"],
        "sum_variance": _variance(sums),
        "sum_entropy": float(entr(sums).sum()),
        "difference_variance": _variance(differences),
        "difference_entropy": float(entr(differences).sum()),
        "imc1": -information / marginal_entropy if information else 0.0,
        "imc2": float(np.sqrt(1 - np.exp(-2 * information))),
        "max_correlation": _maximal_correlation(p, marginal),
    }


def _variance(distribution: Array) -> float:
    values = np.arange(len(distribution))
    return float(distribution @ (values - distribution @ values) ** 2)


def _maximal_correlation(p: Array, marginal: Array) -> float:
    """The square root of the second largest eigenvalue of Haralick's Q.

    That is the second singular value of p(i, j) / sqrt(p(i) p(j)).
    """
    used = marginal > 0
    if used.sum() < 2:
        return 1.0  # as scikit-image has it for the correlation of a constant image
    scaled = p[used][:, used] / np.sqrt(np.outer(marginal[used], marginal[used]))
    return float(np.linalg.svd(scaled, compute_uv=False)[1])
