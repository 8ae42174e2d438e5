from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mottle.errors import DataError
from mottle.images.inputs import collect, collect_labelled


@pytest.fixture
def manifest(make):
    root = make("d/a.png", "d/é.png")

    def write(text, encoding="utf-8"):
        (root / "m.csv").write_bytes(text.encode(encoding))
        return root / "m.csv"

    return write


def rows(collection):
    return [(source.content.name, source.label) for source in collection.sources]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nd/a.png,wool\nd/é.png,007",
        "\ufeffPath;LABEL\r\nd\\a.png;wool\r\nd\\é.png;007\r\n;\r\n",
        "Class\tFile name\rwool\t./d/a.png\r007\td/e\u0301.png\r",
        'Image\nsep=,\n\n path , label ,,\n\nd/a.png, "wool" ,,\npath , label ,,\nd/é.png , 007\n',
        'path,label,notes\nd/a.png,wool,"two,\nlines"\nd/é.png,007,\n',
    ],
)
def test_manifests_as_they_are_saved(manifest, text):
    data = collect_labelled(manifest(text))
    assert (rows(data), data.skipped) == ([("a.png", "wool"), ("é.png", "007")], [])


@pytest.mark.parametrize(
    ("header", "cells", "box", "size"),
    [
        ("left;top;right;bottom", "1;2;11;8", (1, 2, 11, 8), None),
        ("x;y;width;height", "1.0;2,0;1e1;6", (1, 2, 11, 8), None),
        ("width;height;xmin;ymin;xmax;ymax", "20;10;1;2;11;8", (1, 2, 11, 8), (20, 10)),
        ("left;top;right;bottom", ";;;", None, None),
        ("x;y", "0.5;0.25", None, None),
    ],
)
def test_boxes(manifest, header, cells, box, size):
    (source,) = collect(manifest(f"path;{header}\nd/a.png;{cells}")).sources
    assert (source.box, source.stated_size) == (box, size)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("d/gone.png,x", "not there"),
        ("d/é.png,", "no label"),
        (",x", "no path"),
        ("d/é.png,x,0,0,n/a,5", "'n/a' for right"),
        ("d/é.png,x,0,0,1.000,5", "'1.000' for right"),
        ("d/é.png,x,0,0,0.5,5", "'0.5' for right"),
        ("d/é.png,x,y,0,0,5,5", "more cells"),
        ("d/é.png,x\nd/../d/é.png,y", "row 4 gives 'y'"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_go_on(manifest, row, cause):
    data = collect_labelled(manifest(f"path,label,left,top,right,bottom\nd/a.png,wool\n{row}\n"))
    (skipped,) = data.skipped
    assert rows(data) == [("a.png", "wool")]
    assert "m.csv row 3" in skipped.reason and cause in skipped.reason


def test_repeats_count_once_but_other_boxes_are_other_pictures(manifest):
    text = "path,label,group,x,y,w,h\nd/a.png,x,g,0,0,5,5\nd/a.png,x,,0,0,5,5\nd/a.png,y,g,5,0,5,5\n"
    data = collect_labelled(manifest(text))
    assert [(source.label, source.group) for source in data.sources] == [("x", "g"), ("y", "g")]
    assert data.grouped_by == "the manifest's group column"
    assert "count once (1)" in data.notes[0]


def test_conflicting_labels_do_not_stop_a_prediction(manifest):
    found = collect(manifest("path,label\nd/a.png,x\nd/a.png,y\n"))
    assert rows(found) == [("a.png", None)]
    assert "'x'" in found.notes[0] and "'y'" in found.notes[0]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "empty"),
        ("d/a.png,wool", "utf-8", "no 'path' column"),
        ("path\nd/a.png", "utf-8", "no label"),
        ("path,label,Label\nd/a.png,x,y", "utf-8", "more than one 'label'"),
        ("path,label,left,top\nd/a.png,x,1,1", "utf-8", "part of a box"),
        ('path,label\nd/a.png,"x\nd/é.png,y\n', "utf-8", "near row 2"),
        ("path,label\nd/é.png,x", "cp1252", "CSV UTF-8"),
        ("path,label\nd/a.png,x", "utf-16", "CSV UTF-8"),
    ],
)
def test_an_unusable_manifest_is_explained(manifest, text, encoding, cause):
    with pytest.raises(DataError, match=cause):
        collect_labelled(manifest(text, encoding))


@given(st.lists(st.sampled_from(["d/a.png", "x", "1", "nan", "9" * 400, *",,,;\n\n\"'\0\\/ "]), max_size=30))
def test_damage_gives_real_files_or_a_data_error(manifest, pieces):
    assert collect_labelled(manifest("path,label,x,y,w,h\nd/a.png,x,0,0,1,1")).sources
    with suppress(DataError):
        data = collect_labelled(manifest("path,label,x,y,w,h\nd/a.png," + "".join(pieces)))
        assert all(source.content.is_file() and source.label for source in data.sources)
