import gzip
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

from mottle.compat import LBPHFaceRecognizer_create as create
from mottle.errors import DataError, ModelFileError, OptionError, OutputError, PictureError

PHOTO = data.camera()
FACES = [PHOTO[40 * n : 40 * n + 50 + 30 * n, 150 : 200 + 25 * n] for n in range(6)]
LABELS = np.array([3, -4, 3, 0, 2**31 - 1, 8], np.int32)
QUERIES = [PHOTO[100:190, 200:270], PHOTO[:50, 152:202], FACES[2]]
SUFFIXES = [".yml", ".xml", ".json", ".yml.gz", ".xml.gz", ".model"]
AWKWARD = [
    *("", " a ", "12", "1e5", "true", "null", "{", "[x]", "a: b # c", "<b>&amp;</b>", "=1+1", "Zoë 李 🙂"),
    *('"q"', "'q'", "O'Neil", "a\\b", "two\nlines\t"),
]


@pytest.fixture(scope="module")
def peer(opencv_contrib):
    return cv2.face.LBPHFaceRecognizer_create


def trained(make=create, *options):
    recognizer = make(*options)
    recognizer.train(FACES, LABELS)
    return recognizer


def assert_agree(ours, theirs, queries=QUERIES):
    for query in queries:
        (label, distance), (their_label, their_distance) = ours.predict(query), theirs.predict(query)
        assert (type(label), type(distance)) == (int, float)
        assert label == their_label
        assert distance == pytest.approx(their_distance, rel=2e-5, abs=0)


@pytest.mark.parametrize(
    "options", [(), (2, 8, 4, 6), (3, 12, 2, 2), (1, 4, 1, 1), (2, 5, 9, 7), (2, 16, 1, 2)]
)
def test_labels_and_distances_on_orl(shared, peer, options):
    faces = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(shared.glob("orl/*/*"))]
    ours, theirs = create(*options), peer(*options)
    for each in (ours, theirs):
        each.train(faces[::5], np.arange(80) // 2)
    assert_agree(ours, theirs, faces[1::7])


@given(
    radius=st.integers(1, 5),
    neighbors=st.integers(1, 12),
    grid=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    shape=st.tuples(st.integers(14, 50), st.integers(14, 50)),
    dtype=st.sampled_from(["u1", "u1", "i1", "u2", "i2", "i4", "f4", "f8"]),
    levels=st.sampled_from([(0, 2), (99, 102), (0, 256)]),
)
def test_histograms_equal_opencvs_to_the_bit(peer, radius, neighbors, grid, shape, dtype, levels):
    face = np.random.default_rng(0).integers(*levels, shape).astype(dtype)
    face = face / 255 if dtype[0] == "f" else face
    ours, theirs = create(radius, neighbors, *grid), peer(radius, neighbors, *grid)
    for each in (ours, theirs):
        each.train([face], np.array([1]))
    np.testing.assert_array_equal(ours.getHistograms(), theirs.getHistograms(), strict=True)


def test_update_mixed_sizes_and_getters(peer):
    ours, theirs = create(), peer()
    for each in (ours, theirs):
        assert each.empty() and each.getLabels() is None and each.getHistograms() == ()
        each.update(FACES[:2], LABELS[:2])
        each.predict(FACES[0])
        each.update(FACES[2:], LABELS[2:])
        each.setLabelInfo(label=8, strInfo="Anna")
        each.setLabelInfo(3, "Hanna")
        assert (each.getLabelInfo(8), each.getLabelInfo(1), each.getLabelsByString(str="x")) == (
            "Anna",
            "",
            (),
        )
    assert_agree(ours, theirs)
    np.testing.assert_array_equal(ours.getLabels(), theirs.getLabels(), strict=True)
    np.testing.assert_array_equal(ours.getLabelsByString("nna"), theirs.getLabelsByString("nna"), strict=True)
    for name, value in {"Radius": 2, "Neighbors": 6, "GridX": 3, "GridY": 5, "Threshold": 9.5}.items():
        assert getattr(ours, f"get{name}")() == getattr(theirs, f"get{name}")()
        for each in (ours, theirs):
            getattr(each, f"set{name}")(val=value)
            assert getattr(each, f"get{name}")() == value
            each.train(src=FACES, labels=LABELS)
        assert_agree(ours, theirs)


def test_threshold_is_strict():
    recognizer = trained()
    label, distance = recognizer.predict(QUERIES[0])
    recognizer.setThreshold(distance)
    assert recognizer.predict(QUERIES[0]) == (-1, sys.float_info.max)
    recognizer.setThreshold(np.nextafter(distance, np.inf))
    assert recognizer.predict(QUERIES[0]) == (label, distance)


def test_the_first_of_equal_faces_wins():
    recognizer = create()
    recognizer.train([FACES[1]] * 37, range(5, 42))
    assert recognizer.predict_label(QUERIES[0]) == 5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_go_both_ways(peer, tmp_path, suffix):
    for writer, reader in ((create, peer), (peer, create)):
        source, copy, path = trained(writer, 2, 6, 3, 4, 700.5), reader(), str(tmp_path / f"model{suffix}")
        source.setLabelInfo(3, "Zoë O'Neil")
        source.write(path)
        copy.read(path)
        assert (copy.getThreshold(), copy.getGridY(), copy.getLabelInfo(3)) == (700.5, 4, "Zoë O'Neil")
        np.testing.assert_array_equal(copy.getHistograms(), source.getHistograms())
        assert_agree(copy, source)


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
def test_awkward_label_text_survives(peer, tmp_path, suffix):
    source, copy, theirs, path = trained(create, 1, 2, 1, 1), create(), peer(), tmp_path / f"é?{suffix}"
    texts = [*AWKWARD, "\0\x01\r", "\udc80", "x" * 5000, "&" * 4000, "\\", '"', '"a" "b"']
    for label, text in enumerate(texts):
        source.setLabelInfo(label, text)
    source.save(path)
    copy.read(path)
    assert [copy.getLabelInfo(label) for label in range(len(texts))] == texts
    theirs.read(str(path.rename(tmp_path / f"plain{suffix}")))
    assert [theirs.getLabelInfo(label) for label in range(12)] == texts[:12]


@given(text=st.text() | st.text("\"'\\ &<>{[:#-\nx1"), suffix=st.sampled_from(SUFFIXES[:3]))
def test_any_label_text_survives(tmp_path, text, suffix):
    source, copy = trained(create, 1, 2, 1, 1), create()
    source.setLabelInfo(3, text)
    source.write(tmp_path / f"model{suffix}")
    copy.read(tmp_path / f"model{suffix}")
    assert copy.getLabelInfo(3) == text


@pytest.mark.parametrize("suffix", SUFFIXES[:3])
def test_an_untrained_model_and_an_endless_threshold(tmp_path, suffix):
    create(radius=3, threshold=float("inf")).write(tmp_path / f"model{suffix}")
    copy = trained()
    copy.read(tmp_path / f"model{suffix}")
    assert copy.empty() and (copy.getRadius(), copy.getThreshold()) == (3, float("inf"))


def test_reading_leaves_nothing_of_a_used_recogniser(tmp_path):
    trained().write(tmp_path / "model.yml")
    used = create(2, 4, 2, 2, 1.0)
    used.train(QUERIES, [50, 51, 52])
    used.setLabelInfo(3, "somebody else")
    used.predict(QUERIES[0])
    used.read(tmp_path / "model.yml")
    assert (used.getLabelInfo(3), len(used.getHistograms())) == ("", len(FACES))
    assert_agree(used, trained())


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
def test_cut_files_are_refused_and_change_nothing(tmp_path, suffix):
    path, recognizer = tmp_path / f"model{suffix}", trained(create, 1, 4, 2, 2)
    recognizer.write(path)
    whole, before = path.read_bytes(), recognizer.predict(QUERIES[0])
    for length in range(0, len(whole) - 60, 23):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=path.name):
            recognizer.read(path)
    assert recognizer.predict(QUERIES[0]) == before


