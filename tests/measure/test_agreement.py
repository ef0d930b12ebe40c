import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, f1_score, rand_score
from sklearn.metrics.cluster import contingency_matrix

from plic_cli.errors import ImageError
from plic_cli.measure import agreement
from plic_cli.measure.agreement import compare


@pytest.mark.parametrize(("k", "true_k"), [(1, 1), (1, 3), (3, 1), (4, 4), (3, 7), (40, 25)])
def test_scores_match_scikit_learn(monkeypatch, k, true_k):
    monkeypatch.setattr(agreement, "_CHUNK", 500)
    rng = np.random.default_rng(k)
    truth = rng.integers(true_k, size=1200)
    labels = np.where(rng.random(1200) < 0.7, (truth * 3) % k, rng.integers(k, size=1200))
    table = contingency_matrix(truth, labels)
    found = compare(labels.reshape(30, 40), (truth * 10.0 - 5).reshape(30, 40))
    assert (found.pixels, found.k, found.true_k) == (1200, k, true_k)
    assert found.ari == pytest.approx(adjusted_rand_score(truth, labels))
    assert found.pair_error == pytest.approx(1 - rand_score(truth, labels))
    assert found.pixel_error == pytest.approx(1 - table[linear_sum_assignment(-table)].sum() / 1200)


def test_dice_is_by_true_class_and_zero_for_one_without_a_label():
    truth = np.array([0, 0, 0, 0, 5, 5, 5, 9])
    labels = np.array([2, 2, 2, 1, 1, 1, 1, 1])
    expected = f1_score(truth, np.where(labels == 2, 0, 5), average=None)
    assert compare(labels, truth).dice == pytest.approx(dict(zip([0, 5, 9], expected, strict=True)))


def test_only_marked_pixels_count():
    found = compare(np.array([1, 1, 2, 2]), np.array([7, 7, 8, 7]), np.array([1, 1, 1, 0], bool))
    assert (found.pixels, found.ari, found.pixel_error, found.pair_error) == (3, 1, 0, 0)


def test_large_images_do_not_overflow():
    truth = np.arange(3_000_000, dtype=np.int32) % 2
    found = compare(truth.astype(np.uint8), truth // 2)
    assert (found.ari, found.pair_error) == pytest.approx((0, 0.5), abs=1e-6)


def test_many_labels_need_no_dense_table():
    truth = np.arange(20_000)
    assert compare(truth[::-1], truth).pixel_error == 0


@pytest.mark.parametrize(
    ("truth", "where", "cause"),
    [
        (np.ones(4), None, "shape"),
        (np.array([0, 0.5, 1]), None, "fractions"),
        (np.ones(3), np.zeros(3, bool), "no pixel"),
    ],
)
def test_what_cannot_be_scored_is_refused(truth, where, cause):
    with pytest.raises(ImageError, match=cause):
        compare(np.ones(3), truth, where)
