import numpy as np
import pytest

import mottle
from mottle.errors import PictureError


@pytest.mark.parametrize("shape", [(1, 50_000), (130_000, 1), (3, 60_000), (2, 20_000, 3)])
def test_a_sliver_is_refused_before_it_is_enlarged(shape):
    with pytest.raises(PictureError, match=f"too thin to enlarge: it is {shape[1]}×{shape[0]}"):
        mottle.extract([np.zeros(shape, np.uint8)], "lbp:min-side=48")


@pytest.mark.parametrize(("shape", "side"), [((32, 65_000), 48), ((1, 500), 48), ((40, 40), 2100)])
def test_strips_and_small_pictures_are_still_enlarged(shape, side):
    assert (
        mottle.extract(np.full(shape, 255, np.uint8), f"mean-rgb:min-side={side},max-side=none").min() > 0.99
    )