def test_write_replaces_only_a_model(tmp_path, monkeypatch):
    recognizer, others = trained(), {"a.yml": b"%YAML:1.0\nradius: 1\n", "b.gz": gzip.compress(b"notes")}
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(OutputError, match="not an LBPH model"):
            recognizer.write(tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    create().write(tmp_path / "model.yml")
    recognizer.write(tmp_path / "model.yml")
    before = (tmp_path / "model.yml").read_bytes()

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OutputError, match="No space"):
        create().write(tmp_path / "model.yml")
    assert (tmp_path / "model.yml").read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {*others, "model.yml"}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda model: model.predict(PHOTO[:9, :9]), PictureError, "9×9 face is too small"),
        (lambda model: model.train([PHOTO, PHOTO[:9, :9]], [1, 2]), PictureError, "at least 10×10"),
        (lambda model: model.predict(data.astronaut()), PictureError, "colour"),
        (lambda model: model.predict(None), PictureError, "NoneType"),
        (lambda model: model.train([], []), DataError, "no pictures"),
        (lambda model: model.update(FACES, [1]), DataError, "6 pictures and 1 labels"),
        (lambda model: model.update(FACES[:1], [1.5]), DataError, "integers"),
        (lambda model: model.update(FACES[:1], [2**31]), DataError, "integers"),
        (lambda model: model.setNeighbors(20), OptionError, "limit"),
        (lambda model: model.setRadius(0), OptionError, "radius=0"),
        (lambda model: model.setThreshold(float("nan")), OptionError, "not a number"),
        (lambda model: model.read("absent.yml"), ModelFileError, "cannot open"),
        (lambda model: create().predict(PHOTO), DataError, "call train"),
    ],
)
def test_bad_calls_are_explained_and_change_nothing(call, error, words):
    recognizer = trained()
    with pytest.raises(error, match=words):
        call(recognizer)
    assert_agree(recognizer, trained())


def test_settings_changed_after_training_are_refused():
    recognizer = trained()
    recognizer.setRadius(2)
    with pytest.raises(OptionError, match="train again"):
        recognizer.predict(PHOTO)
