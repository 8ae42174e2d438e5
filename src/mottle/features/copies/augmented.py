"""Whether two pictures are one photo that was mirrored, turned, blurred or changed in tone or colour.

The second thumbnail is laid over the first in a pose that is already fitted. Their difference is fitted by a
tone curve, a difference in sharpness and the rest of the pose, and what is left is compared with their gradient.
"""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._numba.jit import summing_kernel
from mottle.features.copies.bandpass import spline
from mottle.features.copies.fingerprints import SIDE, coding_noise
from mottle.features.copies.poses import Candidates, PoseKinds, moved_by
from mottle.features.copies.prepared import Prepared

_FARTHEST = 20.0
_POINTS = 1.5 * (np.indices((27, 27)).reshape(2, -1).T - 13)
_BLUR = 0.7
_CLIPPED = 252
_CHUNK = 64
_MOVED_UNEXPLAINED = 0.07
_CENTERED_SHARE, _TURNED_SHARE, _MOVED_SHARE = 0.05, 0.02, 0.008
"""What editing may leave, as a share of the squared gradient. Other photos come closest when they may be moved."""

_NOISY_CENTERED_SHARE, _NOISY_MOVED_SHARE = 0.15, 0.03
"""The same for a faint picture, if coding noise explains it."""

_MOST_NOISE = 1.5


def are_augmented(pictures: Prepared, found: Candidates, unexplained: Floats) -> Mask:
    """The verdict on each pair, given the pose and the unexplained share that `register` found."""
    shapes = pictures.shapes[found.pairs]
    kinds = PoseKinds.of(found.poses, shapes[:, 0], shapes[:, 1])
    alike = kinds.centered | kinds.moved & (unexplained <= _MOVED_UNEXPLAINED)
    residual, gradient = np.zeros((2, len(found)))
    tried = np.flatnonzero(alike)
    for start in range(0, len(tried), _CHUNK):
        part = tried[start : start + _CHUNK]
        residual[part], gradient[part] = _differences(pictures.thumbnails, found[part])
    noise = np.minimum(coding_noise(shapes).max(axis=1), _MOST_NOISE)
    share = np.where(kinds.turned, _TURNED_SHARE + kinds.leeway / 8, _CENTERED_SHARE)
    allowed = np.where(
        kinds.centered,
        np.minimum(share * gradient + noise**2, _NOISY_CENTERED_SHARE * gradient),
        np.minimum(_MOVED_SHARE * gradient + noise**2 / 4, _NOISY_MOVED_SHARE * gradient),
    )
    alike &= residual < allowed
    # The band-pass of an oblong picture does not turn with it, which the first fit took for a difference.
    left = np.where(kinds.turned, np.minimum(unexplained, residual / (gradient + 1e-9)), unexplained)
    alike[alike] = pictures.have_no_lookalike(found.pairs[alike, 1], left[alike])
    return alike


def _differences(thumbnails: Array, found: Candidates) -> tuple[Floats, Floats]:
    """The mean squares of what the fit leaves and of the gradient, in the fainter picture's grey levels."""
    stacked = thumbnails[found.pairs].reshape(-1, SIDE).astype(np.float32)
    blurred = cv2.GaussianBlur(stacked, (3, 3), _BLUR).reshape(-1, 2, SIDE, SIDE)
    sampled = np.zeros((8, len(found), len(_POINTS)), np.float32)
    _sample(blurred, found.poses, sampled)
    weights = sampled[0] / (sampled[0].sum(axis=1, keepdims=True) + 1e-6)

    def mean(values: Floats) -> Floats:
        return np.asarray((values * weights).sum(axis=-1, keepdims=True))

    centered = sampled[1:3] - mean(sampled[1:3])
    spreads = np.sqrt(mean(centered**2)) + 1e-3
    one, other = centered / spreads
    level, (down, right, *bends) = (one + other) / 2, sampled[3:] / spreads[1]
    tone, pose = [sampled[0], level], [down, right]
    for _ in range(3):
        tone.append(tone[-1] * level / 2)
    pose += [slope * along for slope in pose for along in (_POINTS.T / _FARTHEST).astype(np.float32)]
    terms = np.stack([*tone, *bends, *pose, one - other], axis=1)
    products = ((terms * weights[:, None]) @ terms.swapaxes(1, 2)).astype(np.float64)
    steps = np.linalg.solve(products[:, :-1, :-1] + 1e-5 * np.eye(terms.shape[1] - 1), products[:, :-1, -1:])
    left = products[:, -1, -1] - (products[:, -1:, :-1] @ steps)[:, 0, 0]
    scale = spreads.min(axis=0)[:, 0] ** 2
    return left * scale, mean(down**2 + right**2)[:, 0] * scale


@summing_kernel
def _sample(thumbnails: Array, poses: Floats, sampled: Floats) -> None:
    """At each point that both show: 1, the first's value, and the second's value and five derivatives."""
    for pair in range(len(poses)):
        first, second = thumbnails[pair, 0], thumbnails[pair, 1]
        for point in range(len(_POINTS)):
            row, column = _POINTS[point, 0], _POINTS[point, 1]
            down, right = moved_by(poses[pair], row, column)
            if max(abs(down), abs(right)) <= _FARTHEST:
                one, other = spline(first, row, column)[0], spline(second, down, right)
                sampled[0, pair, point] = (one < _CLIPPED) == (other[0] < _CLIPPED)
                sampled[1, pair, point] = one
                for term in range(6):
                    sampled[2 + term, pair, point] = other[term]
