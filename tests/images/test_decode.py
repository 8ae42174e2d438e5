import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from mottle.errors import PictureError
from mottle.images.decode import read_picture
from mottle.images.inputs import collect
from mottle.images.sources import Source

COLOR = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
GRAY = COLOR[..., 0]
FORMATS = ["JPEG", "PNG", "PPM", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "AVIF"]


def read(content, least_side=None, **fields):
    return read_picture(Source("x", content, **fields), least_side=least_side)


def saved(folder, pixels, format_name, **options):
    path = folder / "picture.jpg"  # The name must not matter.
    Image.fromarray(pixels).save(path, format_name, **options)
    return path


@pytest.mark.parametrize("format_name", ["PNG", "PPM", "TIFF", "BMP", "WEBP", "JPEG2000"])
@pytest.mark.parametrize("pixels", [COLOR, GRAY], ids=["colour", "grey"])
def test_lossless_forms_equal_the_array(tmp_path, pixels, format_name):
    picture = read(saved(tmp_path, pixels, format_name, lossless=True))
    assert (np.atleast_3d(picture.pixels) == np.atleast_3d(pixels)).all()
    assert picture.pixels.flags.c_contiguous
    assert (picture.digest, picture.value_range, picture.scale) == (read(pixels).digest, None, 1)


def test_the_digest_sees_every_value_and_the_shape():
    base = COLOR[:3, :5]
    variants = [base, base.reshape(5, 3, 3), base.astype(np.uint16)]
    variants += [base ^ flip.reshape(base.shape) for flip in np.eye(base.size, dtype=np.uint8)]
    digests = {read(each).digest for each in variants}
    assert len(digests) == len(variants)
    assert max(digests).bit_length() <= 64


@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_undone(tmp_path, orientation, format_name):
    exif = Image.Exif()
    exif[274] = orientation
    path = saved(tmp_path, COLOR, format_name, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read(path).pixels, expected)
    with Image.open(path) as image:
        assert np.array_equal(collect(image).sources[0].content, expected)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_a_file_cut_short_is_refused(tmp_path, format_name, kept):
    path = saved(tmp_path, COLOR, format_name)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(PictureError, match=r"cut short|not a"):
        read(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format_name", FORMATS)
@given(position=st.integers(0, 250), value=st.integers(0, 255))
def test_damage_gives_a_picture_or_a_picture_error(tmp_path, monkeypatch, format_name, position, value):
    monkeypatch.setattr("mottle._core.limits.PICTURE_PIXELS", 10**6)
    path = saved(tmp_path, COLOR[:12, :12], format_name)
    assert read(path).pixels.shape == (12, 12, 3)
    data = bytearray(path.read_bytes())
    data[position % len(data)] = value
    path.write_bytes(data)
    with suppress(PictureError):
        assert read(path).pixels.shape[2:] in ((), (3,))


def test_a_small_png_that_claims_too_much_is_refused(tmp_path):
    data = saved(tmp_path, GRAY, "PNG").read_bytes()
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    (tmp_path / "a").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(PictureError, match="50000×50000 it passes the limit"):
        read(tmp_path / "a")


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_has_the_pixel_limit(tmp_path, monkeypatch, format_name):
    monkeypatch.setattr("mottle._core.limits.PICTURE_PIXELS", 900)
    with pytest.raises(PictureError, match="40×24 it passes the limit"):
        read(saved(tmp_path, COLOR, format_name))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>", "not a JPEG"), (None, "cannot open")]
)
def test_what_is_no_picture_says_so(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(PictureError, match=cause):
        read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("least_side", "shape"), [(24, (24, 40)), (13, (24, 40)), (12, (12, 20)), (1, (3, 5))]
)
def test_jpeg_is_reduced_no_further_than_allowed(tmp_path, least_side, shape):
    picture = read(saved(tmp_path, COLOR, "JPEG"), least_side)
    assert (picture.pixels.shape[:2], picture.scale) == (shape, shape[0] / 24)


