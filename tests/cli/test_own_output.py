"""What mottle writes can be written again, and read again."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mottle import save_features
from mottle.errors import OutputError
from mottle.images.inputs import collect

TRAIN = "train data -o data/model.npz --features lbp --classifier knn --no-report"


@pytest.fixture(autouse=True)
def pictures(mottle):
    random = np.random.default_rng(0)
    paths = [Path("data", label, f"{number} é.PNG") for label in "ab" for number in range(4)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (40, 40), np.uint8)).save(path)
    return {path.resolve() for path in paths}


def listed(table):
    collection = collect(table)
    assert not collection.skipped
    return {source.content.resolve() for source in collection.sources}


@pytest.mark.parametrize("table", ["table.csv", "results/monday/table.csv"])
@pytest.mark.parametrize(
    "line",
    [
        f"{TRAIN} --csv",
        "predict data/model.npz data --csv",
        "match data data --features lbp --csv",
        "group data -k 2 --features lbp --no-report --csv",
        "features data --features lbp -o data/rows.npz --csv",
        "features data --features hog:size=192 -o",
    ],
)
def test_a_table_is_saved_twice_and_then_serves_as_a_manifest(mottle, pictures, monkeypatch, line, table):
    assert [mottle(TRAIN).status, mottle(line, table).status, mottle(line, table).status] == [0, 0, 0]
    assert listed(table) == pictures
    monkeypatch.chdir(Path(table).parent)
    assert listed("table.csv") == pictures


def test_a_typed_manifest_never_takes_pictures_from_the_working_folder(mottle):
    Path("elsewhere").mkdir()
    Path("elsewhere/typed.csv").write_text("path,label\ndata/a/0 é.PNG,a\n", encoding="utf-8")
    assert "is not there" in mottle("features elsewhere/typed.csv -o rows.npz").err


def test_a_table_of_signs_keeps_their_boxes(mottle):
    Path("data/a/GT.csv").write_text("Filename;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2\n0 é.PNG;1;2;30;31\n", "utf-8")
    mottle("features data --features lbp -o rows.csv")
    assert [source.box for source in collect("rows.csv").sources[:2]] == [(1, 2, 30, 31), None]


def test_other_features_replace_a_csv_unless_it_was_added_to(mottle):
    assert [mottle(f"features data -o rows.csv --features {spec}").status for spec in ("lbp", "hog")] == [
        0,
        0,
    ]
    edited = Path("rows.csv").read_text("utf-8").replace("path,", "path,my_notes,")
    assert edited.startswith("path,my_notes,hog_")
    Path("rows.csv").write_text(edited, "utf-8")
    assert mottle("features data -o rows.csv --features hog").status == 1
    assert Path("rows.csv").read_text("utf-8") == edited


def test_features_are_not_saved_over_their_own_manifest():
    save_features("data", "rows.csv", "lbp")
    with pytest.raises(OutputError, match="also an input"):
        save_features("rows.csv", "rows.csv", "lbp")


def test_a_manifest_is_told_of_the_columns_it_lacks_or_misnames(mottle):
    Path("typed.csv").write_text("path,kind,patient\ndata/a/0 é.PNG,a,1\n", encoding="utf-8")
    assert "has no label column" in mottle("train typed.csv -o model.npz").err
    Path("typed.csv").write_text("path,label,donor\ndata/a/0 é.PNG,a,1\n", encoding="utf-8")
    assert "are not used (donor)" in mottle("match typed.csv data --features lbp").err
