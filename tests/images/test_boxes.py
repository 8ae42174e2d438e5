import zlib

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import mottle
from mottle.errors import PictureError
from mottle.images import decode
from mottle.images.bands import EVERY_BAND, ORDINARY, BandChoice
from mottle.images.decode import read_picture
from mottle.images.slides import open_slide
from mottle.images.sources import Source

RGBA = np.random.default_rng(0).integers(0, 256, (90, 130, 4), np.uint8)
RGB, GRAY = RGBA[..., :3].copy(), RGBA[..., 0].copy()
GAPS = np.where(np.arange(130) < 20, np.nan, GRAY / 255).astype(np.float32)
BOXES = [(0, 0, 130, 90), (31, 17, 97, 66), (129, 89, 130, 90), (10, 3, 40, 9)]
TILED = {"tile": (32, 32), "compression": "zlib"}
TIFFS = {
    "tiled": (RGB, TILED | {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}),
    "jpeg": (RGB, {"tile": (32, 32), "compression": "jpeg"}),
    "raw": (GRAY.astype(">u2") * 9, {}),
    "strips": (RGB, {"rowsperstrip": 7, "compression": "lzw"}),
    "planar": (np.moveaxis(RGB, 2, 0), TILED | {"planarconfig": "separate", "photometric": "rgb"}),
    "alpha": (RGBA, TILED | {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
    "bands": (np.dstack([RGB, RGB]), TILED | {"photometric": "minisblack", "planarconfig": "contig"}),
    "gaps": (GAPS, TILED),
    "bilevel": (GRAY > 99, {}),
    "turned": (GRAY.T, TILED | {"extratags": [(274, "H", 1, 6, True)]}),
}


def outcome(source, bands):
    try:
        return read_picture(source, bands=bands)
    except PictureError as error:
        return str(error)


@pytest.mark.parametrize("name", [*TIFFS, "a.png", "a.jpg", "a.zarr"])
def test_a_box_is_that_part_of_the_whole_picture(tmp_path, name):
    path = tmp_path / name
    if name in TIFFS:
        tifffile.imwrite(path, TIFFS[name][0], **TIFFS[name][1])
    elif name == "a.zarr":
        zarr.create_array(path, shape=RGB.shape, dtype=np.uint8, chunks=(32, 32, 3))[:] = RGB
    else:
        Image.fromarray(RGB).save(path)
    assert read_picture(Source(name, path)).pixels.shape[:2] == (90, 130)
    for bands in (EVERY_BAND, ORDINARY, BandChoice.of("1")):
        whole = outcome(Source(name, path), bands)
        for left, top, right, bottom in BOXES:
            part = outcome(Source(name, path, box=(left, top, right, bottom)), bands)
            if isinstance(whole, str):
                assert part == whole
                continue
            expected = whole.pixels[top:bottom, left:right]
            assert part.pixels.dtype == expected.dtype and np.array_equal(part.pixels, expected)
            for fact in ("value_range", "bands", "microns_per_pixel"):
                assert getattr(part, fact) == getattr(whole, fact)
            assert (0 if part.missing is None else part.missing.sum()) == (name == "gaps") * max(
                20 - left, 0
            ) * (bottom - top)
    with pytest.raises(PictureError, match="leaves the 130×90 picture"):
        read_picture(Source(name, path, box=(0, 0, 131, 9)))


def test_boxes_on_one_file_decode_it_once_and_see_it_change(tmp_path, monkeypatch):
    calls, original = [], decode._decode
    monkeypatch.setattr(decode, "_decode", lambda *given: calls.append(1) or original(*given))
    for count, pixels in enumerate([RGB, GRAY], 1):
        Image.fromarray(pixels).save(tmp_path / "a.png")
        for box in BOXES:
            read_picture(Source("a", tmp_path / "a.png", box=box)).pixels[:] = 0
        assert np.array_equal(read_picture(Source("a", tmp_path / "a.png", box=BOXES[0])).pixels, pixels)
        assert len(calls) == count


def test_boxes_on_a_slide_past_the_limit_of_pixels(tmp_path):
    tile = np.random.default_rng(1).integers(0, 256, (512, 512), np.uint8)
    tiles = [zlib.compress(bytes(512 * 512))] * 40 * 41
    tiles[0], tiles[41 * 2 + 3] = b"damaged", zlib.compress(tile.tobytes())
    options = {"shape": (40 * 512, 41 * 512), "dtype": np.uint8, "tile": (512, 512), "compression": "zlib"}
    tifffile.imwrite(
        path := tmp_path / "a.svs", iter(tiles), resolution=(2e4, 2e4), resolutionunit=3, **options
    )
    rows = [f"a.svs,{x},1024,{x + 64},1088,{41 * 512},{40 * 512}" for x in (1536, 1600)]
    (tmp_path / "boxes.csv").write_text("\n".join(["path,left,top,right,bottom,width,height", *rows]))
    expected = mottle.extract([tile[:64, :64], tile[:64, 64:128]], "lbp")
    assert np.array_equal(mottle.extract(tmp_path / "boxes.csv", "lbp"), expected)
    with pytest.raises(PictureError, match="x=0, y=0 is cut short or damaged"):
        read_picture(Source("a", path, box=(500, 500, 600, 600)))
    with pytest.raises(PictureError, match="row 2 gives too large a box"):
        read_picture(Source("a", path, box=(0, 0, 20000, 20000), origin="row 2"))

    slide = open_slide(Source("a", path, box=(1500, 1000, 20000, 20000)))
    assert (slide.shape, slide.streams, slide.microns_per_pixel) == ((19000, 18500), True, 0.5)
    assert np.array_equal(slide.read(24, 36, 512, 512)[0], tile)