def test_a_box_crops_at_full_size(tmp_path):
    path = saved(tmp_path, COLOR, "JPEG")
    cropped = read(path, 2, box=(3, 2, 40, 9), stated_size=(40, 24))
    assert cropped.digest == read(read(path).pixels[2:9, 3:]).digest


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"stated_size": (24, 40)}, "swapped"),
        ({"stated_size": (41, 24)}, "41×24, but it is 40×24"),
        ({"box": (0, 0, 40, 25)}, "leaves the 40×24 picture"),
        ({"box": (-1, 0, 5, 5)}, "leaves"),
        ({"box": (5, 0, 5, 5)}, "is empty"),
    ],
)
def test_a_row_at_odds_with_its_picture_is_named(fields, cause):
    with pytest.raises(PictureError, match=f"m.csv row 7 .*{cause}"):
        read(COLOR, origin="m.csv row 7", **fields)


@pytest.mark.parametrize(
    ("array", "expected", "dtype"),
    [
        (np.array([[True, False]]), [[255, 0]], np.uint8),
        (np.array([[-128, 127]], np.int8), [[0, 255]], np.uint8),
        (np.array([[[1], [300]]], ">u2"), [[1, 300]], np.uint16),
        (np.array([[0.5, 2]]), [[0.5, 2]], np.float32),
        (np.array([[[0, 0, 1, 0.5]]]), [[[0.5, 0.5, 1]]], np.float32),
        (np.array([[[9, 8, 7, 255]]], np.int64), [[[9, 8, 7]]], np.int64),
        (np.array([[[0, 100, 255, 51]]], np.uint8), [[[204, 224, 255]]], np.uint8),
    ],
)
def test_arrays_take_a_standard_form(array, expected, dtype):
    pixels = read(array).pixels
    assert (pixels.tolist(), pixels.dtype) == (expected, dtype)


@pytest.mark.parametrize(
    "array",
    [np.full((2, 2), np.nan), np.full((2, 2), 1e300), np.zeros((5, 5, 5, 5)), np.zeros((0, 3)), 1j * GRAY],
)
def test_unusable_arrays_are_refused(array):
    with pytest.raises(PictureError):
        read(array)


@pytest.mark.parametrize(
    ("options", "value_range"),
    [
        ({}, None),
        ({"byteorder": ">"}, None),
        ({"extratags": [(281, "H", 1, 4095)]}, (0, 4095)),
        ({"extratags": [(281, "H", 1, 4080)]}, None),
    ],
)
def test_a_range_comes_only_from_metadata(tmp_path, options, value_range):
    pixels = GRAY.astype(np.uint16) * 16
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    picture = read(tmp_path / "a.tif")
    assert (picture.digest, picture.value_range) == (read(pixels).digest, value_range)


def test_min_is_white_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - GRAY, photometric="miniswhite")
    assert np.array_equal(read(tmp_path / "a.tif").pixels, GRAY)


@pytest.mark.parametrize(
    "options", [{"photometric": "minisblack"}, {"imagej": True, "metadata": {"axes": "ZYX"}}]
)
def test_a_stack_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 4, 4), np.uint8), **options)
    with pytest.raises(PictureError, match="stack"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("format_name", ["PNG", "GIF", "TIFF", "WEBP"])
def test_an_animation_gives_its_first_frame(tmp_path, format_name):
    later = [Image.fromarray(255 - GRAY)]
    path = saved(tmp_path, GRAY, format_name, save_all=True, append_images=later, lossless=True)
    assert read(path).digest == read(GRAY).digest


@pytest.mark.parametrize("shifts", [(16, 8, 0), (24, 4, 16), (0, 16, 8)])
@pytest.mark.parametrize("top_down", [False, True])
def test_a_bmp_has_its_channels_where_its_masks_say(tmp_path, shifts, top_down):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    words = (pixels.astype("<u4") << np.array(shifts, "<u4")).sum(axis=2, dtype="<u4")
    header = struct.pack("<2sI4xIIiiHHI20x", b"BM", 126, 66, 40, 5, -3 if top_down else 3, 1, 32, 3)
    masks = struct.pack("<3I", *(255 << shift for shift in shifts))
    (path := tmp_path / "a.bmp").write_bytes(header + masks + words[:: 1 if top_down else -1].tobytes())
    np.testing.assert_array_equal(read_picture(Source("a", path)).pixels, pixels)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(PictureError, match="cut short"):
        read_picture(Source("a", path))
