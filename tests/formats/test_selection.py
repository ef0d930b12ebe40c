"""--channels, --crop and --nodata, for files and for arrays."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import plic_cli
from plic_cli.errors import ImageError, UsageError
from plic_cli.selection import Selection
from tests.formats.helpers import assert_values, assert_windows_agree, create, image, scan


@pytest.fixture
def values(rng):
    return rng.integers(0, 9, (3, 5, 12, 16), "u2")


@pytest.fixture
def path(tmp_path, values):
    names = {"Name": ["DAPI", "GFP", "Cy5"]}
    metadata = {"axes": "CZYX", "Channel": names}
    tifffile.imwrite(tmp_path / "a.ome.tif", values, metadata=metadata, photometric="minisblack")
    return tmp_path / "a.ome.tif"


@pytest.mark.parametrize("channels", ["3,2", " cy5 , GFP,", "03,gfp"])
def test_channels_keep_the_file_s_numbers(path, values, channels):
    opened = scan(path, channels=channels)
    assert opened.channels == (3, 2)
    assert_values(opened.images[0], np.stack([values[2], values[1]], -1))


@pytest.mark.parametrize("channels", ["0", "4", "YFP"])
def test_an_absent_channel_is_named(path, channels):
    with pytest.raises(ImageError, match=f"no channel {channels}; its 3 are numbered 1, 2, 3"):
        scan(path, channels=channels)


def test_a_crop_is_python_s(path, values, rng):
    expected = np.zeros(values.shape[1:], bool)
    expected[1:, :-3, 2:99] = True
    for text in ("1:,:-3,2:99", "[1:, :\u22123, 2:99]"):
        np.testing.assert_array_equal(image(path, crop=text).valid, expected)
    assert_windows_agree(scan(path, crop="1:,:-3,2:99", nodata=3).frames[0], rng)
    sliced = scan(path, crop="1:,:-3,2:99", slices=True)
    np.testing.assert_array_equal([each.valid for each in sliced.images], expected)
    np.testing.assert_array_equal(
        scan(path, crop=":-3,2:", slices=True).images[0].valid, expected[1]
    )
    for text, cause in ((":9,:", "2 ranges, and the image is 5x12x16"), ("7:,:,:", "nothing")):
        with pytest.raises(ImageError, match=cause):
            image(path, crop=text)


@pytest.mark.parametrize(
    "options",
    [{"crop": "5,:"}, {"crop": "::2,:"}, {"crop": ":9"}, {"nodata": "1,5"}, {"channels": ""}],
)
def test_nonsense_is_bad_usage(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))} takes"):
        Selection.of(**options)


def test_no_data_counts_in_the_chosen_channels(path, values):
    np.testing.assert_array_equal(image(path, nodata="0").valid, values.all(0))
    np.testing.assert_array_equal(image(path, nodata="0", channels="2").valid, values[1] != 0)


def test_a_colour_is_no_gap_for_having_the_value_in_it(tmp_path, rng):
    colours = rng.integers(0, 2, (12, 16, 3), "u1")
    Image.fromarray(colours).save(tmp_path / "a.png")
    np.testing.assert_array_equal(image(tmp_path / "a.png", nodata=0).valid, colours.any(-1))


def test_a_map_s_no_data_is_its_stored_value_and_unused_bands_do_not_count(tmp_path, values):
    bands = values[:, 0]
    with create(tmp_path / "a.tif", bands, nodata=8) as file:
        file.write(bands)
        file.scales, file.descriptions = (2, 3, 4), ("red", "nir", "swir")
    opened = scan(tmp_path / "a.tif", channels="nir", nodata=1)
    assert opened.channels == (2,)
    assert_values(opened.images[0], 3 * bands[1])
    np.testing.assert_array_equal(opened.images[0].valid, ~np.isin(bands[1], (1, 8)))


def test_python_takes_the_same_choices(rng):
    truth = np.indices((40, 40))[1] // 20
    array = np.dstack([rng.normal(size=(40, 40)), rng.normal(9 * truth)])
    array[0, :, 1] = -9999
    choices = {"channels": [2], "crop": np.s_[:30, :], "nodata": -9999}
    labels = plic_cli.segment(array, k=2, channel_axis=-1, **choices).labels
    assert not labels[30:].any()
    assert not labels[0].any()
    np.testing.assert_array_equal(labels[1:30], truth[1:30] + 1)
