from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from click.testing import CliRunner

from plic_cli.cli import main
from plic_cli.simulate.potts import potts_field

SAMPLES = Path(__file__).parents[2] / "sample_images"


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def test_every_scene_is_written_with_its_truth(tmp_path):
    assert simulate("-o", tmp_path).exit_code == 0
    images = sorted((tmp_path / "images").iterdir())
    assert len(images) == 7
    for image in images:
        truth = iio.imread(tmp_path / "truth" / f"{image.stem}.truth.png")
        assert truth.shape == iio.imread(image).shape[:2]
        assert truth.min() == 1


def test_the_sample_images_are_what_the_command_draws(tmp_path):
    simulate("-o", tmp_path, "--no-truth")
    for sample in SAMPLES.iterdir():
        drawn = iio.imread(tmp_path / sample.name).astype(int)
        assert np.mean(drawn == iio.imread(sample)) > 0.999, sample.name


def test_potts_options_reach_the_field(tmp_path):
    options = "--shape 3x8x9 --k 4 --phi 0.2 --neighbours 18 --sweeps 5 --seed 6 --count 2"
    assert simulate("potts", "-o", tmp_path, *options.split()).exit_code == 0
    truth = iio.imread(tmp_path / "truth" / "potts_007.truth.tif")
    assert np.array_equal(truth, potts_field((3, 8, 9), 4, 0.2, 18, seed=7, sweeps=5))


@pytest.mark.parametrize("shape", ["2x2", "3x300"])
def test_odd_shapes_are_drawn(tmp_path, shape):
    assert simulate("-o", tmp_path, "--shape", shape).exit_code == 0


def test_other_content_is_replaced_only_by_force(tmp_path):
    command = ("two-bands", "-o", tmp_path, "--no-truth")
    assert simulate(*command).exit_code == simulate(*command).exit_code == 0
    before = (tmp_path / "two_bands.png").read_bytes()
    assert simulate(*command, "--seed", 1).exit_code == 2
    assert (tmp_path / "two_bands.png").read_bytes() == before
    assert simulate(*command, "--seed", 1, "--force").exit_code == 0
    assert (tmp_path / "two_bands.png").read_bytes() != before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--shape 40", "two or three sides"),
        ("--shape wide", "two or three sides"),
        ("--shape 99999x99999", "at most"),
        ("coast --shape 4x40x40", "phantoms are 2-D"),
        ("potts --neighbours 6", "4, 8, 24 in 2-D"),
        ("potts --phi nan", "must be numbers"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, options, cause):
    result = simulate("-o", tmp_path, *options.split())
    assert result.exit_code == 2
    assert cause in result.output
    assert not any(tmp_path.iterdir())


def test_a_failed_write_leaves_nothing_in_the_way(plic, workplace, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.write_bytes", fill_the_disk)
        assert "No space left" in plic("simulate", "two-bands", code=3).stderr
    assert not [path for path in workplace.rglob("*") if path.is_file()]
    plic("simulate", "two-bands")


def test_an_option_of_another_scene_is_refused(plic, workplace):
    assert "potts" in plic("simulate", "coast", "--k", 5, code=2).stderr
