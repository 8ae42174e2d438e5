import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mottle
from mottle.errors import DataError, OptionError
from mottle.images.decode import read_picture
from mottle.images.inputs import collect, collect_labelled, collect_slides

pd = pytest.importorskip("pandas")

NAMES = ["a.png", "b.png", "in/c.png"]


@pytest.fixture(autouse=True)
def pictures(make, monkeypatch):
    monkeypatch.chdir(make(*NAMES))


def listed(collection):
    return [(Path(each.name).as_posix(), each.label, each.group, each.box) for each in collection.sources]


def labels_of(*arguments, **options):
    return [source.label for source in collect_labelled(*arguments, **options).sources]


@pytest.mark.parametrize(
    "columns",
    [
        {"File Name": NAMES, "Class": [3, 1, 3], "patient_id": ["p", "q", None], "notes": ["x,y", "", "z"]},
        {"path": NAMES, "label": [True, False, True], "x": 1, "y": 2, "width": [3, 4, 5], "height": 6},
        {"id": [1, 2, 3], "scan": NAMES, "cat": [1, 0, 0], "dog": [0, 1, 1]},
        {"image": ["a.png", "a.png", "gone.png"], "label": pd.Categorical([" u", " u", "v"])},
    ],
)
def test_a_frame_is_read_as_its_csv(columns):
    frame = pd.DataFrame(columns, index=["r", "r", 7])
    frame.to_csv("table.csv", index=False)
    mine, saved = collect_labelled(frame), collect_labelled("table.csv")
    assert listed(mine) == listed(saved) == listed(collect(frame)) == listed(collect_slides(frame))
    assert mine.grouped_by == saved.grouped_by
    assert [each.name for each in mine.skipped] == [each.name for each in saved.skipped]


@pytest.mark.parametrize("dtype", [None, "float32", "Int64", "Float64", "object", "category"])
def test_a_missing_label_skips_its_row_and_leaves_whole_numbers_whole(dtype):
    frame = pd.DataFrame({"path": map(Path, NAMES), "label": pd.Series([1, None, 2], dtype=dtype)})
    collection = collect_labelled(frame)
    assert [source.label for source in collection.sources] == ["1", "2"]
    assert [each.reason for each in collection.skipped] == ["the DataFrame row 1 has no label: fill it in"]
    kept = frame.dropna()
    assert labels_of(kept["path"], kept["label"]) == ["1", "2"]


def test_text_is_taken_as_it_is():
    frame = pd.DataFrame({"path": NAMES, "label": ["'=1", "=1", "007"]})
    assert labels_of(frame) == ["'=1", "=1", "007"]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_group_is_no_group(missing):
    groups = pd.Series(["p", missing, "q"], dtype=object)
    for given in (groups, groups.tolist()):
        sources = collect_labelled(pd.Series(NAMES), list("xyz"), groups=given).sources
        assert [source.group for source in sources] == ["p", None, "q"]


def test_values_beside_a_frame_stay_with_their_rows():
    frame = pd.DataFrame(
        {"path": ["a.png", "gone.png", "a.png", "b.png"], "label": "old", "site": [5, 6, 5, 7]}
    )
    collection = collect_labelled(frame, list("uvuw"), groups=frame["site"])
    assert listed(collection) == [("a.png", "u", "5", None), ("b.png", "w", "7", None)]
    assert labels_of(frame, r"(\w)\.png") == ["a", "b"]
    with pytest.raises(DataError, match="4 pictures but 2 labels"):
        collect_labelled(frame, ["u", "v"])
    with pytest.raises(OptionError, match=r"give frame\['site'\]"):
        collect_labelled(frame, groups="site")


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"path": NAMES, "label": list("uvw"), "group": [1, 1, 2]})
    assert listed(collect_labelled(frame.set_index(["path", "group"]))) == listed(collect_labelled(frame))


