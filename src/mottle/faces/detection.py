"""Finds faces that lean up to 35° either way.

The cascade knows upright faces, and tolerates about 15°. So it scans the picture at three angles, coarsely and with
only its first stages. Each cluster of hits is a candidate, which is then aligned, and is a face if the whole cascade
passes enough of the windows round it.
"""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel
from mottle.faces.alignment import Frame, Mipmap, Pose, rotation, shifted_to_hits, warped
from mottle.faces.cascade import face_cascade
from mottle.imageops.resize import resized

LEAST_FACE_SIDE = 30
_SEARCHED_PIXELS = 1_200_000
_MARGIN, _WIDEST_MARGIN = 0.12, 40
"""A share of the shorter side is added all round, so that a face that fills the picture is found."""

_SCANS = ((0, 33), (-24, 37), (24, 37))
"""Each angle, and the side of its smallest window. Alignment reaches faces a fifth smaller."""
_SCALE_STEP = 1.2
_SCANNED_STAGES = 16
_DENSE_PIXELS = 2**14
"""Levels this small cost little, so every window is tried, and not every fourth."""
_LONGEST_PART = 8
"""In shorter sides. A longer picture is scanned in parts, since turning it whole would take its length squared."""

_CLUSTER_REACH, _CLUSTER_RATIO = 0.25, 1.52
"""Hits are neighbours if their centres are within this share of the smaller side, and their sides within this ratio."""
_LEAST_SUPPORT = 105
"""A candidate's hits times its side. Small false ones abound, and each costs time to try."""
_WEAK_CANDIDATES = 6
"""So many more are tried, which in a small picture is most of them."""

_PROMISING_HITS = 5, 14
"""Needed for a second step of alignment, and for a third."""
_LEAST_HITS = 33
"""For the smallest face. Larger windows are fewer, so this falls with the fourth root of the side, up to 120 pixels."""
_TILT_PENALTY = (10, 25), (1, 1.5)
"""Angles, and the factors on the least hits there. Tilted faces are rarer than upright ones, but false ones are not."""
_USUAL_SYMMETRY, _LEAST_CONTRAST = 0.27, 0.3
"""Hits count in full from this share of symmetric detail, and from this share of the picture's contrast."""
_LEAST_SHARE = 0.15
"""Of the hits of the best-supported face. Weaker candidates beside a clear face are mostly false."""
_CLEAR = 1.5
"""With this many times the least hits, a candidate is a face whatever lies beside it."""
_MOST_OVERLAP = 0.25

_CROP_SIDE, _CROP_MARGIN = 80, 0.25
"""A cropped face is searched at this mean side, so it must fill about two fifths of the picture's width."""
_CROP_CANDIDATES = 2
_LEAST_CROP_HITS, _LEAST_LOOSE_HITS, _LOOSE_SIDE = 35, 90, 0.7
"""Harsh light draws the cascade to wrong places, and a crop is better left as it is than misaligned.
A face under the given share of the crop's side needs more hits, as it may be a nose."""


def find_faces(mipmap: Mipmap) -> list[Pose]:
    """The aligned pose of each face, from left to right. Its square may overhang the picture."""
    padded, factor, margin = searched_picture(mipmap.gray)
    found: list[tuple[float, Pose]] = []
    candidates = _candidates(_hits(padded))
    strong = sum(support >= _LEAST_SUPPORT for _, support in candidates)
    for (x, y, side, angle), _ in candidates[: strong + _WEAK_CANDIDATES]:
        pose = Pose((x - margin) / factor, (y - margin) / factor, side / factor, angle)
        if any(pose.overlap(each) > 2 * _MOST_OVERLAP and strength > _CLEAR for strength, each in found):
            continue
        pose, count = _aligned(mipmap, pose)
        strength = count / _LEAST_HITS * np.clip(pose.side * factor / LEAST_FACE_SIDE, 1, 4) ** 0.25
        strength /= np.interp(abs(pose.angle), *_TILT_PENALTY)
        if strength >= 1:
            strength *= _plausibility(mipmap, pose)
        if strength >= 1:
            found.append((strength, pose))
    found.sort(reverse=True)
    faces: list[Pose] = []
    for strength, pose in found:
        clear = strength >= min(_LEAST_SHARE * found[0][0], _CLEAR)
        if clear and all(pose.overlap(each) <= _MOST_OVERLAP for each in faces):
            faces.append(pose)
    return sorted(faces)


def find_face_in_crop(mipmap: Mipmap) -> Pose | None:
    """The aligned pose in a picture that is known to be a face, or None if the cascade cannot see it."""
    gray, margin = mipmap.gray, round(_CROP_MARGIN * _CROP_SIDE)
    factor = _CROP_SIDE / gray.size**0.5
    hits = _hits(_padded(_scaled(gray, factor), margin))
    hits[:, :3] = (hits[:, :3] - (margin, margin, 0)) / factor
    aligned = [_aligned(mipmap, pose) for pose, _ in _candidates(hits)[:_CROP_CANDIDATES]]
    loose = _LOOSE_SIDE * _CROP_SIDE / factor
    clear = [
        (count, pose)
        for pose, count in aligned
        if count >= (_LEAST_LOOSE_HITS if pose.side < loose else _LEAST_CROP_HITS)
    ]
    return max(clear)[1] if clear else None


def searched_picture(gray: Array) -> tuple[Array, float, int]:
    """A picture reduced to the size that is searched and then padded, the factor, and the margin."""
    factor = min(1.0, (_SEARCHED_PIXELS / gray.size) ** 0.5)
    small = _scaled(gray, factor)
    margin = min(round(_MARGIN * min(small.shape)), _WIDEST_MARGIN)
    return _padded(small, margin), factor, margin


