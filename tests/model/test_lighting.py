"""Shading and gain are found where they are, and nowhere else."""

import numpy as np
import pytest

from plic_cli import segment
from plic_cli.errors import ImageError
from plic_cli.methods import study
from plic_cli.pipeline import segment_frames, segment_image
from plic_cli.settings import Settings
from plic_cli.types import Image
from tests import scenes

SHAPE = (96, 112)
LIGHT = np.linspace(0.7, 1.3, SHAPE[1])


def scene(seed, light=1, offset=0):
    rng = np.random.default_rng(seed)
    truth = scenes.clouds(SHAPE, 3, rng)
    return offset + light * rng.normal(100 + 40 * truth, 5), truth + 1


def fitted(arrays, **options):
    settings = Settings()
    images = [Image(each[..., None], **options) for each in arrays]
    return study.fit([study.sample(each, len(images), settings) for each in images], settings)


@pytest.mark.parametrize("gain", [1 / 255, 0.6, 1, 1.1, 257])
def test_a_model_adapts_to_an_image_that_is_only_brighter(gain):
    values, truth = scene(5, gain)
    result = segment(values, model=fitted([scene(0)[0]]))
    assert result.gain == pytest.approx(gain, rel=0.03)
    assert np.mean(result.labels == truth) > 0.995


def test_one_model_serves_a_study_of_many_gains_and_shadings():
    values, truths = zip(*map(scene, range(4), (1, 9, LIGHT, 0.3 * LIGHT[::-1])), strict=True)
    model = fitted(values)
    assert model.k == 3
    for each, truth in zip(values, truths, strict=True):
        assert np.mean(segment(each, model=model).labels == truth) > 0.99


def test_a_movie_that_fades_above_a_cameras_offset_keeps_its_classes():
    rng = np.random.default_rng(0)
    truth = (scenes.clouds(SHAPE, 5, rng) == 0) + 1
    frames = [100 + rng.poisson(gain * (400 * truth - 200)) for gain in np.geomspace(1, 0.35, 8)]
    for result in segment_frames([Image(each[..., None]) for each in frames], Settings()):
        assert result.k == 2
        assert np.mean(result.labels == truth) > 0.99


@pytest.mark.parametrize("shading", ["auto", "on"])
def test_calibrated_values_are_never_corrected(shading):
    values = scene(0, LIGHT)[0][..., None]
    assert segment_image(Image(values), Settings(shading=shading)).shading_range > 50
    assert (
        segment_image(Image(values, calibrated=True), Settings(shading=shading)).shading_range
        is None
    )


def test_a_calibrated_image_on_another_scale_is_refused_not_adapted_to():
    model = fitted([scene(0)[0]], calibrated=True)
    with pytest.raises(ImageError, match="does not suit"):
        segment_image(Image(scene(1, 9)[0][..., None], calibrated=True), Settings(), model=model)


@pytest.mark.parametrize("seed", range(6))
def test_an_evenly_lit_image_has_no_shading_at_all(seed):
    assert segment(scene(seed)[0]).shading_range is None


def test_a_polynomial_that_follows_a_tiny_scene_is_no_shading():
    for rng in map(np.random.default_rng, range(20)):
        values = rng.normal(20 + 4 * scenes.clouds((20, 20), 2, rng, 3))
        assert segment(values).shading_range is None


def test_a_study_of_signed_values_is_corrected_only_if_it_shows_shading():
    ramp = np.linspace(-40, 40, SHAPE[1])
    assert fitted([scene(seed, offset=-150)[0] for seed in range(3)]).shading == "off"
    model = fitted([scene(seed, offset=ramp - 150)[0] for seed in range(3)])
    values, truth = scene(4, offset=-ramp - 150)
    assert np.mean(segment(values, model=model).labels == truth) > 0.99


def test_a_trend_in_one_class_alone_is_no_shading():
    values, truth = scene(0)
    values += (truth == 3) * np.linspace(0, 30, SHAPE[1])
    assert segment(values).shading_range is None


def test_a_frame_that_fails_spoils_no_others():
    (good, truth), alien = scene(1), scene(2, offset=-5000)[0]
    frames = [Image(each[..., None]) for each in (good, alien, good)]
    first, failed, last = segment_frames(frames, Settings(), model=fitted([scene(0)[0]]))
    assert "does not suit" in str(failed)
    assert np.mean(first.labels == truth) == np.mean(last.labels == truth) > 0.995
