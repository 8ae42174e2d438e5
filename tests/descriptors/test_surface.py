import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mottle.descriptors.surface import describe_surface
from mottle.imageops.octaves import halved
from tests.naive import surface as naive


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(60, 200, shape, np.uint8)


def log_of(picture):
    return np.log((picture + 16.0) / 255)


def test_a_dark_row_is_a_dark_line_across_and_nothing_else():
    picture = np.full((40, 40), 240, np.uint8)
    picture[20] = 16
    lines = describe_surface(picture, 2).lines[0]
    depth = lines * np.sqrt(lines.mean() ** 2 + 0.002)  # Close to undoing the scaling.
    assert np.unravel_index(lines.argmax(), lines.shape)[:2] == (0, 2)
    assert depth[0, 2, 2] == pytest.approx(np.log(256 / 32), rel=0.1)
    assert not lines[0, [0, 1, 3, 4]].any()
    assert not lines[[1, 8, 9]].any()


@given(st.integers(17, 70), st.integers(17, 70))
def test_lines_are_those_of_a_naive_version(height, width):
    picture = noise((height, width), height)
    expected = naive.lines(log_of(picture))
    expected /= np.sqrt(expected.mean() + 0.002)
    np.testing.assert_allclose(describe_surface(picture, 2).lines[0], expected, atol=2e-3)


def test_energies_are_those_of_a_naive_version():
    picture = noise((32, 48))
    fine = naive.mean_squares(log_of(picture))
    coarse = naive.mean_squares(halved(np.float32(log_of(picture))[None])[0])
    pooled = halved(np.float32(fine)), coarse
    expected = [
        np.sqrt(each) / (np.sqrt(own).mean() + 0.002)
        for each, own in zip(pooled, (fine, coarse), strict=True)
    ]
    found = describe_surface(picture, 2).patches[0]
    np.testing.assert_allclose(found[:-1], np.log(np.concatenate(expected) + 0.3), atol=1e-4)


def test_a_brighter_lamp_changes_only_the_frames_lightness():
    dim = (noise((40, 56, 3)) // 2).astype(np.float32)
    first, second = (describe_surface(each / 255, 2) for each in (dim, 2 * dim + 16))
    for own, other in zip(first.patches + first.lines, second.patches + second.lines, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-3)
    np.testing.assert_allclose(second.frame - first.frame, [np.log(2), 0, 0, 0, 0, 0], atol=1e-4)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([(), (2,), (3,), (11,)]))
def test_any_picture_has_finite_features_for_every_cell(height, width, channels):
    surface = describe_surface(noise((height, width, *channels)), 3)
    for level, planes in (*enumerate(surface.patches), *enumerate(surface.lines)):
        assert planes.shape[1:] == (-(-height // (8 << level)), -(-width // (8 << level)))
        assert np.isfinite(planes).all()
