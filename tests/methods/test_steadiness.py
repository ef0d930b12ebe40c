"""The default gives the same classes to the same scene, and says when it nearly did not."""

from pathlib import Path

import numpy as np
import pytest
from imageio.v3 import imread
from scipy.ndimage import gaussian_filter
from sklearn.metrics import adjusted_rand_score

from plic_cli import segment
from plic_cli.revising import alternatives
from plic_cli.settings import Settings
from plic_cli.types import Image
from tests import scenes

SAMPLES = sorted((Path(__file__).parents[2] / "sample_images").iterdir())
MOVES = {"mirrored": np.fliplr, "turned": np.rot90, "trimmed": lambda a: a[2:, 1:]}


def run(values, **options):
    return segment(values, channel_axis=-1 if values.ndim == 3 else None, **options)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_moved_copy_keeps_its_classes(path):
    values = imread(path)
    original = run(values)
    for name, move in MOVES.items():
        moved = run(move(values))
        assert moved.k == original.k, name
        assert adjusted_rand_score(moved.labels.ravel(), move(original.labels).ravel()) > 0.97


@pytest.mark.parametrize("path", SAMPLES[:2], ids=lambda path: path.stem)
def test_the_reported_k_and_phi_are_those_used(path):
    values = imread(path)
    chosen = run(values)
    assert np.array_equal(run(values, k=chosen.k).labels, chosen.labels)
    assert np.array_equal(run(values, phi=chosen.phi).labels, chosen.labels)


def test_fewer_classes_are_unions_of_the_distinct_ones():
    rng = np.random.default_rng(0)
    truth = scenes.patches((96, 96), 4, rng)
    values = rng.normal(np.array([0, 6, 30, 42])[truth])
    results = list(alternatives(Image(values[..., None]), Settings(kmax=4), range(1, 5)))
    for result, labels in zip(
        results, [[1, 1, 1, 1], [1, 1, 2, 2], [1, 1, 2, 3], [1, 2, 3, 4]], strict=True
    ):
        assert np.mean(result.labels == np.take(labels, truth)) > 0.995


def test_the_posterior_and_the_notes_show_a_close_call():
    rng = np.random.default_rng(0)
    truth, noise = scenes.patches((96, 96), 3, rng), rng.normal(size=(96, 96))

    def with_gap(gap):
        return segment(np.array([0, 20, 20 + gap])[truth] + noise)

    near, far = 0, 4
    for _ in range(10):
        middle = (near + far) / 2
        near, far = (near, middle) if with_gap(middle).k == 3 else (middle, far)
    assert with_gap(near).notes == ("class 2 may be two",)
    assert with_gap(far).notes == ("classes 2 and 3 are barely distinct",)
    assert 0.3 < with_gap(far).table[2].posterior < 0.8
    assert (with_gap(4).notes, with_gap(4).table[2].posterior) == ((), pytest.approx(1))


def test_blank_and_empty_images_get_a_note():
    assert "blank" in segment(np.zeros((30, 30))).notes[0]
    assert "only noise" in segment(np.random.default_rng(0).normal(size=(90, 90))).notes[0]


@pytest.mark.parametrize("step", [60, 2**40])
def test_integers_above_two_to_the_63_are_labelled_rightly_or_refused(step):
    truth = np.indices((40, 40))[1] // 20
    values = np.uint64(2**63) + np.uint64(step) * truth.astype("u8")
    if step == 60:
        with pytest.raises(ValueError, match="subtract an offset"):
            segment(values)
    else:
        assert np.array_equal(segment(values).labels, truth + 1)


@pytest.mark.parametrize("padding", [-2000, -3024, -30_000])
def test_the_value_of_padding_changes_no_other_class(padding):
    rng = np.random.default_rng(0)
    truth = scenes.patches((128, 128), 3, rng)
    inside = np.hypot(*(np.indices(truth.shape) - 64)) < 60
    tissue = gaussian_filter(rng.normal(size=truth.shape), 1.5)
    values = rng.normal(np.take([-1000, -100, 40], truth) + 50 * tissue / tissue.std(), 10).round()
    near, far = (segment(np.where(inside, values, each)) for each in (-1400, padding))
    assert near.k == far.k == 4
    assert np.mean(near.labels == far.labels) > 0.99
