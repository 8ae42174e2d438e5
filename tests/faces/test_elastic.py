import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from mottle.faces.channels import edge_votes
from mottle.faces.elastic import Elastic

METHOD = Elastic()


@pytest.fixture(scope="module")
def face():
    return cv2.cvtColor(data.astronaut()[64:176, 168:280], cv2.COLOR_RGB2GRAY)


@pytest.fixture(scope="module")
def small_faces():
    return list(np.rint(data.lfw_subset()[:100] * 255).astype(np.uint8))


def distances(enrolled, queries):
    return METHOD.searcher(METHOD.templates(enrolled))(queries)


def test_a_gradient_is_shared_between_its_two_directions():
    bins, weights = edge_votes(np.add.outer(np.arange(5), np.arange(5)).astype(np.float32), 4)
    assert bins[:, 2, 2].tolist() == [0, 1]
    np.testing.assert_allclose(weights[:, 2, 2], 2**0.5, atol=0.01)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(16, 200), st.integers(16, 200), st.sampled_from([1, 2, 256]))
def test_any_picture_is_exactly_at_zero_from_itself(height, width, levels):
    picture = np.random.default_rng(height).integers(0, levels, (height, width), np.uint8)
    assert distances([picture], [picture]).tolist() == [[0]]


def test_a_distance_depends_on_its_two_faces_alone(small_faces):
    together = distances(small_faces[:20], small_faces[20:23])
    assert together[2, 17] == distances([small_faces[17]], [small_faces[22]])[0, 0]


def test_the_layout_of_an_array_does_not_matter(face):
    view = face[::-1, ::-1][:96, :96]
    view.flags.writeable = False
    assert np.array_equal(METHOD.templates([view]), METHOD.templates([view.copy()]))


def test_size_light_place_and_mirroring_keep_a_face_near_itself(face):
    sizes = [cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA) for side in (56, 224)]
    assert distances([face], sizes).max() < 0.2
    shaded = (face * np.linspace(0.15, 1, face.shape[1])).astype(np.uint8)
    assert distances([face], [shaded, face[6:, 6:], face[:, ::-1]]).max() < 0.5


def test_what_is_no_face_lies_far_beyond_the_threshold(face):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    flat = [np.full((40, 40), level, np.uint8) for level in (0, 128, 255)]
    others = [noise, *flat, data.brick(), data.grass(), data.gravel(), data.text()]
    threshold = METHOD.threshold(METHOD.templates([face]), np.array([0]), 0.05)
    assert distances([face], others).min() > 1.3 * threshold


@pytest.mark.parametrize("people", [1, 2, 10, 50])
def test_few_strangers_are_accepted(small_faces, people):
    templates = METHOD.templates(small_faces[:people])
    nearest = METHOD.searcher(templates)(small_faces[50:]).min(axis=1)
    assert np.mean(nearest < METHOD.threshold(templates, np.arange(people), 0.02)) <= 0.06


def test_the_threshold_rises_with_the_rate_and_falls_with_the_faces(small_faces):
    templates, one = METHOD.templates(small_faces[:8]), np.zeros(8, int)
    by_rate = [METHOD.threshold(templates, np.arange(8), rate) for rate in (1e-30, 0.001, 0.02, 0.5, 0.999)]
    assert by_rate[0] > 0
    assert np.all(np.diff(by_rate) > 0)
    assert METHOD.threshold(templates, one, 0.02) < METHOD.threshold(templates[:1], one[:1], 0.02)


def test_one_face_under_two_names_leaves_a_usable_threshold(face):
    assert 0.6 < METHOD.threshold(METHOD.templates([face, face]), np.arange(2), 0.02) < 0.7


def test_check_takes_no_rows_and_refuses_wrong_ones(face):
    METHOD.check(METHOD.templates([]))
    templates = METHOD.templates([face])
    for wrong in (templates[:, 1:], templates[0], templates.astype(np.uint16)):
        with pytest.raises(ValueError, match="rows of 4608 bytes"):
            METHOD.check(wrong)


def test_members_are_named_and_strangers_are_not_on_orl(shared):
    def read(people, numbers):
        files = [
            next((shared / "orl" / f"s{each}").glob(f"{number}.*")) for each in people for number in numbers
        ]
        return [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]

    templates, person = METHOD.templates(read(range(1, 31), range(1, 6))), np.arange(150) // 5
    search, threshold = METHOD.searcher(templates), METHOD.threshold(templates, person, 0.02)
    members = search(read(range(1, 31), range(6, 11)))
    assert np.mean((person[members.argmin(axis=1)] == person) & (members.min(axis=1) < threshold)) > 0.9
    assert np.mean(search(read(range(31, 41), range(1, 11))).min(axis=1) < threshold) <= 0.05
