"""Slow, plain references for the engine, on ordinary arrays in double precision.

Values have a last axis of channels. Labels run from 1, and 0 is invalid.
"""

from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

_IS_NEIGHBOUR = {
    4: lambda o: np.abs(o).sum() == 1,
    8: lambda o: np.abs(o).max() == 1,
    24: lambda o: True,
    6: lambda o: np.abs(o).sum() == 1,
    18: lambda o: np.abs(o).max() == 1 and 0 in o,
    26: lambda o: np.abs(o).max() == 1,
}


def neighbourhood(size, spacing=None):
    """Each neighbour's offset and weight."""
    axes = 2 if size in (4, 8, 24) else 3
    stretch = np.ones(axes) if spacing is None else np.divide(spacing, min(spacing))
    box = (o for o in product(range(-2, 3), repeat=axes) if any(o) and _IS_NEIGHBOUR[size](o))
    return {o: np.linalg.norm(o) / np.linalg.norm(o * stretch) for o in box}


def shifted(grid, offset):
    """What lies at an offset from each pixel, and 0 beyond the border."""
    reach = int(np.abs(offset).max())
    padded = np.pad(grid, [(reach, reach)] * len(offset) + [(0, 0)] * (grid.ndim - len(offset)))
    return padded[
        *(slice(reach + o, reach + o + n) for o, n in zip(offset, grid.shape, strict=False))
    ]


def one_hot(labels, k):
    return (labels[..., None] == np.arange(1, k + 1)).astype(float)


def support(beliefs, around):
    """The weighted sum of the neighbours' beliefs in each class."""
    return sum(weight * shifted(beliefs, offset) for offset, weight in around.items())


def interior(valid, around):
    return valid & np.all([shifted(valid, offset) for offset in around], axis=0)


def moments(values, labels, k):
    """Each class's count, mean and maximum-likelihood covariance."""
    parts = [values[labels == c] for c in range(1, k + 1)]
    return (
        np.array([len(y) for y in parts]),
        np.array([y.mean(axis=0) for y in parts]),
        np.array([np.atleast_2d(np.cov(y.T, bias=True)) for y in parts]),
    )


def log_densities(values, means, covariances):
    normals = map(multivariate_normal, means, covariances)
    return np.stack([each.logpdf(values).reshape(values.shape[:-1]) for each in normals], axis=-1)


def log_prior(labels, k, phi, around):
    """Equation 2: each class's log probability, given the neighbours."""
    coupling = phi * support(one_hot(labels, k), around)
    return coupling - logsumexp(coupling, axis=-1, keepdims=True)


def label_log_pseudolikelihood(labels, k, phi, around, scored):
    return (log_prior(labels, k, phi, around) * one_hot(labels, k))[scored].sum()


def best_phi(labels, k, around, scored):
    return minimize_scalar(
        lambda phi: -label_log_pseudolikelihood(labels, k, phi, around, scored),
        bounds=(0, 40 / sum(around.values())),
        options={"xatol": 1e-6},
    ).x


def log_pseudolikelihood(densities, labels, phi, around, scored):
    """Equation 11."""
    joint = densities + log_prior(labels, densities.shape[-1], phi, around)
    return logsumexp(joint[scored], axis=-1).sum()


def energy(densities, labels, phi, around):
    chosen = one_hot(labels, densities.shape[-1])
    return -(chosen * (densities + phi / 2 * support(chosen, around))).sum()


def icm_sweep(densities, labels, phi, around):
    """Visit the pixels in reading order, each seeing the changes before it."""
    padded, offsets = np.pad(labels, 2), np.array(list(around))
    weights, k = list(around.values()), densities.shape[-1]
    for pixel in np.argwhere(labels):
        votes = np.bincount(padded[*(pixel + 2 + offsets).T], weights, k + 1)[1:]
        padded[*(pixel + 2)] = 1 + np.argmax(densities[*pixel] + phi * votes)
    return padded[(slice(2, -2),) * labels.ndim]


def diffuse(plane, labels, rates, passes):
    for _ in range(passes):
        for step, rate in zip(np.eye(labels.ndim, dtype=int), rates, strict=True):
            plane = plane + rate * sum(
                (shifted(plane, o) - plane) * (shifted(labels, o) == labels) for o in (step, -step)
            )
    return plane


def purity(labels, around):
    others = ((shifted(labels, offset), weight) for offset, weight in around.items())
    return sum(w * ((other == labels) | (other == 0)) for other, w in others) / sum(around.values())


def differences(values, valid, offsets):
    least, ramp = np.zeros((2, *valid.shape))
    for o in offsets:
        back, ahead = values - shifted(values, -o), shifted(values, o) - values
        smaller = np.minimum((back**2).sum(axis=-1), (ahead**2).sum(axis=-1))
        smaller *= shifted(valid, o) & shifted(valid, -o)
        least += smaller
        ramp += np.clip((back * ahead).sum(axis=-1), 0, smaller)
    return least, ramp


def border(values, labels, a, b):
    """Pairs across the border along each axis, and the changes from inside a to inside b."""
    pairs, jumps = [], []
    for step in np.eye(labels.ndim, dtype=int):
        pairs.append(0)
        for o in (step, -step):
            meet = (labels == a) & (shifted(labels, o) == b)
            roomy = meet & (shifted(labels, -2 * o) == a) & (shifted(labels, 3 * o) == b)
            pairs[-1] += meet.sum()
            jumps.append((shifted(values, 3 * o) - shifted(values, -2 * o))[roomy])
    return np.array(pairs), np.concatenate(jumps)


def cut_length(below, above):
    """How many pairs along the axes have a pixel in each set."""
    steps = np.eye(below.ndim, dtype=int)
    return sum((below & shifted(above, o)).sum() for o in (*steps, *-steps))


def squared_rise(values, valid, axes):
    """The lesser of the steps into and out of a pixel, where both go the same way."""
    total = np.zeros(valid.shape)
    for pixel, axis in product(np.argwhere(valid), axes):
        step = np.eye(valid.ndim, dtype=int)[axis]
        before, here, after = (tuple(pixel + n * step) for n in (-1, 0, 1))
        if 0 < pixel[axis] < valid.shape[axis] - 1 and valid[before] and valid[after]:
            back, ahead = values[here] - values[before], values[after] - values[here]
            total[here] += max(min(back @ back, ahead @ ahead, back @ ahead), 0)
    return total
