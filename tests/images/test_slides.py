import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image

from mottle.errors import OptionError, PictureError
from mottle.images.decode import read_picture
from mottle.images.inputs import collect
from mottle.images.slides import collect_slides, open_slide, tiled_tiff
from mottle.images.slides.opening import identity_of
from mottle.images.sources import Source
from mottle.io.outputs import FOLDER_MARK
from tests.slides import damage_tile, halved, stained, write_svs, write_tiff

PIXELS = stained(200, 300)
GRAY = PIXELS[..., 1]
PLANES = np.moveaxis(PIXELS, 2, 0)
RGBA = np.dstack([PIXELS, GRAY])


def opened(path, microns=None):
    return open_slide(Source(str(path), path), microns)


def whole(slide):
    return slide.read(0, 0, *slide.shape)[0]


RAW = {"tile": None, "compression": None}
LAYOUTS = {
    "tiled": (PIXELS, {}),
    "jpeg": (PIXELS, {"compression": "jpeg"}),
    "jpeg 2000": (PIXELS, {"compression": "jpeg2000"}),
    "jpeg strips": (PIXELS, {"compression": "jpeg", "tile": None, "rowsperstrip": 16}),
    "strips": (PIXELS, {"tile": None, "rowsperstrip": 7, "compression": "lzw", "predictor": True}),
    "one raw strip": (stained(150, 2500), RAW),
    "raw planes": (PLANES, {**RAW, "rowsperstrip": 9, "planarconfig": "separate"}),
    "tiled planes": (PLANES, {"planarconfig": "separate"}),
    "big-endian": (GRAY.astype(np.uint16) * 200, {**RAW, "byteorder": ">", "bigtiff": True}),
    "twelve bits": (GRAY.astype(np.uint16) * 16, {"extratags": [(281, "H", 1, 4095)]}),
    "false maximum": (GRAY.astype(np.uint16) * 99, {"extratags": [(281, "H", 1, 4095)]}),
    "floats": (GRAY / 255, {}),
    "signed": (GRAY.astype(np.int8), {}),
    "bits": (GRAY > 110, {**RAW, "photometric": "miniswhite"}),
    "alpha": (RGBA, {"extrasamples": ["unassalpha"]}),
    "inks": (RGBA, {"photometric": "separated"}),
    "palette": (
        GRAY,
        {"photometric": "palette", "colormap": np.arange(768, dtype="u2").reshape(3, 256) * 80},
    ),
    "turned": (PIXELS, {"extratags": [(274, "H", 1, 6)]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_equal_the_picture_read_whole(tmp_path, layout):
    pixels, options = LAYOUTS[layout]
    path = write_tiff(tmp_path / "a.tif", pixels, **options)
    slide, picture = opened(path), read_picture(Source("", path))
    window, damaged = slide.read(33, 61, 101, 130)
    assert window.flags.c_contiguous and damaged == []
    np.testing.assert_array_equal(window, picture.pixels[33:134, 61:191], strict=True)
    np.testing.assert_array_equal(whole(slide), picture.pixels, strict=True)
    assert (slide.dtype, slide.value_range) == (picture.pixels.dtype, picture.value_range)
    assert (slide.streams, slide.is_slide, slide.microns_per_pixel) == (layout != "turned", False, None)
    assert (slide.band_height is not None) == layout.endswith("strips")


def test_the_real_slide_agrees_with_openslide(shared):
    openslide = pytest.importorskip("openslide")
    path = shared / "slides" / "cmu-1-small-region.svs"
    slide = opened(path)
    assert (slide.shape, slide.microns_per_pixel, slide.is_slide) == ((2967, 2220), 0.499, True)
    expected = openslide.OpenSlide(path).read_region((900, 1000), 0, (500, 400)).convert("RGB")
    np.testing.assert_array_equal(slide.read(1000, 900, 400, 500)[0], expected)


@pytest.mark.parametrize("compression", ["zlib", "jpeg2000", 33005])
def test_a_level_within_two_percent_is_taken_as_it_is(tmp_path, compression):
    slide = opened(write_svs(tmp_path / "a.svs", PIXELS, compression=compression), 1.015)
    assert (slide.microns_per_pixel, slide.full_microns_per_pixel, slide.full_shape) == (1, 0.5, (200, 300))
    np.testing.assert_array_equal(whole(slide), halved(PIXELS))


def test_other_scales_are_area_averages_of_the_next_larger_level(tmp_path):
    slide = opened(write_tiff(tmp_path / "a.tif", PIXELS, levels=3, microns=0.5), 1.25)
    expected = cv2.resize(halved(PIXELS).astype(np.float32), (120, 80), interpolation=cv2.INTER_AREA)
    assert np.abs(whole(slide) - expected).max() < 0.501


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("slides") / "a.svs", stained(131, 2303), compression="zlib")


@seed(0)
@settings(max_examples=40, deadline=None, database=None)
@given(microns=st.floats(0.3, 400), data=st.data())
def test_a_window_is_part_of_the_whole_at_any_scale(wide, microns, data):
    slide = opened(wide, microns)
    top, left = (data.draw(st.integers(0, side - 1)) for side in slide.shape)
    height, width = (
        data.draw(st.integers(1, side)) for side in np.subtract(slide.shape, (top, left)).tolist()
    )
    expected = whole(slide)[top : top + height, left : left + width]
    np.testing.assert_array_equal(slide.read(top, left, height, width)[0], expected)


@pytest.mark.parametrize(
    ("options", "microns", "is_slide"),
    [
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, None, False),
        ({"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER", "tile": (64, 64)}, 0.25, True),
        ({"resolution": (4e4, 2e4), "resolutionunit": "CENTIMETER"}, None, False),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}, 0.5, False),
        (
            {"ome": True, "tile": (64, 64), "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}},
            0.3,
            True,
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 20, "PhysicalSizeXUnit": "nm"}}, 0.02, False),
    ],
)
def test_stated_scales(tmp_path, options, microns, is_slide):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, photometric="rgb", **options)
    slide = opened(tmp_path / "a.tif")
    assert (slide.full_microns_per_pixel, slide.is_slide) == (pytest.approx(microns), is_slide)


