"""Files whose colours are not stored as 8-bit RGB, read whole and by the slide reader."""

import struct
import zlib
from io import BytesIO

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image
from skimage import data

from mottle.errors import PictureError
from mottle.images.codecs.photometric import upright
from mottle.images.decode import read_picture
from mottle.images.slides import open_slide
from mottle.images.sources import Source
from tests.slides import damage_tile, halved, write_svs, write_tiff

PHOTO = cv2.GaussianBlur(data.astronaut(), (0, 0), 8)[:384:4, ::4].copy()
YCBCR = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]].copy()
HEIGHT, WIDTH = PHOTO.shape[:2]


def read(path):
    """The pixels, which the slide reader must give too."""
    source = Source("x", path)
    pixels, slide = read_picture(source).pixels, open_slide(source)
    window, damaged = slide.read(0, 0, *slide.shape)
    np.testing.assert_array_equal(window, pixels, strict=True)
    assert not damaged
    return pixels.astype(int)


def write_strip(path, strip, tags, before=b""):
    """A YCbCr TIFF of one strip, with ``before`` at offset 8. Tags are lists of shorts; others are longs."""
    tags = {256: WIDTH, 257: HEIGHT, 258: [8], 262: [6], 277: [3], 278: HEIGHT} | tags
    tags |= {273: 8 + len(before), 279: len(strip)}
    body = before + strip + bytes((len(before) + len(strip)) % 2)
    entries = [
        struct.pack("<HHII", code, 4, 1, value)
        if isinstance(value, int)
        else struct.pack("<HHI2H", code, 3, len(value), *[*value, 0][:2])
        for code, value in sorted(tags.items())
    ]
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory)
    return path


def subsampled(across, down):
    """Each block's luma, then its one Cb and Cr."""
    blocks = YCBCR.reshape(HEIGHT // down, down, WIDTH // across, across, 3).swapaxes(1, 2)
    blocks = blocks.reshape(-1, down * across, 3)
    return np.hstack([blocks[..., 0], np.rint(blocks[..., 1:].mean(axis=1))]).astype(np.uint8).tobytes()


@pytest.mark.parametrize("factors", [(2, 1), (2, 2), (4, 2), None])
@pytest.mark.parametrize(
    ("compression", "compress"), [(1, bytes), (5, imagecodecs.lzw_encode), (8, zlib.compress)]
)
def test_subsampled_ycbcr(tmp_path, factors, compression, compress):
    tags = {259: [compression]} | ({530: factors} if factors else {})
    path = write_strip(tmp_path / "a.tif", compress(subsampled(*factors or (2, 2))), tags)
    assert np.abs(read(path) - PHOTO).mean() < 3
    assert (read(path) == cv2.imread(str(path))[..., ::-1]).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_subsampled_ycbcr_is_turned_upright(tmp_path, orientation):
    path = write_strip(tmp_path / "a.tif", subsampled(2, 2), {259: [1], 274: [orientation]})
    assert np.abs(read(path) - upright(PHOTO, orientation)).mean() < 3


def test_damaged_subsampled_ycbcr_is_refused(tmp_path):
    path = write_strip(tmp_path / "a.tif", zlib.compress(subsampled(2, 2)), {259: [8]})
    damage_tile(path, 0)
    with pytest.raises(PictureError, match="damaged"):
        read(path)


@pytest.mark.parametrize("tables_apart", [False, True])
@pytest.mark.parametrize("orientation", [1, 6])
def test_old_style_jpeg(tmp_path, tables_apart, orientation):
    Image.fromarray(PHOTO).save(stream := BytesIO(), "JPEG", quality=95)
    jpeg = stream.getvalue()
    cut = jpeg.index(b"\xff\xda") + 14 if tables_apart else 0
    tags = {259: [6], 274: [orientation], 512: [1], 513: 8, 514: cut or len(jpeg)}
    path = write_strip(tmp_path / "a.tif", jpeg[cut:], tags, jpeg[:cut])
    assert np.abs(read(path) - upright(PHOTO, orientation)).mean() < 3


def test_lab(tmp_path):
    Image.fromarray(PHOTO).convert("LAB").save(tmp_path / "a.tif")
    assert np.abs(read(tmp_path / "a.tif") - PHOTO).mean() < 1


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16)])
@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize("tile", [None, (32, 32)])
def test_three_bands_as_min_is_black_are_rgb(tmp_path, scale, layout, tile):
    samples = (PHOTO if layout == "contig" else np.moveaxis(PHOTO, 2, 0)) * scale
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="minisblack", planarconfig=layout, tile=tile)
    assert (read(tmp_path / "a.tif") == PHOTO * scale).all()


