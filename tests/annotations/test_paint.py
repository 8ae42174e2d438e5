import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

from mottle.errors import DataError

RED, GREEN, BLUE, YELLOW, ORANGE = (237, 28, 36), (34, 177, 76), (0, 80, 232), (255, 242, 0), (255, 127, 39)
LINES = [(10, 15, 150, 50), (20, 105, 100, 10), (15, 90, 145, 90), (125, 60, 150, 80), (60, 112, 150, 104)]
BRUSHES = {"hard": (5, 0), "pencil": (1, 0), "smooth": (5, 0.01), "thin": (2, 0.01), "soft": (8, 2)}


def coverage(line, width, blur):
    scale = 4 if blur else 1
    canvas = Image.new("L", (160 * scale, 120 * scale))
    ImageDraw.Draw(canvas).line([each * scale for each in line], 255, width * scale)
    return ndimage.gaussian_filter(np.asarray(canvas.reduce(scale)) / 255, blur)


def paint(path, colors, brush="smooth", ground="layer", opacity=1.0):
    """Saves strokes, some of which cross. Returns where each is alone and strong, and where it is at all."""
    covers = [coverage(line, *BRUSHES[brush]) for line in LINES[: len(colors)]]
    rgba = np.zeros((120, 160, 4))
    for cover, color in zip(covers, colors, strict=True):
        rgba += opacity * cover[..., None] * ((*color, 255) - rgba)
    alpha = rgba[..., 3:] / 255
    if ground == "layer":
        rgba[..., :3] /= np.maximum(alpha, 1e-9)
    elif ground != "premultiplied":
        rgba = rgba[..., :3] + (1 - alpha) * {"white": 255, "black": 0}[ground]
    picture = Image.fromarray(np.rint(rgba).astype(np.uint8))
    (picture.quantize(64) if path.suffix == ".gif" else picture).save(path, quality=85)
    cores = [(each > 0.8) & (sum(covers) - each < 0.01) for each in covers]
    return cores, [ndimage.binary_dilation(each > 0.02, np.ones((3, 3))) for each in covers]


def assert_strokes(labels, values, cores, reaches, found=0.95, right=0.99):
    assert set(np.unique(labels)) == {0, *values}
    for value, core, reach in zip(values, cores, reaches, strict=True):
        assert (labels[core] == value).mean() >= found
        assert reach[labels == value].mean() >= right


@pytest.mark.parametrize("ground", ["layer", "premultiplied", "white", "black"])
@pytest.mark.parametrize("brush", BRUSHES)
def test_every_brush_gives_the_painted_classes(tmp_path, read, brush, ground):
    areas = paint(tmp_path / "a.png", [RED, BLUE, YELLOW, ORANGE, GREEN], brush, ground)
    found = read(tmp_path / "a.png")
    assert found.legend == {1: "red", 2: "green", 3: "blue", 4: "yellow", 5: "orange"}
    assert_strokes(found.marks[0].raster()[0], [1, 3, 4, 5, 2], *areas)


@pytest.mark.parametrize("ground", ["white", "black"])
@pytest.mark.parametrize("brush", ["hard", "smooth", "soft"])
@pytest.mark.parametrize("suffix", ["jpg", "webp", "gif"])
def test_compression_adds_no_class(tmp_path, read, suffix, brush, ground):
    areas = paint(tmp_path / f"a.{suffix}", [RED, BLUE, GREEN], brush, ground)
    found = read(tmp_path / f"a.{suffix}")
    colors = np.array(list(found.colors.values()))
    values = [1 + np.abs(colors - color).sum(axis=1).argmin() for color in (RED, BLUE, GREEN)]
    assert_strokes(found.marks[0].raster()[0], values, *areas, found=0.85)


@pytest.mark.parametrize("ground", ["layer", "white"])
@pytest.mark.parametrize("brush", ["hard", "smooth", "soft"])
def test_translucent_strokes_that_cross_make_no_third_class(tmp_path, read, brush, ground):
    areas = paint(tmp_path / "a.png", [RED, BLUE], brush, ground, opacity=0.4)
    labels = read(tmp_path / "a.png").marks[0].raster()[0]
    assert_strokes(labels, [int(np.median(labels[core])) for core in areas[0]], *areas)