def _scaled(gray: Array, factor: float) -> Array:
    return resized(gray, (max(1, round(gray.shape[0] * factor)), max(1, round(gray.shape[1] * factor))))


def _padded(gray: Array, margin: int) -> Array:
    return cv2.copyMakeBorder(gray, margin, margin, margin, margin, cv2.BORDER_REPLICATE)


def _aligned(mipmap: Mipmap, pose: Pose) -> tuple[Pose, int]:
    pose, count = shifted_to_hits(mipmap, pose)
    for least in _PROMISING_HITS:
        if count >= least:
            pose, count = shifted_to_hits(mipmap, pose)
    return pose, count


def _plausibility(mipmap: Mipmap, pose: Pose) -> float:
    """Up to 1, by two things that the cascade cannot see: a face has contrast, and its detail is symmetric."""
    cut = mipmap.cut(pose, Frame(0, 0.75, 0.83), (36, 40))
    face = cv2.GaussianBlur(cut.astype(np.float32), (5, 5), 0.7)
    detail, contrast = face - cv2.GaussianBlur(face, (0, 0), 3), face.std() + 1e-3
    # The axis lies off the middle in a head that is turned aside.
    strips = np.lib.stride_tricks.sliding_window_view(detail, 24, axis=1)[:, 2:-2]
    products, squares = (np.einsum("ysx,ysx->s", strips, each) for each in (strips[..., ::-1], strips))
    symmetry = np.max(products / (squares + 1e-3)) * detail.std() / contrast
    enough = _LEAST_CONTRAST * mipmap.gray[::8, ::8].std() + 1e-3
    return float(np.clip(symmetry / _USUAL_SYMMETRY, 0.2, 1) * min(contrast / enough, 1))


def _hits(gray: Array) -> Floats:
    """A pose in a row for each window that passes, at every scanned angle and scale."""
    axis, (short, long), found = int(np.argmax(gray.shape)), sorted(gray.shape), []
    length = _LONGEST_PART * short
    for start in range(0, long, length):
        first = max(start - short, 0)
        hits = _hits_in_part(np.split(gray, [first, start + length + short], axis)[1])
        hits[:, 1 - axis] += first
        found.append(hits[np.clip(hits[:, 1 - axis], 0, long - 1) // length == start // length])
    return np.concatenate(found)


def _hits_in_part(gray: Array) -> Floats:
    cascade, center, found = face_cascade(), np.array(gray.shape[::-1]) / 2, [np.empty((0, 4))]
    for angle, least_side in _SCANS:
        axes, scale = rotation(angle), least_side / cascade.side
        width, height = np.ceil(np.abs(axes) @ center * 2 / scale).astype(int).tolist()
        level, axes = warped(gray, axes * scale, center, (width, height), cv2.BORDER_CONSTANT), axes * scale
        while min(level.shape) >= cascade.side:
            places = cascade.passes(level, 2 if level.size > _DENSE_PIXELS else 1, _SCANNED_STAGES)
            if len(places):
                step = np.divide((width, height), level.shape[::-1])
                poses = np.full((len(places), 4), (0, 0, least_side * step[0], angle))
                offsets = (places[:, ::-1] + cascade.side / 2) * step - (width / 2, height / 2)
                poses[:, :2] = center + offsets @ axes.T
                found.append(poses)
            level = cv2.resize(level, [round(side / _SCALE_STEP) for side in level.shape[::-1]])
    return np.concatenate(found)


def _candidates(hits: Floats) -> list[tuple[Pose, float]]:
    """The mean of each cluster and its support, the best first. Hits with the most neighbours start the clusters."""
    hits = hits[np.argsort(hits[:, 0], kind="stable")]
    reach = _CLUSTER_REACH * hits[:, 2]
    spans = np.searchsorted(hits[:, 0], hits[:, :1] + reach[:, None] * (-1, 1))
    neighbors, sums = np.zeros((len(hits), 5)), np.zeros((len(hits), 5))
    _sum_neighbors(hits, spans, np.arange(len(hits)), np.zeros(len(hits), bool), False, neighbors)
    order = np.argsort(-neighbors[:, 4], kind="stable")
    _sum_neighbors(hits, spans, order, np.zeros(len(hits), bool), True, sums)
    sums = sums[sums[:, 4] > 0]
    sums = sums[np.argsort(-sums[:, 2], kind="stable")]
    return [
        (Pose(*mean), support)
        for mean, support in zip((sums[:, :4] / sums[:, 4:]).tolist(), sums[:, 2], strict=True)
    ]


@kernel
def _sum_neighbors(hits: Array, spans: Array, order: Array, taken: Array, take: bool, sums: Array) -> None:
    """Add up each hit's neighbours, with their number last. With ``take``, a hit joins only the first that reaches it."""
    for one in order:
        if taken[one]:
            continue
        for other in range(spans[one, 0], spans[one, 1]):
            small, large = min(hits[one, 2], hits[other, 2]), max(hits[one, 2], hits[other, 2])
            apart = max(abs(hits[one, 0] - hits[other, 0]), abs(hits[one, 1] - hits[other, 1]))
            if not taken[other] and apart < _CLUSTER_REACH * small and large < _CLUSTER_RATIO * small:
                for field in range(4):
                    sums[one, field] += hits[other, field]
                sums[one, 4] += 1
                taken[other] = take
