import subprocess
import sys

import numpy as np
import pytest
from skimage import data, feature

from mottle.compat import local_binary_pattern
from mottle.errors import OptionError, PictureError
from tests.naive import lbp as naive

PHOTO = data.camera()[150:170, 240:264]


@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3), (7, 1.5)])
def test_equals_scikit_image_away_from_ties(points, radius):
    exact = naive.differences(np.pad(PHOTO, 3), points, radius)[3:-3, 3:-3]
    # scikit-image rounds its samples' places to five decimals.
    clear = (np.abs(exact) > 0.005).all(axis=-1)
    assert clear.mean() > 0.5
    for method in ("default", "ror", "uniform", "nri_uniform", "var"):
        ours = local_binary_pattern(PHOTO, points, radius, method)
        theirs = feature.local_binary_pattern(PHOTO, points, radius, method)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.allclose(ours[clear], theirs[clear], rtol=1e-3 if method == "var" else 0)


def test_a_flat_patch_ties_and_has_no_variance():
    flat = np.full((16, 16), 23 / 255)
    assert (local_binary_pattern(flat, P=8, R=1)[1:-1, 1:-1] == 255).all()
    assert (local_binary_pattern(flat, 8, 1, "VAR")[1:-1, 1:-1] == 0).all()
    assert local_binary_pattern(flat, 40, 4)[8, 8] == 2**40 - 1


def test_refusals():
    with pytest.raises(OptionError, match="overflows"):
        local_binary_pattern(PHOTO, 54, 4)
    with pytest.raises(OptionError, match="did you mean 'uniform'"):
        local_binary_pattern(PHOTO, 8, 1, "unifrom")
    with pytest.raises(PictureError, match="2-dimensional"):
        local_binary_pattern(np.zeros((4, 4, 4)), 8, 1)


def test_importing_compat_loads_no_kernels():
    subprocess.run(
        [sys.executable, "-c", "import sys, mottle.compat; assert 'numba' not in sys.modules"], check=True
    )
