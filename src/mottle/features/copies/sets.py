"""Sets of copies: the connected components of the candidate pairs that pass verification.

A plain copy differs by no more than re-encoding, resizing, shifting and trimming explain, and is tested here. Any
other pair is left to `are_augmented_copies`.
"""

from functools import partial

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle.features.copies.alignment import Alignment, align
from mottle.features.copies.fingerprints import (
    COLOR_SIDE,
    SIDE,
    coding_noise,
    difference_of_gaussians,
    max_shift,
    same_bands,
)
from mottle.features.copies.poses import Candidates, chunks, extents, within_quota
from mottle.features.copies.registration import (
    GRID_POINTS,
    MIN_CORRELATION,
    PointSamples,
    correlations,
    register,
)
from mottle.features.copies.retrieval import SHRINKING_SCALES, RingIndex, match_keypoints
from mottle.features.copies.verification import (
    CopyFeatures,
    are_augmented_copies,
    differ_in_noise,
    repeat_shifts,
)
from mottle.learning.splits import connected_components, factorize
from mottle.parallel import Pool, serial_blas

_MAX_CANDIDATES = 10
"""How many of each picture's pairs with most votes are kept."""

_RING_SEARCHES = 4
_CHUNK = 512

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
_CHROMA_SLACK, _CHROMA_SHARE = 4.0, 0.5
_TRIMMED_SHARE = 0.5
"""Look-alikes fit better with a free scale, so such a fit may leave only this share of the usual residual."""

_MIN_STRETCH = 0.004
"""Less than this may be fitted to noise, and would earn two drawings of one shape the slack of resampling."""

_STRETCH_SLACK = 0.01
_EDGE_SLACK = 0.3
"""How far, in thumbnail pixels, a trimmed picture may seem to reach beyond its original."""


def copy_sets(fingerprints: Array, digests: Array, pool: Pool) -> Integers:
    """Find which pictures are identical or near-copies of one another.

    Args:
        fingerprints: Shape (pictures,): the `fingerprint` of each.
        digests: Shape (pictures,): a number for each, equal only for identical pictures.
        pool: The threads to work on.

    Returns:
        Integers of shape (pictures,). Copies share a number, counted from 0 in order of appearance.

    >>> from mottle.features.copies import fingerprint
    >>> scene = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    >>> crops = [scene[:64, :64], scene[100:164, :64], scene[3:67, 5:69], np.rot90(scene[:64, :64]) // 2]
    >>> copy_sets(np.stack([fingerprint(crop) for crop in crops]), np.arange(4), Pool()).tolist()
    [0, 1, 0, 0]
    """
    return cluster_copies(CopyFeatures.of(fingerprints, pool), digests, pool)


@serial_blas()
def cluster_copies(
    pictures: CopyFeatures, digests: Array, pool: Pool, *, augmented: bool = True, since: int = 0
) -> Integers:
    """`copy_sets`, in which copies that were mirrored, rotated or changed in tone count only if ``augmented``.

    The pictures before the index ``since`` are not compared with one another.
    """
    sets = factorize(digests.tolist())
    distinct = np.unique(sets, return_index=True)[1]
    if len(distinct) < 2:
        return sets
    search = _Search(pictures if len(distinct) == len(sets) else pictures[distinct], pool.local, augmented)
    return search.run(int(np.searchsorted(distinct, since)))[sets]