@pytest.mark.parametrize("ground", ["layer", "white"])
def test_a_pale_class_is_not_confused_with_the_fringe_of_a_strong_one(tmp_path, read, ground):
    areas = paint(
        tmp_path / "a.png", [(255, 0, 0), (0, 0, 0), (255, 150, 150), (128, 128, 128)], ground=ground
    )
    found = read(tmp_path / "a.png")
    assert list(found.legend.values()) == ["red", "pink", "grey", "black"]
    assert_strokes(found.marks[0].raster()[0], [1, 4, 2, 3], *areas)


def test_an_eraser_does_not_make_the_paper_a_class(tmp_path, read):
    areas = paint(tmp_path / "a.png", [RED, BLUE], ground="white")
    rgba = np.array(Image.open(tmp_path / "a.png").convert("RGBA"))
    rgba[100:, 120:] = 0
    assert_strokes(read(rgba).marks[0].raster()[0], [1, 2], *areas)


def test_a_layer_full_of_soft_strokes_is_no_photo(read):
    y, x = np.indices((120, 160))
    alpha = 255 * np.sin(np.pi * x / 40) ** 2 * np.sin(np.pi * y / 40) ** 2
    rgba = np.dstack([np.where(x[..., None] < 80, RED, BLUE), alpha]).astype(np.uint8)
    assert read(rgba).colors == {1: RED, 2: BLUE}


def test_a_colour_is_one_class_across_files(tmp_path, read):
    first = paint(tmp_path / "a.png", [BLUE, RED])
    second = paint(tmp_path / "b.jpg", [GREEN, BLUE], "hard", "white")
    third = paint(tmp_path / "c.tif", [(240, 20, 30)], "soft")
    found = read(tmp_path, count=3)
    assert (found.colors[1], found.colors[3]) == (RED, BLUE)
    for place, values, areas in ((0, [3, 1], first), (1, [2, 3], second), (2, [1], third)):
        assert_strokes(found.marks[place].raster()[0], values, *areas, found=0.85)


@pytest.mark.parametrize("how", ["exact", "resampled", "jpeg"])
def test_a_full_mask_in_colour(tmp_path, read, how):
    truth = np.arange(4).repeat(160)[None].repeat(480, 0)
    truth = np.where(np.hypot(*(np.indices(truth.shape) - 240)) < 130, 0, truth)
    colors = np.array([(255, 0, 0), (0, 0, 255), (128, 0, 128), (255, 255, 0)], np.uint8)
    resampling = Image.Resampling.BILINEAR if how == "resampled" else Image.Resampling.NEAREST
    path = tmp_path / ("a.jpg" if how == "jpeg" else "a.png")
    Image.fromarray(colors[truth]).resize((160, 120), resampling).save(path, quality=90)
    found = read(path)
    assert list(found.legend.values()) == ["red", "blue", "yellow", "purple"]
    labels, expected = found.marks[0].raster()[0], np.array([1, 2, 4, 3])[truth[2::4, 2::4]]
    assert (labels == expected).mean() >= (1 if how == "exact" else 0.93)
    assert (labels == expected)[labels > 0].mean() > 0.985


def test_soft_grey_strokes_are_their_levels(tmp_path, read):
    areas = paint(tmp_path / "a.png", [(255,) * 3, (100,) * 3], ground="black")
    Image.open(tmp_path / "a.png").convert("L").save(tmp_path / "a.png")
    assert_strokes(read(tmp_path / "a.png").marks[0].raster()[0], [2, 1], *areas)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.gif"])
@pytest.mark.parametrize("photo", [data.astronaut, data.camera, data.brick, data.immunohistochemistry])
def test_a_photo_is_refused(tmp_path, read, photo, name):
    picture = Image.fromarray(photo()[100:220, 150:310]).convert("RGB")
    ImageDraw.Draw(picture).line(LINES[0], RED, 3)
    picture.save(tmp_path / name, quality=92)
    with pytest.raises(DataError, match=f"{name}: .*looks like a photo"):
        read(tmp_path / name)
