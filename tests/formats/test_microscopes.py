"""The makers' own formats and tags."""

import struct

import numpy as np
import pytest
import tifffile

from plic_cli.errors import ImageError
from tests.formats.helpers import assert_refused_when_cut, assert_values, image, scan


@pytest.fixture
def values(rng):
    """Of (channel, slice, row, column)."""
    return rng.integers(0, 4096, (2, 5, 40, 48), "u2")


def test_czi_as_zeiss_s_library_writes_it(tmp_path, values):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path := tmp_path / "a.czi")) as file:
        for c, z in np.ndindex(2, 5):
            file.write(values[c, z, ..., None], plane={"C": c, "Z": z})
        file.write_metadata(
            channel_names={0: "DAPI", 1: "GFP"}, scale_x=2e-7, scale_y=2e-7, scale_z=1e-6
        )
    assert_values(image(path), np.moveaxis(values, 0, -1))
    assert (image(path).spacing, image(path).unit) == (pytest.approx((1, 0.2, 0.2)), "um")
    assert_values(image(path, channels="GFP"), values[1])
    assert_refused_when_cut(path)


def test_lif_as_leica_lays_it_out(tmp_path, values):
    pytest.importorskip("bioio_lif")
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity=""'
        f' Min="0" Max="65535" Unit="" LUTName="{name}" IsLUTInverted="0" BitInc="0"'
        f' BytesInc="{c * values.strides[0]}"/>'
        for c, name in enumerate(("Red", "Green"))
    )
    axes = "".join(
        f'<DimensionDescription DimID="{i}" NumberOfElements="{values.shape[-i]}" Origin="0"'
        f' Unit="m" Length="{(values.shape[-i] - 1) * i * 1e-6}" BitInc="0"'
        f' BytesInc="{values.strides[-i]}"/>'
        for i in (1, 2, 3)
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="all"><Children><Element Name="one">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels>"
        f"<Dimensions>{axes}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{values.nbytes}" MemoryBlockID="M"/>'
        "</Element></Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, values.nbytes, 0x2A, 1) + b"M\0"
    (path := tmp_path / "a.lif").write_bytes(head + block + values.tobytes())
    assert_values(image(path), np.moveaxis(values, 0, -1))
    assert image(path).spacing == pytest.approx((3, 2, 1))
    assert_refused_when_cut(path)


def test_a_cut_nd2_is_refused(tmp_path):
    pytest.importorskip("bioio_nd2")
    (tmp_path / "a.nd2").write_bytes(b"\xda\xce\xbe\x0a" + bytes(200))
    with pytest.raises(ImageError, match="damaged or cut ND2"):
        scan(tmp_path / "a.nd2")


FEI = (
    "[User]\r\nDate=1\r\n[Scan]\r\nPixelWidth=2.5e-009\r\nPixelHeight=2.5e-009\r\n"
    "[Image]\r\nResolutionX=48\r\nResolutionY=34\r\n"
)
ZEISS = (
    "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 9 nm\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 2.5 nm"
    "\r\nDP_IMAGE_STORE\r\nStore resolution = 48 * 34\r\n"
)


@pytest.mark.parametrize(("code", "text"), [(34682, FEI), (34118, ZEISS)], ids=["FEI", "Zeiss"])
def test_an_information_bar_is_left_out(tmp_path, values, code, text):
    options = {"extratags": [(code, "s", 0, text, True)], "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", values[0, 0], **options)
    found = image(tmp_path / "a.tif")
    assert found.valid.all(1).tolist() == [True] * 34 + [False] * 6
    assert (found.spacing, found.unit) == (pytest.approx((2.5, 2.5)), "nm")
    tifffile.imwrite(tmp_path / "resized.tif", values[0, 0, :, ::2], **options)
    assert image(tmp_path / "resized.tif").spacing is None
