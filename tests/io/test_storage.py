import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import ModelFileError, OutputError
from mottle.learning.classifiers import ESTIMATORS
from tests.pictures import textures

QUERIES = textures(2, first=40)[0]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "good.mottle"
    mottle.train(*textures(4), features="lbp:standardize", classifier="svm").save(path)
    return path


def rewritten(saved, change):
    with np.load(saved, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["mottle"].tobytes())
    change(header, arrays)
    arrays["mottle"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path := saved.with_name("changed.npz"), **arrays)
    return path


@pytest.mark.parametrize("classifier", ESTIMATORS)
def test_a_loaded_model_predicts_exactly_what_the_trained_one_did(classifier, tmp_path):
    model = mottle.train(*textures(4), features="multiscale-lbp", classifier=classifier).model
    model.save(tmp_path / "m")
    before, after = model.predict(QUERIES), mottle.load(tmp_path / "m").predict(QUERIES)
    np.testing.assert_array_equal(after.probabilities, before.probabilities)
    assert list(after) == list(before)


def test_a_newer_file_asks_for_an_upgrade(saved):
    with pytest.raises(ModelFileError, match="upgrade"):
        mottle.load(rewritten(saved, lambda header, _: header.update(format=99)))


def test_a_key_with_a_default_may_be_missing_and_no_other(saved):
    model = mottle.load(rewritten(saved, lambda header, _: header["model"].pop("accuracy")))
    assert model.accuracy is None
    assert list(model.predict(QUERIES)) == list(mottle.load(saved).predict(QUERIES))
    with pytest.raises(ModelFileError, match=r"damaged.*'classes' is missing"):
        mottle.load(rewritten(saved, lambda header, _: header["model"].pop("classes")))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header["model"].update(horizon=0.3),
        lambda header, _: header["model"]["scorer"]["head"].update(type="forest"),
        lambda header, _: header.update(kind="oracle"),
    ],
)
def test_what_only_a_newer_mottle_writes_is_never_passed_over(saved, change):
    with pytest.raises(ModelFileError, match="does not know: upgrade"):
        mottle.load(rewritten(saved, change))


def test_a_gallery_states_the_version_of_its_recipe(tmp_path):
    mottle.Faces(file := tmp_path / "people").enroll(QUERIES[0], "Ann", cropped=True)
    assert mottle.load(file).info()["recipe"] == "elastic:version=2"
    with pytest.raises(ModelFileError, match="upgrade"):
        mottle.load(rewritten(file, lambda header, _: header["model"]["method"].update(version=99)))


@pytest.mark.parametrize(("features", "shows"), [("gray", True), ("lbp+rgb:size=20", True), ("auto", False)])
def test_info_says_when_the_rows_are_the_pictures(features, shows):
    holds = mottle.train(*textures(4), features=features).model.info()["holds"]
    assert ("the pictures themselves" in holds) == shows


def test_foreign_and_missing_files_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.zeros(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    for name in ("other.npz", "pickle"):
        with pytest.raises(ModelFileError, match="not a mottle model"):
            mottle.load(tmp_path / name)
    with pytest.raises(ModelFileError, match="No such file"):
        mottle.load(tmp_path / "missing")


def test_any_array_of_the_wrong_shape_is_noticed(saved):
    assert mottle.load(rewritten(saved, lambda *_: None)).classes
    names = [name for name in np.load(saved) if not name.endswith(("mottle", "digests", "exemplars"))]
    assert names
    for name in names:
        with pytest.raises(ModelFileError, match="damaged"):
            mottle.load(
                rewritten(saved, lambda _, arrays, name=name: arrays.update({name: arrays[name][1:]}))
            )


@given(st.data())
def test_changed_bytes_give_an_error_or_the_same_answers(saved, data):
    expected = list(mottle.load(saved).predict(QUERIES))
    content = bytearray(saved.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    kept = data.draw(st.just(len(content)) | st.integers(0, len(content)))
    (path := saved.with_name("damaged")).write_bytes(content[:kept])
    try:
        model = mottle.load(path)
    except ModelFileError:
        return
    assert list(model.predict(QUERIES)) == expected


def test_saving_never_replaces_someone_elses_file(saved, tmp_path):
    (thesis := tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(OutputError):
        mottle.load(saved).save(thesis)
    assert thesis.read_text() == "years of work"


@pytest.mark.parametrize(
    "make",
    [
        lambda pictures, labels: mottle.train(pictures, labels),
        lambda pictures, labels: mottle.match(pictures[::4], labels=labels[::4]),
        lambda pictures, labels: mottle.group(pictures, 3),
    ],
)
def test_an_answer_does_not_depend_on_the_workers_or_the_other_pictures(make):
    model, queries = make(*textures(4)).model, textures(20, first=40)[0]
    together = model.predict(queries, workers=2).probabilities
    np.testing.assert_array_equal(model.predict(queries, workers=1).probabilities, together)
    np.testing.assert_allclose(model.predict(queries[17:18]).probabilities, together[17:18], rtol=1e-5)
