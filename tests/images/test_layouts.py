"""Data sets as they are downloaded."""

import re
import shlex
import zipfile

import cv2
import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from PIL import Image

import mottle
from mottle.errors import DataError, OptionError
from mottle.images.decode import read_picture
from mottle.images.inputs import collect, collect_labelled
from tests.pictures import save, texture

CLASSES = ["brick", "grass"]


def labels(collection):
    return collection and [source.label for source in collection.sources]


def groups(collection):
    return [source.group for source in collection.sources]


def classed(*folders):
    return [f"{folder}/{name}/1.png" for folder in folders for name in CLASSES]


def offered(error):
    """The patterns that a message offers, as a shell would pass them."""
    return [shlex.split(quoted)[0] for quoted in re.findall(r"--labels ('[^']+')", str(error.value))]


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Training Data", "Testing Data"),
        ("trainset", "valset"),
        ("TrainImages", "TestImages"),
        ("archive/v2/01_train", "archive/v2/02_eval"),
        ("asl_train/asl_train", "asl_test"),
        ("train/images", "holdout/images"),
        ("my-train-pics", "final_validation"),
        ("entrenamiento", "validación"),
    ],
)
def test_a_split_in_any_spelling(make, train, test):
    data = collect_labelled(make(*classed(train, test)))
    assert (labels(data), labels(data.test), groups(data)) == (CLASSES, CLASSES, [None, None])
    assert all(f"/{train}/" in source.name for source in data.sources)
    assert "the training pictures are in" in data.layout and "\n" not in data.layout


def test_a_split_within_each_class(make):
    data = collect_labelled(make(*(f"{name}/{part}/1.png" for name in CLASSES for part in ("train", "test"))))
    assert (labels(data), labels(data.test), groups(data)) == (CLASSES, CLASSES, [None, None])


def test_classes_that_mention_a_split_are_classes(make):
    names = ["bullet_train", "dog", "test_tube"]
    assert labels(collect_labelled(make(*(f"{name}/1.png" for name in names)))) == names


@pytest.mark.parametrize("name", ["fold_{}", "Fold {}", "cv/split{}", "batch-{}"])
def test_folds_are_groups(make, name):
    data = collect_labelled(make(*classed(name.format(0), name.format(1))))
    assert labels(data) == CLASSES * 2
    assert groups(data) == [name.format(number).split("/")[-1] for number in (0, 0, 1, 1)]
    assert "are groups" in data.layout


@pytest.mark.parametrize("below", [("sample_a", "sample_b"), ("p1", "p2"), ("a", "b"), ("2019", "2020")])
def test_samples_below_classes_are_read_plainly(make, below):
    data = collect_labelled(make(*(f"{name}/{sample}/1.png" for name in CLASSES for sample in below)))
    assert (labels(data), groups(data)) == (["brick", "brick", "grass", "grass"], [*below, *below])
    assert data.layout is None


@pytest.mark.parametrize("above", [("monday", "tuesday"), ("patient1", "patient2"), ("x/lab_A", "x/lab_B")])
def test_two_levels_that_could_be_the_classes_ask_and_both_answers_work(make, above):
    root, tops = make(*classed(*above)), [name.split("/")[-1] for name in above for _ in CLASSES]
    with pytest.raises(DataError, match="either may be the classes") as error:
        collect_labelled(root)
    lower, upper = (collect_labelled(root, pattern) for pattern in offered(error))
    assert (labels(lower), groups(lower)) == (CLASSES * 2, tops)
    assert (labels(upper), groups(upper)) == (tops, CLASSES * 2)
    assert labels(collect_labelled(root, classes=CLASSES)) == CLASSES * 2


def test_several_splits_ask_for_one(make):
    root = make(*classed("fold0/train", "fold0/test", "fold1/train", "fold1/test"))
    with pytest.raises(DataError, match=f"give one of them, such as {root / 'fold0'},"):
        collect_labelled(root)


@pytest.mark.parametrize("top", ["archive", "textures-v1", "a b/c/d"])
@pytest.mark.parametrize("flat", [False, True])
def test_a_lone_top_folder_is_entered(make, top, flat):
    data = collect_labelled(make(*classed(top)), flat=flat)
    assert labels(data) == CLASSES and top in data.layout


