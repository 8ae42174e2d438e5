import csv
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pictures import KINDS, texture_folder

TRAIN = "train data -o m.mottle --features lbp --classifier knn"


@pytest.fixture(autouse=True)
def data(tmp_path):
    texture_folder(tmp_path / "new", 2, first=30)
    return texture_folder(tmp_path / "data", samples=3)


def test_train_evaluate_predict_info(mottle):
    trained = mottle(f"{TRAIN} --json --csv held.csv")
    assert (trained.status, trained.json["accuracy"]) == (0, 1)
    assert "groups" in trained.json["split"]
    assert Path("m.html").exists()
    assert len(Path("held.csv").read_text().splitlines()) == 1 + 18

    assert "100.0%" in mottle("evaluate m.mottle new").out
    rows = mottle("predict m.mottle new").rows
    assert list(rows[0]) == ["path", "label", "probability", "unfamiliar"]
    assert [row["label"] for row in rows] == [Path(row["path"]).parent.name for row in rows]
    assert list(mottle("info m.mottle --json").json["classes"]) == list(KINDS)


def test_an_unreadable_picture_is_named_and_other_files_are_only_counted(mottle, data):
    (data / "blobs/notes.txt").write_text("x")
    assert mottle(f"{TRAIN} --no-report").status == 0
    assert not Path("m.html").exists()
    (data / "blobs/sample_0/broken.jpg").write_text("x")
    outcome = mottle(f"{TRAIN} --json")
    assert (outcome.status, outcome.json["pictures"], outcome.json["ignored"]) == (3, 18, 1)
    assert "broken.jpg" in outcome.err
    assert mottle("predict m.mottle data/blobs/sample_0/broken.jpg").status == 1


@pytest.mark.parametrize(
    "line",
    ["train data", "trian", f"{TRAIN} --features lpb", f"{TRAIN} --workers 0", f"{TRAIN} --test-size 30"],
)
def test_a_wrong_call_exits_with_2(mottle, line):
    outcome = mottle(line)
    assert (outcome.status, outcome.out) == (2, "")


def test_a_formula_stays_text_in_a_saved_table_and_is_read_back(mottle, data):
    (data / "blobs").rename(data / "=1+1")
    mottle(f"{TRAIN} --no-report")
    assert mottle("predict m.mottle new").rows[0]["label"] == "=1+1"
    mottle("predict m.mottle new --csv out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as stream:
        assert not next(csv.DictReader(stream))["label"].startswith("=")
    assert mottle("evaluate m.mottle out.csv --json").json["accuracy"] == 1


def test_outputs_never_replace_other_files(mottle):
    for name in ("m.mottle", "m.html"):
        Path(name).write_text("mine")
        assert mottle(TRAIN).status == 1
        assert Path(name).read_text() == "mine"
        Path(name).unlink()


def test_help_and_predict_stay_clear_of_heavy_imports(mottle):
    mottle("train data -o m.mottle --features lbp --classifier svm --no-report")
    for line, heavy in [("--help", " numpy"), ("predict m.mottle new", " sklearn")]:
        command = [sys.executable, "-X", "importtime", "-m", "mottle", *line.split()]
        assert heavy not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
