"""The Python call: what it takes, and what it refuses."""

import numpy as np
import pytest
import tifffile
from imageio.v3 import imread

import plic_cli
from plic_cli import PlicError, segment
from tests.cases import assert_sound, bands

VALUES, TRUTH = bands((50, 100, 150), noise=4)
GREY = VALUES.round().astype(np.uint8)


def test_the_defaults_find_the_classes_and_describe_them():
    result = segment(GREY)
    assert isinstance(result, plic_cli.Segmentation)
    assert result.labels.dtype == np.uint8
    assert np.array_equal(result.labels, TRUTH)
    assert [row.k for row in result.table] == list(range(1, 9))
    for c in result.classes:
        own = GREY[c.label == TRUTH]
        assert (*c.mean, *c.sd, c.fraction) == pytest.approx((own.mean(), own.std(), 1 / 3))
    assert (result.probabilities, result.roi, result.notes) == (None, None, ())
    assert_sound(result)


def test_the_command_gives_the_same_labels(plic, workplace):
    noisy = bands((0, 2, 4))[0].astype(np.float32)
    tifffile.imwrite("a.tif", noisy)
    plic("segment", "a.tif")
    assert np.array_equal(imread("plic-out/a.tif.labels.png"), segment(noisy).labels)


@pytest.mark.parametrize(
    "array",
    [
        GREY.tolist(),
        np.asfortranarray(GREY),
        np.repeat(GREY, 2, axis=1)[:, ::2],
        np.broadcast_to(GREY, GREY.shape),
        *(GREY.astype(dtype) for dtype in (">u2", ">f4", "f2", "g", "u8")),
    ],
    ids=["list", "Fortran", "strided", "read-only", ">u2", ">f4", "f2", "g", "u8"],
)
def test_any_layout_and_type_gives_the_same_result(array):
    ours, plain = segment(array, 3), segment(GREY, 3)
    assert np.array_equal(ours.labels, plain.labels)
    assert (ours.table, ours.classes) == (plain.table, plain.classes)


def test_the_arguments_are_not_changed():
    values, mask = VALUES.astype(np.float32), TRUTH > 1
    values[3, 30], values[9, 30] = 1e6, np.nan
    before = values.copy()
    segment(values, mask=mask)
    assert np.array_equal(values, before, equal_nan=True)
    assert np.array_equal(mask, TRUTH > 1)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_channels_may_lie_on_any_axis(axis):
    values, truth = bands([(0, 0, 0), (9, 0, 3)])
    result = segment(np.moveaxis(values, -1, axis), channel_axis=axis)
    assert np.array_equal(result.labels, truth)
    assert result.classes[1].mean == pytest.approx((9, 0, 3), abs=0.2)


def test_a_masked_array_and_a_mask_both_count():
    mask = np.full(GREY.shape, 255.0)
    mask[:4], mask[4] = 0, np.nan
    result = segment(np.ma.masked_where(TRUTH == 1, GREY), mask=mask)
    assert np.array_equal(result.labels, (TRUTH - 1) * (mask > 0))


def test_a_volume_of_one_slice_is_that_slice():
    ours = segment(GREY[:, None], 3, spacing=(1, 9, 2), probabilities=True)
    assert ours.probabilities.shape == (3, 40, 1, 48)
    assert ours.table == segment(GREY, 3, spacing=(1, 2)).table


def test_the_range_of_k():
    assert [row.k for row in segment(GREY, kmin=2, kmax=4).table] == [2, 3, 4]
    assert segment(GREY, np.int64(2)).k == 2
    capped = segment(GREY, kmax=2)
    assert capped.k == 2
    assert any("K reached --kmax 2" in note for note in capped.notes)


def test_smoothing_and_a_region():
    values, truth = bands((0, 1), noise=0)
    values[10, 10] = 1
    result = segment(values, method="mmic", smooth=True, roi="bright")
    assert np.array_equal(result.labels, truth)
    assert np.array_equal(result.roi, truth == 2)
    assert_sound(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"array": GREY[0]}, "2 or 3 spatial axes"),
        ({"array": np.ones((5, 5, 5, 5))}, "2 or 3 spatial axes"),
        ({"array": np.ones((9, 9, 3))}, "may be colour or a volume"),
        ({"array": GREY * 1j}, "real numbers"),
        ({"array": "scan.png"}, "real numbers"),
        ({"array": np.ones((9, 9, 0)), "channel_axis": -1}, "channel"),
        ({"channel_axis": 2}, "no axis 2"),
        ({"mask": GREY.T}, "mask's shape"),
        ({"mask": 0 * GREY}, "too small"),
        ({"method": "ddcrp", "edges": GREY.T}, "edge map's shape"),
        ({"spacing": (1,)}, "spacing"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"spacing": (1, np.nan)}, "spacing"),
        ({"k": 0}, "--k must"),
        ({"k": 2.5}, "--k must"),
        ({"kmax": 1000}, "--kmax must"),
        ({"kmin": 5, "kmax": 3}, "above --kmax"),
        ({"method": "otsu"}, "--method must"),
        ({"method": "dp", "k": 3}, "infers K"),
        ({"phi": -1}, "--phi must"),
        ({"phi": np.nan}, "--phi must"),
        ({"neighbours": 5}, "--neighbours must"),
        ({"neighbours": 26}, "2-D image takes"),
    ],
)
def test_what_makes_no_sense_is_refused_in_one_line(arguments, cause):
    with pytest.raises(PlicError, match=cause) as caught:
        segment(**{"array": GREY, **arguments})
    assert isinstance(caught.value, ValueError)
    assert "\n" not in str(caught.value)


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="neighbors"):
        segment(GREY, neighbors=4)