def test_a_lone_class_stays_one(make):
    root = make(
        "a/good/sample_a/1.png", "a/good/sample_b/1.png", "b/Ann/indoors/1.png", "b/Ann/outdoors/1.png"
    )
    assert labels(collect_labelled(root / "a")) == ["good"] * 2
    assert labels(collect_labelled(root / "b", classes=["Ann", "Bob"], one_class=True)) == ["Ann"] * 2
    with pytest.raises(DataError, match="may be one label") as error:
        collect_labelled(root / "b", one_class=True)
    assert labels(collect_labelled(root / "b", offered(error)[0])) == ["Ann"] * 2


@pytest.mark.parametrize(
    "others", [["val/images"], ["val/images", "test/images"], ["test/test"], ["test/unknown"]]
)
def test_a_flat_part_has_no_labels(make, others):
    data = collect_labelled(
        make(*(f"train/{name}/images/1.png" for name in CLASSES), *(f"{each}/1.png" for each in others))
    )
    assert (labels(data), groups(data), labels(data.test)) == (CLASSES, [None, None], [None])


@pytest.mark.parametrize(
    "tables",
    [
        {"train/metadata.csv": "file_name,label\n1.png,brick\n2.png,grass"},
        {"train/_classes.csv": "filename, brick, grass\n1.png, 1, 0\n2.png, 0, 1"},
        {"labels.csv": "id,breed\n1,brick\n2,grass", "sample_submission.csv": "id,breed\n1,brick\n2,brick"},
        {"train.csv": "image_id;brick;grass\n1;1.0;0.0\n2;0.0;1.0", "test.csv": "image_id\n1\n2"},
        {"trainLabels.tsv": "ID\tLabel\n1.png\tbrick\n2.png\tgrass"},
    ],
)
def test_a_manifest_in_the_folder_labels_it(make, tables):
    root = make("train/1.png", "train/2.png", "test/1.png", "test/2.png")
    for name, text in tables.items():
        (root / name).write_text(text)
    for data in (collect_labelled(root), collect_labelled(root / next(iter(tables)))):
        assert [(source.content, source.label) for source in data.sources] == [
            (root / "train/1.png", "brick"),
            (root / "train/2.png", "grass"),
        ]
        assert not data.skipped
    assert labels(collect_labelled(root).test) == [None, None]


def test_an_identifier_that_fits_two_files_is_named(make):
    root = make("a/1.png", "b/1.png", "a/2.png")
    (root / "m.csv").write_text("id,label\n1,brick\n2,grass")
    data = collect_labelled(root / "m.csv")
    assert labels(data) == ["grass"] and "may mean" in data.skipped[0].reason


def test_a_row_of_several_classes_is_named_and_independent_flags_are_no_classes(make):
    root = make(*(f"{number}.png" for number in range(8)))
    rows = [f"{n}.png,{text}" for n, text in enumerate(["1,1", "0,0", *["1,0", "0,1"] * 3])]
    (root / "m.csv").write_text("\n".join(["path,a,b", *rows]))
    data = collect_labelled(root / "m.csv")
    assert labels(data) == list("ababab")
    assert "several classes (a, b)" in data.skipped[0].reason and "no label" in data.skipped[1].reason
    assert len(collect(root / "m.csv").sources) == 8
    (root / "m.csv").write_text("\n".join(["path,sex,smoker", *rows[:4]]))
    with pytest.raises(DataError, match="no label column"):
        collect_labelled(root / "m.csv")


def test_a_slip_in_a_class_column_costs_only_its_row(make):
    root = make(*(f"{number}.png" for number in range(6)))
    cells = ["1,0,0", "0,1,0", "0,0,1", "0,0,1e0", "0,0,TRUE", "1,0,n/a"]
    (root / "m.csv").write_text("id,a,b,c\n" + "\n".join(f"{n},{text}" for n, text in enumerate(cells)))
    data = collect_labelled(root / "m.csv")
    assert labels(data) == list("abccc") and "'n/a' for the class 'c'" in data.skipped[0].reason