class _Search:
    """One search among distinct pictures. ``sets`` labels each, and labels merge as copies are verified."""

    def __init__(self, pictures: CopyFeatures, pool: Pool, augmented: bool) -> None:
        self.pictures, self.pool, self.augmented = pictures, pool, augmented
        self.samples = PointSamples.of(pictures.bandpass, GRID_POINTS)
        self.sets: Integers = np.arange(len(pictures))

    def run(self, since: int) -> Integers:
        pictures = self.pictures
        candidates = match_keypoints(pictures.keys, max_shift(pictures.shapes), self.pool)
        best = within_quota(candidates.pairs, _MAX_CANDIDATES)
        self._join(candidates[best & (candidates.pairs[:, 1] >= since)])
        if not self.augmented or since == len(pictures):
            return self.sets
        sizes = extents(pictures.shapes)
        index = RingIndex(pictures.rings, sizes)
        queries = np.arange(since, len(pictures))
        # A picture's nearest copies hide its others, so those whose sets have grown query again.
        for _ in range(_RING_SEARCHES):
            before = np.bincount(self.sets)[self.sets]
            find = partial(
                index.candidates, pictures.bandpass, sizes, scales=SHRINKING_SCALES, sets=self.sets
            )
            first, *rest = self.pool.map(find, chunks(queries, _CHUNK))
            self._join(sum(rest, first))
            queries = np.flatnonzero(np.bincount(self.sets)[self.sets] > before)
            if not len(queries):
                break
        return self.sets

    def _join(self, candidates: Candidates) -> None:
        """Try each picture's likeliest candidates, and go on to the next for as long as it finds copies."""
        correlation = correlations(self.samples, self.pictures.bandpass, candidates)
        kept = np.flatnonzero(correlation >= MIN_CORRELATION)
        order = np.argsort(-correlation[kept], kind="stable")
        pending = candidates[kept[order]]
        chosen = within_quota(candidates.pairs[kept], 2)[order] | within_quota(pending.pairs, 1)
        while chosen.any():
            tried = np.flatnonzero(chosen)
            # Two pictures often choose each other, and the better pose will do.
            codes = np.sort(pending.pairs[tried]) @ [len(self.sets), 1]
            tried = tried[np.unique(codes, return_index=True)[1]]
            parts = [pending[part] for part in chunks(tried, _CHUNK)]
            joined = np.concatenate(list(self.pool.map(self._verify, parts)))
            self.sets = connected_components(int(self.sets.max()) + 1, self.sets[joined])[self.sets]
            ends = self.sets[pending.pairs]
            pending = pending[~chosen & (ends[:, 0] != ends[:, 1])]
            chosen = np.asarray(np.isin(self.sets, self.sets[joined])[pending.pairs].any(axis=1))
            chosen[chosen] = within_quota(pending.pairs[chosen], 2)

    def _verify(self, candidates: Candidates) -> Integers:
        """The pairs that are copies."""
        fit = register(self.samples, self.pictures.bandpass, self.pictures.thumbnails, candidates)
        same = np.zeros(len(candidates), bool)
        unrotated = (candidates.poses[:, :, :2] == np.eye(2)).all(axis=(1, 2))
        if (tried := unrotated & np.isfinite(fit.unexplained)).any():
            pairs, shifts = candidates.pairs[tried], candidates.poses[tried, :, 2]
            same[tried] = _are_plain_copies(self.pictures.fingerprints, pairs, shifts)
            residuals = (fit.unexplained * fit.energy)[same]
            same[same] = ~differ_in_noise(self.pictures.thumbnails, candidates.pairs[same], residuals)
        if self.augmented:
            tried = ~same & np.isfinite(fit.unexplained)
            fitted = Candidates(candidates.pairs, fit.poses)[tried]
            same[tried] = are_augmented_copies(self.pictures, fitted, fit.unexplained[tried])
        same[same] = same_bands(self.pictures.fingerprints[candidates.pairs[same]])
        return np.asarray(candidates.pairs[same])


def _are_plain_copies(fingerprints: Array, pairs: Integers, shifts: Floats) -> Mask:
    """For each pair, whether it matches in shape, level, detail and colour near the suggested shift."""
    gray, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    ratios = np.log(shapes[:, 0] / shapes[:, 1])
    same = np.zeros(len(pairs), bool)

    tried = np.flatnonzero(np.abs(ratios[:, 0] - ratios[:, 1]) <= _ASPECT_SLACK)
    aligned = align(gray[pairs[tried, 0]], gray[pairs[tried, 1]], shifts[tried])
    same[tried] = _match_when_aligned(fingerprints, pairs[tried], aligned, 1)

    # Trimming changes the thumbnail's scale. Only a scale and shift that it could have caused are accepted.
    limits = max_shift(shapes.max(axis=1)) / SIDE
    tried = np.flatnonzero(~same & _are_trims(ratios, limits, 0))
    aligned = align(gray[pairs[tried, 0]], gray[pairs[tried, 1]], shifts[tried], ratios[tried])
    as_sizes_say = (np.abs(aligned.stretches - ratios[tried]) <= _STRETCH_SLACK).all(axis=1)
    resized_back = ~ratios[tried].any(axis=1) & _are_trims(aligned.stretches, limits[tried], _STRETCH_SLACK)
    within = (np.abs(aligned.shifts) <= np.abs(aligned.stretches) * SIDE / 2 + _EDGE_SLACK).all(axis=1)
    stretched = (np.abs(aligned.stretches) >= _MIN_STRETCH).any(axis=1)
    aligned.residual[~((as_sizes_say | resized_back) & within & stretched)] = np.inf
    same[tried] = _match_when_aligned(fingerprints, pairs[tried], aligned, _TRIMMED_SHARE)
    return same


