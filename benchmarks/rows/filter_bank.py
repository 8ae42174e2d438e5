"""Features for every pixel, beside scikit-image's `multiscale_basic_features` at the same sigmas."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from skimage import data, feature

from benchmarks.timing import Row
from mottle import compat, pixel_features
from mottle.descriptors.texture_energy import TextureEnergy

_PEER = "scikit-image"
_OPTIONS = (True, True, True, 1, 16, None, 1)
"""By position, since scikit-image renamed the last: one thread."""


def rows() -> Iterator[Row]:
    for kind, image, axis in (("grey", data.gravel(), None), ("colour", data.astronaut(), -1)):
        peer = partial(feature.multiscale_basic_features, image, *_OPTIONS, channel_axis=axis)
        drop_in = partial(compat.multiscale_basic_features, image, *_OPTIONS, channel_axis=axis)
        np.testing.assert_allclose(drop_in(), peer(), atol=2e-6)
        row = partial(Row, per=(512 * 512, "px"), turns=3)
        yield row(f"multiscale_basic_features, {kind}", drop_in, peer, _PEER, 5)
        alike = partial(pixel_features, image, families=("intensity", "gradient", "hessian"))
        yield row(f"pixel_features without texture, {kind}", alike, peer, _PEER, 5)
        yield row(f"pixel_features, {kind}", partial(pixel_features, image), peer, _PEER)
        yield row(f"Texture energies, {kind}", partial(TextureEnergy().planes, image))