def test_ome_levels_lie_in_sub_directories(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PIXELS, tile=(64, 64), subifds=1, metadata={"PhysicalSizeX": 1, "PhysicalSizeY": 1})
        tiff.write(PIXELS[::2, ::2], tile=(64, 64), subfiletype=1)
    np.testing.assert_array_equal(whole(opened(tmp_path / "a.ome.tif", 2)), PIXELS[::2, ::2])


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_damaged_tile_is_white_and_reported(tmp_path, compression):
    path = write_svs(tmp_path / "a.svs", PIXELS, compression=compression, levels=1)
    expected = whole(opened(path))
    expected[64:128, 64:128] = 255
    damage_tile(path, 6)
    pixels, damaged = opened(path).read(0, 0, 200, 300)
    np.testing.assert_array_equal(pixels, expected)
    assert damaged == [(64, 64, 128, 128)]
    assert opened(path).read(0, 0, 64, 300)[1] == []
    assert opened(path, 1).read(0, 0, 100, 150)[1] == [(32, 32, 64, 64)]


@pytest.mark.parametrize("options", [{"compression": "jpeg"}, RAW])
def test_a_file_cut_short_keeps_its_start(tmp_path, options):
    path = write_tiff(tmp_path / "a.tif", PIXELS, levels=2, **options)
    expected = whole(opened(path))
    os.truncate(path, path.stat().st_size // 2)
    pixels, damaged = opened(path).read(0, 0, 200, 300)
    np.testing.assert_array_equal(pixels[:64], expected[:64])
    assert damaged[-1][2:] == (200, 300) and (pixels[-1] == 255).all()


@pytest.mark.parametrize("name", ["a.svs", "a.mrxs", "a.png"])
@pytest.mark.parametrize("content", [None, b"", b"II*\0garbage"])
def test_unreadable_files_say_why(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(PictureError, match=r"cannot open|empty|damaged|extra"):
        opened(tmp_path / name)


def test_bad_requests(wide):
    with pytest.raises(OptionError, match="leaves the slide"):
        opened(wide).read(100, 0, 32, 32)
    with pytest.raises(OptionError, match="positive"):
        opened(wide, float("nan"))
    with pytest.raises(PictureError, match="too coarse"):
        opened(wide, 0.001)


def test_pictures_and_arrays_are_read_whole_at_full_size(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    for content in (tmp_path / "a.png", PIXELS):
        slide = open_slide(Source("a", content), 2)
        assert (slide.streams, slide.is_slide, slide.microns_per_pixel) == (False, False, None)
        np.testing.assert_array_equal(whole(slide), PIXELS)
    assert slide.identity == open_slide(Source("b", PIXELS.copy())).identity
    assert slide.identity != open_slide(Source("a", PIXELS[::-1])).identity


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("stored", [PIXELS, PLANES, PLANES[None, :, None], GRAY])
def test_zarr_arrays(tmp_path, version, stored):
    path = tmp_path / "a.zarr"
    array = zarr.create_array(
        path, data=stored, chunks=tuple(min(side, 150) for side in stored.shape), zarr_format=version
    )
    slide = opened(path)
    np.testing.assert_array_equal(whole(slide), GRAY if stored is GRAY else PIXELS)
    array[...] = 7
    assert opened(path).identity != slide.identity and (whole(opened(path)) == 7).all()


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, version):
    axes = [{"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    steps = [[{"type": "scale", "scale": [1, side, side]}] for side in (0.5, 1)]
    datasets = [{"path": f"s{index}", "coordinateTransformations": step} for index, step in enumerate(steps)]
    stated = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group = zarr.create_group(
        tmp_path, zarr_format=version, attributes={"ome": stated} if version == 3 else stated
    )
    for name, planes in (("s0", PLANES), ("s1", PLANES[:, ::2, ::2])):
        group.create_array(name, shape=planes.shape, dtype=planes.dtype)[:] = planes
    slide = opened(tmp_path, 1)
    assert slide.is_slide and slide.full_microns_per_pixel == 0.5
    np.testing.assert_array_equal(whole(slide), PIXELS[::2, ::2])


def test_a_zarr_volume_is_refused(tmp_path):
    zarr.create_array(tmp_path, data=np.zeros((9, 20, 20), np.uint8))
    with pytest.raises(PictureError, match="stack"):
        opened(tmp_path)


def test_openslide_survives_a_bad_tile(tmp_path):
    pytest.importorskip("openslide")
    pixels = stained(600, 1100)
    path = write_tiff(tmp_path / "a.scn", pixels)  # The name sends it to OpenSlide, which goes by content.
    damage_tile(path, 0)
    pixels[:512, :512] = 255
    window, damaged = opened(path).read(0, 0, 600, 1100)
    np.testing.assert_array_equal(window, pixels)
    assert damaged == [(0, 0, 512, 512)]


def test_threads_decode_a_shared_strip_once(tmp_path, monkeypatch):
    decoded, decode = [], tiled_tiff._Page.decode
    monkeypatch.setattr(tiled_tiff._Page, "decode", lambda *given: decoded.append(given[1]) or decode(*given))
    slide = opened(write_tiff(tmp_path / "a.tif", PIXELS, tile=None, rowsperstrip=10))
    with ThreadPoolExecutor(10) as pool:
        windows = list(pool.map(lambda left: slide.read(0, left, 200, 10)[0], range(0, 300, 10)))
    np.testing.assert_array_equal(np.hstack(windows), PIXELS)
    assert sorted(decoded) == list(range(20))


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs a list of open files")
def test_many_slides_keep_few_files_open_and_reopen_from_a_pickle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = len(list(Path("/dev/fd").iterdir()))
    slides = [opened(write_tiff(Path(f"{number}.tif"), GRAY[number:])) for number in range(40)]
    assert len(list(Path("/dev/fd").iterdir())) <= before + 12
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(slides[0])
    assert len(pickled) < 1500
    np.testing.assert_array_equal(whole(pickle.loads(pickled)), GRAY)
    write_tiff(tmp_path / "1.tif", GRAY)
    with pytest.raises(PictureError, match="changed"):
        whole(slides[1])


def test_listing(make):
    root = make("a.png", "b/preview.jpg", "c.zarr/0.png", "d.zarr/0.png", "e.zarr/0.png")
    (root / "b.mrxs").write_bytes(b"")
    (root / "c.zarr" / ".zarray").write_text("{}")
    (root / "d.zarr" / "zarr.json").write_text('{"attributes": {"mottle": 1}}')
    (root / "e.zarr" / "zarr.json").write_text("{}")
    (root / "e.zarr" / FOLDER_MARK).touch()
    assert [source.content.name for source in collect_slides(root).sources] == ["a.png", "b.mrxs", "c.zarr"]
    assert [source.content for source in collect_slides(root / "c.zarr").sources] == [root / "c.zarr"]
    assert [source.content.name for source in collect(root).sources] == ["a.png", "c.zarr", "preview.jpg"]


def test_identity_covers_the_companions_of_a_slide(make):
    root = make("a/data.png")
    source = Source("a", root / "a.mrxs")
    source.content.touch()
    before = identity_of(source)
    (root / "a" / "data.png").write_bytes(b"other")
    assert identity_of(source) != before
