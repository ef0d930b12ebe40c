"""The makers' own formats and tags."""

import struct
from pathlib import Path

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


def nikon_fields(**fields):
    """Nikon's binary records, of type, name and value."""
    records = []
    for key, value in fields.items():
        name = f"{key}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = nikon_fields(**value)
            sizes = struct.pack("<IQ", len(value), 14 + len(name) + len(inner))
            kind, data = 11, sizes + inner + bytes(8 * len(value))
        elif isinstance(value, str):
            kind, data = 8, f"{value}\0".encode("utf-16-le")
        else:
            kind, code = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
            data = struct.pack(code, value)
        records.append(bytes([kind, len(name) // 2]) + name + data)
    return b"".join(records)


def save_nd2(path, values, without=None):
    """A stack with steps of 3 by 0.5 by 0.5 micrometres, perhaps without one of its slices."""
    channels, depth, rows, columns = values.shape
    sizes = {"uiWidth": columns, "uiHeight": rows, "uiWidthBytes": 2 * channels * columns}
    sizes |= {"uiComp": channels, "uiSequenceCount": depth, "ePixelType": 1, "eCompression": 2}
    sizes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 12}
    loop = {"uiCount": depth, "dZStep": 3.0, "dZLow": 0.0, "dZHigh": 3.0 * (depth - 1)}
    probe = {"uiColor": 255, "pFluorescentProbe": {"m_sName": "dye"}}
    planes = {
        f"a{c}": {"sDescription": name, "uiCompCount": 1, "uiModalityMask": 1, **probe}
        for c, name in enumerate(("DAPI", "GFP"))
    }
    picture = {"dCalibration": 0.5, "dAspect": 1.0, "bCalibrated": True}
    picture["sPicturePlanes"] = {"uiCount": channels, "uiCompCount": channels, "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": nikon_fields(SLxImageAttributes=sizes),
        "ImageMetadataLV!": nikon_fields(SLxExperiment={"eType": 4, "uLoopPars": loop}),
        "ImageMetadataSeqLV|0!": nikon_fields(SLxPictureMetadata=picture),
        "CustomData|AcqTimesCache!": bytes(8 * depth),
    }
    for z in sorted(set(range(depth)) - {without}):
        chunks[f"ImageDataSeq|{z}!"] = bytes(8) + np.moveaxis(values[:, z], 0, -1).tobytes()

    def chunk(name, data, room=4072):
        return struct.pack("<IIQ", 0x0ABECEDA, room, len(data)) + name.ljust(room, b"\0") + data

    file = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
    contents = b""
    for name, data in chunks.items():
        contents += name.encode() + struct.pack("<QQ", len(file), len(data))
        file += chunk(name.encode(), data)
    contents += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    path.write_bytes(file + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", contents))
    return path


def test_nd2_as_nikon_lays_it_out(tmp_path, values):
    pytest.importorskip("bioio_nd2")
    path = save_nd2(tmp_path / "a.nd2", values)
    assert_values(image(path), np.moveaxis(values, 0, -1))
    assert (image(path).spacing, image(path).unit) == ((3, 0.5, 0.5), "um")
    assert_values(image(path, channels="GFP"), values[1])
    assert_refused_when_cut(path)


def test_an_nd2_that_lacks_a_plane_is_refused(tmp_path, values):
    pytest.importorskip("bioio_nd2")
    with pytest.raises(ImageError, match="holds 4 of its 5 planes"):
        scan(save_nd2(tmp_path / "a.nd2", values, without=2))


@pytest.mark.parametrize("folder", ["a folder", "link"])
@pytest.mark.parametrize(
    ("kind", "head"),
    [("nd2", b"\xda\xce\xbe\x0a"), ("czi", b"ZISRAWFILE"), ("lif", b"p\0\0\0....*....<\0")],
)
def test_a_message_does_not_repeat_the_path(tmp_path, monkeypatch, folder, kind, head):
    pytest.importorskip(f"bioio_{kind}")
    monkeypatch.chdir(tmp_path)
    Path("a folder").mkdir()
    Path("link").symlink_to("a folder")
    path = Path(folder, f"a.{kind}")
    path.write_bytes(head + bytes(200) + b"ND2 CHUNK MAP SIGNATURE 0000001!" + bytes(8))
    with pytest.raises(ImageError, match=f"damaged or cut {kind.upper()}") as caught:
        scan(path)
    assert "/" not in str(caught.value)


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