def test_folders_that_a_manifest_contradicts_are_not_taken_for_classes(make):
    root = make(*(f"{part}/{part}{number}.png" for part in "xy" for number in range(2)))
    (root / "m.csv").write_text("id,label\nx0,a\nx1,b\ny0,a\ny1,b")
    with pytest.raises(DataError, match="gives other labels") as error:
        collect_labelled(root)
    assert labels(collect_labelled(root, offered(error)[0])) == list("xxyy")
    (root / "m.csv").write_text("id,label\nx0,a\nx1,a\ny0,b\ny1,b")
    assert labels(collect_labelled(root)) == list("xxyy")


def blob(seed, white=255):
    x, y = np.random.default_rng(seed).integers(15, 35, 2).tolist()
    return cv2.circle(np.zeros((48, 48), np.uint8), (x, y), 9, white, -1, cv2.LINE_AA)


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{c}/{n}.png", "{c}/{n}_mask.png"),
        ("{c}/{n}.jpg", "{c}/{n}.png"),
        ("{c}/{n}.png", "{c}/{n}-GT.bmp"),
        ("{c}/img_{n}.png", "{c}/mask_{n}.jpg"),
        ("{c}/{n}.png", "{c}/{n}_lesion.png"),
        ("{c}/{n}.png", "{c}/{n}.seg.tif"),
        ("{c}/images/{n}.png", "{c}/masks/{n}.png"),
        ("images/{c}/{n}.png", "masks/{c}/{n}.png"),
        ("images/{c}/{n}.jpg", "annotations/{c}/{n}.png"),
        ("{c}/{n}.png", "ground_truth/{c}/{n}_mask.png"),
        ("{c}/{n}.png", "{c} GT/{n}.png"),
        ("train/{c}/{n}.png", "train_labels/{c}/{n}.png"),
    ],
)
def test_masks_are_left_out_counted_and_paired(tmp_path, picture, mask):
    pairs = {}
    for seed, (c, n) in enumerate((c, n) for c in CLASSES for n in range(3)):
        file = save(tmp_path / picture.format(c=c, n=n), texture("blobs", seed))
        pairs[file] = save(tmp_path / mask.format(c=c, n=n), blob(seed))
    data = collect_labelled(tmp_path)
    assert (labels(data), set(groups(data))) == (["brick"] * 3 + ["grass"] * 3, {None})
    for found in (data, collect(tmp_path)):
        assert {source.content: source.masks[0] for source in found.sources} == pairs
        assert [note for note in found.notes if "Masks are left out (6)" in note] == found.notes


@pytest.mark.parametrize(
    ("first", "second", "drawn"),
    [
        ("with_mask/{n}.png", "without_mask/{n}.png", ""),
        ("face/{n}.png", "mask/{n}.png", ""),
        ("a/{n}.png", "a/{n}_mask.png", ""),
        ("a/{n}.png", "a/{n}.jpg", ""),
        ("hats/{n}.png", "masks/{n}.png", "both"),
        ("a/{n}.jpg", "a/{n}.png", "both"),
        ("a/{n}.png", "a/{n}_rotated.png", "both"),
        ("photo/{n}.png", "sketch/{n}.png", "second"),
        ("dog/{n}.png", "label/{n}.png", "second"),
        ("dog/{n}.png", "seven_seg/{n}.png", "second"),
        ("Golf/{n}.png", "Ford_GT/{n}.png", "both"),
        ("a/{n}_mask.png", "b/{n}_mask.png", "both"),
    ],
)
def test_photos_of_masks_and_sets_of_drawings_are_pictures(tmp_path, first, second, drawn):
    for n in range(3):
        save(tmp_path / first.format(n=n), blob(n) if drawn == "both" else texture("blobs", n))
        save(tmp_path / second.format(n=n), blob(n + 5) if drawn else texture("grain", n))
    assert len(collect_labelled(tmp_path).sources) == 6


