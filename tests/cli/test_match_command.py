from pathlib import Path

import pytest

from tests.pictures import KINDS, save, texture, texture_folder


@pytest.fixture(autouse=True)
def folders(tmp_path):
    for kind in KINDS:
        save(tmp_path / "kinds" / f"{kind}.png", texture(kind, 99))
    texture_folder(tmp_path / "new", count=2)


def test_a_flat_folder_names_pictures(mottle):
    outcome = mottle("match kinds new --features uniform-lbp")
    assert outcome.status == 0
    assert list(outcome.rows[0]) == ["path", "label", "probability", "divergence", "unfamiliar", "reference"]
    assert [row["label"] for row in outcome.rows] == [kind for kind in KINDS for _ in range(2)]


def test_saved_references_serve_match_predict_and_info(mottle):
    assert [row["label"] for row in mottle("match kinds -o kinds.mottle").rows] == list(KINDS)
    assert mottle("match kinds.mottle new").out == mottle("match kinds new").out
    assert mottle("predict kinds.mottle new --json").json["counts"] == dict.fromkeys(KINDS, 2)
    assert mottle("info kinds.mottle --json").json["divergence"] == "adapted"


def test_wrong_calls(mottle):
    assert mottle("match kinds").status == 2
    assert mottle("match kinds new --divergence cosine").status == 2
    assert mottle("match kinds new -o kinds/grain.png").status == 1


def test_an_unreadable_picture_is_named(mottle):
    Path("new/cut.png").write_bytes(Path("kinds/grain.png").read_bytes()[:200])
    outcome = mottle("match kinds new")
    assert (outcome.status, len(outcome.rows)) == (3, 6)
    assert "cut.png" in outcome.err
