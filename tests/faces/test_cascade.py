from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from mottle.faces.cascade import WINDOWS, face_cascade
from mottle.io.skimage_data import skimage_file
from tests.faces.photos import GRAY

XML = skimage_file("lbpcascade_frontalface_opencv.xml").read_text()
ROOT = ElementTree.fromstring(XML)


def numbers(tag, dtype):
    return np.array([each.text.split() for each in ROOT.iter(tag)], np.float64).astype(dtype)


NODES, LEAVES = numbers("internalNodes", np.int64), numbers("leafValues", np.float32)
THRESHOLDS = (numbers("stageThreshold", np.float64).ravel() - 1e-5).astype(np.float32)
STAGES = np.split(np.arange(len(NODES)), np.cumsum([len(each) for each in ROOT.iter("weakClassifiers")])[:-1])


def naive_passes(gray, stages):
    windows, rectangles = np.lib.stride_tricks.sliding_window_view(gray, (24, 24)), numbers("rect", int)
    passed = np.ones(windows.shape[:2], bool)
    for stage, threshold in zip(STAGES[:stages], THRESHOLDS, strict=False):
        total = np.float32(0)
        for test in stage:
            left, top, width, height = rectangles[NODES[test, 2]]
            region = windows[..., top : top + 3 * height, left : left + 3 * width]
            sums = (
                region.reshape(*passed.shape, 3, height, 3, width).sum(axis=(3, 5)).reshape(*passed.shape, 9)
            )
            code = (sums[..., [0, 1, 2, 5, 8, 7, 6, 3]] >= sums[..., 4:5]) @ 2 ** np.arange(8)[::-1]
            total = total + np.where(NODES[test, 3 + code // 32] >> code % 32 & 1, *LEAVES[test])
        passed &= total >= threshold
    return np.argwhere(passed)


@pytest.mark.parametrize("width", [24, 63, 64, 87, 88, 129])
def test_agrees_with_the_naive_version_at_both_steps(width):
    gray = cv2.resize(GRAY, (129, 129), interpolation=cv2.INTER_AREA)[:90, :width]
    expected = naive_passes(gray, 2)
    assert len(expected)
    assert face_cascade().passes(gray, 1, 2).tolist() == expected.tolist()
    assert face_cascade().passes(gray, 2, 2).tolist() == expected[(expected % 2 == 0).all(axis=1)].tolist()


def test_rounded_votes_pass_the_very_sums_that_floats_do():
    cascade = face_cascade()
    for stage, least, whole in zip(STAGES, THRESHOLDS, cascade.thresholds, strict=True):
        high = np.arange(1 << len(stage))[:, None] >> np.arange(len(stage)) & 1
        floats = np.where(high, LEAVES[stage].max(axis=1), LEAVES[stage].min(axis=1)).cumsum(axis=1)[:, -1]
        sums = high @ (cascade.tests[stage, -1] & 0xFFFF)
        assert sums.max() < 2**16
        assert np.array_equal(sums >= whole, floats >= least)


def test_a_stack_passes_what_its_pictures_do():
    small = cv2.resize(GRAY, (120, 120), interpolation=cv2.INTER_AREA)
    patches = [small[10 + n % 8 : 38 + n % 8, 34 + n // 8 : 64 + n // 8] for n in range(2 * WINDOWS)]
    expected = [
        (*place, n) for n, each in enumerate(patches) for place in face_cascade().passes(each.copy(), 1)
    ]
    found = np.unravel_index(face_cascade().passes_in_stack(np.dstack(patches)), (5, 7, len(patches)))
    assert expected
    assert list(zip(*found, strict=True)) == sorted(expected)


def test_the_cascade_passes_the_windows_that_opencvs_does(tmp_path, opencv_contrib):
    (tmp_path / "c.xml").write_text(XML.replace("featuhre", "feature"))  # A slip that OpenCV refuses.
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
