import json
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from mottle._core.geometry import Box
from mottle.errors import DataError
from mottle.images.annotations import read_annotations, without_annotations
from mottle.images.slides import collect_slides, open_slide
from mottle.images.sources import Source

PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128]
THIRDS = np.tile(np.arange(160) // 54, (120, 1))


def strokes(*values, ground=0, dtype=np.int64):
    labels = np.full((120, 160), ground, dtype)
    for row, value in enumerate(values):
        labels[10 + 20 * row : 13 + 20 * row, 10 + row : 90] = value
    return labels


def with_palette(labels, palette=PALETTE):
    picture = Image.fromarray(labels.astype(np.uint8))
    picture.putpalette(palette)
    return picture


def turned(path, labels):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(labels).astype(np.uint8)).save(path, exif=exif)


WRITERS = {
    "8.png": lambda path, labels: Image.fromarray(labels.astype(np.uint8)).save(path),
    "16.png": lambda path, labels: Image.fromarray(labels.astype(np.uint16)).save(path),
    "rgb.png": lambda path, labels: Image.fromarray(labels.astype(np.uint8)).convert("RGB").save(path),
    "rgba.png": lambda path, labels: Image.fromarray(labels.astype(np.uint8)).convert("RGBA").save(path),
    "palette.png": lambda path, labels: with_palette(labels).save(path, transparency=0),
    "palette.bmp": lambda path, labels: with_palette(labels).save(path),
    "palette.tif": lambda path, labels: with_palette(labels).save(path),
    "optimised.png": lambda path, labels: with_palette(
        labels % 3 + labels // 4, np.repeat([0, 1, 4], 3).tolist()
    ).save(path),
    "turned.png": turned,
    "turned.tif": turned,
    "napari.tif": lambda path, labels: tifffile.imwrite(path, labels.astype(np.int32), compression="zlib"),
    "float.tif": lambda path, labels: tifffile.imwrite(path, np.where(labels, labels, np.nan).astype(">f4")),
    "tiled.tif": lambda path, labels: tifffile.imwrite(path, labels, tile=(32, 48), compression="lzw"),
    "strips.tif": lambda path, labels: tifffile.imwrite(path, labels, rowsperstrip=7, compression="zlib"),
    "array.npy": np.save,
}


@pytest.mark.parametrize("name", WRITERS)
def test_values_are_kept_in_every_format(tmp_path, read, name):
    labels = strokes(1, 4, 1)
    WRITERS[name](tmp_path / name, labels)
    found = read(tmp_path / name)
    assert np.array_equal(found.marks[0].raster()[0], labels)
    assert (found.legend, found.notes) == ({1: "class 1", 4: "class 4"}, [])
    assert found.colors == ({1: (128, 0, 0), 4: (0, 0, 128)} if "palette" in name else {})
    assert (found.digest == read(labels).digest) != ("palette" in name)
    assert found.digest != read(labels[::-1]).digest


@pytest.mark.parametrize(
    ("given", "expected", "note"),
    [
        (strokes(1, 2, 255), strokes(1, 2, 0), "255 is taken for unmarked"),
        (strokes(1, 2, -1), strokes(1, 2, 0), "Negative"),
        (strokes(128, 255), strokes(128, 1), "cannot hold 255"),
        (strokes(1, 1000, 254), strokes(1, 3, 2), "cannot hold 1000"),
        (strokes(0, 1, 3, ground=255), strokes(2, 1, 3), "0 is a class"),
        (strokes(0, 1, ground=-1), strokes(2, 1), "0 is a class"),
        (
            strokes(0, 1, 3, ground=np.nan, dtype=float),
            strokes(2, 1, 3),
            "no-data, so that is unmarked and 0",
        ),
        (np.ma.masked_equal(strokes(0, 1, 3, ground=9), 9), strokes(2, 1, 3), "0 is a class"),
        (THIRDS, THIRDS, "0 is unmarked, on 34%"),
        (np.tri(120, 160, dtype=np.uint8) * 255, 2 - np.tri(120, 160), "binary masks"),
        (np.tri(120, 160, dtype=bool), 2 - np.tri(120, 160), "binary masks"),
    ],
)
def test_values_that_a_map_cannot_hold(read, given, expected, note):
    found = read(given)
    assert np.array_equal(found.marks[0].raster()[0], expected)
    assert note in " ".join(found.notes)


