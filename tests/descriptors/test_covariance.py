import numpy as np
import pytest
from scipy.linalg import logm

import mottle
from mottle.errors import PictureError
from tests.pictures import texture


@pytest.mark.parametrize(("cell", "shape"), [(4, (90, 100)), (8, (16, 40))])
def test_it_is_the_mean_and_log_covariance_of_hog_blocks(cell, shape):
    image = texture("stripes", 0, shape)
    blocks = mottle.hog(image, bins=8, cell=cell, signed=True, norm="l1-sqrt").reshape(-1, 32).astype(float)
    logarithm = logm(np.cov(blocks.T, bias=True) + 1e-4 * np.eye(32)).real
    expected = np.concatenate([blocks.mean(axis=0), logarithm[np.triu_indices(32)]])
    np.testing.assert_allclose(mottle.covariance(image, cell), expected, atol=2e-3)


def test_an_added_constant_changes_nothing():
    image = texture("blobs", 0) // 2
    np.testing.assert_array_equal(mottle.covariance(image + 100), mottle.covariance(image))


def test_a_picture_under_two_cells_is_refused():
    with pytest.raises(PictureError, match="too small"):
        mottle.covariance(np.zeros((15, 40), np.uint8))


def test_a_mask_must_hold_a_block():
    with pytest.raises(PictureError, match="inside the mask"):
        mottle.covariance(np.eye(40), mask=np.eye(40))
