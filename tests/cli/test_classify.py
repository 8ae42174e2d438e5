import csv
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.model_selection import LeaveOneOut

from mottle import train
from mottle.cli.classify_commands import _show_training
from tests.pictures import KINDS, save, texture, texture_folder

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


def test_saved_predictions_have_every_class_and_replace_only_their_like(mottle, data):
    (data / "blobs").rename(data / "label")
    (data / "grain").rename(data / "group, =x")
    mottle(f"{TRAIN} --no-report")
    out = Path("new/out.csv")
    for earlier in ("", ",probability_cork,probability_wool"):
        out.write_text(f"path,label,probability,unfamiliar{earlier}\n")
        assert mottle(f"predict m.mottle new --csv {out}").status == 0
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert list(rows[0])[4:] == ["probability_group, =x", "probability_label", "probability_stripes"]
    for row in rows:
        assert row[f"probability_{row['label']}"] == row["probability"]
        assert sum(map(float, list(row.values())[4:])) == pytest.approx(1)
    assert list(mottle("train new -o n.mottle --features lbp --no-report --json").json["classes"]) == list(
        KINDS
    )
    out.write_text(mine := "path,label,probability,unfamiliar,notes\n")
    assert mottle(f"predict m.mottle new --csv {out}").status == 1
    assert out.read_text() == mine


def test_without_groups_there_are_two_figures(mottle):
    assert "new sources" not in mottle(f"{TRAIN} --no-report").out
    texture_folder(Path("loose"), 12)
    out = mottle("train loose -o m.mottle --features lbp --classifier knn --no-report").out
    assert "Accuracy: 100.0% on more pictures like these" in out
    assert "100.0% on new sources" in out
    assert "Changes" not in out


def test_uneven_classes_lead_with_balanced_accuracy_and_a_threshold_states_its_cost(mottle):
    for folder, first in (("parts", 0), ("later", 100)):
        for number in range(
            first, first + 40
        ):  # Two of the eight cracks look good, so finding them has a cost.
            label, kind = (
                "crack" if number % 5 == 0 else "good",
                "stripes" if number % 20 in (5, 10, 15) else "blobs",
            )
            save(Path(folder, label, f"{number}.png"), texture(kind, number))
    line = "train parts -o m.mottle --features lbp --classifier lda"
    assert "Too few" not in mottle(f"{line} --no-report --recall crack=0.8").out
    for call in (f"{line} --recall crack=0.95", "evaluate m.mottle later --report m.html"):
        out, summary = mottle(call).out, mottle(f"{call} --json").json
        point, recall = summary["threshold"], summary["recall"]
        assert out.index(f"Balanced accuracy: {summary['balanced_accuracy']:.1%}") < out.index("Accuracy:")
        assert f"crack {recall['crack']:.1%} of 8" in out
        assert (point["label"], point["recall"], point["too_few"]) == ("crack", recall["crack"], True)
        assert point["false_alarms"] == round(32 * (1 - recall["good"])) > 1
        for text in (out, Path("m.html").read_text(encoding="utf-8")):
            assert f"found {point['found']} of 8 held out" in text
            assert f"{point['false_alarms']} false alarms" in text
            assert "vouch for 95%: that takes at least 19" in text


def test_changes_are_blamed_on_the_classes_only_if_validation_left_them_out(mottle):
    for number in range(12):
        save(Path("lines/flat", f"{number}.png"), texture("stripes", number).T)
        save(Path("lines/upright", f"{number}.png"), texture("stripes", 50 + number))
    line = "train lines -o m.mottle --features gradients --classifier ridge --no-report --augment"
    lines = dict(each.split(": ", 1) for each in mottle(line, "auto").out.splitlines() if ": " in each)
    assert "rotate" in lines["Changes left out, as they confuse the classes"]
    assert "mirror" in lines["Changes learnt"]
    out = mottle(line, "blur").out
    assert "Changes learnt: blur\n" in out
    assert "left out" not in out


def test_leave_one_out_has_no_range_of_folds(data, capsys):
    for cv, has_range in ((3, True), (LeaveOneOut(), False)):
        _show_training(train(data, features="lbp", classifier="knn", cv=cv))
        assert ("; folds" in capsys.readouterr().out) == has_range