def test_aperio_ycbcr_is_read_as_openslide_reads_it(tmp_path):
    openslide = pytest.importorskip("openslide")
    path = write_svs(tmp_path / "a.svs", YCBCR, compression=33003)
    expected = openslide.OpenSlide(path).read_region((0, 0), 0, (WIDTH, HEIGHT)).convert("RGB")
    assert np.abs(read(path) - np.asarray(expected)).max() <= 2
    smaller = open_slide(Source("x", path), 1).read(0, 0, HEIGHT // 2, WIDTH // 2)[0]
    assert np.abs(smaller - halved(PHOTO).astype(int)).max() <= 4


@pytest.mark.parametrize(
    ("compression", "samples"), [(33003, YCBCR), (33004, YCBCR), (33005, PHOTO), (34712, PHOTO)]
)
def test_the_compression_tells_the_color_space_of_a_codestream(tmp_path, compression, samples):
    assert np.abs(read(write_tiff(tmp_path / "a.tif", samples, compression=compression)) - PHOTO).max() <= 3


def test_the_miscolored_levels_of_a_libvips_pyramid_are_passed_over(tmp_path):
    twice = cv2.cvtColor(halved(YCBCR), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for level, samples in enumerate([YCBCR, twice]):
            tiff.write(samples, tile=(32, 32), compression=33004, subfiletype=level, metadata=None)
    smaller = open_slide(Source("x", tmp_path / "a.tif")).reduced(2)
    assert np.abs(smaller.read(0, 0, *smaller.shape)[0] - halved(PHOTO).astype(int)).max() <= 4


def write_tiles(path, tiles, compression, **options):
    shape = (HEIGHT, WIDTH * len(tiles), 3)
    options |= {"tile": (HEIGHT, WIDTH), "compression": compression, "photometric": "rgb", "metadata": None}
    tifffile.imwrite(path, iter(tiles), shape=shape, dtype=np.uint8, **options)
    return path


@pytest.mark.parametrize("compression", [33003, 33004])
def test_jp2_boxes_name_their_own_color_space(tmp_path, compression):
    path = write_tiles(tmp_path / "a.tif", [imagecodecs.jpeg2k_encode(PHOTO, codecformat="jp2")], compression)
    assert (read(path) == PHOTO).all()


def test_a_missing_ycbcr_tile_has_no_tint(tmp_path):
    tiles = [imagecodecs.jpeg2k_encode(YCBCR, codecformat="j2k"), b""]
    assert (read(write_tiles(tmp_path / "a.tif", tiles, 33004))[:, WIDTH:] == 0).all()
    path = write_tiles(tmp_path / "a.svs", tiles, 33003, description="Aperio Image Library v12\n|MPP = 0.5")
    assert (open_slide(Source("x", path)).read(0, WIDTH, HEIGHT, WIDTH)[0] == 255).all()


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize(("bits", "value_range"), [(12, (0, 4095)), (16, None)])
def test_color_jpeg_2000_keeps_its_depth(tmp_path, container, bits, value_range):
    deep = PHOTO * np.uint16(15)
    (tmp_path / "a").write_bytes(imagecodecs.jpeg2k_encode(deep, codecformat=container, bitspersample=bits))
    assert (read(tmp_path / "a") == deep).all()
    assert read_picture(Source("x", tmp_path / "a")).value_range == value_range


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_is_turned_upright_once(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    heif = pillow_heif.from_bytes("RGB", (WIDTH, HEIGHT), PHOTO.tobytes())
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444, exif=exif.tobytes())
    assert np.abs(read(tmp_path / "a.heic") - upright(PHOTO, orientation)).mean() < 1
