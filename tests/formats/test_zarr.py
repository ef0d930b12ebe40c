"""OME-Zarr. Results are read back chunk by chunk, without the library that wrote them."""

import json
import shutil

import imagecodecs
import numpy as np
import pytest
import zarr

from plic_cli.errors import ImageError
from tests.formats.helpers import (
    assert_refused_when_cut,
    assert_values,
    assert_windows_agree,
    image,
    save_zarr,
    scan,
    write_results,
)


@pytest.fixture
def values(rng):
    return rng.integers(0, 999, (2, 3, 5, 12, 16), "u2")


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_labels_have_the_source_s_version_and_coordinates(tmp_path, values, rng, version):
    path = save_zarr(tmp_path / "a.ome.zarr", values, version=version)
    opened = scan(path, channels="gfp")
    assert (opened.suffixes, opened.channels) == (("/t000", "/t001"), (2,))
    assert_values(opened.images[1], values[1, 1])
    assert (opened.images[0].spacing, opened.images[0].unit) == ((4, 1, 1), "um")
    assert_windows_agree(opened.frames[1], rng)
    labels = (values[0, 0] % 3).astype("u1")
    files = write_results(
        tmp_path / "out", opened, labels, probabilities=rng.random((2, 5, 12, 16), "f4")
    )
    folder, is_old = files[".labels.ome.zarr"], version == "0.4"
    described = json.loads((folder / (".zattrs" if is_old else "zarr.json")).read_text())
    ome = described if is_old else described["attributes"]["ome"]
    (scales,) = ome["multiscales"]
    assert (scales if is_old else ome)["version"] == version
    assert scales["axes"][0] == {"name": "z", "type": "space", "unit": "micrometer"}
    scale, shift = scales["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([4, 1, 1], [20, 20, 20])
    assert len(ome["image-label"]["colors"]) == 2
    decode = imagecodecs.blosc_decode if is_old else imagecodecs.zstd_decode
    assert (
        decode((folder / ("0/0/0/0" if is_old else "0/c/0/0/0")).read_bytes()) == labels.tobytes()
    )
    assert image(files[".probabilities.ome.zarr"]).values.shape == (5, 12, 16, 2)
    assert_refused_when_cut(path, max(p for p in (path / "0").rglob("0") if p.is_file()))


def test_large_labels_are_a_pyramid(tmp_path, rng):
    labels = rng.integers(0, 3, (20, 2100), "u1")
    opened = scan(save_zarr(tmp_path / "a.zarr", labels))
    group = zarr.open(write_results(tmp_path / "out", opened, labels)[".labels.ome.zarr"], mode="r")
    assert sorted(group) == ["0", "1", "2"]
    np.testing.assert_array_equal(group["2"], labels[::4, ::4])


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_plate_s_fields_are_named_by_their_wells(tmp_path, values, version):
    def describe(path, **ome):
        group = zarr.open_group(tmp_path / path, mode="a", zarr_format=2 if version == "0.4" else 3)
        group.attrs.update(ome if version == "0.4" else {"ome": ome})

    describe("p.zarr", plate={"wells": [{"path": "B/2"}, {"path": "B/10"}]})
    for number, well in enumerate(("B/2", "B/10")):
        describe(f"p.zarr/{well}", well={"images": [{"path": "0"}]})
        save_zarr(tmp_path / f"p.zarr/{well}/0", values[0, 0, number], version=version)
    opened = scan(tmp_path / "p.zarr")
    assert opened.suffixes == ("/B/2/0", "/B/10/0")
    assert_values(opened.positions()[1].images[0], values[0, 0, 1])
    shutil.rmtree(tmp_path / "p.zarr/B/2")
    with pytest.raises(ImageError, match="lists B/2, which is absent"):
        scan(tmp_path / "p.zarr")


def test_a_bare_array_needs_its_axes_named_if_they_are_in_doubt(tmp_path, values):
    zarr.save_array(tmp_path / "a", values[0, 0])
    assert_values(image(tmp_path / "a"), values[0, 0])
    zarr.save_array(tmp_path / "b", values[0])
    with pytest.raises(ImageError, match="--axes"):
        scan(tmp_path / "b")
    assert_values(image(tmp_path / "b", axes="CZYX"), np.moveaxis(values[0], 0, -1))


def test_a_missing_extra_is_named(tmp_path, values, monkeypatch):
    monkeypatch.setattr("plic_cli.formats.readers.find_spec", lambda _: None)
    with pytest.raises(ImageError, match=r"pip install 'plic-cli\[zarr\]'"):
        scan(save_zarr(tmp_path / "a.zarr", values))
