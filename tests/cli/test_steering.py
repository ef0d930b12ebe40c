import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from plic_cli.formats.opening import read_labels
from tests.batch.helpers import save, table
from tests.methods.test_taught import noisy, stripes, strokes

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
TRUTH = stripes(4)
WANTED = np.take([2, 1, 2, 5], TRUTH).astype(np.uint8)
SCENE = noisy([200, 400, 600, 800], TRUTH, 20).astype(np.float32)
SEGMENT = "segment", "scans", "-o", "out"


@pytest.fixture(autouse=True)
def scans(workplace):
    save("scans/a.tif", values=SCENE)
    save("marks/a.tif", values=strokes(WANTED).astype(np.uint8))


def labels(name="a.tif"):
    return read_labels(Path(f"out/scans/{name}.labels.png"))


def names():
    return {row["label"]: row["name"] for row in table("classes.csv")}


def polygons(path, **columns):
    def feature(name, x):
        ring = [[x, 10], [x + 10, 10], [x + 10, 20], [x, 20], [x, 10]]
        shape = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "geometry": shape, "properties": {"class": name}}

    features = [feature(*pair) for pair in columns.items()]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def test_marks_and_names_reach_every_output_and_survive_corrections(plic):
    options = "--marks", "marks", "--names", "pore,clay,<b>ore", "--roi", "clay", "--fractions"
    plic(*SEGMENT, *options, "--probabilities", "--corrected", "--format", "geojson", "--report")
    assert np.mean(labels() == WANTED) > 0.99
    assert names() == {"1": "pore", "2": "clay", "5": "<b>ore"}
    assert (table()[0]["k"], table()[0]["method"]) == ("3", "marks")
    assert np.array_equal(read_labels(Path("out/scans/a.tif.roi.png")) > 0, labels() == 2)
    sizes = tifffile.imread("out/scans/a.tif.fractions.tif").sum(axis=(1, 2))
    assert [float(row["partial_size"]) for row in table("classes.csv")] == pytest.approx(sizes)
    assert tifffile.imread("out/scans/a.tif.corrected.tif").shape == SCENE.shape
    assert '"clay"' in Path("out/scans/a.tif.labels.geojson").read_text()
    assert "5 &lt;b&gt;ore" in next(Path("out/report/plic-pages").glob("*.html")).read_text()
    assert not plic(*SEGMENT, "--config", "out/settings.toml", "--dry-run").output
    plic("measure", "out")

    plic("correct", "out", "scans/a.tif", "--split", 2)
    assert names() == {"1": "pore", "2": "clay", "5": "<b>ore", "6": ""}
    assert np.mean(labels() == np.take([2, 1, 6, 5], TRUTH)) > 0.99
    assert len(tifffile.imread("out/scans/a.tif.probabilities.tif")) == 4

    Image.fromarray(np.full_like(WANTED, 2)).save("out/scans/a.tif.labels.png")
    plic("table", "out")
    assert (names()["2"], table()[0]["roi_pixels"]) == ("clay", str(WANTED.size))


def test_other_marks_redo_the_image(plic):
    plic(*SEGMENT, "--marks", "marks")
    save("marks/a.tif", values=strokes(TRUTH + 1).astype(np.uint8))
    plic(*SEGMENT, "--marks", "marks")
    assert np.mean(labels() == TRUTH + 1) > 0.99


@pytest.mark.parametrize("marks", ["marks", "marks/a.tif"])
def test_one_marked_image_teaches_a_dimmer_one(plic, marks):
    save("scans/b.tif", values=0.6 * SCENE[:, ::-1])
    plic("fit", "scans", "--marks", marks, "--names", "pore,clay,ore", "-o", "model.json")
    model = Path("model.json")
    model.write_text(model.read_text().replace('"ore"', '"Erz, grün"'), "utf-8")
    plic(*SEGMENT, "--model", model, "--roi", "pore")
    assert np.mean(labels("b.tif") == WANTED[:, ::-1]) > 0.99
    assert names()["5"] == "Erz, grün"
    assert not plic(*SEGMENT, "--config", "out/settings.toml", "--dry-run").output
    assert "the model has 3" in plic(*SEGMENT, "--model", model, "--names", "a,b", code=2).output