def test_mvtec_layout(shared):
    data = collect_labelled(shared / "kolektor")
    sources = data.sources + data.test.sources
    assert len(sources) == 400
    assert [source.masks[0].name for source in sources if source.label == "crack"] == [
        f"{source.content.stem}_mask.png" for source in sources if source.label == "crack"
    ]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("User.{p}.{n}.jpg", ["User.1", "User.2"]),
        ("subject0{p}.{mood}.gif", ["subject01", "subject02"]),
        ("{who}_{n}.png", ["ann", "bob"]),
        ("{who}{n}.png", ["ann", "bob"]),
        ("{who} ({n}).png", ["ann", "bob"]),
    ],
)
def test_counted_file_names_are_offered_a_pattern_that_works(make, name, found):
    moods = enumerate(["happy", "sad"], 1)
    root = make(
        *(
            name.format(p=p, who=who, n=n, mood=mood)
            for n, mood in moods
            for p, who in enumerate(["ann", "bob"], 1)
        )
    )
    for pictures in (root, sorted(root.iterdir())):
        for flat in (True, False):
            with pytest.raises(DataError) as error:
                collect_labelled(pictures, flat=flat)
            assert labels(collect_labelled(pictures, offered(error)[0])) == sorted(found * 2)
    with pytest.raises(DataError) as error:
        collect_labelled(root, flat=True)
    assert len(set(labels(collect_labelled(root, offered(error)[1])))) == 4


@pytest.mark.parametrize(
    "stems",
    ["p0 p1 p2", "s_1 s_2 s_10", "oak_light oak_dark pine_light pine_dark", "grit_80 grit_120 ral_1001"],
)
def test_distinct_file_names_are_labels(make, stems):
    root = make(*(f"{stem}.png" for stem in stems.split()))
    assert set(labels(collect_labelled(root, flat=True))) == set(stems.split())


def test_a_pattern_labels_splits_and_manifests_and_names_what_it_misses(make):
    root = make("train/cat.1.png", "train/dog.1.png", "train/x.png", "test/dog.2.png", "test/3.png")
    data = collect_labelled(root, "(cat|dog)")
    assert (labels(data), labels(data.test)) == (["cat", "dog"], [None, "dog"])
    assert [each.name for each in data.skipped] == [str(root / "train/x.png")]
    (root / "m.csv").write_text("path\ntrain/cat.1.png")
    assert labels(collect_labelled(root / "m.csv", re.compile(r"/(\w+)"))) == ["cat"]
    for pattern, cause in (("(", "not a valid"), ("zebra", "such as 'train/cat.1.png'")):
        with pytest.raises(OptionError, match=cause):
            collect_labelled(root, pattern)
    with pytest.raises(OptionError, match="is an array"):
        collect_labelled(np.zeros((2, 8, 8)), "ab")


def test_several_sets_join(make):
    root = make(*classed("a", "b"), "c/grass/2.png", "d/wool/sample_a/1.png", "d/silk/sample_a/1.png")
    (root / "m.csv").write_text("path,label\nc/grass/2.png,cork")
    assert labels(collect_labelled([root / "a", root / "b", root / "m.csv"])) == [*CLASSES * 2, "cork"]
    assert labels(collect_labelled([root / "a/brick", root / "b/grass"])) == CLASSES
    assert labels(collect_labelled([root / "a", root / "c/grass"])) == [*CLASSES, "grass"]
    data = collect_labelled([root / "d/wool", root / "d/silk"])
    assert (labels(data), groups(data)) == (["wool", "silk"], ["sample_a"] * 2)
    with pytest.raises(DataError, match="holds pictures, but the other data holds classes"):
        collect_labelled([root / "a", root / "d/wool/sample_a"])


def swapped_table(root, boxes_too, margin=3, sizes=((40, 30), (26, 44), (32, 32))):
    rows, crops = ["Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"], []
    for number, (width, height) in enumerate(sizes):
        pixels = texture("grain", number, (height, width))
        save(root / f"00000_0000{number}.png", pixels)
        crops.append(pixels[2 : height - margin, 1 : width - margin])
        box = (
            (2, 1, height - margin, width - margin) if boxes_too else (1, 2, width - margin, height - margin)
        )
        rows.append(";".join(map(str, [f"00000_0000{number}.png", height, width, *box, 1])))
    (root / "GT.csv").write_text("\n".join(rows))
    return crops


