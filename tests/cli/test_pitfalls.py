"""Data that would give a meaningless model, or that needs --labels, from the command line to the score."""

import re
from pathlib import Path

import pytest

from mottle import train
from tests.pictures import KINDS, save, texture, texture_folder

QUICK = "-o m.mottle --features lbp --classifier knn --no-report"


def manifest(labels):
    for number in range(len(labels)):
        save(Path(f"{number}.png"), texture(KINDS[number % 2], number))
    Path("m.csv").write_text("path;label\n" + "\n".join(f"{n}.png;{label}" for n, label in enumerate(labels)))


@pytest.mark.parametrize("spelling", ["{:.2f}", "{:.0f}", "{:.1f} mm", "{:.1f}%"])
def test_measurements_are_no_classes(mottle, spelling):
    manifest([spelling.format(3.7 * number**1.5) for number in range(12)])
    outcome = mottle(f"train m.csv {QUICK}")
    assert outcome.status == 1 and "numbers, not classes" in outcome.err and not Path("m.mottle").exists()


@pytest.mark.parametrize("labels", [list(range(6)), [0.5, 1.5] * 6, [40, 80, 120, 240, 400] * 3])
def test_numbered_classes_are_classes(mottle, labels):
    manifest(labels)
    assert len(mottle(f"train m.csv {QUICK} --json").json["classes"]) == len(set(labels))


def test_subfolders_in_one_class_only_are_named_with_remedies_that_work(mottle):
    for number in range(12):
        save(Path(f"data/good/{['denim', 'silk'][number % 2]}/{number}.png"), texture("grain", number))
        save(Path(f"data/bad/{number}.png"), texture("blobs", number))
    outcome = mottle(f"train data {QUICK}")
    assert outcome.status == 1 and "'good' has subfolders (denim, silk), but 'bad' has none" in outcome.err
    assert mottle(f"train data {QUICK} --json --groups none").json["accuracy"] == 1
    by_kind = mottle(f"train data {QUICK} --json --labels ([^/]+)/[^/]+$")
    assert by_kind.json["classes"] == ["bad", "denim", "silk"]


@pytest.mark.parametrize(("broken", "status"), [(14, 3), (300, 1)])
def test_skips_are_summed_by_cause_and_a_remnant_makes_no_model(mottle, broken, status):
    texture_folder(Path("data"))
    whole = Path("data/grain/0.png").read_bytes()
    for number in range(broken):
        Path(f"data/grain/broken{number}.png").write_bytes(whole[: (100 + number) * (number % 2)])
    outcome = mottle(f"train data {QUICK} --json")
    assert (outcome.status, Path("m.mottle").exists()) == (status, status == 3)
    lines = outcome.err.splitlines()
    assert len(lines) <= 6 and f"Skipped {broken} of {broken + 18} pictures" in outcome.err
    assert sum(line.startswith(f"  {broken // 2} (") for line in lines) == 2
    if status == 3:
        assert [cause["pictures"] for cause in outcome.json["skipped_by_cause"]] == [7, 7]
        assert len(outcome.json["skipped"]) == broken


def test_labels_come_from_paths_in_every_command(mottle):
    for kind in KINDS:
        for number in range(9):
            save(Path(f"{'abc'[number // 3]}/{kind}.{number}.png"), texture(kind, number))
    pattern = ("--labels", r"(\w+)\.\d")
    trained = mottle(f"train a b --test c {QUICK} --json --groups none", *pattern).json
    assert (trained["classes"], trained["pictures"], trained["scored"]) == (list(KINDS), 18, 9)
    assert mottle("evaluate m.mottle c --json", *pattern).json["accuracy"] == 1
    assert [row["label"] for row in mottle("match a c", *pattern).rows] == [
        kind for kind in KINDS for _ in range(3)
    ]


def test_evaluate_finds_the_models_classes_at_any_level_and_in_any_spelling(mottle):
    for name, kind in (("Caf\u00e9", "grain"), ("Wool", "blobs")):
        for number in range(4):
            save(Path(f"data/{name}/{number}.png"), texture(kind, number))
    for day, number in (("monday", 10), ("tuesday", 11)):
        save(Path(f"later/{day}/cafe\u0301/1.png"), texture("grain", number))
        save(Path(f"later/{day}/WOOL/1.png"), texture("blobs", number))
    mottle(f"train data {QUICK}")
    outcome = mottle("evaluate m.mottle later --json")
    assert (outcome.status, outcome.json["scored"], outcome.json["accuracy"]) == (0, 4, 1)


def test_the_same_patients_under_train_and_test_are_not_scored_as_new(mottle):
    for number, (part, kind, patient) in enumerate(
        (part, kind, patient) for part in ("train", "test") for kind in KINDS for patient in range(3)
    ):
        save(Path(f"data/{part}/{kind}/patient{patient}/1.png"), texture(kind, number))
    outcome = mottle(f"train data {QUICK} --json")
    assert "cross-validation" in outcome.json["split"] and "pictures are in train" in outcome.err


def test_evaluate_finds_groups_as_training_did(mottle):
    for number, (folder, patient) in enumerate([("data", 1), ("data", 2), ("later", 2), ("later", 3)]):
        for kind in KINDS:
            save(Path(f"{folder}/{kind}/p{patient}_x.png"), texture(kind, number))
    mottle(f"train data {QUICK} --groups", r"p(\d)_")
    assert mottle("evaluate m.mottle later --json").json["scored"] == 3
    assert mottle("evaluate m.mottle later --json --groups none").json["scored"] == 6
    assert mottle("evaluate m.mottle --json", texture_folder(Path("other"), 2, first=20)).json["scored"] == 6


def test_a_training_patient_is_left_out_when_listed_once_and_in_another_spelling(mottle):
    rows = [(KINDS[n % 2], f"p{n // 2}") for n in range(8)] + [
        ("blobs", "p0"),
        ("grain", "P2"),
        ("blobs", "p9"),
    ]
    lines = [
        f"{save(Path(f'{n}.png'), texture(kind, n))},{kind},{patient}"
        for n, (kind, patient) in enumerate(rows)
    ]
    for name, part in (("old.csv", lines[:8]), ("new.csv", lines[8:])):
        Path(name).write_text("\n".join(["path,label,patient", *part]))
    assert mottle(f"train old.csv --test new.csv {QUICK} --json").json["scored"] == 1
    assert mottle("evaluate m.mottle new.csv --json").json["scored"] == 1


def test_a_groups_pattern_is_remembered_with_its_flags(tmp_path):
    for number, (folder, patient) in enumerate([("data", 1), ("data", 2), ("later", 2), ("later", 3)]):
        for kind in KINDS:
            save(tmp_path / f"{folder}/{kind}/Pat{patient}.png", texture(kind, number))
    folders, pattern = (tmp_path / "data").iterdir(), re.compile(r"pat(\d)", re.IGNORECASE)
    model = train(folders, groups=pattern, features="lbp", classifier="knn").model
    assert len(model.evaluate(tmp_path / "later")) == 3
