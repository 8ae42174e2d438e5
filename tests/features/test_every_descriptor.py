"""What holds for every name in the registry."""

import numpy as np
import pytest

import mottle
from mottle.descriptors.registry import DESCRIPTORS
from mottle.features.recipe import Recipe
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor
from tests.pictures import KINDS, texture

pytestmark = pytest.mark.parametrize("name", DESCRIPTORS)


def color(seed, shape=(60, 70)):
    return np.dstack([texture(kind, seed, shape) for kind in KINDS])


def rows_of(picture, name):
    return Recipe.of(name).describe(picture[None])


def test_columns_have_distinct_names_and_rows_one_length(name):
    pictures = [color(0), color(1, (90, 64))[..., 0], np.zeros((64, 64), np.uint8)]
    extractor, rows = Extractor.fit(pictures, name, None, Pool())
    assert rows.dtype == np.float32
    assert np.isfinite(rows).all()
    assert rows.shape == (3, len(set(extractor.names())))
    assert not np.array_equal(rows[0], rows[2])


def test_a_stack_equals_its_pictures(name):
    stack = np.array([color(seed) for seed in range(3)])
    np.testing.assert_array_equal(
        Recipe.of(name).describe(stack), np.concatenate([rows_of(p, name) for p in stack])
    )


def test_a_float_picture_gives_nearly_what_its_8_bit_form_does(name):
    exact, deep = rows_of(color(0), name), rows_of(color(0) / np.float32(255), name)
    assert np.linalg.norm(deep - exact) < 0.25 * np.linalg.norm(exact)


def test_show_draws_it(name):
    sheet = np.asarray(mottle.show(color(0), name))
    assert sheet[20:400, 430:800].min() < 250
