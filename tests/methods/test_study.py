import numpy as np
import pytest

from plic_cli import segment
from plic_cli.errors import ImageError
from plic_cli.methods import study
from plic_cli.model.gain import brightness, gain
from plic_cli.pipeline import segment_frames
from plic_cli.settings import Settings
from plic_cli.types import Image
from tests.cases import POTTS_METHODS, assert_sound, bands

MEANS = np.array([100, 110, 120])
PRESENT = [(1, 2, 3), (2, 3), (1, 3), (3,)]


def scene(present, shape=(40, 48), seed=0):
    """Return an image that holds only some of the study's classes, and its labels."""
    values, truth = bands(MEANS[np.subtract(present, 1)], shape, seed=seed)
    return Image(values[..., None]), np.take(present, truth - 1)


def fitted(images, **options):
    settings = Settings(kmax=3, **options)
    return study.fit([study.sample(image, len(images), settings) for image in images], settings)


@pytest.fixture(scope="module")
def model():
    return fitted([scene((1, 2, 3))[0]])


@pytest.mark.parametrize("method", POTTS_METHODS)
@pytest.mark.parametrize("shape", [(40, 48), (6, 14, 24)], ids=str)
def test_a_label_means_the_same_in_every_image(method, shape):
    """No image of the study holds all three classes."""
    model = fitted([scene((1, 2), shape, 1)[0], scene((2, 3), shape, 2)[0]], method=method)
    assert [c.mean[0] for c in model.classes] == pytest.approx(MEANS, abs=0.2)
    for present in PRESENT:
        image, truth = scene(present, shape, 3)
        result = segment(image.values[..., 0], model=model, probabilities=True)
        assert np.array_equal(result.labels, truth)
        assert [c.label for c in result.classes if c.mean] == list(present)
        assert [row.k for row in result.table] == [3]
        assert_sound(result)


def test_images_of_any_size_and_type_join_one_study():
    images = [scene((1, 2, 3), shape)[0] for shape in ((300, 24), (12, 90), (400, 400))]
    images[0] = Image(images[0].values.astype(np.float32))
    assert [c.mean[0] for c in fitted(images).classes] == pytest.approx(MEANS, abs=0.2)


@pytest.mark.parametrize("count", [1, 100, 100_000])
def test_a_study_takes_bounded_memory(count):
    sample = study.sample(scene((1, 2), (700, 700))[0], count, Settings())
    assert 1000 < sample.values.size <= 1.5 * 2**21 / min(count, study.MOST_IMAGES)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.full((9, 9, 3), 100), "for 2-D, 1-channel images, but this one is 2-D, 3-channel"),
        (np.full((9, 9, 9, 1), 100), "this one is 3-D"),
        (scene((1, 2))[0].values - 1000, "does not suit"),
        (bands((30, 100, 400, 900))[0][..., None], "does not suit"),
        (np.full((9, 9, 1), np.nan), "too small"),
        (np.ones((0, 9, 1)), "too small"),
    ],
    ids=["colour", "volume", "negative", "other contrast", "no data", "no pixels"],
)
def test_a_model_refuses_an_image_that_it_does_not_suit(model, values, cause):
    with pytest.raises(ImageError, match=cause):
        segment(values, channel_axis=-1, model=model)


def test_a_study_needs_images_of_one_kind_that_vary():
    with pytest.raises(ImageError, match="cannot suit both"):
        fitted([scene((1, 2))[0], scene((1, 2), (6, 9, 9))[0]])
    assert fitted([Image(np.ones((9, 9, 1)))] * 2) is None


@pytest.mark.parametrize("method", POTTS_METHODS)
def test_frames_share_classes_and_scant_ones_do_not_fail_the_rest(method):
    images, truths = zip(*(scene(each, seed=len(each)) for each in PRESENT), strict=True)
    few = np.zeros(truths[0].shape, bool)
    few[0, -2:] = True
    scant = [Image(np.full_like(images[0].values, np.nan)), Image(images[0].values, few)]
    settings = Settings(method=method, kmax=3, probabilities=True)
    results = segment_frames([*scant, *images], settings)
    for result, truth in zip(results, [0 * few, 3 * few, *truths], strict=True):
        assert np.array_equal(result.labels, truth)
        assert result.k == 3
        assert_sound(result)


def test_frames_take_a_given_model(model):
    image, truth = scene((3,))
    empty = Image(image.values, np.zeros(image.shape, bool))
    first, second = segment_frames([empty, image], Settings(), model=model)
    assert not first.labels.any()
    assert np.array_equal(second.labels, truth)


@pytest.mark.parametrize("method", POTTS_METHODS)
@pytest.mark.parametrize(
    ("levels", "labels"), [((4, 4, np.nan), [1, 1, 0]), ((9, 2, 9), [2, 1, 2])]
)
def test_constant_frames(method, levels, labels):
    frames = [Image(np.full((12, 12, 1), float(level))) for level in levels]
    results = segment_frames(frames, Settings(method=method, kmax=3))
    assert [np.unique(result.labels).item() for result in results] == labels


def test_frames_that_are_all_empty_are_refused():
    with pytest.raises(ImageError, match="no frame can be segmented: too small"):
        list(segment_frames([Image(np.full((9, 9, 1), np.nan))] * 2, Settings()))


@pytest.mark.parametrize("method", POTTS_METHODS)
def test_a_frame_that_the_sample_passes_over_keeps_its_own_class(method):
    """A flash in one time point of a long series."""
    frames = [scene((1, 2), (10, 12), seed)[0] for seed in range(study.MOST_IMAGES + 2)]
    frames[1], truth = scene((1, 2, 3), (10, 12))
    frames[1].values[truth == 3] += 100
    results = segment_frames(frames, Settings(method=method, kmax=3))
    next(results)
    assert np.array_equal(next(results).labels, truth)


@pytest.mark.parametrize("factor", [0.5, 0.6, 2 / 3, 0.75, 0.9, 4 / 3, 1.5])
def test_a_gain_is_found_though_it_lays_one_class_on_another(factor):
    rng = np.random.default_rng(0)
    usual, own = (
        brightness(Image(g * rng.normal(200 * rng.integers(1, 5, (160, 160, 1)), 40)))
        for g in (1, factor)
    )
    assert gain(own, usual) == pytest.approx(factor, rel=0.02)
