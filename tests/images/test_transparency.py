import numpy as np
import pytest
import tifffile
from PIL import Image

from mottle.imageops.checks import gray_image
from mottle.images.decode import read_picture
from mottle.images.slides import open_slide
from mottle.images.sources import Source

LETTER = np.zeros((40, 48), np.uint8)
LETTER[4:36, 6:12] = LETTER[30:36, 6:30] = 255


def drawing(color, alpha=LETTER):
    return np.dstack([np.full((*alpha.shape, 3), color, np.uint8), alpha])


def paletted(path):
    image = Image.fromarray(LETTER // 255).convert("P")
    image.putpalette([255] * 6)
    image.save(path, transparency=0, optimize=False)


def paletted_with_alpha(path):
    image = Image.frombytes("PA", LETTER.shape[::-1], np.dstack([LETTER * 0, LETTER]).tobytes())
    image.putpalette([255] * 768)
    image.save(path)


WRITERS = {
    "rgba.png": lambda path: Image.fromarray(drawing(255)).save(path),
    "grey.png": lambda path: Image.fromarray(drawing(255)).convert("LA").save(path),
    "keyed.png": lambda path: Image.fromarray(LETTER).save(path, transparency=0),
    "palette.png": paletted,
    "palette.gif": paletted,
    "lossless.webp": lambda path: Image.fromarray(drawing(255)).save(path, lossless=True),
    "lossy.webp": lambda path: Image.fromarray(drawing(255)).save(path),
    "rgba.tif": lambda path: Image.fromarray(drawing(255)).save(path),
    "palette.tif": paletted_with_alpha,
    "premultiplied.tif": lambda path: tifffile.imwrite(
        path, np.dstack([LETTER] * 4), photometric="rgb", extrasamples=["assocalpha"], tile=(16, 16)
    ),
}


def read(content):
    """The pixels, which the slide reader must give too."""
    source = Source("x", content)
    pixels, slide = read_picture(source).pixels, open_slide(source)
    np.testing.assert_array_equal(slide.read(0, 0, *slide.shape)[0], pixels)
    return np.atleast_3d(pixels).astype(float)


@pytest.mark.parametrize("name", WRITERS)
def test_a_white_letter_is_shown_over_black(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.abs(read(tmp_path / name) - LETTER[..., None]).max() <= 3


@pytest.mark.parametrize("color", [0, 128, 200, 235, 245, 255, (255, 0, 0), (255, 255, 0), (255, 255, 245)])
@pytest.mark.parametrize("opaque", [1, 100, 255])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257), 1 / 255])
def test_a_drawing_of_any_color_shows(color, opaque, scale):
    pixels = read(drawing(color, LETTER // 255 * opaque) * scale) / scale
    assert np.abs(pixels[5, 7] - pixels[0, 0]).max() >= 8


@pytest.mark.parametrize("color", [200, 230, 245, (255, 255, 0)])
def test_pale_ink_stays_darker_than_its_ground_as_black_ink_is(color):
    assert (read(drawing(color)) == np.where(LETTER[..., None], color, 255)).all()


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 1), ("u1", 255), ("u2", 255), ("u2", 4095), ("f4", 1)])
def test_uniform_alpha_in_any_unit_is_opaque(dtype, opaque):
    pixels = drawing(np.random.default_rng(0).integers(0, 256, (*LETTER.shape, 3))).astype(dtype)
    pixels[..., 3] = opaque
    assert (read(pixels) == pixels[..., :3]).all()


def test_colors_under_alpha_that_is_all_zero_are_shown():
    assert (read(np.dstack([LETTER] * 3 + [LETTER * 0])) == LETTER[..., None]).all()
    assert (read(drawing(0, LETTER * 0)) == 255).all()


def test_a_pale_photograph_stays_over_white():
    pixels = drawing(np.random.default_rng(0).integers(225, 256, (*LETTER.shape, 3)))
    assert (read(pixels) == np.where(LETTER[..., None], pixels[..., :3], 255)).all()


def test_a_picture_that_shows_over_white_stays_there(tmp_path):
    pixels = drawing(255)
    pixels[35, 29] = (9, 9, 9, 255)
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, photometric="rgb", extrasamples=["unassalpha"], tile=(16, 16)
    )
    for content in (pixels, tmp_path / "a.tif"):
        assert (read(content) == pixels[..., :3]).all()


@pytest.mark.parametrize("color", [0, 255])
def test_descriptors_take_a_drawing_from_its_alpha(color):
    assert (gray_image(drawing(color)) == LETTER).all()
