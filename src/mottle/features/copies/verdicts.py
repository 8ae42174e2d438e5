"""Whether two pictures differ by no more than re-encoding, resizing, shifting and trimming explain."""

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.features.copies.alignment import Overlay, overlay
from mottle.features.copies.bandpass import spots_and_levels
from mottle.features.copies.fingerprints import COLOUR_SIDE, SIDE, coding_noise, reach
from mottle.features.copies.lookalikes import repeat_shifts

_ASPECT_SLACK = 0.12
_LEVEL_SLACK = 2.0

_WHOLE_SHARE = 0.5
"""No pair may differ by this share of its gradient, so that faint pictures do not all pass as noise."""

_SHIFTED_SHARE, _RESIZED_SHARE = 0.1, 0.2
"""What resampling leaves, as a share of the gradient. Pictures on one pixel grid get none of it."""

_SAME_SIZE = 0.1
_UNSHIFTED = 0.05
_BLOCK_NOISE = 1.5
_SELF_SHARE = 0.5
_TINT_SLACK, _TINT_SHARE = 4.0, 0.5
_TRIMMED_SHARE = 0.5
"""Look-alikes fit better with a free scale, so such a fit may leave only this share of the usual residual."""

_LEAST_STRETCH = 0.004
"""Less than this may be fitted to noise, and would earn two drawings of one shape the slack of resampling."""

_STRETCH_SLACK = 0.01
_EDGE_SLACK = 0.3
"""How far, in thumbnail pixels, a trimmed picture may seem to reach beyond its original."""


def are_copies(fingerprints: Array, pairs: Integers, shifts: Floats) -> Mask:
    """For each pair, whether it matches in shape, level, detail and colour near the suggested shift."""
    grey, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    ratios = np.log(shapes[:, 0] / shapes[:, 1])
    alike = np.zeros(len(pairs), bool)

    tried = np.flatnonzero(np.abs(ratios[:, 0] - ratios[:, 1]) <= _ASPECT_SLACK)
    laid = overlay(grey[pairs[tried, 0]], grey[pairs[tried, 1]], shifts[tried])
    alike[tried] = _match(fingerprints, pairs[tried], laid, 1)

    # Trimming changes the thumbnail's scale. Only a scale and shift that it could have caused are accepted.
    limits = reach(shapes.max(axis=1)) / SIDE
    tried = np.flatnonzero(~alike & _are_trims(ratios, limits, 0))
    laid = overlay(grey[pairs[tried, 0]], grey[pairs[tried, 1]], shifts[tried], ratios[tried])
    as_sizes_say = (np.abs(laid.stretches - ratios[tried]) <= _STRETCH_SLACK).all(axis=1)
    resized_back = ~ratios[tried].any(axis=1) & _are_trims(laid.stretches, limits[tried], _STRETCH_SLACK)
    within = (np.abs(laid.shifts) <= np.abs(laid.stretches) * SIDE / 2 + _EDGE_SLACK).all(axis=1)
    stretched = (np.abs(laid.stretches) >= _LEAST_STRETCH).any(axis=1)
    laid.residual[~((as_sizes_say | resized_back) & within & stretched)] = np.inf
    alike[tried] = _match(fingerprints, pairs[tried], laid, _TRIMMED_SHARE)
    return alike


def _are_trims(stretches: Floats, limits: Floats, slack: float) -> Mask:
    """Whether the same one of each pair shows a little less of the scene along both axes."""
    one_way = (stretches >= -slack).all(axis=1) | (stretches <= slack).all(axis=1)
    return np.asarray(one_way & (np.abs(stretches) <= limits).all(axis=1))


def _match(fingerprints: Array, pairs: Integers, laid: Overlay, share: float) -> Mask:
    """Whether each pair, as it is laid, matches in level, detail and colour, within a share of the usual residual."""
    grey, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    sides = np.sqrt(shapes.prod(axis=2))
    noise = coding_noise(shapes).max(axis=1)
    residual, detail = laid.residual.mean(axis=1), laid.detail.mean(axis=1)
    resized = np.abs(np.log(sides[:, 0] / sides[:, 1])) > _SAME_SIZE
    farthest = np.abs(laid.shifts) + np.abs(laid.stretches) * SIDE / 2
    moved = ((shapes[:, 0] != shapes[:, 1]) | (farthest > _UNSHIFTED)).any(axis=1)
    aliased = np.select([resized, moved], [_RESIZED_SHARE, _SHIFTED_SHARE])
    allowed = (_BLOCK_NOISE * noise[:, None]) ** 2 + (2 * aliased[:, None]) ** 2 * laid.detail
    alike: Mask = (
        (np.abs(laid.level) <= _LEVEL_SLACK)
        & (residual < share * _WHOLE_SHARE**2 * detail)
        & (residual <= share * (noise**2 + aliased**2 * detail))
        & (laid.residual <= allowed).all(axis=1)
    )
    alike[alike] = _same_tint(fingerprints["colour"][pairs[alike]], laid.shifts[alike], noise[alike])
    if alike.any():
        pictures, position = np.unique(pairs[alike, 0], return_inverse=True)
        alike[alike] = residual[alike] < _SELF_SHARE**2 * _self_residual(grey[pictures])[position]
    return alike


def _same_tint(colours: Array, shifts: Floats, noise: Floats) -> Mask:
    """Whether red and blue, less green, agree where each of some pairs of colour thumbnails overlaps."""
    tints = np.moveaxis(colours[..., ::2].astype(np.float32) - colours[..., 1:2], -1, 2)
    moves = shifts[:, None] * np.array([[-0.5], [0.5]]) * COLOUR_SIDE / SIDE
    centres = np.arange(1.5, COLOUR_SIDE - 2) + moves[..., None]
    weights = np.exp(-((centres[..., None] - np.arange(COLOUR_SIDE)) ** 2).astype(np.float32).clip(max=30))
    weights /= weights.sum(axis=-1, keepdims=True)
    tints = weights[:, :, :1] @ tints @ weights[:, :, 1:].swapaxes(-1, -2)
    gap = np.sqrt(((tints[:, 0] - tints[:, 1]) ** 2).mean(axis=(1, 2, 3)))
    spread = np.sqrt(tints.var(axis=(3, 4)).mean(axis=(1, 2)))
    return np.asarray(gap <= _TINT_SLACK * np.sqrt(noise) + _TINT_SHARE * spread)


def _self_residual(thumbnails: Array) -> Floats:
    """How well each thumbnail matches itself at its likeliest wrong shift.

    A grating or a gradient matches itself elsewhere as well as it matches any other of its kind, so only a
    far better match than this shows that the noise is the same too.
    """
    shifts = repeat_shifts(spots_and_levels(thumbnails)[0])
    return np.asarray(overlay(thumbnails, thumbnails, shifts).residual.mean(axis=1))
