"""Short ways to read a file as the command would, and to write maps and DICOM."""

import numpy as np
import pytest
import rasterio
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from plic_cli.errors import ImageError
from plic_cli.formats.files.sources import source_at
from plic_cli.formats.opening import open_scan
from plic_cli.formats.output.contents import save
from plic_cli.formats.output.results import result_files
from plic_cli.formats.read_options import ReadOptions
from plic_cli.types import Segmentation

UTM = rasterio.Affine(10, 0, 500_000, 0, -20, 4_600_000)
AXIAL = (1, 0, 0, 0, 1, 0)
SAGITTAL = (0, 1, 0, 0, 0, -1)
OBLIQUE = (0.8, 0.6, 0, -0.36, 0.48, -0.8)


def scan(path, mask=None, **options):
    return open_scan(source_at(path), ReadOptions.of(options), mask)


def image(path, mask=None, **options):
    (only,) = scan(path, mask, **options).images
    return only


def assert_values(found, expected):
    """`expected` needs no channel axis for one channel."""
    assert found.values.flags.c_contiguous
    assert found.values.flags.writeable
    assert found.values.dtype.isnative
    values = found.values[..., 0] if found.values.ndim > np.ndim(expected) else found.values
    np.testing.assert_array_equal(values, expected, strict=False)
    assert values.shape == np.shape(expected)


def assert_windows_agree(frame, rng):
    """Any window is that part of the whole."""
    whole = frame.image()
    for _ in range(10):
        window = tuple(slice(*np.sort(rng.choice(n + 1, 2, replace=False))) for n in frame.shape)
        part = frame.image(window)
        np.testing.assert_array_equal(part.values, whole.values[window], strict=False)
        expected = True if whole.valid is None else whole.valid[window]
        assert np.all((True if part.valid is None else part.valid) == expected)


def assert_refused_when_cut(path, cut=None):
    cut = cut or path
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 3 // 4])
    with pytest.raises(ImageError, match="damaged or cut"):
        list(scan(path).images)


def write_results(folder, opened, labels, index=0, tif=False, **more):
    """Save a result's files, and return their paths by suffix."""
    result = Segmentation(labels, int(labels.max()), None, (), (), 8, **more)
    folder.mkdir(exist_ok=True)
    files = result_files(opened, index, result, tif=tif)
    for suffix, data in files.items():
        save(data, folder / f"x{suffix}")
    return {suffix: folder / f"x{suffix}" for suffix in files}


def create(path, bands, **options):
    count, height, width = bands.shape
    options = {"driver": "GTiff", "crs": "EPSG:32633", "transform": UTM} | options
    return rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=bands.dtype, **options
    )


def save_map(path, bands, **options):
    with create(path, bands, **options) as file:
        file.write(bands)
    return path


def dicom(pixels, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.CTImageStorage
    dataset.SOPInstanceUID = uid.generate_uid()
    dataset.update({"SeriesInstanceUID": "1.2.3", "Modality": "CT", "PatientName": "Secret^Name"})
    if pixels is not None:
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    dataset.update(tags)
    return dataset


def save_dicom(path, pixels, **tags):
    path.parent.mkdir(exist_ok=True)
    dicom(pixels, **tags).save_as(path, enforce_file_format=True)
    return path


def item(**tags):
    """A DICOM sequence of one item."""
    dataset = Dataset()
    dataset.update(tags)
    return [dataset]


def save_series(folder, volume, orientation=AXIAL, depths=None, prefix="", drift=(0, 0, 0), **tags):
    """One file for each slice. Names and numbers run against the positions."""
    normal = np.cross(orientation[:3], orientation[3:])
    depths = 2.5 * np.arange(len(volume)) if depths is None else depths
    return [
        save_dicom(
            folder / f"{prefix}{90 - z}",
            plane,
            InstanceNumber=90 - z,
            PixelSpacing=[0.5, 0.8],
            ImageOrientationPatient=list(orientation),
            ImagePositionPatient=((10, -20, 30) + depth * (normal + drift)).round(5).tolist(),
            **tags,
        )
        for z, (plane, depth) in enumerate(zip(volume, depths, strict=True))
    ]


def save_zarr(path, values, version="0.5"):
    """Voxels of 4 by 1 by 1 micrometres, half of which is the scale of the whole pyramid."""
    import zarr

    names = "tczyx"[-values.ndim :]
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    axes = [{"name": n, **kinds.get(n, {"type": "space", "unit": "micrometer"})} for n in names]
    steps = [
        {"type": "scale", "scale": [2 if name == "z" else 0.5 for name in names]},
        {"type": "translation", "translation": [10] * len(names)},
    ]
    scales = {
        "axes": axes,
        "datasets": [{"path": "0", "coordinateTransformations": steps}],
        "coordinateTransformations": [{"type": "scale", "scale": [2] * len(names)}],
    }
    channels = [{"label": label} for label in ("DAPI", "GFP", "RFP")]
    ome = {"version": version, "multiscales": [scales], "omero": {"channels": channels}}
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    group.attrs.update(ome if version == "0.4" else {"ome": ome})
    chunks = (*[2] * (values.ndim - 2), 8, max(8, values.shape[-1] // 2))
    keys = {"name": "v2" if version == "0.4" else "default", "separator": "/"}
    group.create_array("0", data=values, chunks=chunks, chunk_key_encoding=keys)
    return path
