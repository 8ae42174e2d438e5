"""Signatures: perceptual hashes that recognise a picture's copies, and hold too little to show it.

Files hold signatures, so the difference of Gaussians, the rings and the keypoint hashes are part of the file format.
"""

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle.features.copies.fingerprints import (
    SIGNATURE,
    SIGNATURE_BYTES,
    SIGNATURE_KEYPOINTS,
    as_records,
    coding_noise,
    max_shift,
    quantize_int8,
)
from mottle.features.copies.poses import Candidates, PoseKinds, extents, within_quota
from mottle.features.copies.registration import MIN_CORRELATION, PointSamples, correlations, register
from mottle.features.copies.retrieval import ALL_SCALES, RING_POINTS, RingIndex, match_keypoints_across
from mottle.features.copies.verification import CopyFeatures
from mottle.parallel import Pool, serial_blas

_CHUNK = 1024
_MAX_CANDIDATES, _MAX_REGISTERED = 30, 5
_CENTERED, _ROTATED, _MOVED = 0.02, 0.014, 0.004
"""The share of a signature's energy that a copy may leave unexplained, for each kind of pose."""

_NOISY_CENTERED, _NOISY_MOVED = 0.1, 0.015
"""The same for a faint picture, if coding noise explains it."""

_NOISE_PASSED, _MAX_NOISE = 0.3, 1.5
_SAME_POSE, _SAME_CONTRAST = 0.01, 0.06
_REENCODED, _REENCODED_NOISE = 0.02, 0.35


def signatures(fingerprints: Array, pool: Pool) -> Array:
    """Reduce fingerprints to the signatures that a model keeps of its training pictures.

    A signature holds the picture's size, the hashes of seven keypoints, and its band-passed value at 128 points.

    Args:
        fingerprints: Shape (pictures,): the `fingerprint` of each.
        pool: The threads to work on.

    Returns:
        uint8 of shape (pictures, 196).
    """
    return make_signatures(CopyFeatures.of(fingerprints, pool))


def recognized(known: Array, fingerprints: Array, pool: Pool) -> Mask:
    """Tell which pictures are copies of any whose signatures are known.

    Args:
        known: uint8 of shape (known pictures, 196), from `signatures`.
        fingerprints: Shape (pictures,): the `fingerprint` of each picture to test.
        pool: The threads to work on.

    Returns:
        Booleans of shape (pictures,).

    >>> from mottle.features.copies import fingerprint
    >>> one, other = np.random.default_rng(0).integers(0, 256, (2, 64, 64), np.uint8)
    >>> known = signatures(fingerprint(one)[None], Pool())
    >>> recognized(known, np.stack([fingerprint(one.T // 2), fingerprint(other)]), Pool()).tolist()
    [True, False]
    """
    return match_signatures(known, CopyFeatures.of(fingerprints, pool), pool)


def make_signatures(pictures: CopyFeatures) -> Array:
    """`signatures`, for pictures that are prepared already."""
    records = np.empty(len(pictures), SIGNATURE)
    records["keys"], records["shape"] = pictures.keys[:, :SIGNATURE_KEYPOINTS, 0], pictures.shapes
    records["rings"], records["step"] = quantize_int8(pictures.rings)
    return records.view(np.uint8).reshape(len(pictures), SIGNATURE_BYTES)


@serial_blas()
def match_signatures(known: Array, pictures: CopyFeatures, pool: Pool) -> Mask:
    """`recognized`, for pictures that are prepared already."""
    copied = np.zeros(len(pictures), bool)
    if not len(known) or not len(pictures):
        return copied
    records = as_records(known)
    shapes = records["shape"].astype(np.float32)
    samples = PointSamples(records["rings"] * records["step"][:, None], RING_POINTS, extents(shapes))
    index, sizes = RingIndex(samples.values, samples.sizes), extents(pictures.shapes)
    max_shifts = max_shift(np.concatenate([shapes, pictures.shapes]))
    shifted = match_keypoints_across(records["keys"].astype(np.int64), pictures.keys, max_shifts)
    shifted = shifted[within_quota(shifted.pairs[:, 1:], _MAX_CANDIDATES)]

    def search(start: int) -> None:
        which = np.arange(start, min(start + _CHUNK, len(pictures)))
        candidates = index.candidates(pictures.bandpass, sizes, which, ALL_SCALES)
        candidates += shifted[shifted.pairs[:, 1] // _CHUNK == start // _CHUNK]
        correlation = correlations(samples, pictures.bandpass, candidates)
        candidates = candidates[
            np.argsort(-correlation, kind="stable")[: np.sum(correlation >= MIN_CORRELATION)]
        ]
        candidates = candidates[within_quota(candidates.pairs[:, 1:], _MAX_REGISTERED)]
        copied[candidates.pairs[_verify(samples, shapes, pictures, candidates), 1]] = True

    list(pool.local.map(search, range(0, len(pictures), _CHUNK)))
    return copied


def _verify(samples: PointSamples, shapes: Array, pictures: CopyFeatures, candidates: Candidates) -> Mask:
    fit = register(samples, pictures.bandpass, pictures.thumbnails, candidates)
    first, second = shapes[candidates.pairs[:, 0]], pictures.shapes[candidates.pairs[:, 1]]
    kinds = PoseKinds.of(fit.poses, first, second)
    unchanged = (
        kinds.centered
        & (np.abs(fit.poses[:, :, :2] - np.eye(2)).max(axis=(1, 2)) <= _SAME_POSE)
        & (np.abs(fit.contrast - 1) <= _SAME_CONTRAST)
    )
    coding = np.maximum(coding_noise(first), coding_noise(second))
    # Tiny pictures lose most to coding, but also have most look-alikes, so only an unchanged one gets it all.
    noise = (_NOISE_PASSED * np.where(unchanged, coding, coding.clip(max=_MAX_NOISE))) ** 2 / fit.energy
    centered = np.where(kinds.rotated, _ROTATED + kinds.slack / 4, _CENTERED)
    centered = centered + np.where(unchanged, 4 * noise, noise)
    allowed = np.select(
        [kinds.centered, kinds.moved],
        [np.minimum(centered, _NOISY_CENTERED), np.minimum(_MOVED + noise / 4, _NOISY_MOVED)],
    )
    same = fit.unexplained < allowed
    same[same] = pictures.have_no_lookalike(candidates.pairs[same, 1], fit.unexplained[same])
    # What differs by no more than coding noise is a copy even if it is a drawing, whose look-alikes are close.
    known, rings = samples.values[candidates.pairs[:, 0]], pictures.rings[candidates.pairs[:, 1]]
    most = np.minimum((_REENCODED_NOISE * coding) ** 2, _REENCODED * np.mean(known**2, axis=1))
    return np.asarray(same | (np.mean((known - rings) ** 2, axis=1) < most))
