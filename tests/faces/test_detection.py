import tracemalloc

import cv2
import numpy as np
import pytest
from skimage import data

from mottle.faces.alignment import Frame, Mipmap, Pose
from mottle.faces.detection import find_face_in_crop, find_faces
from mottle.faces.upright_detection import find_upright_faces
from tests.faces.photos import GRAY, PORTRAIT, turned


@pytest.mark.parametrize("scale", [0.5, 1, 5])
def test_the_astronaut_is_found_at_any_size(scale):
    picture = cv2.resize(GRAY, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    (square,), (pose,) = find_upright_faces(picture), find_faces(Mipmap(picture))
    np.testing.assert_allclose(square / scale, [171, 64, 102], atol=8)
    np.testing.assert_allclose(np.divide(pose[:3], scale), [222, 115, 97], atol=8)


@pytest.mark.parametrize("angle", [-35, -26, -13, 7, 18, 31])
def test_the_pose_turns_with_the_picture(angle):
    (upright,), (pose,) = (find_faces(Mipmap(each)) for each in (PORTRAIT, turned(PORTRAIT, angle)))
    np.testing.assert_allclose(pose, upright._replace(angle=upright.angle + angle), atol=4)
    assert find_face_in_crop(Mipmap(turned(PORTRAIT, angle)[50:180, 55:175])).angle == pytest.approx(
        pose.angle, abs=3
    )


def test_each_face_has_its_own_tilt():
    poses = find_faces(Mipmap(np.hstack([turned(PORTRAIT, angle) for angle in (-29, 0, 17)])))
    np.testing.assert_allclose([pose.angle - poses[1].angle for pose in poses], [-29, 0, 17], atol=3)


@pytest.mark.parametrize(
    "picture", [data.brick(), data.grass(), np.zeros((16, 300), np.uint8), np.zeros((9000, 16), np.uint8)]
)
def test_there_is_no_face_in_a_texture(picture):
    assert len(find_upright_faces(picture)) == len(find_faces(Mipmap(picture))) == 0
    assert find_face_in_crop(Mipmap(picture)) is None


@pytest.mark.parametrize("tall", [False, True])
def test_a_long_strip_gives_each_face_once_in_little_memory(tall):
    face = cv2.resize(turned(PORTRAIT, 25), (100, 100), interpolation=cv2.INTER_AREA)
    strip = np.full((5000, 100) if tall else (100, 5000), 128, np.uint8)
    # Parts meet every 992 pixels from -12, so the second face lies on a seam.
    starts = [0, 930, 2500, 4900]
    for start in starts:
        strip[np.s_[start : start + 100, :] if tall else np.s_[:, start : start + 100]] = face
    (alone,) = find_faces(Mipmap(face))
    tracemalloc.start()
    poses = find_faces(Mipmap(strip))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(sorted(pose[tall] for pose in poses), np.add(starts, alone[tall]), atol=2)
    assert peak < 10 * strip.size


@pytest.mark.parametrize("side", [8, 64])
def test_a_cut_is_upright_and_in_place_at_any_level(side):
    ramp = np.tile(np.arange(200, dtype=np.uint8), (200, 1))
    cut = Mipmap(ramp).cut(Pose(100, 90, side, 90), Frame(0.25, 1, 1), (4, 4))
    # Leaning a quarter turn clockwise, a face has its top to the right.
    expected = 99.5 - side * (0.25 + np.array([-3, -1, 1, 3]) / 8)
    np.testing.assert_allclose(cut, np.tile(expected[:, None], 4), atol=2)
