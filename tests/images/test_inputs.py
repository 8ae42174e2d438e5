import os

import numpy as np
import pytest
from PIL import Image

from mottle.errors import DataError, OptionError
from mottle.images.decode import read_picture
from mottle.images.inputs import collect, collect_labelled
from mottle.io.outputs import save_picture

GTSRB_HEADER = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2"


def column(collection, field):
    return [getattr(source, field) for source in collection.sources]


def names(collection, root):
    return [source.content.relative_to(root).as_posix() for source in collection.sources]


def test_a_folder_as_people_have_it(make):
    root = make(
        "b10/1.png", "b2/é 10.JPG", "b2/é 9.png", "scan", "._a.png", "__MACOSX/a.png", ".git/a.png", "a.dng"
    )
    for name in (".DS_Store", "Thumbs.db", "clip.mov", "notes.csv"):
        (root / name).write_bytes(b"\0\0\0\x14ftypqt  ")
    save_picture(root / "codes.png", np.zeros((4, 4), np.uint8))
    os.mkfifo(root / "pipe.png")
    for link, target in {
        "b2/up": root,
        "b2/above": root.parent,
        "alias": root / "b2",
        "self": "self",
    }.items():
        (root / link).symlink_to(target)
    found = collect(root)
    assert names(found, root) == ["scan", "b2/é 9.png", "b2/é 10.JPG", "b10/1.png"]
    assert (found.ignored, found.skipped, len(found.notes)) == (9, [], 3)


def test_a_linked_folder_is_followed(make):
    root = make("store/1.png", "data/cork/1.png")
    (root / "data/wool").symlink_to(root / "store")
    assert column(collect_labelled(root / "data"), "label") == ["cork", "wool"]


@pytest.mark.parametrize(
    ("shape", "count"), [((8, 9), 1), ((8, 9, 3), 1), ((8, 9, 4), 1), ((5, 8, 9), 5), ((5, 8, 9, 3), 5)]
)
def test_arrays_are_pictures_or_batches(shape, count):
    assert column(collect(np.zeros(shape)), "name") == [f"#{index}" for index in range(count)]


def test_mixed_input_keeps_its_order(make):
    root = make("a.png", "sub/b.png")
    items = [
        Image.new("P", (3, 2)),
        np.array([str(root / "a.png")]),
        root / "gone.png",
        np.eye(3),
        root / "sub",
    ]
    found = collect(iter(items))
    assert [os.path.split(name)[1] for name in column(found, "name")] == [
        "#0",
        "a.png",
        "gone.png",
        "#1",
        "b.png",
    ]
    assert collect(found) is found


@pytest.mark.parametrize(
    "bad",
    [None, 3, [], "", "no/such", b"abc", [[1, 2]], np.zeros(4), np.zeros((2, 3, 8, 8)), np.ma.ones((2, 2))],
)
def test_what_is_no_input_is_refused(bad):
    with pytest.raises(DataError):
        collect(bad)


def test_folders_give_labels_and_groups(make):
    root = make("007/p1/deep/a.png", "007/b.png", "tumor/p1/a.png", "tumor/p2/a.png", "loose.png")
    (root / "empty").mkdir()
    data = collect_labelled(root)
    assert column(data, "label") == ["007", "007", "tumor", "tumor"]
    assert column(data, "group") == [None, "p1", "p1", "p2"]
    assert data.grouped_by == "the folders below each class"
    assert [each.name for each in data.skipped] == [str(root / "loose.png")]
    assert data.notes == [f"Folders with no pictures are not classes: {root / 'empty'}."]


def test_a_flat_folder_has_labels_only_on_request(make):
    root = make("cork.png", "wool.v2.jpg")
    assert column(collect_labelled(root, flat=True), "label") == ["cork", "wool.v2"]
    assert column(collect_labelled([root / "cork.png"], flat=True), "label") == ["cork"]
    with pytest.raises(DataError, match="no labels"):
        collect_labelled(root)