def _are_trims(stretches: Floats, limits: Floats, slack: float) -> Mask:
    """Whether the same one of each pair shows a little less of the scene along both axes."""
    one_way = (stretches >= -slack).all(axis=1) | (stretches <= slack).all(axis=1)
    return np.asarray(one_way & (np.abs(stretches) <= limits).all(axis=1))


def _match_when_aligned(fingerprints: Array, pairs: Integers, aligned: Alignment, share: float) -> Mask:
    """Whether each aligned pair matches in level, detail and colour, within a share of the usual residual."""
    gray, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    sides = np.sqrt(shapes.prod(axis=2))
    noise = coding_noise(shapes).max(axis=1)
    residual, detail = aligned.residual.mean(axis=1), aligned.detail.mean(axis=1)
    resized = np.abs(np.log(sides[:, 0] / sides[:, 1])) > _SAME_SIZE
    displacement = np.abs(aligned.shifts) + np.abs(aligned.stretches) * SIDE / 2
    moved = ((shapes[:, 0] != shapes[:, 1]) | (displacement > _UNSHIFTED)).any(axis=1)
    aliased = np.select([resized, moved], [_RESIZED_SHARE, _SHIFTED_SHARE])
    allowed = (_BLOCK_NOISE * noise[:, None]) ** 2 + (2 * aliased[:, None]) ** 2 * aligned.detail
    same: Mask = (
        (np.abs(aligned.level) <= _LEVEL_SLACK)
        & (residual < share * _WHOLE_SHARE**2 * detail)
        & (residual <= share * (noise**2 + aliased**2 * detail))
        & (aligned.residual <= allowed).all(axis=1)
    )
    same[same] = _same_chroma(fingerprints["colour"][pairs[same]], aligned.shifts[same], noise[same])
    if same.any():
        pictures, position = np.unique(pairs[same, 0], return_inverse=True)
        same[same] = residual[same] < _SELF_SHARE**2 * _self_residual(gray[pictures])[position]
    return same


def _same_chroma(colors: Array, shifts: Floats, noise: Floats) -> Mask:
    """Whether red and blue, less green, agree where each of some pairs of colour thumbnails overlaps."""
    chroma = np.moveaxis(colors[..., ::2].astype(np.float32) - colors[..., 1:2], -1, 2)
    moves = shifts[:, None] * np.array([[-0.5], [0.5]]) * COLOR_SIDE / SIDE
    centers = np.arange(1.5, COLOR_SIDE - 2) + moves[..., None]
    weights = np.exp(-((centers[..., None] - np.arange(COLOR_SIDE)) ** 2).astype(np.float32).clip(max=30))
    weights /= weights.sum(axis=-1, keepdims=True)
    chroma = weights[:, :, :1] @ chroma @ weights[:, :, 1:].swapaxes(-1, -2)
    gap = np.sqrt(((chroma[:, 0] - chroma[:, 1]) ** 2).mean(axis=(1, 2, 3)))
    spread = np.sqrt(chroma.var(axis=(3, 4)).mean(axis=(1, 2)))
    return np.asarray(gap <= _CHROMA_SLACK * np.sqrt(noise) + _CHROMA_SHARE * spread)


def _self_residual(thumbnails: Array) -> Floats:
    """The residual of each thumbnail against itself at its likeliest wrong shift.

    A grating or a gradient matches itself there as well as it matches any other of its kind.
    """
    shifts = repeat_shifts(difference_of_gaussians(thumbnails)[0])
    return np.asarray(align(thumbnails, thumbnails, shifts).residual.mean(axis=1))
