import cv2
import numpy as np
import pytest
from skimage import data

from mottle.faces.detection import face_cascade, find_faces
from mottle.io.skimage_data import skimage_file

GRAY = cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2GRAY)


def test_the_cascade_passes_the_windows_that_opencvs_does(tmp_path, opencv_contrib):
    file = skimage_file("lbpcascade_frontalface_opencv.xml")
    (tmp_path / "c.xml").write_text(
        file.read_text().replace("featuhre", "feature")
    )  # A slip that OpenCV refuses.
    peer = cv2.CascadeClassifier(str(tmp_path / "c.xml"))
    small = cv2.resize(GRAY, (120, 120), interpolation=cv2.INTER_AREA)
    expected = [
        [top, left]
        for top in range(8, 24)
        for left in range(32, 48)
        if len(peer.detectMultiScale(small[top : top + 24, left : left + 24].copy(), minNeighbors=0))
    ]
    assert expected
    assert (face_cascade().passes(small[8:47, 32:71].copy(), 1) + np.array([8, 32])).tolist() == expected


@pytest.mark.parametrize("scale", [0.5, 1, 5])
def test_the_astronaut_is_found_at_any_size(scale):
    (square,) = find_faces(cv2.resize(GRAY, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    np.testing.assert_allclose(square / scale, [171, 64, 102], atol=8)


@pytest.mark.parametrize("picture", [data.brick(), data.grass(), np.zeros((16, 300), np.uint8)])
def test_there_is_no_face_in_a_texture(picture):
    assert len(find_faces(picture)) == 0