@pytest.mark.parametrize("boxes_too", [True, False])
def test_a_swap_that_every_row_shows_is_undone(tmp_path, boxes_too):
    crops = swapped_table(tmp_path / "00001", boxes_too)
    squares = swapped_table(tmp_path / "00002", boxes_too, sizes=[(32, 32)])
    for path, expected in ((tmp_path, crops + squares), (tmp_path / "00001/GT.csv", crops)):
        data = collect_labelled(path)
        assert [read_picture(each).pixels.tolist() for each in data.sources] == [
            each.tolist() for each in expected
        ]
        assert "swapped" in data.notes[0]


def test_a_swap_is_left_if_the_boxes_do_not_show_it(tmp_path):
    swapped_table(tmp_path, True, margin=20, sizes=[(40, 30)])
    with pytest.raises(DataError, match="width and height are swapped"):
        read_picture(collect(tmp_path).sources[0])


def test_a_picture_that_exif_turns_is_no_swap(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "1.jpg", texture("grain", 0, (30, 40)), exif=exif)
    (tmp_path / "m.csv").write_text("path,width,height,x1,y1,x2,y2\n1.jpg,40,30,1,2,38,12")
    with pytest.raises(DataError, match="gives its size"):
        read_picture(collect(tmp_path / "m.csv").sources[0])


def test_slips_in_labels_and_groups_are_named_and_mended(make):
    root = make(*(f"{number}.png" for number in range(8)))
    cells = ["café,p0", "cafe\u0301,P0", "café,p0", "café,p1", "café,p01", "Café,", "A,p2", "a,p2"]
    (root / "m.csv").write_text(
        "path,label,group\n" + "\n".join(f"{n}.png,{text}" for n, text in enumerate(cells))
    )
    data = collect_labelled(root / "m.csv")
    assert labels(data) == [*["café"] * 6, "A", "a"]
    assert groups(data) == ["p0", "p0", "p0", "p1", "p1", None, "p2", "p2"]
    assert all(
        part in " ".join(data.notes) for part in ("'P0'", "'Café'", "blank group", "row 7", "'A' and 'a'")
    )


def test_a_patient_column_gives_groups(make):
    root = make("1.png", "2.png")
    (root / "m.csv").write_text("path,label,Patient ID\n1.png,a,7\n2.png,b,7")
    data = collect_labelled(root / "m.csv")
    assert (groups(data), data.grouped_by) == (["7", "7"], "the manifest's Patient ID column")


@pytest.mark.parametrize(
    ("name", "cause"), [("set.zip", "unpack it"), ("set.xlsx", "workbook"), ("set.npz", "arrays")]
)
def test_a_container_is_named_for_what_it_is(tmp_path, name, cause):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("a/1.png", "")
    for task in (mottle.train, mottle.match, mottle.group, mottle.Faces().enroll):
        with pytest.raises(DataError, match=cause):
            task(tmp_path / name)


@pytest.mark.parametrize("shape", [(64, 64, 8), (64, 48, 2), (64, 64, 31), (9, 9, 200)])
def test_pictures_of_several_bands_are_not_taken_for_batches(shape):
    arrays = [np.zeros(shape, np.uint8)] * 3
    assert len(mottle.extract(arrays, "lbp")) == len(mottle.extract(np.array(arrays), "lbp")) == 3
    assert (
        len(collect_labelled({"a": arrays}).sources) == len(collect_labelled(arrays, [1, 2, 3]).sources) == 3
    )


@pytest.mark.parametrize("shape", [(3, 64, 64), (8, 64, 48)])
def test_arrays_with_their_bands_first_get_a_message(shape):
    arrays = [np.zeros(shape, np.uint8)] * 3
    for data in (arrays, np.array(arrays)):
        with pytest.raises(DataError, match="bands"):
            mottle.extract(data, "lbp")


@pytest.mark.parametrize(
    ("folders", "inner"),
    [
        (classed(".", "copy"), "copy"),
        (classed("natural", "data/natural"), "data/natural"),
        (classed("v1", "v2/x/train", "v2/x/test"), "v2/x"),
    ],
)
def test_a_second_copy_of_the_data_is_no_class(make, folders, inner):
    root = make(*folders)
    with pytest.raises(DataError, match=f"several data sets.*such as {root / inner}"):
        collect_labelled(root)


@pytest.mark.parametrize(
    "names",
    ["train bus dev", "freight_train crash_test", "image_a image_b", "data images raw", "mask set test"],
)
def test_odd_class_names_are_classes(make, names):
    assert collect_labelled(make(*(f"{name}/1.png" for name in names.split()))).labels == set(names.split())


