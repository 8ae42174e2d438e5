import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mottle.faces.elastic_search import CELLS, GRID, REGIONS, CellGrids, Shifts


def naive(grids, query, places, costs, regions):
    gaps = ((grids[:, None].astype(float) - query[places]) ** 2).sum(axis=3)
    return (gaps @ np.kron(regions, regions).T + costs[:, None]).min(axis=1).mean(axis=1)


def problem(seed, count=20, values=5, shifts=11):
    random = np.random.default_rng(seed)
    return (
        random.integers(0, 256, (count, CELLS, values), np.uint8),
        random.integers(0, 256, (90, values), np.uint8),
        random.integers(0, 90, (shifts, CELLS)),
        random.uniform(0, 1e4, shifts),
        random.random((REGIONS, GRID)) / GRID,
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 40), st.integers(1, 20))
def test_agrees_with_the_naive_version(seed, count, values, shifts):
    grids, query, *rest = problem(seed, count, values, shifts)
    found = CellGrids(grids).distances(query, Shifts.of(*rest))
    np.testing.assert_allclose(found, naive(grids, query, *rest), rtol=1e-5)


def test_a_grid_gets_the_same_distance_in_any_company():
    grids, query, *rest = problem(0)
    shifts = Shifts.of(*rest)
    alone = [CellGrids(grid[None]).distances(query, shifts)[0] for grid in grids]
    assert CellGrids(grids).distances(query, shifts).tolist() == alone


@pytest.mark.parametrize("part", [np.s_[:50], np.s_[:, :4]])
def test_refuses_a_query_that_the_kernel_would_overrun(part):
    grids, query, *rest = problem(0)
    with pytest.raises(ValueError, match="do not suit"):
        CellGrids(grids).distances(query[part], Shifts.of(*rest))
