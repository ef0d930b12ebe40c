"""Marks, means, priors and names, from Python."""

import numpy as np
import pytest
from scipy import ndimage

from plic_cli import PlicError, segment
from plic_cli.engine import filters
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import Scaling
from plic_cli.model.looks import FREEDOM, Looks
from plic_cli.types import Image


def stripes(count, shape=(96, 120)):
    return np.broadcast_to(np.arange(shape[-1]) * count // shape[-1], shape)


def noisy(levels, truth, noise=10, seed=0):
    return np.random.default_rng(seed).normal(np.take(levels, truth), noise)


def strokes(wanted, rows=np.s_[40:46]):
    marks = np.zeros(wanted.shape, int)
    marks[..., rows, :] = wanted[..., rows, :]
    return marks * (ndimage.minimum_filter(wanted, 5) == ndimage.maximum_filter(wanted, 5))


@pytest.mark.parametrize("shape", [(96, 120), (12, 50, 120), (1, 96, 120)])
def test_a_class_may_have_several_looks(shape):
    truth = stripes(6, shape)
    wanted = np.take([2, 1, 2, 1, 2, 3], truth)
    result = segment(noisy(np.arange(6) * 50, truth), marks=strokes(wanted))
    assert np.mean(result.labels == wanted) > 0.98
    assert (result.k, result.notes) == (3, ())


@pytest.mark.parametrize(
    "blurs", [(0, 1.2), ((0, 1.5), (1.5, 0))], ids=["in their grain", "in their direction"]
)
def test_classes_may_differ_only_in_texture(blurs):
    truth, rng = stripes(2), np.random.default_rng(0)
    grains = [ndimage.gaussian_filter(rng.normal(size=truth.shape), blur) for blur in blurs]
    image = np.choose(truth, [grain / grain.std() for grain in grains])
    assert np.mean(segment(image, marks=strokes(truth + 1)).labels == truth + 1) > 0.95


def test_labels_take_the_marks_numbers_in_all_that_follows():
    truth = stripes(3)
    wanted = np.take([312, 2, 40], truth)
    options = {"probabilities": True, "fractions": True, "smooth": True, "roi": "Forest"}
    image = noisy([0, 100, 200], truth)
    result = segment(image, marks=strokes(wanted), names="water, rock,forest", **options)
    assert np.array_equal(result.labels, wanted)
    assert [(c.label, round(c.mean[0], -1)) for c in result.classes] == [
        (2, 100),
        (40, 200),
        (312, 0),
    ]
    assert result.names == {2: "water", 40: "rock", 312: "forest"}
    assert np.array_equal(result.roi, truth == 0)
    for planes in (result.probabilities, result.fractions):
        assert np.array_equal(np.take([2, 40, 312], planes.argmax(axis=0)), wanted)


def test_marks_far_from_any_edge_keep_thin_lines_and_sharp_borders():
    truth = stripes(3).copy()
    truth[70:72] = 0
    marks = strokes(truth + 1, np.s_[20:26]) * (np.arange(120) % 40 // 10 == 1)
    labels = segment(noisy([0, 200, 100], truth), marks=marks).labels
    assert np.mean(labels == truth + 1) > 0.998


def test_a_stray_stroke_keeps_its_label_spoils_nothing_and_gets_a_note():
    truth = stripes(2)
    marks = strokes(truth + 1)
    marks[70:76, 80:95] = 1
    result = segment(noisy([0, 100], truth), marks=marks)
    assert np.mean(result.labels == np.where(marks, marks, truth + 1)) > 0.99
    assert np.array_equal(result.labels[marks > 0], marks[marks > 0])
    assert "of class 1 look like class 2" in result.notes[0]


def test_marks_in_a_corner_of_a_large_image_serve_every_block():
    truth = stripes(2, (1500, 1500))
    marks = np.zeros(truth.shape, np.uint8)
    marks[-5:, :5], marks[-1, -1] = 1, 2
    labels = segment(noisy([0, 100], truth).astype("f4"), marks=marks, shading="off").labels
    assert np.mean(labels == truth + 1) > 0.998


@pytest.mark.parametrize("colour", [[1], [0.5, 1, 1.5]])
def test_means_keep_their_order_and_a_class_that_is_absent(colour):
    truth = stripes(3)
    image = noisy([-990, -110, 50], truth, 20)[..., None] * colour
    result = segment(image, channel_axis=-1, means=[40, -1000, 700, -100])
    assert np.mean(result.labels == np.take([2, 4, 1], truth)) > 0.995
    assert (result.k, result.classes[2].pixels) == (4, 0)


def test_priors_part_classes_of_one_level_whatever_their_scale():
    truth = stripes(3)
    atlas = ndimage.gaussian_filter(np.eye(3)[np.roll(truth, 3, 1)], (0, 4, 0))
    atlas[:10] = 0  # it does not reach there
    image, priors = noisy([100, 100, 0], truth, 20), np.moveaxis(atlas, -1, 0)
    labels = segment(image, priors=priors).labels
    assert np.mean((labels == 3) == (truth == 2)) > 0.995
    assert np.mean(labels[10:] == truth[10:] + 1) > 0.96
    assert np.array_equal(segment(image, priors=256 * priors).labels, labels)


def test_names_alone_say_how_many_classes_there_are():
    result = segment(noisy([0, 90, 100, 200], stripes(4), 1), names=["a", "b", "c"], roi="a,3")
    assert (result.k, result.roi.mean()) == (3, 0.5)


MARKS = strokes(stripes(2) + 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"marks": 0 * MARKS}, "no pixel that counts is marked"),
        ({"marks": MARKS, "mask": MARKS == 0}, "no pixel that counts is marked"),
        ({"marks": MARKS == 1}, "mark the background too"),
        ({"marks": MARKS / 2}, "whole numbers"),
        ({"marks": -MARKS}, "whole numbers"),
        ({"marks": MARKS.T}, "shape"),
        ({"marks": MARKS, "k": 2}, "--k does not apply"),
        ({"marks": MARKS, "method": "classic"}, "--method does not apply"),
        ({"marks": MARKS, "means": [1, 2]}, "give only one"),
        ({"marks": 3 * MARKS, "names": "a,b,c"}, "the labels are 3, 6"),
        ({"means": [1, 1]}, "different numbers"),
        ({"means": "1;2"}, "different numbers"),
        ({"means": [1, np.nan]}, "different numbers"),
        ({"means": [1, 2], "names": "a,b,c"}, "does not agree with --means"),
        ({"priors": np.ones((2, 96, 120))}, "favour no class"),
        ({"priors": np.ones((96, 120, 2))}, "shape"),
        ({"names": "a,A"}, "two classes are named A"),
        ({"names": "a,1"}, "would pass for a label"),
        ({"names": "a,b", "k": 3}, "does not agree"),
        ({"names": "a,b", "roi": "c"}, "a, b or labels"),
        ({"names": "lung,b", "roi": "lung"}, "give its label"),
        ({"corrected": True, "shading": "off"}, "does not apply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_steering_is_refused_with_its_cause(options, cause):
    with pytest.raises(PlicError, match=cause):
        segment(noisy([0, 100], stripes(2)), **options)


def test_the_densities_are_students():
    from scipy.stats import multivariate_t

    rng, owners = np.random.default_rng(0), np.array([0, 0, 1])
    means, roots, points = (rng.normal(size=shape) for shape in [(3, 4), (3, 4, 9), (4, 256)])
    looks = Looks(owners, np.array([0.1, 0.3, 0.6]), means, roots @ roots.mT)
    each = [
        np.log(weight) + multivariate_t(mean, shape, df=FREEDOM).logpdf(points.T)
        for weight, mean, shape in zip(looks.weights, means, looks.covariances, strict=True)
    ]
    ours = looks.log_densities(points.astype("f4"), np.zeros(1, np.uint64), 4)
    assert np.ptp(ours - [np.logaddexp(*each[:2]), each[2]]) < 1e-4


def test_the_blur_is_binomial():
    image = Image(np.random.default_rng(0).normal(size=(20, 300, 1)))
    observed = Observed.of(image, Scaling.of(image), Lattice(image.shape, None, 8))
    out = np.zeros_like(observed.values)
    filters.blur(observed, observed.values, (1,), out)
    kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
    expected = ndimage.convolve(observed.lattice.view(observed.values)[0], kernel, mode="nearest")
    np.testing.assert_allclose(observed.lattice.view(out)[0], expected, atol=1e-6)
