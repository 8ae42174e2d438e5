from pathlib import Path

import pytest

from tests.pictures import save, texture, texture_folder


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.png")}


def test_group_then_predict(mottle):
    texture_folder(Path("photos"))
    outcome = mottle("group photos -o g.mottle")
    assert len({(Path(row["path"]).parent.name, row["group"]) for row in outcome.rows}) == 3
    assert "silhouette" in outcome.err
    assert "Silhouette" in Path("g.html").read_text()
    assert [row["label"] for row in mottle("predict g.mottle photos").rows] == [
        row["group"] for row in outcome.rows
    ]
    assert mottle("group photos -k 99").status == 1
    assert mottle("group photos -k 0").status == 2


@pytest.mark.parametrize("option", ["--copy-to", "--link-to"])
def test_folders_keep_colliding_names_apart_and_harm_nothing(mottle, option):
    before = contents(texture_folder(Path("photos"), 2))
    mine = save(Path("sorted/group-1/0.png"), texture("grain", 77)).read_bytes()
    for _ in range(2):
        assert mottle(f"group photos -k 1 {option} sorted").status == 0
        assert sorted(contents("sorted").values()) == sorted([*before.values(), mine])
    assert Path("sorted/group-1/0.png").read_bytes() == mine
    assert contents("photos") == before


def test_a_second_run_does_not_read_the_first_ones_copies(mottle):
    texture_folder(Path("photos"), 2)
    mottle("group photos -k 3 --copy-to photos/sorted")
    assert len(mottle("group photos -k 3").rows) == 6
    assert len(mottle("group photos/sorted -k 3").rows) == 6


@pytest.mark.parametrize("option", ["--copy-to", "--link-to"])
@pytest.mark.parametrize(
    ("folder", "held"),
    [
        ("s/sorted", ".DS_Store"),
        ("s/sorted", "mine.png"),
        ("s/sorted", "group-1/mine.png"),
        ("s", "notes.txt"),
    ],
)
def test_copies_are_never_sorted_again_and_the_users_pictures_always_are(mottle, option, folder, held):
    texture_folder(Path("s"), 2)
    save(Path("mine.png"), texture("grain", 77))
    Path(folder, held).parent.mkdir(parents=True, exist_ok=True)
    Path(folder, held).write_bytes(Path("mine.png").read_bytes() if held.endswith(".png") else b"text")
    own, after = contents("s"), []
    for _ in range(3):
        rows = mottle(f"group s -k 3 --features lbp {option} {folder}").rows
        assert {Path(row["path"]) for row in rows} == set(own)
        after.append(contents("s"))
    assert after[0] == after[2]
    assert len(mottle("group . -k 3 --features lbp").rows) == len(own) + 1


def test_corrected_groups_stay_out_of_higher_searches_and_can_be_trained_on(mottle):
    texture_folder(Path("s"), 4)
    mottle("group s -k 3 --copy-to s/sorted")
    Path("s/sorted/group-1").rename("s/sorted/wool")
    next(Path("s/sorted/group-2").iterdir()).rename("s/sorted/wool/moved.png")
    save(Path("s/sorted/wool/added.png"), texture("grain", 77))
    assert len(mottle("group s -k 3 --features lbp").rows) == 13
    assert mottle("train s/sorted -o m.mottle --features lbp --classifier knn --no-report").status == 0
    classes = mottle("info m.mottle --json").json["classes"]
    assert (set(classes), sum(classes.values())) == ({"wool", "group-2", "group-3"}, 13)


def test_the_users_pictures_in_a_maps_folder_are_found(mottle):
    texture_folder(Path("s"), 1)
    assert mottle("map s -k 2 --features lbp -o s/out").status == 0
    save(Path("s/out/mine.png"), texture("grain", 77))
    assert len(mottle("group s -k 1 --features lbp").rows) == 4