def test_marks_that_fit_no_image_are_reported(plic):
    Path("marks/a.tif").rename("marks/c.tif")
    assert "named like" in plic("fit", "scans", "--marks", "marks", "-o", "m.json", code=2).output
    assert "has no a.tif" in plic(*SEGMENT, "--marks", "marks", code=1).output


def test_drawn_names_have_one_number_in_every_file(plic):
    save("scans/b.tif", values=SCENE)
    polygons("drawn/a.geojson", water=5, rock=40)
    polygons("drawn/b.geojson", water=5, ice=70, snow=100)
    plic("fit", "scans", "--marks", "drawn", "-o", "model.json")
    plic(*SEGMENT, "--model", "model.json")
    assert names() == {"1": "ice", "2": "rock", "3": "snow", "4": "water"}
    assert np.mean(labels() == np.take([4, 2, 1, 3], TRUTH)) > 0.99
    plic(*SEGMENT, "--marks", "drawn", "--names", "water,rock,ice,snow")
    assert [*np.unique(labels())] == [1, 2]
    assert [*np.unique(labels("b.tif"))] == [1, 3, 4]
    assert "lacks rock" in plic(*SEGMENT, "--marks", "drawn", "--names", "a,water", code=1).output


def test_marks_on_one_frame_teach_a_movie_and_bind_no_other(plic):
    save("scans/a.tif", values=np.stack([SCENE, SCENE[:, ::-1]]), axes="TYX")
    plic(*SEGMENT, "--marks", "marks")
    assert np.mean(labels("a.tif/t001") == WANTED[:, ::-1]) > 0.99
    assert "first time point" in table()[0]["message"]


def test_marks_that_are_ambiguous_are_refused(plic):
    Image.fromarray(np.dstack([WANTED, 0 * WANTED, WANTED])).save("colours.png")
    assert "holds colours" in plic(*SEGMENT, "--marks", "colours.png", code=1).output
    save("scans/a.tif", values=np.stack([SCENE] * 5), axes="ZYX")
    assert "one plane" in plic(*SEGMENT, "--marks", "marks", code=1).output


def test_means_and_names_come_from_a_configuration_file(plic):
    Path("a.toml").write_text('kmax = 8\nmeans = [800, 400.0, 200]\nnames = ["c", "b", "a"]')
    plic(*SEGMENT, "--config", "a.toml", "--report")
    assert (labels()[0, 0], labels()[0, -1], names()["3"]) == (3, 1, "a")
    assert not plic(*SEGMENT, "--means=800, 400,200", "--names", "c,b,a", "--dry-run").output
    plic("fit", "scans", "--config", "a.toml", "-o", "model.json")
    plic(*SEGMENT, "--config", "a.toml", "--model", "model.json")
    assert (labels()[0, 0], labels()[0, -1], names()["3"]) == (3, 1, "a")


@pytest.mark.parametrize(
    "stored",
    [
        {"photometric": "rgb", "planarconfig": "separate"},
        {"imagej": True},
        {"photometric": "minisblack"},
    ],
    ids=str,
)
def test_priors_may_be_stored_as_channels_or_slices(plic, stored):
    tifffile.imwrite(
        "atlas.tif", np.stack([c == TRUTH for c in (3, 2, 0, 1)]).astype("f4"), **stored
    )
    plic(*SEGMENT, "--priors", "atlas.tif")
    assert np.mean(labels() == np.take([3, 4, 2, 1], TRUTH)) > 0.99


def test_a_volumes_fractions_serve_as_its_priors(plic):
    truth = stripes(2, (12, 14, 16))
    nibabel.save(nibabel.Nifti1Image(noisy([9, 90], truth), np.diag([-1, 1, 2, 1])), "v.nii")
    plic("segment", "v.nii", "-o", "first", "--means=90,9", "--fractions", "--corrected")
    plic("segment", "v.nii", "-o", "out", "--priors", "first/v.nii.fractions.nii.gz")
    assert np.array_equal(nibabel.load("out/v.nii.labels.nii.gz").dataobj, 2 - truth)
    assert nibabel.load("first/v.nii.corrected.nii.gz").shape == truth.shape