def test_a_class_named_like_packaging_keeps_its_name(make):
    root = make(
        "a/train/raw/1.png",
        "a/train/cooked/1.png",
        "a/test/raw/1.png",
        "b/original/1.png",
        "b/original/2.png",
    )
    assert labels(collect_labelled(root / "a").test) == ["raw"]
    assert labels(collect_labelled(root / "b", flat=True)) == ["original"] * 2


def test_a_lone_unknown_folder_in_val_is_no_class(make):
    assert labels(collect_labelled(make(*classed("train", "test"), "val/unsorted/1.png"))) == CLASSES


def test_a_groups_pattern_settles_the_levels_and_none_does_not(make):
    root = make(*classed("monday", "tuesday"))
    assert labels(collect_labelled(root, groups=r"\w+day")) == CLASSES * 2
    assert collect_labelled(root, groups="brick|grass").labels == {"monday", "tuesday"}
    with pytest.raises(DataError, match="either may be"):
        collect_labelled(root, groups="none")


def test_masks_are_found_inside_a_folder_that_is_named_for_them(tmp_path):
    for n in range(3):
        save(tmp_path / f"polyps-SEG/images/{n}.jpg", texture("blobs", n))
        save(tmp_path / f"polyps-SEG/masks/{n}.jpg", blob(n))
    assert [source.content.parent.name for source in collect(tmp_path).sources] == ["images"] * 3


def test_several_folders_are_named_by_what_tells_them_apart(make):
    root = make("cats/images/1.png", "cats/images/2.png", "dogs/images/1.png")
    both = [root / "cats/images", root / "dogs/images"]
    for options in ({}, {"flat": True}, {"labels": "(cats|dogs)/"}):
        assert labels(collect_labelled(both, **options)) == ["cats", "cats", "dogs"]


def test_labels_show_that_thin_arrays_are_batches():
    assert len(collect_labelled([np.zeros((5, 64, 64))] * 2, range(10)).sources) == 10


NAMES = [
    "train",
    "test",
    "val",
    "images",
    "masks",
    "fold_0",
    "fold_1",
    "a",
    "b",
    "wool",
    "sample_a",
    "0",
    "1",
]


@given(
    st.sets(st.lists(st.sampled_from(NAMES), max_size=4).map(tuple), min_size=1, max_size=8), st.booleans()
)
def test_any_tree_is_read_without_mixing_its_parts_or_is_explained(tmp_path_factory, folders, flat):
    root = tmp_path_factory.mktemp("tree")
    for number, parts in enumerate(sorted(folders)):
        save(root.joinpath(*parts, f"f{'x' * number}.png"), texture("grain", number, (16, 16)))
    try:
        data = collect_labelled(root, flat=flat)
    except DataError as error:
        assert "give " in str(error)
        reject()  # Hypothesis draws another, and fails if none is read.
    for source in data.sources:
        assert source.label in (*source.content.parts[:-1], source.content.stem)
    assert not {source.name for source in data.sources} & {
        each.name for each in (data.test or data).sources if data.test
    }


def test_a_tried_pattern_is_used_only_if_it_matches(make):
    root = make("wool/a/cat_p1.png", "silk/b/dog_p2.png")

    def read(**options):
        return [(each.label, each.group) for each in collect_labelled(root, **options).sources]

    assert read(try_labels="(cat|dog)", try_groups=r"p(\d)") == [("dog", "2"), ("cat", "1")]
    assert read(try_labels="(cow)", try_groups=r"q(\d)") == [("silk", "b"), ("wool", "a")]
    assert read(try_groups=r"q(\d)", groups="none") == [("silk", None), ("wool", None)]


def test_pictures_that_a_manifest_labels_keep_their_masks(make):
    root = make("1.png", "2.png")
    for number in (1, 2):
        Image.new("L", (20, 10)).save(root / f"{number}_mask.png")
    (root / "metadata.csv").write_text("path,label\n1.png,wool\n2.png,silk\n")
    assert [each.masks[0] for each in collect_labelled(root).sources] == [
        root / "1_mask.png",
        root / "2_mask.png",
    ]
