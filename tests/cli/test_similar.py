import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyarrow import parquet

import mottle
from mottle import extract, save_features, similar
from mottle.errors import MottleError
from mottle.learning.neighbors import Distance, distances_to
from mottle.tasks.base import extractor
from tests.pictures import save, texture, texture_folder

QUERY = "data/grain/1.png"
SUFFIXES = ["npz", "csv", "parquet"]


@pytest.fixture(autouse=True)
def data(mottle):
    texture_folder(Path("data"), 4)


def repack(name, **changes):
    with np.load(name) as file:
        np.savez_compressed(name, **(dict(file) | changes))


def test_the_query_comes_first_and_then_its_kind(mottle):
    rows = mottle(f"similar {QUERY} data -n 4").rows
    assert rows[0] == {"path": QUERY, "distance": "0.0"}
    assert [Path(row["path"]).parent.name for row in rows] == ["grain"] * 4
    summary = mottle(f"similar {QUERY} data -n 0 --json").json
    assert (summary["searched"], len(summary["nearest"])) == (12, 12)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("spec", ["", "--features lbp", "--features hog:size=32,pca=5"])
def test_a_file_stands_in_for_the_folder(mottle, suffix, spec):
    shutil.copy(QUERY, "data/=a, b.png")
    expected = mottle(f"similar {QUERY} data {spec}")
    assert [row["distance"] for row in expected.rows[:2]] == ["0.0", "0.0"]
    assert mottle(f"features data -o f.{suffix} {spec}").status == 0
    assert mottle(f"similar {QUERY} f.{suffix}").out == expected.out
    assert mottle(f"similar {QUERY} f.{suffix} {spec}").out == expected.out
    assert mottle(f"similar {QUERY} f.{suffix} --features glcm").status == 2


def test_a_large_folder_is_fitted_on_a_sample_and_a_large_file_read_in_slabs(monkeypatch):
    monkeypatch.setattr(extractor, "_FITTED_PICTURES", 5)
    monkeypatch.setattr("mottle.io.feature_files._NPZ_VALUES", 50)
    save_features("data", "f.npz", "lbp:weight=1")
    expected = list(similar(QUERY, "data", features="lbp:weight=1"))
    assert len(expected) == 12
    assert list(similar(QUERY, "f.npz")) == expected
    repack("f.npz")
    assert list(similar(QUERY, "f.npz")) == expected


@pytest.mark.parametrize("distance", get_args(Distance))
def test_every_distance_is_exact_and_keeps_ties_in_order(distance):
    pictures = [texture("blobs", 0), texture("grain", 0)] * 20
    result = similar(pictures[1], pictures, distance=distance, top=None)
    assert result["path"].tolist() == [f"#{n}" for n in [*range(1, 40, 2), *range(0, 40, 2)]]
    assert set(result["distance"][:20]) == {0}
    assert len(set(result["distance"][20:])) == 1


def test_distances_are_those_between_the_features():
    pictures = [texture("blobs", n) for n in range(5)]
    rows = extract(pictures, "lbp:standardize")
    expected = np.sort(np.linalg.norm(rows - rows[2], axis=1))
    np.testing.assert_allclose(
        similar(pictures[2], pictures, features="lbp:standardize")["distance"], expected, 1e-6
    )


@seed(0)
@given(
    arrays(
        np.float32, st.tuples(st.integers(1, 5), st.integers(1, 70)), elements=st.floats(-1e6, 1e6, width=32)
    )
)
def test_euclidean_distance_agrees_with_double_precision(rows):
    expected = np.linalg.norm(rows.astype(float) - rows[0], axis=1)
    np.testing.assert_allclose(distances_to(rows[0], rows, "euclidean"), expected, 1e-6, 1e-44)


@pytest.mark.parametrize("count", [1, 3])
def test_a_collection_without_variety_still_tells_queries_apart(count):
    pictures = [texture("blobs", 0)] * count
    same, alike, unlike = (
        similar(query, pictures)[0].distance
        for query in (pictures[0], texture("blobs", 1), texture("grain", 0))
    )
    assert 0 == same < alike < unlike


def test_files_and_folders_mix_when_their_rows_compare(mottle):
    mottle("features data/blobs --features lbp -o a.npz")
    mottle("features data/stripes --features lbp -o b.parquet")
    expected = mottle(f"similar {QUERY} data --features lbp").out
    assert mottle(f"similar {QUERY} a.npz data/grain b.parquet").out == expected
    mottle("features data/blobs -o c.npz")
    mottle("features data/grain -o d.npz")
    assert "different features" in mottle(f"similar {QUERY} a.npz c.npz").err
    assert "fitted to their own" in mottle(f"similar {QUERY} c.npz d.npz").err


