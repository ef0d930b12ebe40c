import json

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import rasterio
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from rasterio.features import rasterize
from rasterio.warp import transform, transform_geom

from plic_cli.errors import ImageError
from plic_cli.formats.drawings import draw
from plic_cli.formats.layers.region_maps import read_regions
from plic_cli.formats.opening import read_labels
from plic_cli.formats.output.results import result_files
from plic_cli.types import Segmentation
from tests.formats.helpers import AXIAL, OBLIQUE, image, item, save_dicom, save_series, scan

PLANE = np.random.default_rng(0).integers(0, 4, (7, 9)).astype(np.uint8).repeat(3, 0).repeat(3, 1)
VOLUME = np.stack([PLANE, 0 * PLANE, PLANE[::-1], PLANE == 2, 0 * PLANE])
STUDY = {"StudyInstanceUID": "1.2.9", "FrameOfReferenceUID": "1.2.8", "SliceThickness": 4}


def export(folder, source, labels, kind, index=0, **options):
    result = Segmentation(labels, 3, None, (), (), 8)
    files = result_files(scan(source, **options), index, result, exports=[kind])
    ending = {"seg": "dcm"}.get(kind, kind)
    (path := folder / f"x.{ending}").write_bytes(files[f".labels.{ending}"])
    return path


def drawn(path, source):
    return draw(path, scan(source).frames[0])


def geotiff(path, shape, place, crs="EPSG:32633"):
    with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, crs, place, "uint8") as file:
        file.write(np.ones(shape, np.uint8), 1)
    return path


def geojson(path, *features, **members):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}))
    return path


def box(left, top, right, bottom, **properties):
    ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(PLANE).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def series(tmp_path):
    save_series(tmp_path / "ct", VOLUME.astype(np.uint16), OBLIQUE, **STUDY)
    return tmp_path / "ct"


def test_polygons_in_pixels_are_the_labels(tmp_path, picture):
    path = export(tmp_path, picture, PLANE, "geojson")
    features = json.loads(path.read_bytes())["features"]
    shapes = [(each["geometry"], each["properties"]["label"]) for each in features]
    assert np.array_equal(rasterize(shapes, PLANE.shape), PLANE)
    assert np.array_equal(drawn(path, picture), PLANE)


def test_long_edges_on_a_map_keep_their_ground_and_rings_turn_as_the_standard_says(tmp_path):
    labels = np.pad(np.full((20, 1900), 2, np.uint8), 10, constant_values=1)
    place = rasterio.Affine(100, 0, 400_000, 0, -100, 7_000_000)
    source = geotiff(tmp_path / "a.tif", labels.shape, place)
    path = export(tmp_path, source, labels, "geojson")
    features = json.loads(path.read_bytes())["features"]
    for feature in features:
        for index, ring in enumerate(feature["geometry"]["coordinates"]):
            x, y = np.transpose(ring)
            assert (x[:-1] @ y[1:] > y[:-1] @ x[1:]) == (index == 0)
            middles = (x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2
            at = np.array(transform("EPSG:4326", "EPSG:32633", *middles)) / 100
            assert abs(at - at.round()).min(axis=0).max() < 0.05
    shapes = [
        (transform_geom("EPSG:4326", "EPSG:32633", each["geometry"]), each["properties"]["label"])
        for each in features
    ]
    assert np.array_equal(rasterize(shapes, labels.shape, transform=place), labels)
    assert np.array_equal(drawn(path, source), labels)


def test_a_volumes_polygons_return_to_their_slices(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VOLUME.T, np.eye(4)), source := tmp_path / "a.nii")
    path = export(tmp_path, source, VOLUME.T, "geojson")
    assert np.array_equal(drawn(path, source), VOLUME.T)
    assert np.array_equal(scan(source, path, slices=True).images[2].valid, VOLUME[2].T > 0)


def test_a_layer_in_its_own_reference_system_is_placed_by_it(tmp_path, picture):
    source = geotiff(tmp_path / "a.tif", (8, 8), rasterio.Affine(10, 0, 5e5, 0, -10, 4e6))
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    path = geojson(tmp_path / "a.geojson", box(500_010, 4e6, 500_030, 4e6 - 50), crs=crs)
    assert np.array_equal(image(source, path).valid, np.pad(np.ones((5, 2)), ((0, 3), (1, 5))))
    with pytest.raises(ImageError, match="not georeferenced"):
        image(picture, path)
    with pytest.raises(ImageError, match="cover no pixel"):
        image(source, geojson(path, box(1, 1, 5, 5)))


