from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.pictures import save

FACES = [cv2.resize(face, (75, 75)) for face in (255 * data.lfw_subset()[:4]).astype(np.uint8)]


def another_shot(face):
    """Bent as by a change of expression, so that it is no copy."""
    y, x = np.indices(face.shape, np.float32)
    return cv2.remap(
        face, x + 2 * np.sin(y / 6), y + 2 * np.sin(x / 6), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )


def test_the_life_of_a_gallery(mottle):
    photo = save(Path("people/Eileen/1.png"), data.astronaut())
    save(Path("new/a.png"), data.astronaut()[20:, 30:])
    save(Path("new/b.png"), data.brick())
    assert mottle("faces enroll g.mottle people").status == 0
    assert mottle("faces rename g.mottle Eileen", "<b>E</b>, C.").status == 0
    assert mottle("faces list g.mottle").rows == [{"name": "<b>E</b>, C.", "faces": "1"}]

    face, none = mottle("faces identify g.mottle new --annotate seen --report r.html").rows
    assert list(face)[:9] == ["path", "name", "known", "nearest", "distance", "x", "y", "width", "height"]
    assert (face["name"], face["known"]) == ("<b>E</b>, C.", "true")
    assert (none["name"], none["known"], none["note"]) == ("unknown", "false", "no face found")
    assert Image.open("seen/a.faces.jpg").size == (482, 492)
    assert "<b>E</b>" not in Path("r.html").read_text()
    assert mottle("predict g.mottle new").rows == [face, none]
    assert mottle(f"faces verify {photo} new/a.png").rows[0]["same"] == "true"

    assert mottle("faces remove g.mottle Nobody").status == 1
    assert mottle("faces remove g.mottle", "<b>E</b>, C.").status == 0
    assert mottle("faces identify g.mottle new").status == 1


def test_evaluate_reports_rank_1_the_roc_curve_and_the_mistakes(mottle):
    for number, face in enumerate(FACES):
        save(Path(f"enrolled/p{number}.png"), face)
        save(Path(f"later/p{min(number, 2)}/{number}.png"), another_shot(face))
    mottle("faces enroll g.mottle enrolled --cropped")
    summary = mottle("faces evaluate g.mottle later --cropped --json --report r.html").json
    assert summary["accuracy"] == 0.75
    assert [(each["label"], each["nearest"]) for each in summary["mistakes"]] == [("p2", "p3")]
    assert summary["roc"]
    assert "ROC curve" in Path("r.html").read_text()


def test_an_opencv_model_becomes_a_gallery(mottle, opencv_contrib):
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train(FACES, np.array([7, 8, 9, 9]))
    recogniser.setLabelInfo(7, "Ann")
    recogniser.write("trainer.yml")
    assert mottle("faces import trainer.yml").status == 0
    assert mottle("faces list trainer.mottle --json").json["people"] == {"Ann": 1, "8": 1, "9": 2}
    query = cv2.GaussianBlur(FACES[0], (3, 3), 0.6)
    (row,) = mottle("faces identify trainer.mottle --cropped", save(Path("q.png"), query)).rows
    assert row["nearest"] == "Ann"
    np.testing.assert_allclose(float(row["distance"]), recogniser.predict(query)[1], rtol=1e-4)


def test_counted_file_names_need_a_pattern(mottle):
    for person, face in enumerate(FACES[:2], 1):
        for number in (1, 2):
            save(Path(f"dataset/User.{person}.{number}.jpg"), np.roll(face, 2 * number, axis=1))
        save(Path(f"later/User.{person}.3.jpg"), another_shot(face))
    refused = mottle("faces enroll g.mottle dataset --cropped")
    assert refused.status == 1 and "--labels" in refused.err and not Path("g.mottle").exists()
    options = ("--labels", r"User\.(\d+)")
    assert mottle("faces enroll g.mottle dataset --cropped --json", *options).json["people"] == {
        "1": 2,
        "2": 2,
    }
    assert mottle("faces evaluate g.mottle later --cropped --json", *options).json["accuracy"] == 1


def test_a_face_under_a_second_name_is_noticed(mottle):
    for number in range(5):
        save(Path(f"photos/IMG_{number}.png"), np.roll(FACES[0], number, axis=1))
    refused = mottle("faces enroll g.mottle photos --cropped")
    assert refused.status == 1 and "--name" in refused.err and not Path("g.mottle").exists()
    assert "the face of" not in mottle("faces enroll g.mottle photos/IMG_0.png --cropped --name Ann").err
    assert (
        "has the face"
        not in mottle("faces enroll g.mottle --cropped --name Bob", save(Path("b.png"), FACES[1])).err
    )
    assert (
        "'Anne' seems to have the face of 'Ann'"
        in mottle("faces enroll g.mottle photos/IMG_1.png --cropped --name Anne").err
    )


def test_twelve_bits_in_sixteen_keep_their_levels(mottle):
    mottle("faces enroll g.mottle --cropped --name Ann", save(Path("a.png"), FACES[0]))
    (row,) = mottle(
        "faces identify g.mottle --cropped", save(Path("b.png"), FACES[0].astype(np.uint16) * 4)
    ).rows
    assert row["name"] == "Ann" and float(row["distance"]) < 0.05


@pytest.mark.parametrize("features", ["auto", "lbph"])
def test_copies_of_enrolled_pictures_are_not_scored(mottle, features):
    photos = {"Ann": data.astronaut()[:220, 130:330], "Bob": data.camera()[60:220, 170:330]}
    for name, photo in photos.items():
        save(Path(f"people/{name}/1.png"), photo)
        save(Path(f"later/{name}/1.jpg"), photo[:, ::-1], quality=70)
    mottle(f"faces enroll g.mottle people --cropped --features {features}")
    assert "or copies of" in mottle("faces evaluate g.mottle later --cropped").err
    save(Path("later/Ann/2.png"), FACES[0])
    assert mottle("faces evaluate g.mottle later --cropped --json").json["seen_in_gallery"] == 2