def test_a_csv_without_its_companion_needs_the_right_spec(mottle):
    mottle("features data --features lbp:radius=2 -o f.csv")
    expected = mottle(f"similar {QUERY} f.csv").out
    Path("f.csv.mottle").unlink()
    assert mottle(f"similar {QUERY} f.csv --features lbp:radius=2").out == expected
    for spec, message in [
        ("", "is missing"),
        ("hog", "columns"),
        ("lbp", "values"),
        ("lbp:weight=1", "fitted"),
    ]:
        outcome = mottle(f"similar {QUERY} f.csv {spec and '--features'} {spec}")
        assert (outcome.status, message in outcome.err) == (2, True)
    Path("data").rename("moved")
    assert "Only the column names" in mottle("similar moved/grain/1.png f.csv --features lbp:radius=2").err


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pictures_are_found_from_another_folder_and_keep_their_boxes(mottle, suffix, monkeypatch, tmp_path):
    Path("list.csv").write_text(f"path,left,top,right,bottom\n{QUERY},0,0,40,30\n")
    mottle(f"features list.csv data/blobs --features lbp -o out/f.{suffix}")
    assert all(tmp_path.name.encode() not in file.read_bytes() for file in Path("out").iterdir())
    monkeypatch.chdir("out")
    result = similar(f"../{QUERY}", f"f.{suffix}")
    assert (result[0].path, result.sources[0].box) == (f"../{QUERY}", (0, 0, 40, 30))
    result.save_report("report.html")
    assert Path("report.html").read_text().count("data:image/") == 6


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_file_never_gives_a_wrong_answer(mottle, suffix):
    mottle(f"features data --features lbp -o f.{suffix}")
    file, expected = Path(f"f.{suffix}"), mottle(f"similar {QUERY} f.{suffix}").rows
    assert expected
    whole = file.read_bytes()
    for place in range(0, len(whole), len(whole) // 40):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            file.write_bytes(damaged)
            outcome = mottle(f"similar {QUERY} {file}")
            if outcome.status == 0:
                assert [row["distance"] for row in outcome.rows] == [row["distance"] for row in expected]
            else:
                assert "Error: " in outcome.err


@pytest.mark.parametrize("name", ["f.npz", "f.parquet", "f.csv", "f.csv.mottle"])
def test_any_splice_gives_the_same_distances_or_an_error(name):
    store = name.removesuffix(".mottle")
    save_features("data", store, "lbp")
    whole, expected = Path(name).read_bytes(), similar(QUERY, store).distances.tolist()

    @seed(0)
    @given(st.integers(0, len(whole)), st.integers(0, 40), st.binary(max_size=2))
    def check(place, removed, added):
        Path(name).write_bytes(whole[:place] + added + whole[place + removed :])
        with suppress(MottleError):
            assert similar(QUERY, store).distances.tolist() == expected

    check()


def test_foreign_and_newer_files_are_named_as_such(mottle):
    np.savez("a.npz", features=np.zeros((2, 10)))
    parquet.write_table(pyarrow.table({"path": ["a"]}), "a.parquet")
    for name in ("a.npz", "a.parquet"):
        assert "not a feature file" in mottle(f"similar {QUERY} {name}").err
    assert "cannot open" in mottle(f"similar {QUERY} gone.npz").err
    mottle("features data --features lbp -o f.npz")
    repack("f.npz", **{"mottle-legend": np.frombuffer(json.dumps({"format": 2}).encode(), np.uint8)})
    assert "upgrade mottle" in mottle(f"similar {QUERY} f.npz").err


def test_rows_lie_aligned_in_the_file(mottle):
    mottle("features data --features lbp -o f.npz")
    with np.load("f.npz") as file:
        assert Path("f.npz").read_bytes().index(file["features"].tobytes()) % 64 == 0


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("data data", 2, "12 pictures"),
        ("broken.png data", 1, "broken.png"),
        (f"{QUERY} data broken.png", 3, "broken.png"),
        (f"{QUERY} broken.png", 1, "no usable picture"),
        (f"{QUERY} data --top=-1", 2, "top=-1"),
        (f"{QUERY} data --distance euclid", 2, "did you mean 'euclidean'"),
        (f"{QUERY} data --distance hellinger --features lbp:standardize", 1, "negative values"),
    ],
)
def test_wrong_calls_get_a_message(mottle, line, status, message):
    Path("broken.png").write_text("x")
    outcome = mottle(f"similar {line}")
    assert (outcome.status, message in outcome.err) == (status, True)


def test_a_deep_query_is_read_at_the_range_of_the_collection(mottle):
    for n in range(3):
        save(Path(f"deep/{n}.png"), np.rint(texture("blobs", n) * (4095 / 255)).astype(np.uint16))
    mottle("features deep --features glcm -o f.npz")
    for inputs in ("f.npz", "deep --features glcm"):
        assert mottle(f"similar deep/1.png {inputs}").rows[0] == {"path": "deep/1.png", "distance": "0.0"}


def test_files_compare_although_an_earlier_release_spelled_out_fewer_options(tmp_path, monkeypatch):
    pictures = list(np.random.default_rng(0).integers(0, 256, (2, 40, 40), np.uint8))
    mottle.save_features(pictures, tmp_path / "new.npz", "covariance")
    monkeypatch.setattr("mottle.features.spec.Block.text", lambda self, full=False: "covariance")
    mottle.save_features(pictures, tmp_path / "old.npz", "covariance")
    assert mottle.similar(pictures[0], [tmp_path / "old.npz", tmp_path / "new.npz"]).searched == 4
