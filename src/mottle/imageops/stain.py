"""Normalisation of bright-field stains, after Macenko et al. (2009).

Optical density, -log(pixel / glass), is a sum of the stains' own densities, so a slide's pixels lie near a plane, between
its two stains. More of a stain keeps their order by hue in that plane. So a slide is measured by the mean density at
each end of that order, and one linear map takes those two to a target's. The paper takes the very extremes, which
follow ink and clipping; the means of all pixels would follow how much of each tissue a slide has.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.tags import stored
from mottle._numba.intrinsics import exp2, log2
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready

_LEAST_DENSITY = 0.25
"""In bits. Paler pixels have no reliable hue."""
_LEAST_PIXELS = 500
_LEAST_DYED, _LEAST_CHROMA = 0.85, 0.25
_FAINT = 1 / 3
"""Of the strong pixels' density. A relative limit keeps the same pixels however pale a slide is."""
_SECTOR = (0.02, 0.2)
"""The shares of the pixels, from either end of the hues, that stand for a stain."""
_RIDGE = 1e-4
"""Keeps the map tame where the two stains are nearly one. It is relative to their strength."""
_MOST_GAIN = 3.0
_MOST_DEGREES = 25
"""Stains whose hues lie further apart are different dyes."""
_LEAST_SPREAD = 2
_NEGLIGIBLE = 1e-3


