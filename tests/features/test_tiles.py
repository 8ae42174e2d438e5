import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle._core.geometry import Box
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError
from mottle.features.depth import Survey
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, cell_features, cell_recipe, fix_statistics, measure_light
from tests.pictures import KINDS, texture

PICTURE = np.dstack([texture(kind, 0, (101, 150)) for kind in KINDS])
POOLED = [name for name, descriptor in DESCRIPTORS.items() if issubclass(descriptor, MapDescriptor)]


def by_tiles(spec, picture, cell, stride, tile, bands=None):
    recipe = cell_recipe(spec)
    if bands:
        recipe = recipe.with_depth(
            recipe.depth.surveyed([Survey.of(picture, None, bands, None)], slides=True)
        )
    lighting = measure_light(recipe, [(picture, np.ones(picture.shape[:2], bool))])
    recipe = fix_statistics(recipe, [(picture, lighting)])
    grid = CellGrid(picture.shape[:2], (cell, cell), stride)
    features = np.empty((*grid.shape, recipe.length), np.float32)
    for each in Box.from_shape(grid.shape).tiles(tile):
        region = grid.region(each, recipe.blocks)
        pixels = picture[region.slices()].copy()
        features[each.slices()] = cell_features(recipe, grid, each, pixels, region, lighting)
    return features


@pytest.mark.parametrize("spec", [*POOLED, "lbp:blur=2,channel=lab-a", "lbp:points=40,radius=20", "regions"])
def test_tiles_give_exactly_what_the_whole_picture_does(spec):
    whole = by_tiles(spec, PICTURE, 16, 16, (99, 99))
    assert whole.any(axis=2).all()
    np.testing.assert_array_equal(by_tiles(spec, PICTURE, 16, 16, (2, 3)), whole)


@given(st.integers(1, 120), st.data())
def test_any_cell_and_overlap_tile_exactly(cell, data):
    stride = data.draw(st.integers(max(1, cell // 4), cell))
    picture = PICTURE / np.float32(255) if cell % 2 else PICTURE
    tile = (max(1, 30 // stride),) * 2
    whole = by_tiles("lbp:radius=3,blur=1", picture, cell, stride, (999, 999))
    np.testing.assert_array_equal(by_tiles("lbp:radius=3,blur=1", picture, cell, stride, tile), whole)


def test_cells_are_those_of_the_plain_function():
    expected = mottle.lbp_histogram(PICTURE, 16, 2, "riu2", cell=16)
    np.testing.assert_array_equal(
        by_tiles("lbp:points=16,radius=2", PICTURE, 16, 16, (3, 3))[:6, :9], expected
    )


@pytest.mark.parametrize("spec", ["hog", "lbp:light=clahe"])
def test_what_cannot_be_tiled_is_refused(spec):
    with pytest.raises(OptionError, match="--model"):
        cell_recipe(spec)


@pytest.mark.parametrize("light", ["equalize", "stretch", "tan-triggs"])
@pytest.mark.parametrize("picture", [PICTURE, PICTURE / np.float32(255)], ids=["bytes", "floats"])
@pytest.mark.parametrize("spec", ["lbp:blur=1", "clbp:channel=red", "color-moments:blur=0"])
def test_light_is_evened_by_tile_as_in_the_whole_picture(spec, picture, light):
    spec, picture = f"{spec},light={light}", picture[:96, :144].copy()
    whole = by_tiles(spec, picture, 16, 16, (99, 99))
    np.testing.assert_array_equal(by_tiles(spec, picture, 16, 16, (2, 3)), whole)
    plain = Recipe.of(f"{spec},size=144x96,cell=16").describe(picture[None])
    np.testing.assert_allclose(whole.ravel(), plain.ravel(), atol=0.01)
