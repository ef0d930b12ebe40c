import json
from pathlib import Path

import numpy as np
import pytest

from plic_cli import segment
from plic_cli.errors import UsageError
from plic_cli.methods import study
from plic_cli.model.model import Model
from plic_cli.model.saving import VERSION
from plic_cli.settings import Settings
from plic_cli.types import Image
from tests.cases import POTTS_METHODS, bands

STORED = Path(__file__).with_name("model-version-1.json").read_text()
"""Fitted to grey bands at 100, 130 and 160 with a deviation of 8. Never write it anew."""


def test_a_model_of_the_first_version_still_labels():
    model = Model.from_json(STORED)
    assert [c.mean[0] for c in model.classes] == pytest.approx([100, 130, 160], abs=1)
    values, truth = bands((130, 160), noise=8, seed=5)
    assert np.mean(segment(values, model=model).labels == truth + 1) > 0.995


@pytest.mark.parametrize("typed", [110, 88.5, -3])
def test_a_mean_typed_into_a_model_of_the_first_version_is_refused(typed):
    with pytest.raises(UsageError, match=r"classes\.mean was edited"):
        Model.from_json(STORED.replace("99.325", str(typed)))


@pytest.mark.parametrize("method", POTTS_METHODS)
@pytest.mark.parametrize("channels", [1, 3, 9])
def test_a_saved_model_gives_the_same_results(method, channels):
    values, _ = bands(np.outer([0, 3, 6], np.ones(channels)))
    model = study.fit([Image(values)], Settings(method=method, k=3))
    loaded = Model.from_json(model.to_json())
    assert json.loads(loaded.to_json()) == json.loads(model.to_json())
    assert (loaded.classes, loaded.table) == (model.classes, model.table)
    ours, theirs = (
        segment(values, channel_axis=-1, model=each, probabilities=True) for each in (model, loaded)
    )
    assert ours.table == theirs.table
    assert np.array_equal(ours.probabilities, theirs.probabilities)


@pytest.mark.parametrize("text", ["", "[]", "null", "3", "{}", "k = 3", STORED[:200]])
def test_other_text_is_not_a_model(text):
    with pytest.raises(UsageError, match="not a model"):
        Model.from_json(text)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("version", VERSION + 1, "needs a newer plic"),
        ("format", "other", "its format"),
        ("neighbours", 5, "no neighbourhood of 5"),
        ("neighbours", float("inf"), ""),
        ("phi", float("nan"), "not finite"),
        ("phi", "strong", ""),
        ("phi", -1, ""),
        ("classes", [], ""),
        ("scaling", [], ""),
        ("scaling.channels", [4], ""),
        ("scaling.span", [0], ""),
        ("scaling.step", [0], ""),
        ("gaussians", None, ""),
        ("gaussians.means", [[0], [1]], "do not agree"),
        ("gaussians.means", [[0], [1], [None]], "not finite"),
        ("gaussians.counts", [0, 0, 0], ""),
        ("gaussians.covariances", [1, 1, 1], "do not agree"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_or_newer_model_is_refused(place, value, cause):
    content = json.loads(STORED)
    part, _, name = place.rpartition(".")
    (content[part] if part else content)[name] = value
    with pytest.raises(UsageError, match=f"not a model.*{cause}"):
        Model.from_json(json.dumps(content))


@pytest.mark.parametrize("name", sorted(json.loads(STORED).keys() - {"k", "limits"}))
def test_a_missing_part_is_named(name):
    content = json.loads(STORED)
    del content[name]
    with pytest.raises(UsageError, match=f"it has no '{name}'"):
        Model.from_json(json.dumps(content))


@pytest.fixture(scope="module")
def saved():
    values, truth = bands((100, 160), noise=8)
    image, settings = Image(values.reshape(*truth.shape, 1), marks=truth.astype("u2")), Settings()
    marked = {0: study.marked_sample(image, settings)}
    return study.fit([study.sample(image, 1, settings)], settings, marked).to_json()


def test_names_phi_and_the_layout_can_be_edited(saved):
    content = json.loads(saved, parse_int=float, parse_float=float) | {"phi": 0.25}
    content = json.loads(json.dumps(content).replace(".0,", ",").replace(".0]", "]"))
    content["classes"][1]["name"] = "ore"
    model = Model.from_json("\ufeff" + json.dumps(content, sort_keys=True))
    result = segment(bands((100, 160), noise=8)[0], model=model, roi="ore")
    assert (result.phi, result.names[2]) == (0.25, "ore")
    assert np.array_equal(result.roi, result.labels == 2)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m["classes"][0].update(mean=[90]), "classes.mean was edited"),
        (lambda m: m["classes"][0].update(label=7), "classes.label was edited"),
        (lambda m: m["classes"][0].update(Name="a"), "classes.Name was added"),
        (lambda m: m["classes"].reverse(), "was edited"),
        (lambda m: m["classes"][0].update(name=3), "text in quotes"),
        (lambda m: [each.update(name="a") for each in m["classes"]], "two classes are named a"),
        (lambda m: m["looks"]["means"].pop(), "looks was edited"),
        (lambda m: m.update(k=3), "k was edited"),
        (lambda m: m.update(version=1), "version was edited"),
        (lambda m: m.update(shading="yes"), "shading must be"),
        (lambda m: m.pop("table"), "table was removed"),
        (lambda m: m.pop("checksums"), "no 'checksums'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_edit_is_refused_by_name(saved, edit, cause):
    edit(content := json.loads(saved))
    with pytest.raises(UsageError, match=cause):
        Model.from_json(json.dumps(content))


def test_a_model_of_the_first_version_takes_names():
    content = json.loads(STORED)
    content["classes"][2]["name"] = "bone"
    assert Model.from_json(json.dumps(content)).names == ("", "", "bone")
