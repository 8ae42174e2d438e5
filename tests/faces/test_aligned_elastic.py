import cv2
import numpy as np
import pytest
from skimage import data

from benchmarks.face_whitening import dead_leaves
from mottle.faces.aligned_elastic import PHOTO_THRESHOLD, AlignedElastic
from mottle.faces.channels import light_normalized
from mottle.faces.phase_channel import LENGTH, PHASE, WHITENING_FILE, joined_histograms
from mottle.faces.threshold import Evidence
from mottle.faces.views import Framing
from tests.faces.photos import GRAY, PORTRAIT, turned

METHOD = AlignedElastic()
HEAD = PORTRAIT[50:170, 65:165]


def faces(*pictures, cropped=True):
    return [METHOD.crops(np.ascontiguousarray(each), cropped=cropped)[0].pixels for each in pictures]


def distances(enrolled, queries):
    return METHOD.searcher(METHOD.templates(enrolled))(queries)


@pytest.fixture(scope="module")
def small_faces():
    return faces(*np.rint(data.lfw_subset()[:70] * 255).astype(np.uint8))


def test_phase_cells_are_the_joined_histograms_times_the_matrix():
    picture, matrix = light_normalized(GRAY[64:160, 170:266]), np.load(WHITENING_FILE).astype(float)
    cells = joined_histograms(PHASE.lattices(picture)) @ matrix[:-1] + matrix[-1]
    expected = 128 + 127 * cells / np.sqrt((cells**2).sum(axis=1, keepdims=True) + 0.5)
    np.testing.assert_allclose(PHASE.query(picture), expected, atol=0.51)


def test_permuted_bins_are_those_of_the_mirror_image():
    noise = np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8)
    mirrored, flipped = PHASE.lattices(noise)[1], PHASE.lattices(noise[:, ::-1].copy())[0]
    # Within half a window of the border, reflection makes coefficients tie.
    np.testing.assert_allclose(mirrored[4:-4, :, 4:-4] ** 2, flipped[4:-4, :, 4:-4] ** 2, atol=0.03)


def test_the_matrix_whitens_new_generated_pictures():
    random, matrix = np.random.RandomState(1), np.load(WHITENING_FILE).astype(float)
    cells = [joined_histograms(PHASE.lattices(light_normalized(dead_leaves(random)))) for _ in range(20)]
    white = np.concatenate(cells) @ matrix[:-1] + matrix[-1]
    assert (white**2).sum(axis=1).mean() == pytest.approx(1, abs=0.05)
    assert np.abs(np.corrcoef(white.T) - np.eye(LENGTH)).max() < 0.2


def test_every_framing_is_exactly_at_zero_from_itself():
    each = faces(data.brick()[:16, :200], GRAY[75:155, 187:257], HEAD, PORTRAIT)
    assert [face["framing"] for face in each] == list(Framing)
    assert distances(each, each).diagonal().tolist() == [0] * 4


def test_a_distance_depends_on_its_two_faces_alone(small_faces):
    enrolled = [*small_faces[:40], *faces(HEAD)]
    together = distances(enrolled, faces(PORTRAIT))[0]
    assert together[[17, 40]].tolist() == [distances([enrolled[n]], faces(PORTRAIT))[0, 0] for n in (17, 40)]


def test_tilt_size_light_and_framing_keep_a_face_near_itself():
    shaded = (PORTRAIT * np.linspace(0.3, 1, 230)).astype(np.uint8)
    photos = turned(PORTRAIT, 27), cv2.resize(PORTRAIT, (500, 500)), shaded, PORTRAIT[:, ::-1]
    queries = faces(*photos, cropped=False) + faces(HEAD, turned(HEAD, -17))
    assert distances(faces(PORTRAIT, cropped=False), queries).max() < 0.55


def test_what_is_no_face_lies_beyond_the_threshold():
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    others = faces(noise, np.zeros((40, 40), np.uint8), data.brick(), data.gravel(), data.text())
    threshold = METHOD.threshold(METHOD.templates(faces(HEAD)), np.array([0]), 0.05)
    assert distances(faces(HEAD), others).min() > 1.2 * threshold


@pytest.mark.parametrize("people", [1, 2, 10, 35])
def test_few_strangers_are_accepted(small_faces, people):
    templates = METHOD.templates(small_faces[:people])
    nearest = METHOD.searcher(templates)(small_faces[35:]).min(axis=1)
    assert np.mean(nearest < METHOD.threshold(templates, np.arange(people), 0.02)) <= 0.06


def test_the_threshold_follows_the_rate_the_faces_and_the_gallerys_own_gap():
    def threshold(faces_each=(5,) * 10, gap=1.0, candid=0, rate=0.02):
        return PHOTO_THRESHOLD.threshold(np.array(faces_each), Evidence(gap, candid), rate)

    assert 0 < threshold(rate=1e-6) < threshold() < threshold(rate=0.99)
    assert threshold() < threshold((1,) * 10)
    assert threshold(gap=0) == threshold(gap=0.5) < threshold(gap=0.9) < threshold() < threshold(candid=1)
    assert threshold((5,) * 1000, candid=1) == threshold((5,) * 1000)
    assert threshold(gap=0.9, candid=1) == threshold(gap=0.9)
    assert threshold((5,), gap=2, candid=1) == threshold((5,))


def test_evidence_by_hand():
    apart = np.array([[0, 0.95, 1.1], [0.95, 0, 1.1], [1.1, 1.1, 0]])
    assert Evidence.of(np.arange(3), np.array([0, 0, 1]), lambda at: apart[np.ix_(at, at)]) == (1.1, 1)
    assert Evidence.of(np.arange(3), np.arange(3), lambda at: apart[np.ix_(at, at)]) == (0.95, 0)


def test_check_takes_no_rows_and_refuses_wrong_ones():
    METHOD.check(METHOD.templates([]))
    with pytest.raises(ValueError, match="rows of 8707 bytes"):
        METHOD.check(np.zeros((1, 4608), np.uint8))
