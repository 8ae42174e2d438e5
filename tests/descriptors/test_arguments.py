"""What holds for every option of every plain function."""

from inspect import signature

import numpy as np
import pytest

import mottle
from mottle.descriptors.lbp import var_histogram
from mottle.errors import MottleError, OptionError

FUNCTIONS = [
    *(mottle.lbp, mottle.lbp_histogram, mottle.clbp, mottle.ltp, mottle.var, mottle.lbp_var, mottle.mrelbp),
    *(var_histogram, mottle.lpq, mottle.gabor, mottle.glcm, mottle.cooccurrence, mottle.covariance),
    *(mottle.hog, mottle.compat.hog, mottle.sift, mottle.surf, mottle.peaks, mottle.pixel_values),
    *(mottle.mean_rgb, mottle.color_moments, mottle.color_histogram),
    *(mottle.equalize, mottle.equalize_locally, mottle.stretch, mottle.normalize_light),
]
IMAGE = np.random.default_rng(0).integers(0, 256, (40, 41), np.uint8)
SLIPS = [
    *(
        None,
        True,
        "8",
        "",
        b"8",
        0,
        -1,
        2.5,
        1j,
        np.nan,
        np.inf,
        2**32,
        10**400,
        np.uint8(200),
        np.float16(3),
    ),
    *(
        [],
        [3],
        [[1], [2, 3]],
        (1, 2, 3),
        ("a", "b"),
        (0, 1e-300),
        (-1e300, 1e300),
        {},
        np.ones(2),
        np.array(3),
    ),
]
every_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)


def defaults(function):
    return {name: each.default for name, each in list(signature(function).parameters.items())[1:]}


def works(function, **arguments):
    """False for a mottle error, and True for finite values. Anything else fails the test."""
    try:
        result = function(**arguments)
    except MottleError:
        return False
    values = result[1] if isinstance(result, tuple) else result
    assert values.size and np.isfinite(values).all(), arguments
    return True


@every_function
def test_any_argument_gives_finite_values_or_a_mottle_error(function):
    for option, valid in {"image": IMAGE, **defaults(function)}.items():
        outcomes = [works(function, **{"image": IMAGE, option: value}) for value in (valid, *SLIPS)]
        assert outcomes[0] and not all(outcomes), option


def having(kinds):
    """The functions with an option whose default is of some types."""
    some = [each for each in FUNCTIONS if any(isinstance(value, kinds) for value in defaults(each).values())]
    return pytest.mark.parametrize("function", some, ids=lambda function: function.__name__)


@having(int | float | str)
def test_whole_floats_and_numpy_scalars_are_as_good_as_ints(function):
    expected = function(IMAGE)
    for option, default in defaults(function).items():
        kinds = {
            int: (float, np.int16, np.uint64, np.float32),
            float: (np.float32,),
            bool: (np.bool_, int),
            str: (np.str_,),
        }
        for kind in kinds.get(type(default), ()):
            np.testing.assert_equal(function(IMAGE, **{option: kind(default)}), expected)


@having(int | float)
def test_text_is_not_taken_for_a_switch_or_number(function):
    for option, default in defaults(function).items():
        if isinstance(default, int | float):
            with pytest.raises(OptionError, match=option):
                function(IMAGE, **{option: str(default)})


@every_function
def test_odd_shapes_give_finite_values_unless_they_are_too_small(function):
    small = [(1, 1), (1, 5000), (5000, 1, 3), (3, 3), (16, 16, 4)]
    for shape in (*small, (25, 25), (25, 900, 3), (900, 25, 4)):
        # Like scikit-image's, this function must be told of channels.
        told = {"channel_axis": -1} if function is mottle.compat.hog and len(shape) == 3 else {}
        image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        assert works(function, image=image, **told) or shape in small, shape


@pytest.mark.parametrize("function", [each for each in FUNCTIONS if "mask" in defaults(each)])
def test_a_full_mask_changes_nothing_and_an_empty_one_is_refused(function):
    masked, plain = function(IMAGE, mask=np.ones(IMAGE.shape)), function(IMAGE)
    if isinstance(plain, tuple):
        masked, plain = masked[1], plain[1]
    np.testing.assert_allclose(masked, plain, atol=1e-6)
    with pytest.raises(MottleError, match="empty"):
        function(IMAGE, mask=np.zeros(IMAGE.shape))


@pytest.mark.parametrize(
    "function",
    [each for each in FUNCTIONS if "mask" in defaults(each) and each not in (mottle.sift, mottle.surf)],
)
def test_pixels_outside_the_mask_do_not_matter(function):
    image = np.tile(IMAGE, (2, 2))
    mask = np.pad(np.ones((50, 40), bool), ((7, 23), (17, 25)))
    np.testing.assert_allclose(function(image * mask, mask=mask), function(image, mask=mask), atol=1e-6)
