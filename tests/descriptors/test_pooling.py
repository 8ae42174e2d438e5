import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mottle.descriptors.pooling import count_labels, count_pixels, grid_cells, sliding_cells
from tests.naive import pooling as naive

SHAPE = (37, 45)
sizes = st.tuples(st.integers(1, 30), st.integers(1, 30))
any_cells = st.one_of(
    st.just(grid_cells(SHAPE)),
    st.builds(grid_cells, st.just(SHAPE), sizes, st.integers(0, 3)),
    st.builds(sliding_cells, st.just(SHAPE), sizes, sizes),
)


@given(any_cells, st.sampled_from([3, 59, 2000]), st.sampled_from([0, 1, 5, 20, 50]), st.booleans())
def test_pooling_equals_each_cell_by_itself(cells, bins, margin, masked):
    random = np.random.default_rng(bins)
    labels = random.integers(0, bins, (2, *SHAPE), dtype=np.uint16)
    mask = random.random(SHAPE) < 0.7 if masked else None
    counted = np.zeros(SHAPE, bool)
    counted[margin : -margin or None, margin : -margin or None] = True
    counted &= mask if masked else True
    expected = np.array([naive.counts(picture, bins, cells, counted) for picture in labels])
    pixels = expected.sum(axis=-1, keepdims=True)

    assert np.array_equal(count_labels(labels, bins, cells, mask, margin=margin, normalize=False), expected)
    assert np.allclose(
        count_labels(labels, bins, cells, mask, margin=margin), expected / np.maximum(pixels, 1)
    )
    assert np.array_equal(count_pixels(SHAPE, cells, mask, margin=margin), pixels[0, ..., 0])
