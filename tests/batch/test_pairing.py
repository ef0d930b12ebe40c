from pathlib import Path

import pytest

from plic_cli.batch.inputs.pairing import Partners
from plic_cli.errors import ImageError

ANAT = "sub-01/anat/sub-01_"


def partner(tmp_path, role, image, *files, is_series=False):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    found = Partners(tmp_path, role).of(f"scans/{image}", image, is_series)
    return Path(found).relative_to(tmp_path).as_posix()


@pytest.mark.parametrize("role", ["mask", "truth", "marks"])
@pytest.mark.parametrize(
    "name",
    ["d/a.png", "d/A.PNG", "scans/d/a.tif.png", "d/a_{}.nii.gz", "d/a.{}.geojson", "d/a.dcm"],
)
def test_one_rule_serves_every_role(tmp_path, role, name):
    name = name.format(role)
    assert partner(tmp_path, role, "d/a.tif", name, "d/ab.png", "a.png") == name


def test_a_tagged_file_wins_and_then_images_are_no_masks(tmp_path):
    assert partner(tmp_path, "mask", "a.tif", "a.tif", "a_mask.tif", "b.tif") == "a_mask.tif"
    with pytest.raises(ImageError, match=r"has no b\.tif"):
        partner(tmp_path, "mask", "b.tif")


def test_of_plics_own_formats_the_pixels_are_taken(tmp_path):
    files = [f"a.tif.roi.{end}" for end in ("dcm", "geojson", "png", "tif")]
    assert partner(tmp_path, "mask", "a.tif", *files) == "a.tif.roi.png"


@pytest.mark.parametrize(
    ("role", "image", "right", "wrong"),
    [
        ("mask", "T1w", "desc-brain_mask", ["dseg", "space-MNI_desc-brain_mask", "desc-head_mask"]),
        ("mask", "desc-preproc_T1w", "desc-brain_mask", ["desc-preproc_T1w"]),
        ("mask", "space-MNI_T1w", "space-MNI_mask", ["mask"]),
        ("mask", "run-2_T1w", "run-2_mask", ["run-1_mask", "mask"]),
        ("mask", "T2w", "T2w_label-SC_mask", ["T1w_label-SC_mask"]),
        ("truth", "ses-a_T1w", "ses-a_dseg", ["ses-a_desc-brain_mask", "ses-b_dseg"]),
    ],
)
def test_bids_names_are_paired_by_their_entities(tmp_path, role, image, right, wrong):
    files = [f"{ANAT}{name}.nii.gz" for name in (right, *wrong)]
    assert partner(tmp_path, role, f"{ANAT}{image}.nii.gz", *files) == files[0]


def test_bids_masks_may_lie_flat_and_never_serve_another_subject(tmp_path):
    files = (
        "sub-01_mask.nii",
        "sub-020_mask.nii",
        "sub-03_label-a_mask.nii",
        "sub-03_label-b_mask.nii",
    )
    assert partner(tmp_path, "mask", f"{ANAT}T1w.nii", *files) == files[0]
    with pytest.raises(ImageError, match="has no"):
        partner(tmp_path, "mask", "sub-02/anat/sub-02_T1w.nii")
    with pytest.raises(ImageError, match="could be"):
        partner(tmp_path, "mask", "sub-03/anat/sub-03_T1w.nii")
