import numpy as np
import pytest

from plic_cli import segment
from plic_cli.simulate.potts import noisy_classes, potts_field
from tests import naive
from tests.cases import bands

# Each field is a little too weakly coupled to order itself, so that its local patterns vary.
FIELDS = {
    4: ((128, 128), 0.8),
    8: ((128, 128), 0.35),
    24: ((128, 128), 0.1),
    6: ((26, 26, 26), 0.42),
    18: ((26, 26, 26), 0.125),
    26: ((26, 26, 26), 0.085),
}


# The default starts from denoised labels, in which the wide neighbourhoods' specks are lost.
@pytest.mark.parametrize(
    ("method", "neighbours"), [*(("classic", n) for n in FIELDS), *(("plic", n) for n in (4, 8, 6))]
)
def test_auto_finds_the_neighbourhood_that_drew_the_field(method, neighbours):
    shape, phi = FIELDS[neighbours]
    scene = noisy_classes(potts_field(shape, 2, phi, neighbours), noise=0.15)
    result = segment(scene.values, kmax=3, method=method, neighbours="auto")
    assert (result.neighbours, result.k) == (neighbours, 2)
    assert result.phi == pytest.approx(phi, rel=0.2)
    assert np.mean(result.labels == scene.truth) > 0.99


def test_auto_scores_every_neighbourhood_on_the_same_pixels():
    values = noisy_classes(potts_field((64, 64), 2, 0.8, 4), noise=0.15).values
    result = segment(values, kmax=3, method="classic", neighbours="auto")
    widest = naive.interior(np.ones(values.shape, bool), naive.neighbourhood(24))
    assert result.neighbours == 4
    assert {row.n for row in result.table if row.status == "ok"} == {widest.sum()}


@pytest.mark.parametrize("method", ["classic", "mmic", "plic"])
@pytest.mark.parametrize("neighbours", FIELDS)
def test_a_given_neighbourhood_is_used(method, neighbours):
    values, truth = bands((0, 10), (8, 20, 24)[-len(FIELDS[neighbours][0]) :])
    result = segment(values, 2, method=method, neighbours=neighbours)
    assert result.neighbours == neighbours
    assert np.array_equal(result.labels, truth)


def test_classic_takes_every_touching_pixel_unless_told():
    images = (bands((0, 10), shape)[0] for shape in [(12, 12), (6, 6, 6)])
    assert [segment(each, 2, method="classic").neighbours for each in images] == [8, 26]
