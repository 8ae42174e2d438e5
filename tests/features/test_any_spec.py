"""Any spec on any picture gives finite features or a mottle error."""

from typing import Literal, get_args, get_origin

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import mottle
from mottle._core.geometry import Box, Size
from mottle._core.options import joined, option_types, spell, without_none
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import DataError, OptionError
from mottle.features.recipe import Recipe
from mottle.features.spec import parse_spec
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor

SMALL = st.integers(1, 9) | st.sampled_from([12, 16, 31, 33])
WHOLE = st.one_of(SMALL, SMALL, SMALL, st.sampled_from([0, -1, 64, 255, 2**32, 10**30]))
TEXTS = {
    bool: st.booleans(),
    int: WHOLE,
    float: WHOLE | st.sampled_from([1e-300, 0.01, 0.5, 1.5, 2.999, 1e300]),
    Size: st.builds(Size, WHOLE, WHOLE),
    Box: st.builds(Box, st.integers(0, 2), st.integers(0, 2), WHOLE, WHOLE),
}
LAYOUTS = [np.asarray, np.asfortranarray, np.flipud, lambda image: image.astype(image.dtype.newbyteorder())]
WHITES = {np.uint8: 255, np.uint16: 65535, np.int32: 255, np.float16: 1, np.float32: 1, np.float64: 1}


def values_of(kind):
    kind = without_none(kind)[0]
    return st.sampled_from(get_args(kind)) if get_origin(kind) is Literal else TEXTS[kind]


@st.composite
def specs(draw, name):
    own, *steps = (option_types(type(part)) for part in parse_spec(name)[0].parts)
    options = {}
    for types in (own, {key: kind for step in steps for key, kind in step.items()}):
        for key in draw(st.lists(st.sampled_from(list(types)), max_size=3)) if types else ():
            options[key] = spell(draw(values_of(types[key])))
    return joined(name, options)


@st.composite
def pictures(draw, shapes):
    shape = draw(shapes)
    dtype = draw(st.sampled_from(list(WHITES)))
    noise = np.random.default_rng(0).random(shape + draw(st.sampled_from([(), (1,), (3,), (4,)])))
    values = draw(st.sampled_from([noise, noise.round(), 0 * noise, noise**0]))
    return draw(st.sampled_from(LAYOUTS))((values * WHITES[dtype]).astype(dtype))


def awkward_shapes(recipe):
    reach = getattr(recipe.blocks[0].descriptor, "reach", 8)
    side = st.sampled_from([1, 2, 16, 17, 47, *(min(2 * reach + more, 200) or 1 for more in (0, 1, 2))])
    return st.tuples(side, side) | st.sampled_from([(1, 1), (1, 5000), (5000, 1), (40, 50)])


def assert_described(recipe, picture):
    extractor, rows = Extractor.fit([picture, picture[::-1]], recipe.spec, None, Pool(1))
    assert np.isfinite(rows).all()
    assert len(rows) == 2
    if rows.shape[1] < 10_000:
        assert len(set(extractor.names())) == rows.shape[1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", DESCRIPTORS)
def test_a_spec_gives_finite_features_or_a_mottle_error(name):
    described = []

    @settings(max_examples=20)
    @given(specs(name), st.data())
    def check(spec, data):
        try:
            recipe = Recipe.of(spec)
            assert_described(recipe, data.draw(pictures(awkward_shapes(recipe))))
        except (OptionError, DataError):
            reject()  # Hypothesis draws another in its place.
        described.append(spec)

    check()
    assert len(described) >= 10


@pytest.mark.parametrize("name", DESCRIPTORS)
@settings(max_examples=10)
@given(picture=pictures(st.just((70, 75))))
def test_default_options_describe_any_type_and_layout(name, picture):
    assert_described(Recipe.of(name), picture)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (f"lbp:bins={2**32}", "out of range"),
        (f"color-histogram:bins={2**32}", "out of range"),
        ("lbp:radius=1e9", "out of range"),
        ("lbp:blur=1e6", "out of range"),
        ("sift:grid=1000", "limit"),
        ("sift:pool=bow,words=1000000", "out of range"),
        ("sift:words=16", "add pool"),
        ("hog:cell=1,block=16,bins=360,pool=fisher,words=4096", "too large a codebook"),
        ("glcm:size=8192,cell=8000,stride=1", "longer stride"),
        (f"lbp:crop=0x0x{10**12}x1,cell=1", "too large"),
        ("lbp:size=8,cell=4,radius=4", "too small"),
    ],
)
def test_absurd_specs_are_refused_before_any_work(spec, message):
    with pytest.raises(OptionError, match=message):
        Recipe.of(spec)


@pytest.mark.parametrize("value_range", [255, (0, 1, 2), ("0", "9"), (9, 0), (0, np.inf)])
def test_a_range_is_two_rising_numbers(value_range):
    with pytest.raises(OptionError, match="black first"):
        mottle.extract([np.eye(9)], "lbp", value_range=value_range)
