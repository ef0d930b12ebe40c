import numpy as np
import pytest
from PIL import Image as Picture
from scipy import ndimage
from sklearn.cluster import KMeans

from plic_cli.engine.lloyd import nearest
from plic_cli.errors import UsageError
from plic_cli.quantize import quantize
from plic_cli.quantize.levels import choose_levels, ladder, psnr
from plic_cli.settings import Levels
from plic_cli.simulate.phantoms import colour_fields
from plic_cli.simulate.potts import noisy_classes, potts_field, two_bands
from plic_cli.simulate.scene import rounded
from plic_cli.types import Image


def choose(values, valid=None, **levels):
    image = Image(values.reshape(*values.shape[:2], -1), valid)
    return choose_levels(image, Levels(**levels))


def shaded(shape=(96, 96, 3)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 8, axes=(0, 1))
    return rounded(128 + 40 * smooth / smooth.std(), np.uint8)


def redrawn(result):
    return np.array([level.mean for level in result.classes])[result.labels - 1]


def test_nearest_matches_brute_force():
    rng = np.random.default_rng(0)
    points, centres = rng.random((3, 700), np.float32), rng.random((9, 3))
    squares = ((points.T[:, None] - centres) ** 2).sum(axis=2)
    labels, errors = nearest(points, centres)
    assert np.array_equal(labels, squares.argmin(axis=1))
    assert errors == pytest.approx(squares.min(axis=1), abs=1e-6)


def test_the_ladder_is_geometric_and_ends_at_the_cap():
    assert ladder(32) == [1, 2, 3, 4, 6, 8, 11, 16, 23, 32]
    assert (ladder(1), ladder(5)) == ([1], [1, 2, 3, 4, 5])


@pytest.mark.parametrize("k", [2, 3, 5, 8, 13])
@pytest.mark.parametrize("span", [(40, 215), (0, 255)], ids=["within range", "clipped"])
def test_a_noisy_hologram_gets_its_few_levels(k, span):
    rng = np.random.default_rng(k)
    means, gap = np.linspace(*span, k, retstep=True)
    truth = rng.integers(0, k, (100, 100))
    result = choose(rounded(rng.normal(means[truth], gap / 10), np.uint8))
    assert (result.k, result.notes) == (k, ())
    assert np.mean(result.labels == truth + 1) > 0.999


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("k", "kmax"), [(4, 3), (8, 5), (8, 7), (16, 12), (40, 7), (40, 32)])
def test_a_cap_below_a_hologram_s_levels_is_said_to_decide(k, kmax, noise):
    rng = np.random.default_rng(k)
    means, gap = np.linspace(20, 235, k, retstep=True)
    values = rounded(rng.normal(means[rng.integers(0, k, (100, 100))], gap * noise), np.uint8)
    result = choose(values, kmax=kmax)
    assert result.k == result.table[-1].k == kmax
    assert "the cap decided" in result.notes[0]


@pytest.mark.parametrize("sd", [3, 6, 10, 40])
def test_plain_noise_wants_no_more_levels_than_the_cap(sd):
    result = choose(rounded(np.random.default_rng(0).normal(128, sd, (100, 100)), np.uint8), kmax=8)
    assert (result.k, result.notes) == (1, ())


def test_overlapping_levels_are_found_from_their_layout():
    assert choose(two_bands().values).k == 2
    assert choose(noisy_classes(potts_field((128, 128), 5, 0.8, sweeps=10), 0.35).values).k == 5


def test_a_noisy_colour_scene_gets_its_colours():
    assert choose(colour_fields((96, 96)).values).k == 5


def test_many_bands_get_their_levels():
    rng = np.random.default_rng(0)
    truth = potts_field((48, 48), 3, 0.8, sweeps=5)
    assert choose(rng.normal(rng.random((4, 150))[truth], 0.1)).k == 3


def test_shading_takes_levels_until_the_cap_decides():
    result = choose(shaded(), kmax=12)
    assert result.k == 12
    assert "--kmax 12" in result.notes[0]
    assert [row.k for row in result.table if row.chosen] == [12]
    assert choose(shaded(), k=12).notes == ()


def test_few_colours_come_back_exactly_however_rare():
    values = np.zeros((600, 600, 3), np.uint8)
    values[:, 300:], values[7, 11], values[400, 402] = (250, 9, 9), (0, 200, 0), (9, 9, 250)
    result = choose(values, kmax=4)
    assert np.array_equal(redrawn(result), values)
    assert result.notes == ()
    assert psnr(Image(values), result) == np.inf


@pytest.mark.parametrize("noise", [0, 0.4, 1])
def test_a_nearly_clean_hologram_gets_its_levels(noise):
    rng = np.random.default_rng(0)
    truth = rng.choice(4, (40, 40), p=(0.1, 0.4, 0.4, 0.1))
    assert np.array_equal(
        choose(rounded(rng.normal(30 + 60 * truth, noise), np.uint8)).labels, truth + 1
    )


def test_a_large_image_is_judged_on_a_part():
    rng = np.random.default_rng(0)
    result = choose(rounded(rng.normal(40 * rng.integers(1, 6, (700, 700)), 4), np.uint8))
    assert result.k == 5
    assert result.table[0].n < result.labels.size / 2


def test_a_constant_image_has_one_level():
    assert choose(np.full((5, 5), 7.5), k=4).k == 1


def test_invalid_pixels_take_no_level_and_units_do_not_matter():
    values, valid = shaded((64, 64)).astype(float), np.ones((64, 64), bool)
    values[:5], valid[-5:], values[-5:] = np.nan, False, 1e300
    result = choose(values, valid, k=6)
    assert np.array_equal(result.labels[5:-5], choose(values[5:-5], k=6).labels)
    assert not result.labels[:5].any()
    assert not result.labels[-5:].any()
    assert np.array_equal(choose(values * 2.0**-70, valid, k=6).labels, result.labels)


@pytest.mark.parametrize("k", [4, 32])
def test_the_error_is_below_pillow_s_and_near_that_of_k_means(k):
    values = shaded()
    result = choose(values, k=k)
    error = np.mean((np.rint(redrawn(result)) - values) ** 2)
    assert psnr(Image(values), result) == pytest.approx(10 * np.log10(255**2 / error))
    pillow = np.array(Picture.fromarray(values).quantize(k).convert("RGB"), float)
    assert error < np.mean((pillow - values) ** 2)
    assert (
        error < 1.08 * KMeans(k, random_state=0).fit(values.reshape(-1, 3)).inertia_ / values.size
    )


def test_psnr_of_deeper_values_uses_their_range():
    values = shaded((40, 40, 1)).astype(np.int16) * 100 - 9000
    result = choose(values, k=5)
    expected = 10 * np.log10(float(np.ptp(values)) ** 2 / np.mean((redrawn(result) - values) ** 2))
    assert psnr(Image(values), result) == pytest.approx(expected)


def test_a_palette_holds_256_levels():
    assert choose(shaded(), k=256).k == 256
    with pytest.raises(UsageError, match="--kmax must be from 1 to 256"):
        Levels(kmax=257)


def test_the_public_call_takes_an_array():
    colours = np.array([[200, 10, 10], [10, 200, 10], [10, 10, 220]], np.uint8)
    result = quantize(colours[np.indices((30, 30))[1] // 10], channel_axis=-1)
    assert sorted(list(level.mean) for level in result.classes) == sorted(colours.tolist())
