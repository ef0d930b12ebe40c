"""How well labels agree with the truth. No score depends on how either numbers its classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from plic_cli.errors import ImageError
from plic_cli.types import Array

_CHUNK = 1 << 20  # pixels tallied at a time, as each takes several 8-byte temporaries


@dataclass(frozen=True)
class Agreement:
    pixels: int
    k: int
    true_k: int
    pair_error: float
    """The share of pixel pairs that one puts together and the other apart."""
    ari: float
    """The adjusted Rand index: 1 for the same partition, and 0 for chance."""
    pixel_error: float
    """The share of wrong pixels under the best one-to-one matching of labels to true classes."""
    dice: dict[int, float]
    """By true class, with the label matched to it; 0 for a class left without one."""


def compare(labels: Array, truth: Array, where: Array | None = None) -> Agreement:
    """Score the pixels that `where` marks, or all. Every value is a class, 0 too."""
    if labels.shape != truth.shape:
        raise ImageError(f"the labels have the shape {labels.shape}, and the truth {truth.shape}")
    labels, truth = (a.ravel() if where is None else a[where] for a in (labels, truth))
    if not labels.size:
        raise ImageError("no pixel is left to score")
    classes, table = _contingency(labels, truth)
    true_sizes, sizes = table.sum(1), table.sum(0)

    # The pairs of pixels that share a class. These are Python integers, since their products
    # overflow 64 bits from 80,000 pixels on.
    in_both, in_labels, in_truth = map(_pairs_within, (table.data, sizes, true_sizes))
    total = labels.size * (labels.size - 1) // 2
    # ARI = (in_both - expected) / ((in_labels + in_truth) / 2 - expected), where chance gives
    # expected = in_labels * in_truth / total. Multiplied by 2 * total, both terms stay whole.
    scale = (in_labels + in_truth) * total - 2 * in_labels * in_truth

    rows, columns = _match(table)
    hits, dice = table[rows, columns], np.zeros(len(classes))
    dice[rows] = 2 * hits / (true_sizes[rows] + sizes[columns])
    return Agreement(
        pixels=labels.size,
        k=len(sizes),
        true_k=len(classes),
        pair_error=(in_labels + in_truth - 2 * in_both) / max(total, 1),
        ari=2 * (in_both * total - in_labels * in_truth) / scale if scale else 1.0,
        pixel_error=(labels.size - int(hits.sum())) / labels.size,
        dice=dict(zip(map(int, classes), dice.tolist(), strict=True)),
    )


def _contingency(labels: Array, truth: Array) -> tuple[Array, sparse.csr_array]:
    """Return the true classes, and the pixels that each shares with each label."""
    classes, names = np.unique(truth), np.unique(labels)
    for values, what in ((classes, "truth holds"), (names, "labels hold")):
        if values.dtype.kind == "f" and (values != np.rint(values)).any():
            raise ImageError(f"the {what} fractions, and classes must be whole numbers")
    table = sparse.csr_array((len(classes), len(names)), dtype=np.int64)
    for first in range(0, labels.size, _CHUNK):
        rows = np.searchsorted(classes, truth[first : first + _CHUNK])
        columns = np.searchsorted(names, labels[first : first + _CHUNK])
        table += sparse.csr_array((np.ones(len(rows), np.int64), (rows, columns)), table.shape)
    return classes, table


def _pairs_within(sizes: Array) -> int:
    return sum(size * (size - 1) // 2 for size in sizes.tolist())


def _match(table: sparse.csr_array) -> tuple[Array, Array]:
    """Pair rows with columns so that they share the most pixels."""
    # The solver must match every row, so each gets a dummy column that is worth no overlap.
    # Weights of 0 would be no edges, so all are raised by 1.
    weights = table.astype(float)
    weights.data += 1
    padded = sparse.hstack([weights, sparse.eye_array(table.shape[0])], format="csr")
    rows, columns = min_weight_full_bipartite_matching(padded, maximize=True)
    real = columns < table.shape[1]
    return rows[real], columns[real]
