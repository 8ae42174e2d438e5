import io
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data

import mottle
from mottle._core.geometry import Size
from mottle._core.options import build, spelled
from mottle.compat import LBPHFaceRecognizer_create as create
from mottle.errors import ModelFileError, OptionError
from mottle.faces.lbph import LBPH
from mottle.faces.opencv_files import read_opencv_model

PHOTO = data.camera()
FACES = [PHOTO[60 * n : 60 * n + 112, 180:272] for n in range(4)]


@pytest.fixture(scope="module")
def orl(shared):
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(shared.glob("orl/*/*"))]


def saved(folder, faces=FACES, *options):
    recognizer = create(*options)
    recognizer.train(faces, range(len(faces)))
    recognizer.setLabelInfo(1, "Ada")
    recognizer.write(folder / "model.yml")
    return recognizer, folder / "model.yml"


def test_ties_are_ties_unless_opencvs_arithmetic_is_asked_for():
    flats = [np.full((16, 16), level, np.uint8) for level in range(256)]
    exact, theirs = (
        LBPH(grid_x=1, grid_y=1, size=Size(16, 16), arithmetic=each).templates(flats).argmax(axis=1)
        for each in ("exact", "opencv")
    )
    assert set(exact) == {255}
    assert (theirs[2], np.sum(theirs != 255)) == (223, 125)


@given(st.integers(1, 4), st.integers(1, 11), st.integers(1, 9), st.integers(1, 9))
def test_templates_count_the_codes_of_whole_cells(radius, neighbors, across, down):
    method = LBPH(radius, neighbors, across, down)
    codes = mottle.lbp(FACES[1], neighbors, radius)[radius:-radius, radius:-radius]
    height, width = len(codes) // down, codes.shape[1] // across
    cells = codes[: down * height, : across * width].reshape(down, height, across, width).swapaxes(1, 2)
    counts = [np.bincount(cell, minlength=2**neighbors) for cell in cells.reshape(down * across, -1)]
    templates = method.templates(FACES[1:2])
    np.testing.assert_array_equal(templates[0], np.ravel(counts))
    method.check(templates)
    assert 0 < method.threshold(templates, np.zeros(1, int), 0.01) < 4 * across * down


def test_a_face_at_twice_the_size_is_the_same_face():
    assert LBPH().searcher(LBPH().templates(FACES))([FACES[2].repeat(2, 0).repeat(2, 1)])[0, 2] == 0


def test_check_refuses_damage():
    templates = LBPH().templates(FACES)
    LBPH().check(templates[:0])
    changed = templates.copy()
    changed[2, 999] += 1
    for bad in (changed, templates * 0, templates[:, 1:], templates[0], templates.astype(np.int16)):
        with pytest.raises(ValueError, match="templates"):
            LBPH().check(bad)


@pytest.mark.parametrize(
    "option", ["radius=0", "neighbors=30", "size=9", "size=none", "most-area=9", "grid-x=91"]
)
def test_bad_options(option):
    with pytest.raises(OptionError):
        build(LBPH, dict([option.split("=")]))


@pytest.mark.parametrize("method", [LBPH(), LBPH(3, 6, 5, 4, Size(64, 80))])
@pytest.mark.parametrize("people", [1, 2, 10])
def test_the_threshold_keeps_strangers_out_and_lets_members_in(orl, method, people):
    templates, person, strangers, members = method.templates(orl), np.arange(400) // 10, [], []
    for first in range(0, 40, max(people, 4)):
        inside = (person >= first) & (person < first + people)
        enrolled = inside & (np.arange(400) % 2 == 0)
        limit = method.threshold(templates[enrolled], person[enrolled] - first, 0.05)
        accepted = method.searcher(templates[enrolled])(orl[1::2]).min(axis=1) < limit
        strangers += list(accepted[~inside[1::2]])
        members += list(accepted[inside[1::2]])
    assert np.mean(strangers) < 0.08
    assert np.mean(members) > 0.65