@stored("stains")
@dataclass(frozen=True, eq=False)
class Stains:
    """How one slide is stained."""

    glass: Annotated[Floats, "3"]
    """Its red, green and blue where there is no tissue, from 0 to 255."""

    densities: Annotated[Floats, "2 3"]
    """The optical density of the pixels that each stain dominates, in bits. The one that absorbs more red comes first."""

    def __post_init__(self) -> None:
        if self.glass.min() < 0 or not np.linalg.norm(self.densities, axis=1).all():
            raise ValueError("its stains are impossible")

    @classmethod
    def measure(cls, pixels: Array, glass: Array) -> "Stains | None":
        """From uint8 pixels of shape (n, 3). None if too few of them are stained."""
        densities = _stained_densities(pixels, glass)
        if len(densities) < _LEAST_PIXELS:
            return None
        red, green, blue = densities.T
        is_brown = (blue > 1.3 * red) & (green > red)
        if (is_dye := _absorbs_green(densities) | is_brown).mean() > 0.5:
            densities = densities[is_dye]  # The rest is ink or dirt.
        strengths = _lengths(densities)[:, 0]
        densities = densities[strengths > _FAINT * np.quantile(strengths, 0.9)]
        plane = np.linalg.eigh(densities.T @ densities)[1][:, :0:-1]
        along, across = (densities @ (plane * np.where(densities.sum(axis=0) @ plane < 0, -1, 1))).T
        by_hue = densities[np.argsort(np.arctan2(across, along), kind="stable")]
        sector = slice(*(round(share * len(by_hue)) for share in _SECTOR))
        ends = np.array([by_hue[sector].mean(axis=0), by_hue[::-1][sector].mean(axis=0)])
        ends = ends[np.argsort(-(ends / _lengths(ends))[:, 0], kind="stable")]
        return cls(np.array(glass, np.float32), ends.astype(np.float32))

    @classmethod
    def typical(cls, slides: "list[Stains]") -> "Stains":
        """The median of the largest family of slides with the same dyes."""
        some = slides[:: -(-len(slides) // 100)]
        center = max(some, key=lambda each: sum(map(each.has_dyes_of, some)))
        family = list(filter(center.has_dyes_of, slides))
        glass, densities = zip(*((each.glass, each.densities) for each in family), strict=True)
        return cls(np.median(glass, axis=0), np.median(densities, axis=0))

    def has_dyes_of(self, other: "Stains") -> bool:
        """Whether both stains have about the hues of another slide's, so that one can be normalised to the other.

        They must also lie about as far apart, or a slide that shows one stain would have its noise spread over two.
        """
        own, others = (each / _lengths(each) for each in (self.densities, other.densities))
        spreads = [max(_degrees(*each), _LEAST_SPREAD) for each in (own, others)]
        return max(map(_degrees, own, others)) < _MOST_DEGREES and max(spreads) < _MOST_GAIN * min(spreads)

    def toward(self, target: "Stains") -> "Restaining | None":
        """What gives this slide the target's stains and glass. None if it has them.

        >>> pale, deep = (Stains(np.full(3, 255.0), np.array([[1, 1, 0.5], [0.1, 1, 0.3]]) * gain) for gain in (1, 2))
        >>> pale.toward(deep).apply(np.array([[[127, 127, 180], [255, 255, 255]]], np.uint8)).tolist()
        [[[63, 63, 127], [255, 255, 255]]]
        """
        own, wanted = self.densities.astype(float), target.densities.astype(float)
        gains = _lengths(wanted) / _lengths(own)
        own *= gains / gains.clip(1 / _MOST_GAIN, _MOST_GAIN)
        # Least squares, drawn toward one gain for all: that also decides what the two stains leave open.
        ridge, gain = _RIDGE * np.sum(own**2) * np.eye(3), np.linalg.norm(wanted) / np.linalg.norm(own)
        matrix = np.linalg.solve(own.T @ own + ridge, own.T @ wanted + gain * ridge).T
        offsets = np.log2(target.glass + 1.0) - matrix @ np.log2(self.glass + 1.0)
        affine = np.column_stack([matrix, offsets])
        is_same = np.abs(affine - np.eye(3, 4)).max() < _NEGLIGIBLE
        return None if is_same else Restaining(tuple(affine.astype(np.float32).ravel()))


@dataclass(frozen=True)
class Restaining:
    """An affine map of the logarithms of red, green and blue, as the rows of a 3×4 matrix."""

    affine: tuple[np.float32, ...]

    def apply(self, pixels: Array) -> Array:
        """From uint8 RGB to uint8 RGB."""
        out = np.empty(pixels.shape, np.uint8)
        _map_densities(kernel_ready(pixels).ravel(), self.affine, out.ravel())
        return out


def looks_like_h_and_e(pixels: Array, glass: Array) -> bool:
    """Whether uint8 pixels of shape (n, 3) are mostly pink to blue-violet, and differ by how much dye they have.

    A tinted surface has the same hues, but its pixels differ by light and shade, which is alike in all channels.
    """
    densities = _stained_densities(pixels, glass)
    if len(densities) < _LEAST_PIXELS or (is_dye := _absorbs_green(densities)).mean() < _LEAST_DYED:
        return False
    dyed = densities[is_dye]
    hues = dyed.mean(axis=0), np.abs(np.linalg.eigh(np.cov(dyed.T))[1][:, -1])
    return all(
        green - min(red, blue) > _LEAST_CHROMA * np.hypot(red, np.hypot(green, blue))
        for red, green, blue in hues
    )


def _absorbs_green(densities: Floats) -> Mask:
    """The hues of haematoxylin and eosin, and not those of black, blue or green pens, or of brown stains."""
    red, green, blue = (densities / _lengths(densities)).T
    return np.asarray((green > blue + 0.03) & (green > red - 0.1))


def _stained_densities(pixels: Array, glass: Array) -> Floats:
    densities = np.log2((glass + 1.0) / (pixels + 1.0))
    return np.asarray(densities[densities.mean(axis=1) > _LEAST_DENSITY])


def _degrees(one: Floats, other: Floats) -> float:
    """Between two unit vectors."""
    return float(np.degrees(np.arccos(np.clip(one @ other, -1, 1))))


def _lengths(rows: Floats) -> Floats:
    return np.asarray(np.linalg.norm(rows, axis=1, keepdims=True))


@kernel
def _level(logarithm: np.float32) -> np.uint8:
    above = logarithm if logarithm > 0 else np.float32(0)
    return np.uint8(np.int32(exp2(above if above < 8 else np.float32(8)) - np.float32(0.5)))


@kernel
def _map_densities(rgb: Array, affine: tuple[np.float32, ...], out: Array) -> None:
    rr, rg, rb, r0, gr, gg, gb, g0, br, bg, bb, b0 = affine
    one = np.float32(1)
    for at in range(len(rgb) // 3):
        red = log2(np.float32(rgb[3 * at]) + one)
        green = log2(np.float32(rgb[3 * at + 1]) + one)
        blue = log2(np.float32(rgb[3 * at + 2]) + one)
        out[3 * at] = _level(rr * red + rg * green + rb * blue + r0)
        out[3 * at + 1] = _level(gr * red + gg * green + gb * blue + g0)
        out[3 * at + 2] = _level(br * red + bg * green + bb * blue + b0)
