import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from plic_cli import segment
from plic_cli.engine import evidence, relaxation
from plic_cli.engine.lattice import Lattice
from plic_cli.engine.observed import Observed
from plic_cli.engine.scaling import Scaling
from plic_cli.types import Image
from tests import naive
from tests.cases import CASES, Case


@pytest.fixture(params=CASES, ids=str)
def case(request):
    return Case.of(*request.param)


def test_it_settles_on_the_mean_field_equations(case, monkeypatch):
    monkeypatch.setattr(relaxation, "SETTLED", -1)
    observed = case.observed
    phi = 1.5 / observed.lattice.total_weight
    said = evidence.of_densities(observed, observed.log_densities(case.gaussians.classes))
    labels, scores = relaxation.relax(observed, said, phi, scored=True)
    ours = np.moveaxis(observed.lattice.view(relaxation.probabilities(scores, labels)), 0, -1)

    expected = case.densities
    for _ in range(60):
        ranked = np.sort(expected, axis=-1)
        rival = np.where(expected == ranked[..., -1:], ranked[..., -2:-1], ranked[..., -1:])
        beliefs = np.clip(0.5 + (expected - rival) / 5, 0, 1) * case.valid[..., None]
        expected = case.densities + phi * naive.support(beliefs, case.around)
    assert_allclose(ours[case.valid], softmax(expected, axis=-1)[case.valid], atol=0.04)
    assert np.array_equal(case.pixels(labels), ours[case.valid].argmax(axis=1) + 1)
    assert not labels[~observed.valid].any()
    assert not ours[~case.valid].any()


def test_vast_evidence_and_a_vast_phi_do_not_overflow(case):
    observed = case.observed
    densities = np.full((3, observed.lattice.size), -1e30, np.float32)
    densities[1] = 0
    labels, _ = relaxation.relax(observed, evidence.of_densities(observed, densities), 100)
    assert (labels[observed.valid] == 2).all()


@pytest.mark.parametrize("phi", [0.2, 0.6, 2])
def test_skipping_hopeless_classes_changes_no_label(monkeypatch, phi):
    rng = np.random.default_rng(0)
    truth = np.indices((20, 24, 28))[0] // 5
    image = Image(rng.normal(4.0 * truth)[..., None])
    observed = Observed.of(image, Scaling.of(image), Lattice(image.shape, None, 6))
    classes = observed.gaussians(observed.lattice.flatten(truth + 1, np.uint16), 4).classes
    said = evidence.of_densities(observed, observed.log_densities(classes))
    ours = relaxation.relax(observed, said, phi)[0]
    best = relaxation._best_in_runs(said, ours, observed.runs)
    assert (best < -(6 * phi + 3) * evidence.NAT).any()
    monkeypatch.setattr(relaxation, "_best_in_runs", lambda *_: 0 * best)
    assert np.array_equal(ours, relaxation.relax(observed, said, phi)[0])


def test_a_hopeless_class_has_the_same_probability_beside_a_row_as_beside_a_column():
    truth = np.zeros((400, 400), int)
    truth[200:], truth[300] = 1, 0
    values = np.random.default_rng(0).normal(100 + 20 * truth)
    along, across = (
        segment(each, k=2, phi=0.75, probabilities=True).probabilities[1]
        for each in (values, values.T)
    )
    assert_allclose(along, across.T, rtol=0.05)
