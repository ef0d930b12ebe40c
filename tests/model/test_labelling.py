from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from plic_cli.methods import study
from plic_cli.model import labelling
from plic_cli.model.lighting import Lighting
from plic_cli.settings import Settings
from plic_cli.types import Image
from tests import naive
from tests.cases import bands


def fitted(shape, gap=3, **options):
    values, truth = bands((0, gap, 2 * gap), shape)
    image = Image(values[..., None])
    return image, truth, study.fit([image], Settings(k=3, **options))


@pytest.mark.parametrize("shape", [(90, 100), (20, 30, 36)], ids=str)
def test_blocks_leave_no_seams_and_threads_no_trace(monkeypatch, shape):
    image, truth, model = fitted(shape)
    valid = np.ones(shape, bool)
    valid[: shape[0] // 2, : shape[1] // 2] = valid[-1] = False
    image = replace(image, valid=valid)
    whole, _ = labelling.label(image, model, Lighting())
    monkeypatch.setattr(labelling, "_BLOCK_PIXELS", 500 if len(shape) == 2 else 1000)
    labels, planes = labelling.label(image, model, Lighting(), probabilities=True)
    assert np.array_equal(labels > 0, valid)
    assert np.mean(labels != whole) < 0.002
    assert np.mean(labels[valid] == truth[valid]) > 0.98
    assert_allclose(planes.sum(axis=0), valid, atol=1e-5)
    assert np.array_equal(planes.argmax(axis=0)[valid] + 1, labels[valid])
    assert np.array_equal(
        labelling.label(image, model, Lighting(), probabilities=True, threads=3)[1], planes
    )


def test_with_no_coupling_probabilities_follow_the_densities():
    image, _, model = fitted((40, 48), method="classic")
    _, planes = labelling.label(image, replace(model, phi=0), Lighting(), probabilities=True)
    scaled, g = model.scaling.apply(image.values)[0][..., None], model.gaussians
    expected = softmax(naive.log_densities(scaled, g.means, g.covariances), axis=-1)
    assert_allclose(np.moveaxis(planes, 0, -1), expected, atol=0.01)


def test_a_hot_pixel_takes_its_neighbours_label_but_a_bright_patch_does_not():
    image, truth, model = fitted((40, 48), gap=10)
    image.values[5, 5] = image.values[20:26, 4:10] = 1000
    before = image.values.copy()
    labels, _ = labelling.label(image, model, Lighting())
    assert labels[5, 5] == truth[5, 5] == 1
    assert (labels[21:25, 5:9] == 3).all()
    assert np.array_equal(image.values, before)