def test_cells_may_hold_the_pictures():
    pixels = np.arange(24, dtype=np.uint8).reshape(4, 6)
    cells = pd.Series([pixels, Image.fromarray(pixels), "a.png", None], dtype=object)
    frame = pd.DataFrame({"image": cells, "label": list("uvwx"), "x1": 1, "y1": 0, "x2": 3, "y2": 2})
    collection = collect_labelled([frame, frame[:1]])
    assert [source.name for source in collection.sources] == ["#0", "#1", "a.png", "#2"]
    assert [read_picture(each).pixels.tolist() for each in collection.sources[:2]] == [[[1, 2], [7, 8]]] * 2
    assert [each.reason for each in collection.skipped] == [
        "the DataFrame row 3 has no path: fill it in or delete the row"
    ]


def test_a_frame_joins_a_folder_of_classes(make):
    make("more/u/1.png", "more/v/1.png")
    assert labels_of([pd.DataFrame({"path": NAMES[:1], "label": "w"}), "more"]) == ["w", "u", "v"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"where": NAMES, "label": 1}, r"no 'path' column \(it has where, label\)"),
        ({"path": NAMES}, "the DataFrame has no label column"),
        ({"path": ["c.png"], "label": 1}, "relative paths start at the working folder"),
        ({"path": NAMES[:1], "label": [["u", "v"]]}, "row 0 has .* for label: give a single value"),
        ({"image": [{"bytes": b""}], "label": 1}, "is not a picture"),
        ({"path": [], "label": []}, "holds no pictures"),
    ],
)
def test_an_unusable_frame_is_refused_with_the_cause(columns, message):
    with pytest.raises(DataError, match=message):
        collect_labelled(pd.DataFrame(columns))


def test_a_frame_of_results_is_a_manifest():
    frame = pd.DataFrame({"path": NAMES, "label": list("uvu"), "probability": 0.9, "unfamiliar": False})
    collection = collect_labelled(frame[frame["label"] == "u"])
    assert (listed(collection), collection.notes) == ([(name, "u", None, None) for name in NAMES[::2]], [])


def test_the_tasks_take_a_frame():
    random = np.random.default_rng(0)
    cells = [
        random.integers(0, 256, (32, 32), np.uint8).repeat(n, 0).repeat(n, 1)[:32, :32] for n in [1, 4] * 8
    ]
    frame = pd.DataFrame({"image": cells, "label": ["fine", "coarse"] * 8})
    known, new = frame[:12], frame[12:]
    training = mottle.train(known, test=new, features="lbp", classifier="knn")
    assert training.accuracy == training.model.evaluate(new).accuracy == 1
    assert (
        training.predict(new).labels == mottle.match(known, new, features="lbp").labels == list(new["label"])
    )
    np.testing.assert_array_equal(mottle.extract(frame, "lbp"), mottle.extract(cells, "lbp"))


def test_pandas_is_not_imported():
    code = "import sys, mottle.images.inputs as m; m.collect_labelled(['a.png'], [1]); print('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("names", [NAMES, ["a", "b", "c"]])
def test_a_frame_labels_a_folder_as_its_csv_does(names, monkeypatch):
    folder, frame = Path.cwd(), pd.DataFrame({"id": names, "label": list("uvu"), "group": list("ppq")})
    frame.to_csv("table.csv", index=False)
    monkeypatch.chdir("in")
    mine = listed(collect_labelled(folder, frame))
    assert mine == listed(collect_labelled(folder, folder / "table.csv"))
    assert [label for _, label, _, _ in mine] == list("uvu")


def test_float_labels_agree_between_a_series_and_an_array():
    pictures = np.random.default_rng(0).integers(0, 256, (16, 16, 16), np.uint8)
    labels = np.arange(8) % 2.0
    for learnt, scored in ((pd.Series(labels), labels), (labels, pd.Series(labels))):
        model = mottle.train(pictures[:8], learnt, features="mean-rgb", classifier="knn").model
        assert len(model.evaluate(pictures[8:], scored).truth) == 8
