import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import mottle
from mottle.errors import PictureError
from mottle.features.ranges import learn_ranges, robust_range
from tests.pictures import texture

SPEC = "lbp+mean-rgb+hog:size=32"
PHOTO = data.astronaut()[::10, ::10]
GRAY = PHOTO[..., 1]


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
        GRAY,
        GRAY // 2 + 20,
        GRAY // 20,
        GRAY // 64 * 85,
        GRAY // 128 * 255,
        GRAY // 128 * 9,
        GRAY * 0 + 3,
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
    twelve, widened = np.rint(GRAY / 255 * 4095).astype(np.uint16), GRAY.astype(np.uint16) * 257
    rows = mottle.extract([twelve, twelve, widened], SPEC)
    assert (rows == mottle.extract(GRAY, SPEC)).all()


@pytest.mark.parametrize("kind", [np.int32, np.uint32])
def test_a_picture_lost_in_32_bits_asks_for_its_range(kind):
    with pytest.raises(PictureError, match=r"one shade.*--range"):
        mottle.extract(GRAY.astype(kind), SPEC)
    expected = mottle.extract(GRAY, SPEC)
    assert (mottle.extract(GRAY.astype(kind), SPEC, value_range=(0, 255)) == expected).all()
    assert (mottle.extract([GRAY.astype(kind)] * 2, SPEC) == expected).all()


def test_twelve_bits_read_as_sixteen_get_one_warning(caplog):
    twelve = GRAY.astype(np.uint16) * 16
    mottle.extract([twelve, twelve], SPEC)
    mottle.extract(twelve, SPEC, value_range=(0, 4095))
    mottle.extract(twelve * 16, SPEC)
    assert "--range" not in caplog.text
    mottle.extract(twelve, SPEC)
    assert caplog.text.count("--range 0 4095") == 1


def learnt(pictures):
    (ends,) = learn_ranges(map(robust_range, pictures)).values()
    return ends


def tiles(black, white, kind, side=64):
    """32 textures of two kinds, neither of them white noise, with values between the 8-bit steps."""
    random = np.random.default_rng(0)
    labels = ["blobs"] * 16 + ["stripes"] * 16
    pictures = np.array([texture(label, seed, (side, side)) for seed, label in enumerate(labels)])
    unit = (pictures + random.random(pictures.shape)) / 256
    return list((black + unit * (white - black)).astype(kind)), labels


@pytest.mark.parametrize("side", [48, 160])
@pytest.mark.parametrize("spoilt", [1, 3, 32])
@pytest.mark.parametrize(
    ("black", "white", "kind", "outliers"),
    [
        (0, 1, "f4", [-3.4e38]),
        (0, 1, "f4", [-3.4e38, 3.4e38, 1e20, -9999]),
        (0, 255, "f4", [9999]),
        (0, 3000, "f4", [-9999] * 400),
        (290, 300, "f4", [0] * 20),
        (0, 1e-6, "f4", [1]),
        (0, 4095, "u2", [65535] * 9),
        (0, 1023, "u2", [30000, 41000, 52000]),
        (-500, 1500, "i2", [-32768] * 400),
        (0, 4095, "i4", [-(2**31), 2**31 - 1]),
    ],
)
def test_no_few_pixels_set_the_range(black, white, kind, outliers, spoilt, side):
    pictures, _ = tiles(black, white, kind, side)
    expected = learnt(pictures)
    for seed, picture in enumerate(pictures[:spoilt]):
        picture.flat[np.random.default_rng(seed).choice(picture.size, len(outliers), False)] = outliers
    assert learnt(pictures) == pytest.approx(expected, abs=(white - black) / 20)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("black", "white"), [(0, 1), (290, 300), (0, 1e-7), (-0.2, 0.05)])
@pytest.mark.parametrize(("kind", "outlier"), [("f4", -3.4e38), ("f8", -1.7e308)])
def test_floats_of_any_scale_are_learnt_and_predicted_despite_an_outlier(black, white, kind, outlier):
    pictures, labels = tiles(black, white, kind)
    pictures[0][5, 5] = outlier
    result = mottle.train(pictures, labels=labels, features="glcm")
    assert result.accuracy == 1
    pictures[-1][5, 5] = outlier
    assert list(result.model.predict(pictures).labels) == labels


@pytest.mark.parametrize(("kind", "white", "factor"), [("u2", 4095, 16), ("f4", 1, 255), ("f4", 1, -1e9)])
def test_an_odd_picture_is_refused_and_leaves_the_range_alone(kind, white, factor):
    pictures, _ = tiles(0, white, kind)
    pictures[3] *= factor
    assert learnt(pictures) == (0, white)
    with pytest.raises(PictureError, match=r"#3.*far outside.*--range"):
        mottle.extract(pictures, "glcm")


@pytest.mark.parametrize(("spoilt", "value"), [(1, 30000), (32, 65535)])
def test_hot_pixels_in_white_noise(spoilt, value):
    pictures = np.random.default_rng(0).integers(0, 4096, (32, 64, 64), np.uint16)
    pictures[:spoilt, 3, 3] = value
    assert learnt(pictures) == (0, 4095)


def test_one_slide_sets_the_range_even_if_it_is_the_brightest_by_far():
    bright, dim = ("uint16", 0, 16000), ("uint16", 0, 900)
    for slides in ([bright], [bright] + [dim] * 30):
        assert learn_ranges(slides, slides=True) == {"uint16": (0, 16383)}


def test_a_bright_class_is_not_odd():
    pictures, _ = tiles(0, 200, "u2")
    assert learnt(pictures + [each * 300 for each in pictures[:4]]) == (0, 65535)


@pytest.mark.parametrize("kind", ["u2", "f4"])
@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("spot", ["point", "square", "blurred"])
@pytest.mark.parametrize("side", [64, 300])
def test_a_few_bright_spots_are_signal(kind, noise, spot, side):
    random = np.random.default_rng(0)
    pictures = random.normal(20 * noise, noise, (24, side, side))
    for picture in pictures[::2]:
        y, x = random.integers(5, side - 5, 2)
        if spot == "blurred":
            picture += 3000 * np.exp(-((np.arange(side)[:, None] - y) ** 2 + (np.arange(side) - x) ** 2) / 3)
        else:
            picture[y : y + 1 + (spot == "square"), x : x + 1 + (spot == "square")] = 3000
    assert learnt(pictures.astype(kind)) == (0, 4095)


def test_tiny_floats_alone_ask_for_their_range():
    picture = tiles(0, 1e-6, "f4")[0][0]
    with pytest.raises(PictureError, match=r"one shade.*--range"):
        mottle.extract(picture, SPEC)


def test_a_hot_pixel_does_not_silence_the_warning(caplog):
    picture = tiles(0, 4095, "u2")[0][0]
    picture[3, 3] = 65535
    mottle.extract(picture, SPEC)
    assert "--range" in caplog.text
