import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mottle.faces.elastic_search import CELLS, GRID, REGIONS, Grids, Views


def naive(grids, query, places, costs, regions):
    gaps = ((grids[:, None].astype(float) - query[places]) ** 2).sum(axis=3)
    return (gaps @ np.kron(regions, regions).T + costs[:, None]).min(axis=1).mean(axis=1)


def problem(seed, count=20, values=5, views=11):
    random = np.random.default_rng(seed)
    return (
        random.integers(0, 256, (count, CELLS, values), np.uint8),
        random.integers(0, 256, (90, values), np.uint8),
        random.integers(0, 90, (views, CELLS)),
        random.uniform(0, 1e4, views),
        random.random((REGIONS, GRID)) / GRID,
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(1, 20))
def test_agrees_with_the_naive_version(seed, count, values, views):
    grids, query, *rest = problem(seed, count, values, views)
    found = Grids(grids).distances(query, Views.of(*rest))
    np.testing.assert_allclose(found, naive(grids, query, *rest), rtol=1e-5)


def test_a_grid_gets_the_same_distance_in_any_company():
    grids, query, *rest = problem(0)
    views = Views.of(*rest)
    alone = [Grids(grid[None]).distances(query, views)[0] for grid in grids]
    assert Grids(grids).distances(query, views).tolist() == alone


@pytest.mark.parametrize("part", [np.s_[:50], np.s_[:, :4]])
def test_refuses_a_query_that_the_kernel_would_overrun(part):
    grids, query, *rest = problem(0)
    with pytest.raises(ValueError, match="do not suit"):
        Grids(grids).distances(query[part], Views.of(*rest))