def test_the_threshold_survives_one_face_under_many_names():
    templates = LBPH().templates(FACES[:1] * 9)
    limit = LBPH().threshold(templates, np.arange(9), 0.05)
    assert 0 < limit < LBPH().searcher(templates)([np.zeros((50, 50), np.uint8)]).min()


def test_templates_are_small_on_disk(orl):
    np.savez_compressed(stream := io.BytesIO(), LBPH().templates(orl[:100]))
    assert stream.tell() / 100 < 128_000 / 30


@pytest.mark.parametrize("size", [None, Size(92, 112)])
def test_an_import_gives_opencvs_distances(tmp_path, size):
    recognizer, path = saved(tmp_path)
    method, templates, names = read_opencv_model(path, size)
    method.check(templates)
    assert names == ["0", "Ada", "2", "3"]
    assert build(LBPH, spelled(method)) == method
    query = PHOTO[63:175, 182:274]
    distances = method.searcher(templates)([query])[0]
    assert (distances.argmin(), distances.min()) == recognizer.predict(query)


def test_an_import_scales_only_faces_unlike_its_own(tmp_path):
    faces = [PHOTO[:100, :100], PHOTO[100:300, 100:300]]
    method, templates, _ = read_opencv_model(saved(tmp_path, faces)[1])
    assert method.searcher(templates)(faces).diagonal().tolist() == [0, 0]
    others = method.templates([PHOTO[:150, :140], PHOTO, PHOTO[:16, :16], PHOTO[:20, :80]])
    assert method.layout.areas(others).tolist() == [18 * 17, 24 * 24, 12 * 12, 6 * 24]


@pytest.mark.parametrize("options", [(1, 1, 1, 1), (1, 2, 1, 1), (2, 4, 2, 1)])
def test_counts_are_recovered_where_no_code_is_rare(tmp_path, options):
    faces = [PHOTO, FACES[0], np.zeros((30, 30), np.uint8)]
    recognizer, path = saved(tmp_path, faces, *options)
    (copy := create()).read(path)
    np.testing.assert_allclose([copy.predict(face) for face in faces], [(0, 0), (1, 0), (2, 0)], atol=1e-12)
    assert copy.predict(FACES[1]) == pytest.approx(recognizer.predict(FACES[1]), rel=2e-5)


def test_a_wrong_size_is_refused(tmp_path):
    with pytest.raises(OptionError, match="have 143"):
        read_opencv_model(saved(tmp_path)[1], Size(200, 200))


@pytest.mark.parametrize(
    ("pattern", "replacement", "words"),
    [
        ("(?s).+", "path,label\n", "not an OpenCV LBPH model"),
        ("(?s)opencv_lbph.+", "opencv_eigenfaces:\n   num_components: 3\n", "Eigenface"),
        ("radius: 1", "radius: -1", "radius=-1"),
        ("radius: 1", "radius: one", "radius is not a whole number"),
        ("neighbors: 8", "neighbors: 7", "face 1 does not have 8192 bins"),
        (r" 0\.,", " .Nan,", "do not sum to 1"),
        (r" 0\.,", " 0.5,", "do not sum to 1"),
        (r" 0\.,", "", "cannot parse"),
        ("labels:", "other:", "lacks a label"),
    ],
)
def test_foreign_and_damaged_files(tmp_path, pattern, replacement, words):
    path = saved(tmp_path)[1]
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
    with pytest.raises(ModelFileError, match=words):
        read_opencv_model(path)


def test_early_files_have_no_root(tmp_path):
    path = saved(tmp_path)[1]
    body = path.read_text().partition("opencv_lbphfaces:\n")[2]
    path.write_text("%YAML:1.0\n" + re.sub("(?m)^   ", "", body))
    assert read_opencv_model(path)[2] == ["0", "Ada", "2", "3"]
