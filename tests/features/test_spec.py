import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError
from mottle.features.presets import PRESETS
from mottle.features.recipe import Recipe
from mottle.features.spec import parse_spec


def test_classic_recipe_has_576_values():
    assert Recipe.of("classic-lbp").length == 576


@pytest.mark.parametrize("name", [*DESCRIPTORS, *PRESETS])
def test_short_and_full_text_mean_the_same(name):
    recipe = Recipe.of(name)
    assert parse_spec(str(recipe)) == parse_spec(recipe.spec) == parse_spec(name)


def test_a_recipe_spells_out_its_preset():
    spec = Recipe.of("classic-lbp").spec
    assert "classic" not in spec
    assert "points=8,radius=1," in spec


def test_a_recipe_states_hogs_gamma():
    assert ",gamma=false," in Recipe.of("hog").spec
    assert ",gamma=true," in Recipe.of("hog:gamma").spec


def test_letter_case_and_spaces_do_not_matter():
    assert parse_spec(" LBP: Points=16 , radius=2 + lbp") == parse_spec("lbp:points=16,radius=2+lbp")


def test_an_option_displaces_its_rival_in_a_preset():
    (block,) = parse_spec("classic-lbp:cell=50")
    assert block.pooling.grid is None
    assert block.length == 9 * 64


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lpb", "did you mean 'lbp'"),
        ("lbp:raduis=2", "did you mean 'radius'"),
        ("lbp:mapping=riu", "did you mean 'riu2'"),
        ("lbp:points=many", "whole number"),
        ("lbp:radius=nan", "a number"),
        ("lbp:points=8,points=4", "twice"),
        ("lbp:points=32,mapping=raw", "limit|bins"),
        ("lbp:grid=3000", "limit"),
        ("lbp:cell=16", "size"),
        ("lbp:size=2", "too small"),
        ("lbp:size=100000", "out of range"),
        ("lbp+", "unknown descriptor"),
    ],
)
def test_a_wrong_spec_names_its_fault(spec, message):
    with pytest.raises(OptionError, match=message):
        Recipe.of(spec)


NUMBER = st.integers(1, 9).map(str) | st.text(alphabet="0123456789-.x/e", max_size=4)
OPTION = st.builds("{}={}".format, st.sampled_from(["points", "radius", "grid", "size"]), NUMBER)


@given(st.lists(OPTION | st.text(alphabet="lbp:points=,radius+0123456789-.x/e", max_size=30), max_size=3))
def test_any_text_is_a_recipe_or_an_option_error(options):
    try:
        recipe = Recipe.of(f"lbp:{','.join(options)}")
    except OptionError:
        reject()  # Hypothesis draws another, and fails if none is accepted.
    assert recipe.length > 0


def test_a_grid_leaves_a_descriptors_own_cell_alone():
    assert [block.descriptor.cell for block in parse_spec("gradients:grid=2")] == [4, 8]
