"""Reading bands and no-data, whole and by the window."""

import pickle
from functools import partial

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from mottle.errors import OptionError, PictureError
from mottle.images.bands import ORDINARY, BandChoice
from mottle.images.decode import read_picture
from mottle.images.slides import open_slide
from mottle.images.sources import Source
from tests.band_files import (
    NAMES,
    banded,
    write_geotiff,
    write_imagej,
    write_ome,
    write_ome_zarr,
    write_qptiff,
)

PIXELS = banded(0, side=80)[:70]
RGBN = (banded(1, 8)[..., :4] >> 8).astype(np.uint8)
WRITERS = {
    "interleaved": partial(write_geotiff, names=NAMES),
    "planar": partial(write_geotiff, names=NAMES, planarconfig="separate", tile=(32, 32), compression="zlib"),
    "ome": write_ome,
    "imagej": write_imagej,
    "imagej with one header": partial(write_imagej, truncate=True),
    "qptiff": write_qptiff,
    "ome-zarr": write_ome_zarr,
}


def read(content, bands=None):
    return read_picture(Source("x", content), bands=BandChoice.of(bands))


def opened(content, bands=None):
    return open_slide(Source("x", content), bands=bands)


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_its_bands_and_their_names(tmp_path, form):
    path = WRITERS[form](tmp_path / "a.tif", PIXELS)
    identities = set()
    for bands, wanted in ((None, range(5)), ("ki67,1-2", [4, 0, 1]), ([3], 2)):
        slide, expected = pickle.loads(pickle.dumps(opened(path, bands))), PIXELS[..., wanted]
        np.testing.assert_array_equal(read(path, bands).pixels, expected, strict=True)
        np.testing.assert_array_equal(slide.read(9, 21, 50, 55)[0], expected[9:59, 21:76], strict=True)
        assert slide.bands == (None if wanted == 2 else tuple(NAMES[index] for index in wanted))
        assert slide.streams and not slide.is_slide
        identities.add(slide.identity)
    assert len(identities) == 3


@pytest.mark.parametrize("write", [write_ome, write_qptiff])
def test_channels_as_pages_have_their_pyramid(tmp_path, write):
    pixels = banded(0, side=128)
    small = opened(write(tmp_path / "a.tif", pixels)).reduced(2)
    assert small.level == 1
    np.testing.assert_array_equal(small.read(0, 0, 64, 64)[0], pixels[::2, ::2])


def test_arrays_and_stores_without_axes(tmp_path):
    zarr.create_array(tmp_path / "last", data=PIXELS)
    zarr.create_array(tmp_path / "first", data=np.moveaxis(PIXELS, 2, 0))
    tifffile.imwrite(tmp_path / "rows.tif", PIXELS)
    for content in (PIXELS, *tmp_path.iterdir()):
        assert opened(content).bands == tuple(f"band {number}" for number in range(1, 6))
        np.testing.assert_array_equal(opened(content).read(0, 0, 70, 80)[0], PIXELS)


