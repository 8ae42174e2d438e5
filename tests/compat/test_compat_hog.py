import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage import data, feature

from mottle import compat
from mottle.errors import MottleError

COLOR = data.astronaut()[60:157, 160:283]
GRAY = COLOR[..., 1]
IMAGES = {
    "uint8": COLOR,
    "float64": COLOR / 255,
    "float32": COLOR / np.float32(255),
    "int32": COLOR * np.int32(70_000),
    "bool": COLOR > 128,
    "faint": COLOR * 1e-7,
    "huge": COLOR * 1e20,
}


def assert_same(image, **options):
    ours, peer = compat.hog(image, **options), feature.hog(image, **options)
    assert (ours.shape, ours.dtype) == (peer.shape, peer.dtype)
    assert_allclose(ours, peer, atol=1e-4)


@pytest.mark.parametrize("kind", IMAGES)
@pytest.mark.parametrize("root", [False, True])
def test_any_type_and_range(kind, root):
    assert_same(IMAGES[kind], orientations=8, transform_sqrt=root, channel_axis=-1)
    assert_same(IMAGES[kind][..., 0], transform_sqrt=root)


@pytest.mark.parametrize("norm", ["L1", "L1-sqrt", "L2", "L2-Hys"])
def test_norms_and_oblong_cells(norm):
    assert_same(GRAY, block_norm=norm, pixels_per_cell=(5, 7), cells_per_block=(1, 3), feature_vector=False)


def test_angles_on_an_edge_fall_in_the_same_bin():
    for orientations in range(1, 60):
        assert_same(GRAY[:40, :40], orientations=orientations)


def test_any_number_of_channels_on_any_axis():
    assert_same(np.stack([GRAY, GRAY[::-1], 255 - GRAY, GRAY[:, ::-1], GRAY // 2]), channel_axis=0)


@pytest.mark.parametrize("cell", [(8, 8), (9, 14), (3, 3), (2, 2)])
def test_the_drawing(cell):
    ours, peer = (module.hog(GRAY, pixels_per_cell=cell, visualize=True)[1] for module in (compat, feature))
    assert ours.dtype == peer.dtype
    assert_allclose(ours, peer, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (COLOR, {}),
        (GRAY[:20], {}),
        (GRAY, {"block_norm": "L3"}),
        (GRAY, {"pixels_per_cell": 8}),
        (GRAY - 300.0, {"transform_sqrt": True}),
        (GRAY * np.nan, {}),
    ],
)
def test_bad_calls_raise_value_errors(image, options):
    with pytest.raises(ValueError, match=r": |Choose") as caught:
        compat.hog(image, **options)
    assert isinstance(caught.value, MottleError)