@pytest.mark.parametrize("sparse", [False, True])
def test_zero_is_a_class_on_a_ground_of_no_data(tmp_path, read, sparse):
    labels = strokes(0, 1, 3, ground=99, dtype=np.uint8)
    tiles = (labels[:, left : left + 32] if left < 128 or not sparse else None for left in range(0, 160, 32))
    options = {"shape": labels.shape, "dtype": np.uint8, "tile": (128, 32), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, extratags=[(42113, "s", 0, "99")], **options)
    assert np.array_equal(read(tmp_path / "a.tif").marks[0].raster()[0], strokes(2, 1, 3))


@pytest.mark.parametrize(("name", "factor"), [("a.png", 2), ("a.png", 4), ("a.jpg", 1)])
def test_a_binary_mask_that_was_resized_or_compressed(tmp_path, read, name, factor):
    disc = np.hypot(*(np.indices((120 * factor, 160 * factor)) / factor - 60)) < 50
    Image.fromarray(disc * np.uint8(255)).reduce(factor).save(tmp_path / name)
    found = read(tmp_path / name)
    assert found.legend == {1: "white", 2: "black"}
    assert (found.marks[0].raster()[0] == 2 - disc[::factor, ::factor]).mean() > 0.99


def test_palettes_that_disagree_are_matched_by_colour(tmp_path, read):
    with_palette(strokes(1, 2)).save(tmp_path / "a.png")
    with_palette(strokes(2, 1), [0, 0, 0, 0, 128, 0, 128, 0, 0]).save(tmp_path / "b.png")
    first, second = (marks.raster()[0] for marks in read(tmp_path, count=2).marks.values())
    assert np.array_equal(first, second)
    assert len(np.unique(first)) == 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (strokes(), "no marks in .*a.tif"),
        (strokes(1, 1), r"only one class \(class 1\) is marked in .*a.tif"),
        (strokes(255), "only one class"),
        (np.tri(120, 160), "only one class .* full mask"),
        (strokes(1, 2)[::2, ::2], "a.tif: its size is 80×60, but that of a.png is 160×120"),
        (strokes(1, 2).T, "a.tif: .*EXIF"),
        (strokes(1, 2) / 4, "a.tif: .*not whole numbers"),
        (np.arange(300).repeat(64).reshape(120, 160), "a.tif: it has 299 classes"),
        (np.stack([strokes(1, 2)] * 5), "a.tif: .*(stack|slices)"),
    ],
)
def test_faults_name_the_file(tmp_path, read, given, message):
    tifffile.imwrite(tmp_path / "a.tif", given)
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["8.png", "tiled.tif", "array.npy"])
def test_a_file_that_is_cut_short_is_named(tmp_path, read, name):
    WRITERS[name](path := tmp_path / name, strokes(1, 2))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DataError, match=f"{name}: .*cut short"):
        read(path)


def test_numbers_in_a_jpeg_are_refused(tmp_path, read):
    WRITERS["8.png"](tmp_path / "a.jpg", strokes(1, 9))
    with pytest.raises(DataError, match=r"a\.jpg: lossy"):
        read(tmp_path / "a.jpg")


def test_a_gigapixel_label_file_is_read_by_tile(tmp_path):
    tile = np.zeros((512, 512), np.uint8)
    blank = zlib.compress(tile.tobytes())
    tile[100, :], tile[200:300, 7] = 1, 2
    tiles = (zlib.compress(tile.tobytes()) if n in (2000, 2001) else blank for n in range(64 * 64))
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, tiles, shape=(32768, 32768), dtype=np.uint8, tile=(512, 512), compression="zlib")
    slide = open_slide(
        Source("a", path.with_name("slide.tif").hardlink_to(path) or path.with_name("slide.tif"))
    )
    read_annotations([np.eye(8) + 1], [open_slide(Source("b", np.eye(8)))])  # Compiles.
    tracemalloc.start()
    marks = read_annotations(path, [slide.reduced(4)]).marks[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
    assert marks.windows(256) == [Box(2048, 3840, 256, 256)]
    assert marks.stroke_areas.tolist() == [0, 256, 25, 25]


def test_a_maps_own_labels_come_with_names_and_cells(tmp_path, read):
    cells = np.array([[1, 2, 255], [0, 254, 2]], np.uint8)
    names = {"1": "tumor", "2": "stroma", "254": "unfamiliar"}
    said = {"names": names, "cell_width": 64, "cell_height": 64, "full_width": 160, "full_height": 120}
    tifffile.imwrite(tmp_path / "a.labels.tiff", cells, description=json.dumps(said), metadata=None)
    found = read(tmp_path)
    assert found.legend == {1: "tumor", 2: "stroma"}
    assert np.array_equal(
        found.marks[0].raster()[0], np.kron(cells * (cells < 3), np.ones((64, 64)))[:120, :160]
    )


def test_lists_stacks_and_mappings(read):
    one, two = strokes(1), strokes(2)
    for given in (
        [one, None, two],
        iter([one, None, two]),
        np.stack([one, 0 * one, two]),
        {"a": one, 2: two},
    ):
        found = read(given, count=3)
        assert {place: list(marks.areas) for place, marks in found.marks.items()} == {0: [1], 2: [2]}
    with pytest.raises(DataError, match="2 entries for 3 pictures"):
        read([one, two], count=3)
    with pytest.raises(DataError, match="key 'd'"):
        read({"d": one})


def pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        pixels = np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)
        Image.fromarray(pixels).save(folder / name, "JPEG" if name.endswith("jpg") else "TIFF")
    return [Source(name, folder / name) for name in names]


