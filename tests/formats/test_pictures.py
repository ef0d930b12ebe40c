import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from plic_cli.errors import ImageError
from plic_cli.formats.opening import read_labels
from tests.formats.helpers import assert_values, image, scan


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def grey_png(width, rows, bits, *chunks):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(rows), bits, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + pixels + chunk(b"IEND", b"")


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_its_depth_and_its_transparency(tmp_path, rng, dtype, channels):
    pixels = rng.integers(0, 20, (9, 13, channels)).astype(dtype)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    found = image(tmp_path / "a.png")
    if channels in (2, 4):
        np.testing.assert_array_equal(found.valid, pixels[..., -1] > 0)
        pixels = pixels[..., :-1]
    assert_values(found, pixels)
    assert found.values.dtype == dtype


def test_png_of_four_bits_is_not_stretched(tmp_path):
    (tmp_path / "a.png").write_bytes(grey_png(4, [b"\x01\x23", b"\xfe\xdc"], 4))
    assert_values(image(tmp_path / "a.png"), [[0, 1, 2, 3], [15, 14, 13, 12]])


def test_png_gamma_and_a_broken_profile_change_nothing(tmp_path):
    extras = chunk(b"gAMA", struct.pack(">I", 100_000)), chunk(b"iCCP", b"x\0\0broken")
    (tmp_path / "a.png").write_bytes(grey_png(2, [b"\x10\x40", b"\x80\xc0"], 8, *extras))
    assert_values(image(tmp_path / "a.png"), [[16, 64], [128, 192]])


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_palette_gives_colours_to_images_and_indices_to_labels(tmp_path, rng, name, channels):
    indices = rng.integers(0, 200, (9, 13), "u1")
    colours = rng.integers(0, 256, (256, channels), "u1")
    picture = Image.fromarray(indices)
    picture.putpalette(np.broadcast_to(colours, (256, 3)).tobytes())
    picture.save(tmp_path / name, optimize=False)
    assert_values(image(tmp_path / name), colours[indices])
    np.testing.assert_array_equal(read_labels(tmp_path / name), indices)


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_transparent_colour_excludes_its_pixels(tmp_path, rng, mode):
    grey = rng.integers(0, 5, (9, 13), "u1")
    Image.fromarray(grey).convert(mode).save(tmp_path / "a.png", transparency=3)
    np.testing.assert_array_equal(image(tmp_path / "a.png").valid, grey != 3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_stand_upright(tmp_path, rng, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    picture = Image.fromarray(rng.integers(0, 256, (9, 13, 3), "u1"))
    picture.save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as saved:
        assert_values(image(tmp_path / name), np.asarray(ImageOps.exif_transpose(saved)))


@pytest.mark.parametrize(
    "exif", [b"Exif\0\0junk", b"Exif\0\0II*\0\xff\xff", b"Exif\0\0II*\0\x08\0\0\0\x09"]
)
def test_broken_exif_does_not_lose_the_photo(tmp_path, exif):
    Image.new("L", (13, 9), 7).save(tmp_path / "a.jpg", exif=exif)
    assert_values(image(tmp_path / "a.jpg"), np.full((9, 13), 7))


def test_cmyk_is_colour_and_not_alpha(tmp_path):
    Image.new("RGB", (13, 9), (200, 100, 50)).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    found = image(tmp_path / "a.jpg")
    assert found.valid is None
    np.testing.assert_allclose(found.values[0, 0], (200, 100, 50), atol=2)


def test_a_phone_s_second_picture_is_no_time_point(tmp_path):
    more = [Image.new("RGB", (5, 4))]
    Image.new("RGB", (13, 9)).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=more)
    assert image(tmp_path / "a.jpg").shape == (9, 13)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_no_frame_of_an_animation_is_dropped(tmp_path, rng, name):
    frames = rng.integers(0, 256, (3, 9, 13), "u1")
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / name, save_all=True, append_images=rest, lossless=True)
    opened = scan(tmp_path / name)
    assert opened.suffixes == ("/t000", "/t001", "/t002")
    np.testing.assert_array_equal([found.values[..., 0] for found in opened.images], frames)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"P5\n# note\n2 2\n4095\n\0\1\0\2\x0f\xff\0\x0a", [[1, 2], [4095, 10]]),
        (b"P5 2 2 100\n\x0a\x20\x03\x64", [[10, 32], [3, 100]]),
        (b"P2\n2 2\n1000\n1 2\n300 1000\n", [[1, 2], [300, 1000]]),
        (b"P6 2 2 255\n" + bytes(range(12)), np.arange(12).reshape(2, 2, 3)),
        (b"P1\n2 2\n0 1\n1 1\n", [[1, 0], [0, 0]]),
    ],
)
def test_pnm_values_are_not_stretched(tmp_path, content, expected):
    (tmp_path / "a.pgm").write_bytes(content)
    assert_values(image(tmp_path / "a.pgm"), expected)


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("channels", [1, 3, 4, 6])
def test_jpeg_2000_keeps_its_values_and_its_bands(tmp_path, rng, container, channels):
    pixels = rng.integers(0, 4096, (40, 50, channels), "u2")
    data = imagecodecs.jpeg2k_encode(pixels, level=0, bitspersample=12, codecformat=container)
    (tmp_path / "a.jp2").write_bytes(data)
    assert_values(image(tmp_path / "a.jp2"), pixels)


def test_content_decides_and_not_the_name(tmp_path, rng):
    pixels = rng.integers(0, 4096, (9, 13), "u2")
    tifffile.imwrite(tmp_path / "a.png", pixels)
    assert_values(image(tmp_path / "a.png"), pixels)


@pytest.mark.parametrize("end", ["png", "jpg", "bmp", "gif", "webp", "pgm", "jp2", "tif"])
@pytest.mark.parametrize("share", [0.005, 0.02, 0.5, 0.95])
def test_a_cut_picture_is_refused_in_one_line(tmp_path, rng, end, share):
    path = tmp_path / f"a.{end}"
    Image.fromarray(rng.integers(0, 256, (64, 64), "u1")).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImageError, match=r"^[^\n]*(cut|not an image)[^\n]*$"):
        image(path)


def test_a_huge_header_is_refused_before_decoding(tmp_path):
    data = bytearray(grey_png(2, [b"ab"], 8))
    data[16:24] = struct.pack(">II", 2_000_000, 1_000_000)
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ImageError, match=r"needs about 18000.4 GB of memory, and .* is available"):
        scan(tmp_path / "a.png")
    with pytest.raises(ImageError, match="--max-memory is 500 MB"):
        scan(tmp_path / "a.png", max_memory=500_000_000)


def test_a_jpeg_whose_end_was_never_copied_is_refused(tmp_path, rng):
    path = tmp_path / "a.jpg"
    Image.fromarray(rng.integers(0, 256, (64, 64), "u1")).save(path)
    whole = path.read_bytes()
    path.write_bytes(whole + bytes(500))
    assert image(path).shape == (64, 64)
    path.write_bytes(whole[:1000].ljust(9000, b"\0"))
    with pytest.raises(ImageError, match="zeros"):
        image(path)
