"""Public sample files, judged by readers that mottle does not use for them where there is one."""

from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mottle.images.decode import read_picture
from mottle.images.inputs import collect
from mottle.images.sources import Source

# Neither OpenCV nor Pillow shows these rightly, so the tests further down judge them.
BEYOND_THE_PEERS = (
    "rgb32bf testorig12 cmyk-3c-16b cmyk-3c-32b cmyk-4c-8b int8 int16_zstd minisblack-1c-i8b "
    "minisblack-2c random-fp16.tiff seq-4c-16b seq-4c-8b-rgba-509 rainbow with-alpha"
)
if cv2.__version__.startswith("4."):  # It reads no unsigned integers of 32 or 64 bits.
    BEYOND_THE_PEERS += " gradient-1c-32b.tiff gradient-1c-64b.tiff gradient-3c-32b.tiff gradient-3c-64b.tiff"


def pixels_of(path):
    return read_picture(Source(str(path), path)).pixels


def by_opencv(path):
    pixels = cv2.imread(path, cv2.IMREAD_COLOR if path.lower().endswith("jpg") else cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] == 4:
        white = np.iinfo(pixels.dtype).max
        opacity = pixels[..., 3:] / white
        pixels = np.rint(pixels[..., :3] * opacity + white * (1 - opacity))
    return pixels[..., ::-1]


def by_pillow(path):
    with suppress(OSError), Image.open(path) as image:
        shown = ImageOps.exif_transpose(image).convert("RGBA")
        return np.asarray(Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown))[..., :3]


def agrees(pixels, other):
    if other is None or other.shape[:2] != pixels.shape[:2]:
        return False
    return np.allclose(np.atleast_3d(pixels), other, rtol=1e-7, atol=0)


@pytest.mark.parametrize(("folder", "count"), [("formats", 267), ("weather", 287)])
def test_files_read_as_the_peers_show_them(shared, folder, count, caplog):
    sources = collect(shared / folder).sources
    assert len(sources) == count
    for source in sources:
        pixels = read_picture(source).pixels
        if not source.content.name.startswith(tuple(BEYOND_THE_PEERS.split())):
            assert any(agrees(pixels, peer(source.name)) for peer in (by_opencv, by_pillow)), source.name
    assert "PNG warning" not in caplog.text


@pytest.mark.parametrize(
    ("name", "twin", "scale", "mean_error"),
    [
        ("bmpsuite/g/rgb32bf.bmp", "bmpsuite/g/rgb24.bmp", 1, 0),
        ("jpeg-photos/testorig12.jpg", "jpeg-photos/testorig.ppm", 4095 / 255, 3),
        ("tiff-variants/cmyk-3c-16b.tiff", "tiff-variants/cmyk-3c-8b.tiff", 257, 1),
        ("tiff-variants/random-fp16.tiff", "tiff-variants/random-fp16.pgm", 1 / 65535, 40),
        ("avif/kimono.rotate90.avif", "avif/kimono.avif", 1, 5),
        ("avif/kimono.mirror-horizontal.avif", "avif/kimono.avif", 1, 5),
        *[
            (f"exif-orientation/Landscape_{n}.jpg", "exif-orientation/Landscape_1.jpg", 1, 5)
            for n in range(9)
        ],
    ],
)
def test_files_equal_their_twins(shared, name, twin, scale, mean_error):
    difference = pixels_of(shared / "formats" / name) / scale - pixels_of(shared / "formats" / twin)
    assert np.abs(difference).mean() <= mean_error


def inked(raw, white):
    return (white - raw[..., :3]) * (white - raw[..., 3:4]) / white


def over_white(color, alpha, white):
    return color * alpha / white + white - alpha


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("int8.tif", lambda raw: raw + 128),
        ("int8_rgb.tif", lambda raw: raw + 128),
        ("minisblack-1c-i8b.tiff", lambda raw: raw + 128),
        ("int16_zstd.tif", lambda raw: raw),
        ("cmyk-3c-32b-float.tiff", lambda raw: inked(raw, 1)),
        ("cmyk-4c-8b.tiff", lambda raw: over_white(inked(raw, 255), raw[..., 4:], 255)),
        ("minisblack-2c-8b-alpha.tiff", lambda raw: np.minimum(raw[0] + 255 - raw[1], 255)),
        ("seq/seq-4c-16b-cmyk-c6e52592.tiff", lambda raw: inked(raw, 65535)),
        ("seq/seq-4c-8b-rgba-50969cda.tiff", lambda raw: raw[..., :3] + 255 - raw[..., 3:]),
        ("seq/seq-4c-16b-rgba-5181991f.tiff", lambda raw: raw[..., :3] + 65535 - raw[..., 3:]),
    ],
)
def test_rare_tiffs_follow_from_their_samples(shared, name, shown):
    path = shared / "formats" / "tiff-variants" / name
    pixels = pixels_of(path)
    expected = shown(tifffile.imread(path).astype(float))
    assert np.abs(pixels - expected).max() <= (1e-6 if pixels.dtype.kind == "f" else 1)


def test_heic_has_its_size_and_a_white_ground(shared):
    assert pixels_of(shared / "formats/heic/rainbow-451x461.heic").shape == (461, 451, 3)
    pixels = pixels_of(shared / "formats/heic/with-alpha-512x512.heic")
    assert pixels[0, 0].tolist() == [255, 255, 255]
    assert pixels[..., 1].min() < 100