@pytest.mark.parametrize(
    "name",
    [
        "x.png",
        "X_Mask.PNG",
        "x.labels.png",
        "x.ome.tif.png",
        "x.ome-gt.png",
        "mask_x.png",
        "x-labels.ome.png",
    ],
)
def test_files_are_matched_by_stem(tmp_path, name):
    slides = [open_slide(each) for each in pictures(tmp_path, "x2.tif", "x.ome.tif")]
    (folder := tmp_path / "marks").mkdir()
    for each in (name, "other.png", ".hidden.png"):
        WRITERS["8.png"](folder / each, strokes(1, 2))
    found = read_annotations(folder, slides)
    assert (list(found.marks), found.files) == ([1], [folder / name])
    assert found.notes == [
        f"These files in {folder} are named after no picture, and are left out: other.png."
    ]
    assert list(read_annotations(folder / name, slides).marks) == [1]


def test_names_that_fit_badly_are_refused(tmp_path):
    slides = [open_slide(each) for each in pictures(tmp_path, "p/x.tif", "q/x.tif")]
    for name, message in [
        ("y.png", "no file .* is named after a picture .*y.png"),
        ("x.shp", "either p/x.tif or q/x.tif"),
        ("p-x-tif.shp", "export the layer as GeoJSON"),
    ]:
        (tmp_path / name).touch()
        with pytest.raises(DataError, match=message):
            read_annotations(tmp_path, slides)
        (tmp_path / name).unlink()
    WRITERS["8.png"](tmp_path / "q-x-tif.png", strokes(1, 2))
    assert list(read_annotations(tmp_path, slides).marks) == [1]
    (tmp_path / "q-x-tif.geojson").touch()
    with pytest.raises(DataError, match=r"both .* mark q/x\.tif"):
        read_annotations(tmp_path, slides)


def test_annotations_may_lie_among_the_pictures(tmp_path):
    pictures(tmp_path, "a.jpg", "b.jpg", "b_mask.jpg", "c.jpg")
    (tmp_path / "b.json").write_text('{"exposure": 3}')
    WRITERS["8.png"](tmp_path / "a.png", strokes(1))
    WRITERS["8.png"](tmp_path / "c_marks.png", strokes(2))
    sources = without_annotations(tmp_path, collect_slides(sorted(tmp_path.glob("*g"))).sources)
    assert [each.content.name for each in sources] == ["a.jpg", "b.jpg", "b_mask.jpg", "c.jpg"]
    found = read_annotations(tmp_path, [open_slide(each) for each in sources])
    assert (list(found.marks), found.notes) == ([0, 3], [])


def test_a_box_takes_its_part_of_the_marks(tmp_path):
    (source,) = pictures(tmp_path, "a.tif")
    slide = open_slide(Source("a", source.content, box=(20, 5, 100, 45)))
    assert np.array_equal(
        read_annotations(strokes(1, 2), [slide]).marks[0].raster()[0], strokes(1, 2)[5:45, 20:100]
    )
    with pytest.raises(DataError, match="its size is 120×90, but that of a is 160×120"):
        read_annotations(strokes(1, 2)[:90, :120], [slide])


@pytest.mark.parametrize("channels", [(1, 0, 0, 0), (1, 1, 1, 0)])
def test_numbers_stored_as_colours_stay_apart_across_files(read, channels):
    given = [strokes(1, 3), strokes(2, 3)]
    colored = [
        (each[..., None] * channels + np.multiply(each[..., None] > 0, (0, 0, 0, 255))).astype(np.uint8)
        for each in given
    ]
    found = read(colored, count=2)
    assert all(np.array_equal(found.marks[place].raster()[0], given[place]) for place in (0, 1))
