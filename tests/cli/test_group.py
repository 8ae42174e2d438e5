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