@pytest.mark.parametrize("axes", ["ZYX", "TYX", "ZCYX", "TCYX"])
@pytest.mark.parametrize("form", ["ome", "imagej"])
def test_slices_and_time_points_get_a_message(tmp_path, axes, form):
    stack = np.zeros((5,) * (len(axes) - 2) + (32, 32), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": axes}, **{form: True})
    for reader in (read, opened):
        with pytest.raises(PictureError, match="stack"):
            reader(tmp_path / "a.tif")


def test_lost_channels_are_never_read_as_black(tmp_path):
    data = (path := write_imagej(tmp_path / "a.tif", PIXELS)).read_bytes()
    path.write_bytes(data[: len(data) // 4])
    with pytest.raises(PictureError):
        read(path)


@pytest.mark.parametrize("options", [{}, {"bigtiff": True, "byteorder": ">"}])
def test_a_cut_ome_tiff_is_not_its_first_channel(tmp_path, options):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, np.moveaxis(PIXELS, 2, 0), metadata={"axes": "CYX"}, **options)
    assert (read(path).pixels == PIXELS).all()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for reader in (read_picture, open_slide):
        with pytest.raises(PictureError, match="cut short"):
            reader(Source("a", path))


@pytest.mark.parametrize(
    ("bands", "indices"), [(None, (0, 1, 2, 4)), (4, (3,)), (5, (4,)), ("2-4", (1, 2, 3))]
)
def test_numbers_count_an_alpha_that_is_not_last(tmp_path, bands, indices):
    pixels = np.where(np.arange(5) == 3, np.uint16(65535), PIXELS)
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unassalpha", "unspecified"]
    )
    assert open_slide(Source("a", tmp_path / "a.tif"), bands=bands).selection.indices == indices


@pytest.mark.parametrize(("fill", "rows"), [(-9999, 10), (0, 0)])
def test_no_data_as_xarray_states_it_in_zarr_2(tmp_path, fill, rows):
    planes = np.moveaxis(PIXELS // 2, 2, 0).astype(np.int16)
    planes[:, :10] = fill
    stated = {"zarr_format": 2, "fill_value": fill, "attributes": {"_ARRAY_DIMENSIONS": ["band", "y", "x"]}}
    zarr.create_array(tmp_path / "a.zarr", shape=planes.shape, dtype=planes.dtype, **stated)[:] = planes
    assert np.count_nonzero(read(tmp_path / "a.zarr").missing) == rows * planes.shape[2]


@pytest.mark.parametrize("bands", ["0", "", "1,,2", [], [1.5], True, "2,2", -1])
def test_a_senseless_list_is_refused(bands):
    with pytest.raises(OptionError, match="band"):
        BandChoice.of(bands)


@pytest.mark.parametrize(
    ("bands", "cause"), [("6", "no band '6'"), ("nir", "DAPI, CD3"), ("1-2,cd3", "twice")]
)
def test_a_band_that_is_not_there_is_named(tmp_path, bands, cause):
    with pytest.raises(PictureError, match=cause):
        read(write_ome(tmp_path / "a.tif", PIXELS), bands)


def test_bands_of_plain_rgb(tmp_path):
    Image.fromarray(RGBN[..., :3]).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(read(path, "green").pixels, RGBN[..., 1])
    np.testing.assert_array_equal(opened(path, "3,1").read(0, 0, 48, 48)[0], RGBN[..., [2, 0]])
    assert not read(path, "1-3").has_bands


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
def test_a_fourth_sample_that_is_a_picture_is_a_band(tmp_path, extra):
    tifffile.imwrite(path := tmp_path / "a.tif", RGBN, photometric="rgb", extrasamples=[extra])
    for content in (path, RGBN):
        np.testing.assert_array_equal(read(content).pixels, RGBN)
        assert len(opened(content).bands) == 4
        assert not read(content, "1-3").has_bands
        assert read_picture(Source("x", content), bands=ORDINARY).pixels.shape == (48, 48, 3)
    assert read(path).bands.has_alpha == (extra == "unassalpha")


def test_a_png_keeps_its_alpha_with_a_message(tmp_path, caplog):
    Image.fromarray(RGBN).save(path := tmp_path / "a.png")
    assert read(path).pixels.shape == (48, 48, 3) and "--bands 1-4" in caplog.text
    np.testing.assert_array_equal(read(path, "1-4").pixels, RGBN)


@pytest.mark.parametrize("count", [1, 3, 5])
@pytest.mark.parametrize(
    ("dtype", "value"), [("i4", -9999), ("f4", np.nan), ("f4", -3.40282e38), ("f8", -1.7976931348623157e308)]
)
def test_no_data_is_masked_at_any_scale_and_sets_no_range(tmp_path, count, dtype, value):
    pixels, expected = PIXELS[:64, :, :count].astype(dtype), np.zeros((64, 80), bool)
    expected[:24] = True
    pixels[expected] = pixels[40, 7, 0] = value
    expected[40, 7] = count == 1
    path = write_geotiff(tmp_path / "a.tif", pixels.squeeze(), no_data=value, tile=(32, 32))
    picture, slide = read(path), opened(path)
    window, _, missing = slide.read_masked(0, 0, 64, 80)
    small, _, coarse = slide.reduced(4).read_masked(0, 0, 16, 20)
    assert (picture.missing == expected).all() and (missing == expected).all()
    assert (coarse == expected[::4, ::4]).all()
    assert all(
        PIXELS.min() <= each.min() < each.max() <= PIXELS.max() for each in (picture.pixels, window, small)
    )
    np.testing.assert_array_equal(slide.read(10, 5, 20, 30)[0], window[10:30, 5:35])


def test_a_file_without_no_data_has_no_mask(tmp_path):
    assert opened(write_geotiff(tmp_path / "a.tif", PIXELS)).read_masked(0, 0, 8, 8)[2] is None


@pytest.mark.parametrize("how", ["mask", "alpha", "value"])
@pytest.mark.parametrize("tiled", [False, True])
def test_masks_agree_with_gdal(tmp_path, how, tiled):
    rasterio = pytest.importorskip("rasterio")
    valid = np.tri(48, dtype=np.uint8) * 255
    planes = np.moveaxis(np.dstack([RGBN[..., :3] & valid[..., None], valid]), 2, 0)[: 3 + (how == "alpha")]
    options = {"tiled": True, "blockxsize": 32, "blockysize": 32} if tiled else {}
    options |= {"transform": rasterio.Affine(2, 0, 9, 0, -2, 9), "nodata": 0 if how == "value" else None}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(
            path := tmp_path / "a.tif", "w", "GTiff", 48, 48, len(planes), dtype="uint8", **options
        ) as file,
    ):
        file.write(planes)
        if how == "mask":
            file.write_mask(valid)
    assert not read(path).has_bands
    np.testing.assert_array_equal(read(path).missing, valid == 0)
    np.testing.assert_array_equal(opened(path).read_masked(3, 5, 40, 41)[2], valid[3:43, 5:46] == 0)


def test_the_real_files(shared):
    rasterio = pytest.importorskip("rasterio")
    for name in ("landsat-6-bands.tif", "landsat-no-data.tif"):
        with rasterio.open(shared / "bands" / name) as file:
            pixels, _, missing = opened(shared / "bands" / name).read_masked(0, 0, *file.shape)
            np.testing.assert_array_equal(pixels, np.moveaxis(file.read(), 0, 2))
            assert ((file.dataset_mask() == 0) == (False if missing is None else missing)).all()
    assert opened(shared / "bands" / "fluorescence.tif").bands == ("Red", "Green", "Blue")
