import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import mottle
from mottle.errors import PictureError

SPEC = "lbp+mean-rgb+hog:size=32"
PHOTO = data.astronaut()[::10, ::10]
GREY = PHOTO[..., 1]


def save_every_form(pixels, folder):
    image, wide = Image.fromarray(pixels), pixels.astype(np.int64)
    turned = Image.Exif()
    turned[274] = 6
    for suffix in ("png", "bmp", "webp", "jp2", "ppm", "tif"):
        image.save(folder / f"plain.{suffix}", lossless=True)
    for suffix in ("png", "webp", "tif"):
        image.rotate(90, expand=True).save(folder / f"turned.{suffix}", exif=turned, lossless=True)
        image.save(folder / f"moving.{suffix}", save_all=True, append_images=[image.rotate(9)], lossless=True)
    image.convert("RGBA").save(folder / "alpha.png")
    image.convert("CMYK").save(folder / "inks.tif")
    (folder / "deep.png").write_bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 257))
    deeper = {"u2": wide * 257, "u4": wide * 0x01010101, "i1": wide - 128, "i2": wide * 257 - 2**15}
    deeper |= {"i4": wide * 0x01010101 - 2**31, **dict.fromkeys(["f2", "f4", "f8"], wide / 255)}
    for kind, values in deeper.items():
        photometric = "rgb" if pixels.ndim == 3 else "minisblack"
        tifffile.imwrite(folder / f"{kind}.tif", values.astype(kind), photometric=photometric)
    if pixels.ndim == 2:
        for suffix in ("gif", "png", "tif"):
            image.convert("P").save(folder / f"palette.{suffix}")
        tifffile.imwrite(folder / "inverse.tif", ~(pixels.astype(np.uint16) * 257), photometric="miniswhite")
        for bits in (1, 2, 4):
            if not (pixels % (step := 255 // (2**bits - 1))).any():
                packed = Image.fromarray(pixels // step).convert("P")
                packed.putpalette(np.repeat(np.arange(0, 256, step), 3).tolist())
                packed.save(folder / f"{bits} bits.png", bits=bits)
    return sorted(folder.iterdir())


@pytest.mark.parametrize(
    "pixels",
    [
        PHOTO,
        GREY,
        GREY // 2 + 20,
        GREY // 20,
        GREY // 64 * 85,
        GREY // 128 * 255,
        GREY // 128 * 9,
        GREY * 0 + 3,
    ],
    ids=["colour", "grey", "dim", "dark", "two bits", "one bit", "dark mask", "flat"],
)
def test_every_lossless_form_gives_the_same_features(tmp_path, pixels):
    files = save_every_form(pixels, tmp_path)
    expected = mottle.extract(pixels, SPEC)[0]
    alone = [mottle.extract(file, SPEC)[0] for file in files]
    for rows in (alone, mottle.extract(tmp_path, SPEC), mottle.extract(files * 2, SPEC)[: len(files)]):
        assert [file.name for file, row in zip(files, rows, strict=True) if (row != expected).any()] == []


def test_widened_and_twelve_bit_pictures_mix():
    twelve, widened = np.rint(GREY / 255 * 4095).astype(np.uint16), GREY.astype(np.uint16) * 257
    rows = mottle.extract([twelve, twelve, widened], SPEC)
    assert (rows == mottle.extract(GREY, SPEC)).all()


@pytest.mark.parametrize("kind", [np.int32, np.uint32])
def test_a_picture_lost_in_32_bits_asks_for_its_range(kind):
    with pytest.raises(PictureError, match=r"one shade.*--range"):
        mottle.extract(GREY.astype(kind), SPEC)
    expected = mottle.extract(GREY, SPEC)
    assert (mottle.extract(GREY.astype(kind), SPEC, value_range=(0, 255)) == expected).all()
    assert (mottle.extract([GREY.astype(kind)] * 2, SPEC) == expected).all()


def test_twelve_bits_read_as_sixteen_get_one_warning(caplog):
    twelve = GREY.astype(np.uint16) * 16
    mottle.extract([twelve, twelve], SPEC)
    mottle.extract(twelve, SPEC, value_range=(0, 4095))
    mottle.extract(twelve * 16, SPEC)
    assert "--range" not in caplog.text
    mottle.extract(twelve, SPEC)
    assert caplog.text.count("--range 0 4095") == 1