@pytest.mark.parametrize(
    ("files", "train", "test", "note"),
    [
        ("Train/a/1 Train/b/1 TEST/b/2", ["a", "b"], ["b"], ""),
        ("zip/train/a/1 zip/test/2", ["a"], [None], ""),
        ("train/a/1 val/b/1 test/a/2", ["a", "b"], ["a"], "joins the training data"),
        ("train/a/1 valid/b/1", ["a"], ["b"], "serves as the test set"),
        ("train/a/1 test/a/1 extra/1", ["a"], ["a"], "left out"),
        ("train/a/1 train/b/1", ["a", "b"], None, ""),
        ("bus/x/1 train/x/1", ["bus", "train"], None, ""),
    ],
)
def test_splits(make, files, train, test, note):
    data = collect_labelled(make(*files.split()))
    assert column(data, "label") == train
    assert (data.test and column(data.test, "label")) == test
    assert note in " ".join(data.notes) and bool(note) == bool(data.notes)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("none", [None, None, None]),
        (r"p(\d)", ["1", "2", "1"]),
        (r"^\w+", ["a", "a", "b"]),
        ("p1", ["p1", None, "p1"]),
        (np.array([5, 5, 6]), ["5", "5", "6"]),
    ],
)
def test_groups_on_request(make, groups, expected):
    data = collect_labelled(make("p9/a/x/p1.png", "p9/a/x/p2.png", "p9/b/y/p1.png") / "p9", groups=groups)
    assert column(data, "group") == expected
    assert (data.grouped_by is None) == (not any(expected))


@pytest.mark.parametrize(
    ("groups", "error", "cause"),
    [
        ("(", OptionError, "not a valid"),
        ("zz", OptionError, "such as 'a/1.png'"),
        ([1, 2], DataError, "2 groups"),
    ],
)
def test_bad_groups_are_explained(make, groups, error, cause):
    with pytest.raises(error, match=cause):
        collect_labelled(make("a/1.png"), groups=groups)


def test_labels_by_dict_or_sequence():
    batch = np.zeros((2, 8, 8))
    data = collect_labelled({1: batch, "b": batch[0], "none": []})
    assert (column(data, "label"), column(data, "name")) == (["1", "1", "b"], ["#0", "#1", "#2"])
    assert "'none' has no pictures" in data.notes[0]
    assert "almost alike" in collect_labelled(batch, ["Wool", "wool"]).notes[0]
    for labels in (None, [1], [1, np.nan], np.eye(2)):
        with pytest.raises(DataError):
            collect_labelled(batch, labels)


def test_traffic_signs_as_they_come(make):
    root = make("train/00007/00000_00001.ppm", "train/00012/00000_00001.ppm", "test/00000.ppm")
    row = "00000_00001.ppm;20;10;1;2;15;9"
    (root / "train/00007/GT-00007.csv").write_text(f"{GTSRB_HEADER};ClassId\n{row};7\n{row};7\n")
    (root / "test/GT-final_test.test.csv").write_text(f"{GTSRB_HEADER}\n00000.ppm;20;10;5;5;9;8\n")
    data = collect_labelled(root)
    assert (column(data, "label"), column(data, "group")) == (["7", "12"], ["7/00000", "12/00000"])
    assert column(data, "box") == [(1, 2, 15, 9), None]
    assert column(data.test, "label") == [None]
    for given in (root / "test", root / "test/00000.ppm", root / "test/GT-final_test.test.csv"):
        assert read_picture(collect(given).sources[0]).pixels.shape == (3, 4, 3)
    (root / "labels.txt").write_text(f"{GTSRB_HEADER};ClassId\n00000.ppm;20;10;5;5;9;8;00012\n")
    assert column(collect_labelled(root / "test", root / "labels.txt"), "label") == ["12"]


def test_the_official_gtsrb_archives_are_a_split(make):
    root = make("GTSRB/Final_Training/Images/00007/00003_00001.ppm", "GTSRB/Final_Test/Images/00000.ppm")
    data = collect_labelled(root)
    assert (column(data, "label"), column(data, "group")) == (["7"], ["7/00003"])
    assert column(data.test, "label") == [None]


@pytest.mark.parametrize(
    ("name", "counts"),
    [("gtsrb", (2696, 43, 674)), ("kth-tips2b-6", (2591, 6, 4)), ("leaves.csv", (1200, 20, 400))],
)
def test_public_data(shared, name, counts):
    data = collect_labelled(shared / name)
    assert (len(data.sources), len(set(column(data, "label"))), len(set(column(data, "group")))) == counts
    assert not data.skipped
