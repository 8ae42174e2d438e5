"""The default bank of 12 Gabor filters, beside the same filters applied separably by OpenCV."""

from collections.abc import Iterator
from functools import cache, partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.descriptors.gabor import Gabor, gabor
from mottle.descriptors.pooling import grid_cells, sliding_cells

_PEER = "OpenCV sepFilter2D"


@cache
def _taps(wavelength: int, share: float) -> tuple[Array, Array]:
    """A Gaussian times the cosine and the sine of a wave that has this share of the frequency."""
    places = np.arange(-wavelength, wavelength + 1)
    window = np.exp(-0.5 * (places / (0.4 * wavelength)) ** 2)
    wave = window / window.sum() * np.exp(2j * np.pi * share * places / wavelength)
    return wave.real.astype(np.float32), wave.imag.astype(np.float32)


def _baseline(image: Array) -> Array:
    """Like mottle, it shares the products between the diagonals and the blur between orientations."""
    apply = partial(cv2.sepFilter2D, image / np.float32(255), -1)
    energies = []
    for wavelength in (3, 6, 12):
        (window, _), (cos, sin), (even, odd) = (_taps(wavelength, share) for share in (0, 1, 0.5**0.5))
        blur = apply(window, window)
        both_even, both_odd = apply(even, even) - even.sum() ** 2 * blur, apply(odd, odd)
        odd_across, odd_down = apply(odd, even), apply(even, odd)
        for real, imaginary in (
            (apply(cos, window) - cos.sum() * blur, apply(sin, window)),
            (both_even + both_odd, odd_across - odd_down),
            (apply(window, cos) - cos.sum() * blur, apply(window, sin)),
            (both_even - both_odd, odd_across + odd_down),
        ):
            energies.append(cv2.meanStdDev(cv2.magnitude(real, imaginary)[12:-12, 12:-12]))
    return np.reshape(energies, (3, 4, 2)).swapaxes(1, 2)


def rows() -> Iterator[Row]:
    photo = data.gravel()
    np.testing.assert_allclose(gabor(photo), _baseline(photo), atol=1e-5)
    for size, image in (("32×32", photo[:32, :32].copy()), ("200×200", photo[:200, :200].copy())):
        yield Row(f"Gabor, {size}", partial(gabor, image), partial(_baseline, image), _PEER, 2)
    large = np.tile(photo, (6, 8))[:3000, :4000].copy()
    yield Row(
        "Gabor, 12 Mpx", partial(gabor, large), partial(_baseline, large), _PEER, 2, turns=1, warm_up=False
    )
    tiny = photo.reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)
    ours = partial(Gabor().describe, tiny, grid_cells((32, 32)))
    yield Row(
        "Gabor, a stack of 32×32",
        ours,
        lambda: [_baseline(each) for each in tiny],
        _PEER,
        2,
        per=(len(tiny), "picture"),
        turns=2,
    )
    ours = partial(Gabor().describe, photo[None], sliding_cells(photo.shape, (16, 16), (16, 16)))
    yield Row("Gabor, 16×16 cells", ours, per=(photo.size, "px"))
