"""Signatures: enough of a picture to recognise its copies by, and too little to show it.

Files hold signatures, so the band-pass, the rings and the landmarks' keys are part of the file format.
"""

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle.features.copies.fingerprints import (
    SIGNATURE,
    SIGNATURE_BYTES,
    SIGNED_LANDMARKS,
    as_records,
    coding_noise,
    reach,
)
from mottle.features.copies.landmarks import sharing_landmarks_across
from mottle.features.copies.poses import Candidates, PoseKinds, extents, foremost, quantized
from mottle.features.copies.registration import LEAST_CORRELATION, Samples, correlations, register
from mottle.features.copies.rings import EITHER_WAY, RING_POINTS, RingIndex
from mottle.features.copies.verification import Prepared
from mottle.parallel import Pool, serial_blas

_CHUNK = 1024
_CORRELATED, _FITTED = 30, 5
_CENTERED, _TURNED, _MOVED = 0.02, 0.014, 0.004
"""The share of a signature's energy that a copy may leave unexplained, for each kind of pose."""

_NOISY_CENTERED, _NOISY_MOVED = 0.1, 0.015
"""The same for a faint picture, if coding noise explains it."""

_NOISE_PASSED, _MOST_NOISE = 0.3, 1.5
_SAME_POSE, _SAME_CONTRAST = 0.01, 0.06
_RECODED, _RECODED_NOISE = 0.02, 0.35


def signatures(fingerprints: Array, pool: Pool) -> Array:
    """A uint8 array of shape (pictures, `SIGNATURE_BYTES`), from each picture's `fingerprint`.

    A signature holds the picture's size, the codes of seven landmarks, and its band-passed value at 128 points.
    """
    return signatures_of(Prepared.of(fingerprints, pool))


def recognized(known: Array, fingerprints: Array, pool: Pool) -> Mask:
    """For each fingerprint, whether its picture is a copy of one of those whose `signatures` are ``known``.

    >>> from mottle.features.copies import fingerprint
    >>> one, other = np.random.default_rng(0).integers(0, 256, (2, 64, 64), np.uint8)
    >>> known = signatures(fingerprint(one)[None], Pool())
    >>> recognized(known, np.stack([fingerprint(one.T // 2), fingerprint(other)]), Pool()).tolist()
    [True, False]
    """
    return recognized_among(known, Prepared.of(fingerprints, pool), pool)


def signatures_of(pictures: Prepared) -> Array:
    """`signatures`, for pictures that are prepared already."""
    records = np.empty(len(pictures), SIGNATURE)
    records["keys"], records["shape"] = pictures.keys[:, :SIGNED_LANDMARKS, 0], pictures.shapes
    records["rings"], records["step"] = quantized(pictures.rings)
    return records.view(np.uint8).reshape(len(pictures), SIGNATURE_BYTES)


@serial_blas()
def recognized_among(known: Array, pictures: Prepared, pool: Pool) -> Mask:
    """`recognized`, for pictures that are prepared already."""
    copied = np.zeros(len(pictures), bool)
    if not len(known) or not len(pictures):
        return copied
    records = as_records(known)
    shapes = records["shape"].astype(np.float32)
    samples = Samples(records["rings"] * records["step"][:, None], RING_POINTS, extents(shapes))
    index, sizes = RingIndex(samples.values, samples.sizes), extents(pictures.shapes)
    reaches = reach(np.concatenate([shapes, pictures.shapes]))
    shifted = sharing_landmarks_across(records["keys"].astype(np.int64), pictures.keys, reaches)
    shifted = shifted[foremost(shifted.pairs[:, 1:], _CORRELATED)]

    def search(start: int) -> None:
        which = np.arange(start, min(start + _CHUNK, len(pictures)))
        found = index.candidates(pictures.bandpass, sizes, which, EITHER_WAY)
        found += shifted[shifted.pairs[:, 1] // _CHUNK == start // _CHUNK]
        correlation = correlations(samples, pictures.bandpass, found)
        found = found[np.argsort(-correlation, kind="stable")[: np.sum(correlation >= LEAST_CORRELATION)]]
        found = found[foremost(found.pairs[:, 1:], _FITTED)]
        copied[found.pairs[_are_copies(samples, shapes, pictures, found), 1]] = True

    list(pool.local.map(search, range(0, len(pictures), _CHUNK)))
    return copied


def _are_copies(samples: Samples, shapes: Array, pictures: Prepared, found: Candidates) -> Mask:
    fit = register(samples, pictures.bandpass, pictures.thumbnails, found)
    first, second = shapes[found.pairs[:, 0]], pictures.shapes[found.pairs[:, 1]]
    kinds = PoseKinds.of(fit.poses, first, second)
    unchanged = (
        kinds.centered
        & (np.abs(fit.poses[:, :, :2] - np.eye(2)).max(axis=(1, 2)) <= _SAME_POSE)
        & (np.abs(fit.contrast - 1) <= _SAME_CONTRAST)
    )
    coding = np.maximum(coding_noise(first), coding_noise(second))
    # Tiny pictures lose most to coding, but also have most look-alikes, so only an unchanged one gets it all.
    noise = (_NOISE_PASSED * np.where(unchanged, coding, coding.clip(max=_MOST_NOISE))) ** 2 / fit.energy
    centered = np.where(kinds.turned, _TURNED + kinds.leeway / 4, _CENTERED) + np.where(
        unchanged, 4 * noise, noise
    )
    allowed = np.select(
        [kinds.centered, kinds.moved],
        [np.minimum(centered, _NOISY_CENTERED), np.minimum(_MOVED + noise / 4, _NOISY_MOVED)],
    )
    alike = fit.unexplained < allowed
    alike[alike] = pictures.have_no_lookalike(found.pairs[alike, 1], fit.unexplained[alike])
    # What differs by no more than coding noise is a copy even if it is a drawing, whose look-alikes are close.
    known, rings = samples.values[found.pairs[:, 0]], pictures.rings[found.pairs[:, 1]]
    most = np.minimum((_RECODED_NOISE * coding) ** 2, _RECODED * np.mean(known**2, axis=1))
    return np.asarray(alike | (np.mean((known - rings) ** 2, axis=1) < most))