def test_named_shapes_are_numbered_and_the_smaller_one_shows(tmp_path, picture):
    inner, outer = box(2, 2, 4, 4, classification={"name": "tumour"}), box(0, 0, 9, 9, Class="lung")
    path = geojson(tmp_path / "a.geojson", inner, outer)
    assert np.bincount(read_labels(path, like=picture).ravel())[1:].tolist() == [77, 4]
    assert read_regions(path, scan(picture))[0] == [1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        '{"type": "Point", "coordinates": [1, null]}',
        '{"type": "Polygon"}',
        '{"type": "Feature", "geo',
    ],
)
def test_what_is_no_geojson_gets_a_plain_error(tmp_path, picture, text):
    (path := tmp_path / "a.geojson").write_text(text)
    with pytest.raises(ImageError, match=r"the mask a\.geojson"):
        image(picture, path)


def test_a_seg_refers_to_its_slices_and_is_the_same_every_time(tmp_path, series):
    content = (path := export(tmp_path, series, VOLUME, "seg")).read_bytes()
    slices = sorted(map(pydicom.dcmread, series.iterdir()), key=lambda s: -s.InstanceNumber)
    stored = highdicom.seg.segread(path).get_pixels_by_source_instance(
        [each.SOPInstanceUID for each in slices],
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(stored, VOLUME)
    assert export(tmp_path, series, VOLUME, "seg").read_bytes() == content


def test_a_seg_needs_no_slice_thickness(tmp_path):
    tags = {tag: value for tag, value in STUDY.items() if tag != "SliceThickness"}
    save_series(series := tmp_path / "ct", VOLUME, **tags)
    path = export(tmp_path, series, VOLUME, "seg")
    assert np.array_equal(image(series, path).valid, VOLUME > 0)


def test_a_seg_with_absent_frames_is_a_mask_and_a_truth(tmp_path, series):
    (folder := tmp_path / "seg").mkdir()
    path = export(folder, series, VOLUME, "seg")
    assert np.array_equal(image(series, folder).valid, VOLUME > 0)
    for z, one in enumerate(scan(series, path, slices=True).images):
        assert np.array_equal(one.valid, VOLUME[z] > 0)
    # On a converted copy, with other axes and finer pixels.
    converted = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series)))
    converted = sitk.DICOMOrient(sitk.Expand(converted, (3, 1, 3), sitk.sitkNearestNeighbor), "SAL")
    sitk.WriteImage(converted, like := tmp_path / "a.nii")
    assert np.array_equal(read_labels(path, like=like), sitk.GetArrayFromImage(converted).T)


def test_a_seg_needs_its_own_scan(tmp_path, series, picture):
    path = export(tmp_path, series, VOLUME, "seg")
    save_series(tmp_path / "other", VOLUME, OBLIQUE, FrameOfReferenceUID="1.2.7")
    save_series(tmp_path / "far", VOLUME, OBLIQUE, depths=100 + np.arange(5), **STUDY)
    for source, cause in (("other", "another scan"), ("far", "outside"), ("a.png", "coordinates")):
        with pytest.raises(ImageError, match=cause):
            image(tmp_path / source, path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ImageError, match="damaged or cut"):
        image(series, path)
    with pytest.raises(ImageError, match="needs a DICOM source"):
        export(tmp_path, picture, PLANE, "seg")


@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE])
def test_structures_are_filled_with_their_holes(tmp_path, orientation):
    paths = save_series(tmp_path / "ct", VOLUME, orientation, **STUDY)

    def contour(z, top, left, bottom, right):
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5
        points = corners * (0.8, 0.5) @ np.reshape(orientation, (2, 3))
        points += np.array(pydicom.dcmread(paths[z]).ImagePositionPatient, float)
        data = points.round(3).ravel().tolist()
        return item(ContourGeometricType="CLOSED_PLANAR", ContourData=data)

    ring = contour(1, 2, 3, 12, 20) + contour(1, 5, 5, 7, 8) + contour(3, 2, 3, 12, 20)
    structures = item(ReferencedROINumber=7, ContourSequence=contour(3, 4, 4, 6, 6))
    structures += item(ReferencedROINumber=2, ContourSequence=ring)
    tags = {"Modality": "RTSTRUCT", "SOPClassUID": uid.RTStructureSetStorage}
    path = save_dicom(tmp_path / "rs.dcm", None, ROIContourSequence=structures, **tags)
    expected = np.zeros(VOLUME.shape)
    expected[[1, 3], 2:12, 3:20] = 2
    expected[1, 5:7, 5:8], expected[3, 4:6, 4:6] = 0, 7
    assert np.array_equal(drawn(path, tmp_path / "ct"), expected)
    assert np.array_equal(scan(tmp_path / "ct", path, slices=True).images[1].valid, expected[1] > 0)
