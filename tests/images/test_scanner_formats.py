"""Slides that go through OpenSlide."""

import numpy as np
import pytest
import tifffile

from mottle.images.bands import EVERY_BAND
from mottle.images.slides import collect_slides, open_slide, tiled_tiff
from mottle.images.slides.opening import identity_of
from mottle.images.sources import Source

pytest.importorskip("openslide")
NOISE = np.random.default_rng(0).integers(20, 236, (2049, 2049, 3), np.uint8)
TILED = {"tile": (256, 256), "metadata": None}


@pytest.mark.parametrize("has_page", [True, False])
def test_a_fractional_downsample_gives_the_levels_own_pixels(tmp_path, monkeypatch, has_page):
    level = NOISE[:1024, :1024]
    # The name sends it to OpenSlide, which goes by content.
    with tifffile.TiffWriter(path := tmp_path / "a.scn") as tiff:
        tiff.write(NOISE, **TILED)
        tiff.write(level, subfiletype=1, **TILED)
    if not has_page:  # As in DICOM.
        monkeypatch.setattr(tiled_tiff, "level_like", lambda *_: None)
    errors = np.abs(open_slide(Source("a", path)).reduced(2).read(0, 0, 1024, 1024)[0] - level.astype(int))
    assert not errors.any() if has_page else errors[512:, 512:].mean() < 1


@pytest.mark.parametrize("is_ndpi", [False, True])
def test_ndpi_levels_are_left_to_openslide(tmp_path, is_ndpi):
    tags = [(65420, "I", 1, 1), (271, "s", 0, "Hamamatsu")] * is_ndpi
    tifffile.imwrite(tmp_path / "a.tif", NOISE[:256, :256], extratags=tags, **TILED)
    assert (tiled_tiff.level_like(tmp_path / "a.tif", (256, 256), EVERY_BAND) is None) == is_ndpi


def test_a_slide_is_cropped_to_its_bounds(tmp_path):
    pixels = NOISE[:512, :768]
    description = """<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
        <collection sizeX="2048000" sizeY="2048000"><image><pixels sizeX="768" sizeY="512">
        <dimension sizeX="768" sizeY="512" r="0" ifd="0"/><dimension sizeX="384" sizeY="256" r="1" ifd="1"/></pixels>
        <view sizeX="384000" sizeY="256000" offsetX="512000" offsetY="1024000"/>
        <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
        <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
        </image></collection></scn>"""
    with tifffile.TiffWriter(path := tmp_path / "a.scn", bigtiff=True) as tiff:
        tiff.write(pixels, description=description, **TILED)
        tiff.write(pixels[::2, ::2], **TILED)
    slide = open_slide(Source("a", path))
    assert slide.full_shape == (512, 768)
    np.testing.assert_array_equal(slide.read(0, 0, 512, 768)[0], pixels)
    np.testing.assert_array_equal(slide.reduced(2).read(0, 0, 256, 384)[0], pixels[::2, ::2])


def test_the_files_of_a_dicom_series_are_one_slide(tmp_path):
    def element(number, uid):
        return bytes([0x20, 0, number, 0]) + b"UI" + bytes([len(uid), 0]) + uid

    for name, series in {"a": b"1.22", "b": b"1.3\0", "c": b"1.22"}.items():
        header = element(0x0E, b"9.99") + b"\x10\0" + element(0x0D, b"1.1\0") + element(0x0E, series)
        (tmp_path / f"{name}.dcm").write_bytes(bytes(128) + b"DICM" + header)
    for given in (tmp_path, sorted(tmp_path.iterdir())):
        assert [source.content.name for source in collect_slides(given).sources] == ["a.dcm", "b.dcm"]
    before = identity_of(first := collect_slides(tmp_path).sources[0])
    (tmp_path / "c.dcm").unlink()
    assert identity_of(first) != before
