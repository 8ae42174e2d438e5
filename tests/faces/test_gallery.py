import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import mottle
from mottle.compat import LBPHFaceRecognizer_create
from mottle.errors import DataError, OptionError, OutputError
from tests.faces.photos import PORTRAIT, turned
from tests.pictures import save
from tests.samples import STORED

PHOTO = data.astronaut()
FACES = [cv2.resize(face, (75, 75)) for face in (255 * data.lfw_subset()[:12]).astype(np.uint8)]
BLACK = np.zeros((112, 92), np.uint8)


def orl(shared, people, numbers):
    return {f"s{person}": [shared / f"orl/s{person}/{n}.pgm" for n in numbers] for person in people}


@pytest.fixture(params=["auto", "lbph"])
def features(request):
    return request.param


def test_a_whole_photo_gets_a_row_for_each_face_and_an_empty_one_says_so():
    faces = mottle.Faces()
    faces.enroll(PHOTO, "Eileen")
    left, right, none = faces.identify([np.hstack([PHOTO // 2, PHOTO]), data.brick()])
    assert (left.name, right.name, right.x - left.x) == ("Eileen", "Eileen", pytest.approx(512, abs=8))
    assert (none.name, none.known, none.x, none.note) == (None, False, None, "no face found")


def test_enrolling_does_not_guess_among_faces():
    enrollment = mottle.Faces().enroll([PHOTO, np.hstack([PHOTO, PHOTO]), data.brick()], "Eileen")
    assert enrollment.people == {"Eileen": 1}
    assert [each.reason[:16] for each in enrollment.intake.skipped] == [
        "it shows 2 faces",
        "no face was foun",
    ]


def test_black_is_unknown_twice_the_size_is_not_and_a_tiny_crop_is_refused(features):
    faces = mottle.Faces(features=features)
    faces.enroll(FACES[:2], ["a", "b"], cropped=True)
    found = faces.identify([BLACK, cv2.resize(FACES[1], None, fx=2, fy=2), FACES[0][:9, :9]], cropped=True)
    assert [(row.name, row.known) for row in found] == [(None, False), ("b", True)]
    assert found[0].nearest in "ab"
    assert "too small" in found.intake.skipped[0].reason


def test_a_distance_depends_on_the_two_faces_alone(features):
    few, many = mottle.Faces(features=features), mottle.Faces(features=features)
    few.enroll(FACES[:1], "a", cropped=True)
    many.enroll(FACES[:9], "abcdefghi".replace("", " ").split(), cropped=True)
    one, other = (faces.evaluate(FACES[10:11], ["a"], cropped=True).distances[0, 0] for faces in (few, many))
    assert one == pytest.approx(other, rel=1e-4)


def test_removing_leaves_nothing_and_a_running_program_notices(tmp_path):
    path = tmp_path / "club.mottle"
    running = mottle.Faces(path)
    running.enroll(FACES[:3], ["Ann", "Zoë Secret", "Cy"], cropped=True)
    mottle.Faces(tmp_path / "never.mottle").enroll([FACES[0], FACES[2]], ["Ann", "Cy"], cropped=True)
    mottle.Faces(path).remove("Zoe\u0308 Secret")
    assert path.read_bytes() == (tmp_path / "never.mottle").read_bytes()
    assert running.identify(FACES[1], cropped=True)[0].nearest != "Zoë Secret"
    running.remove("Ann", "Cy")
    assert len(mottle.Faces(path).list()) == 0
    assert zipfile.is_zipfile(path)


def test_renaming_merges_only_when_asked_and_a_picture_is_enrolled_once():
    faces = mottle.Faces()
    faces.enroll([*FACES[:2], FACES[0]], ["a", "b", "a"], cropped=True)
    with pytest.raises(DataError, match="merge"):
        faces.rename("a", "b")
    faces.rename("a", "unknown")
    assert faces.identify(FACES[0], cropped=True)[0][1:3] == ("unknown", True)
    faces.rename("unknown", "b", merge=True)
    assert faces.list().people == {"b": 2}


def test_another_recipe_and_another_file_are_refused(tmp_path):
    mottle.Faces(tmp_path / "g", "lbph:radius=2").enroll(FACES[0], "a", cropped=True)
    with pytest.raises(OptionError, match="lbph:radius=2"):
        mottle.Faces(tmp_path / "g", "lbph")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(mottle.MottleError):
        mottle.Faces(tmp_path / "notes").enroll(FACES[0], "a", cropped=True)
    assert (tmp_path / "notes").read_text() == "mine"


def test_simultaneous_enrolments_lose_nobody(tmp_path):
    def enroll(number):
        if number < 2:
            picture = save(tmp_path / f"{number}.png", FACES[number])
            command = ["faces", "enroll", tmp_path / "g", picture, "--cropped"]
            subprocess.run([sys.executable, "-m", "mottle", *command], check=True, capture_output=True)
        else:
            mottle.Faces(tmp_path / "g").enroll(FACES[number], str(number), cropped=True)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(enroll, range(12)))
    assert sorted(map(int, mottle.Faces(tmp_path / "g").list().people)) == list(range(12))


def test_a_failed_write_keeps_the_gallery_and_its_permissions(tmp_path, monkeypatch):
    faces = mottle.Faces(tmp_path / "g")
    faces.enroll(FACES[0], "a", cropped=True)
    (tmp_path / "g").chmod(0o600)
    faces.enroll(FACES[1], "b", cropped=True)
    assert (tmp_path / "g").stat().st_mode & 0o777 == 0o600

    def full_disk(stream, **arrays):
        stream.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OutputError, match="No space"):
        faces.enroll(FACES[2], "c", cropped=True)
    assert list(faces.list().people) == list(mottle.load(tmp_path / "g").people) == ["a", "b"]


def test_strangers_are_unknown_at_the_default_threshold(shared):
    faces = mottle.Faces()
    faces.enroll(orl(shared, range(1, 11), range(1, 6)), cropped=True)
    evaluation = faces.evaluate(orl(shared, range(1, 16), range(4, 11)), cropped=True)
    assert (evaluation.seen, len(evaluation)) == (20, 85)
    assert evaluation.named_right >= 0.92
    assert evaluation.strangers_named <= 0.03


@pytest.mark.parametrize("enrolled_cropped", [False, True])
def test_faces_in_photos_match_those_enrolled_either_way(shared, enrolled_cropped):
    def photo(path):
        canvas = data.gravel()[:300, :400] // 2
        canvas[40:208, 100:238] = cv2.resize(cv2.imread(str(path), 0), (138, 168))
        return canvas

    faces = mottle.Faces()
    faces.enroll(orl(shared, range(1, 7), range(1, 6)), cropped=enrolled_cropped)
    photos = {
        name: [photo(path) for path in paths]
        for name, paths in orl(shared, range(1, 7), range(6, 10)).items()
    }
    evaluation = faces.evaluate(photos)
    assert evaluation.accuracy >= 0.9
    assert evaluation.named_right >= 0.85


@pytest.mark.parametrize("file", [None, "g.mottle"])
def test_a_used_gallery_pickles_and_serves_threads(tmp_path, file, features):
    faces = mottle.Faces(file and tmp_path / file, features)

    def enroll_and_find(number):
        faces.enroll(FACES[number], number, cropped=True)
        return faces.identify(FACES[number], cropped=True).found[0].name

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(enroll_and_find, range(8))) == list("01234567")
    assert pickle.loads(pickle.dumps(faces)).identify(FACES[5], cropped=True).found[0].name == "5"


def test_importing_again_adds_only_new_faces_and_people_may_be_numbers(tmp_path):
    recognizer, faces = LBPHFaceRecognizer_create(), mottle.Faces()
    recognizer.train(FACES[:2], [1, 2])
    recognizer.write(tmp_path / "t.yml")
    assert faces.import_opencv(tmp_path / "t.yml").added == 2
    assert recognizer.predict(FACES[1]) == pickle.loads(pickle.dumps(recognizer)).predict(FACES[1])
    recognizer.update(FACES[2:3], [2])
    recognizer.write(tmp_path / "t.yml")
    assert faces.import_opencv(tmp_path / "t.yml").people == {"1": 1, "2": 2}
    faces.rename(2, "Bo")
    faces.remove(1)
    assert faces.import_opencv(tmp_path / "t.yml").people == {"Bo": 2, "1": 1}
    recognizer.train(FACES[:2] + FACES[4:6], [3, 2, 3, 1])
    recognizer.write(tmp_path / "t.yml")
    assert faces.import_opencv(tmp_path / "t.yml").people == {"Bo": 2, "1": 2, "3": 2}


def test_two_blank_pictures_are_not_one_person():
    with pytest.raises(DataError, match="blank"):
        mottle.Faces().verify(BLACK, BLACK + 200, cropped=True)


def test_a_turned_photo_is_boxed_as_a_viewer_shows_it(tmp_path):
    faces, exif = mottle.Faces(), Image.Exif()
    faces.enroll(PHOTO, "Zoë\n李")
    exif[274] = 6
    Image.fromarray(np.rot90(cv2.resize(PHOTO[:, :384], None, fx=6, fy=6))).save(
        tmp_path / "a.jpg", exif=exif
    )
    result = faces.identify(tmp_path / "a.jpg")
    box = result.found[0].box
    assert box == pytest.approx(6 * np.array(faces.identify(PHOTO).found[0].box), abs=30)
    copy = np.asarray(Image.open(result.annotate(tmp_path / "seen")[0]))
    assert copy.shape == (3072, 2304, 3)
    assert copy[box.top + box.height // 2, box.left].tolist() == pytest.approx((13, 143, 132), abs=10)


def test_a_loaded_gallery_predicts_and_faces_says_what_it_holds(tmp_path):
    faces = mottle.Faces(path := tmp_path / "g", "lbph:radius=2")
    faces.enroll(FACES[:3], ["a", "b", "a"], cropped=True)
    faces.rename("b", "c")
    assert repr(faces) == f"<mottle.Faces: 3 faces of 2 people, lbph:radius=2, in {path}>"
    for gallery in (faces.gallery, mottle.load(path), pickle.loads(pickle.dumps(faces.gallery))):
        assert gallery.predict(FACES[:2], cropped=True)["name"].tolist() == ["a", "c"]


def test_skipped_pictures_shift_no_names_within_a_chunk():
    pictures = [FACES[n // 3] if n % 3 == 1 else (BLACK, FACES[0][:9, :9])[n % 3 // 2] for n in range(36)]
    faces = mottle.Faces()
    enrollment = faces.enroll(pictures, range(36), cropped=True, workers=1)
    assert [each.reason[:9] for each in enrollment.intake.skipped] == ["it is bla", "too small"] * 12
    assert faces.identify(FACES, cropped=True)["name"].tolist() == [str(n) for n in range(1, 36, 3)]


def test_tilted_faces_are_named_and_drawn_tilted(tmp_path, features):
    faces = mottle.Faces(features=features)
    faces.enroll(PORTRAIT, "Eileen")
    result = faces.identify(np.hstack([turned(PORTRAIT, -23), turned(PORTRAIT, 28)]))
    left, right = result.found
    assert (left.name, right.name, right.angle - left.angle) == ("Eileen", "Eileen", pytest.approx(51, abs=3))
    copy = np.asarray(Image.open(result.annotate(tmp_path)[0])).astype(int)
    x, y = np.rint(np.mean(right.corners[2:], axis=0)).astype(int)
    assert x < right.box.left + 0.35 * right.box.width
    assert copy[y, x, 1] - copy[y, x, 0] > 60


@pytest.mark.parametrize(
    ("name", "distance", "threshold"), [("elastic", 0.17252, 0.73227), ("lbph", 35.420, 72.684)]
)
def test_a_gallery_of_version_1_enrols_and_answers_as_it_did(tmp_path, name, distance, threshold):
    """The figures are those of mottle 0.1.0."""
    mottle.load(STORED / f"faces-{name}.mottle").save(path := tmp_path / "old")
    faces = mottle.Faces(path, name)
    earlier = [*faces.list().people]
    faces.enroll(PHOTO, "Eileen")
    faces.remove(*earlier)
    result = mottle.Faces(path).identify(PHOTO[40:, 60:])
    (face,) = result.found
    assert (face.name, face.box) == ("Eileen", (113, 26, 99, 99))
    assert (face.distance, result.threshold) == pytest.approx((distance, threshold), rel=0.01)
    with pytest.raises(OptionError, match=f"version 1 of {name}, not version 2"):
        mottle.Faces(path, f"{name}:version=2")


@pytest.mark.parametrize("version", [1, 2])
def test_lbph_is_stricter_with_faces_that_it_aligned(version):
    faces = mottle.Faces(features=f"lbph:version={version}")
    faces.enroll(PORTRAIT, "Eileen")
    as_cropped = replace(faces.gallery, cropped=np.array([True]))
    assert (faces.gallery.threshold(0.02) < as_cropped.threshold(0.02)) == (version == 2)


def test_a_far_smaller_face_is_not_the_subject():
    photo = cv2.resize(PORTRAIT, (600, 600))
    photo[:130, :130] = cv2.resize(PORTRAIT[:, ::-1], (130, 130), interpolation=cv2.INTER_AREA)
    faces = mottle.Faces()
    assert faces.enroll(photo, "Eileen").added == 1
    small, large = faces.identify(photo).found
    assert (large.distance, small.box.width < large.box.width / 3) == (0, True)
