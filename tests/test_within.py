import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import plic_cli
from plic_cli.simulate.phantoms import chest_ct
from tests.batch.helpers import table
from tests.chests import dice
from tests.report.helpers import layers_of

CT = chest_ct()
LUNGS = ndimage.binary_fill_holes(CT.truth == 2)
BELLY = np.where(CT.truth == 2, CT.values + 850, CT.values)


def test_within_the_lungs_is_as_with_their_outline_for_a_mask():
    result = plic_cli.segment(CT.values, k=2, roi="lung", within=True)
    assert np.array_equal(result.roi, plic_cli.segment(CT.values, k=1, roi="lung").roi)
    assert np.array_equal(result.labels, plic_cli.segment(CT.values, k=2, mask=result.roi).labels)


def test_k_counts_the_classes_inside_a_region_made_of_classes():
    truth = np.zeros((60, 60), int)
    truth[10:50, 10:30], truth[10:50, 30:50] = 1, 2
    values = np.random.default_rng(0).normal(np.array([0, 900, 1000])[truth], 10)
    result = plic_cli.segment(values, k=2, roi="bright", within=True)
    assert np.mean(result.labels == truth) > 0.99


def test_an_empty_region_is_a_note_and_no_failure():
    result = plic_cli.segment(BELLY, roi="lung", within=True)
    assert not result.labels.any()
    assert "the region of interest is empty" in result.notes


@pytest.mark.usefixtures("workplace", "without_workers")
def test_a_model_and_slices_keep_to_the_lungs(plic):
    Path("ct").mkdir()
    tifffile.imwrite("ct/belly.tif", BELLY)
    stack = np.stack([BELLY, CT.values])
    tifffile.imwrite("ct/stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    flags = "ct", "--slices", "--roi", "lung"
    plic("fit", *flags, "-o", "model.json", code=2)
    plic("fit", *flags, "--within", "--k", 1, "-o", "model.json")
    model = json.loads(Path("model.json").read_text())
    assert model["plic"] == version("plic-cli")
    assert model["classes"][0]["mean"] == pytest.approx([CT.values[LUNGS].mean()], abs=30)
    for more in (("--model", "model.json"), ("--k", 2)):
        plic("segment", *flags, "--within", *more, "--format", "tif", "-o", "out")
        assert [int(row["pixels"]) > 0 for row in table()] == [False, False, True]
        assert dice(tifffile.imread("out/ct/stack.tif/z001.labels.tif") > 0, LUNGS) > 0.96
        plic("measure", "out", "--objects", "--report")


@pytest.mark.parametrize(
    ("wish", "k"), [(("--k", 3), 3), (("--merge", "1,2"), 1), (("--split", 1), 3)]
)
def test_classes_within_a_region_can_be_seen_and_corrected(plic, workplace, wish, k):
    tifffile.imwrite("ct.tif", CT.values)
    plic("segment", "ct.tif", "-o", "out", "--roi", "lung", "--within", "--k", 2, "--report")
    inside = layers_of("ct.tif")["labels"][0] > 0
    assert dice(inside, LUNGS) > 0.9
    plic("correct", "out", "ct.tif", *wish)
    labels = layers_of("ct.tif")["labels"][0]
    assert np.array_equal(labels > 0, inside)
    assert labels.max() == k
