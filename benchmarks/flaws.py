"""Defects that a program draws, and pictures of cloth and of parts to draw them into."""

from collections.abc import Callable

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats

Random = np.random.Generator
AREA = 0.005
"""The share of a picture that a defect covers."""


def _center(shape: tuple[int, ...], random: Random) -> Floats:
    return random.uniform(0.12, 0.88, 2) * shape[1::-1]


def _blot(shape: tuple[int, ...], random: Random, area: float = AREA) -> Floats:
    radius, stretch = (area * shape[0] * shape[1] / np.pi) ** 0.5, random.uniform(1, 1.5)
    box = _center(shape, random), (2 * radius * stretch, 2 * radius / stretch), random.uniform(0, 180)
    return cv2.GaussianBlur(cv2.ellipse(np.zeros(shape[:2], np.float32), box, 1, -1), (0, 0), 0.8)


def _line(shape: tuple[int, ...], random: Random) -> Floats:
    angles = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.2, 10))
    path = np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T * AREA * shape[0] * shape[1] / 30
    points = np.int32(path - path.mean(axis=0) + _center(shape, random))
    return cv2.polylines(np.zeros(shape[:2], np.uint8), [points], False, 255, 1, cv2.LINE_AA) / np.float32(
        255
    )


def _shaded(picture: Floats, random: Random, change: float) -> Floats:
    darker = picture.mean() > 170 or random.random() < 0.65
    return picture * (1 - change) if darker else picture + change * 0.7 * (255 - picture)


FLAWS: dict[str, Callable[[Floats, Random], tuple[Floats, Floats]]] = {
    "scratch": lambda picture, random: (_line(picture.shape, random), _shaded(picture, random, 0.7)),
    "spot": lambda picture, random: (_blot(picture.shape, random), _shaded(picture, random, 0.55)),
    "stain": lambda picture, random: (
        cv2.GaussianBlur(_blot(picture.shape, random, 4 * AREA), (0, 0), 3),
        picture * random.permutation([0.5, 0.7, 0.9]) if picture.ndim == 3 else picture * 0.55,
    ),
    "smear": lambda picture, random: (
        _blot(picture.shape, random, 3 * AREA),
        cv2.GaussianBlur(picture, (0, 0), 4),
    ),
    "patch": lambda picture, random: (
        _blot(picture.shape, random, 3 * AREA),
        cv2.warpAffine(
            picture,
            cv2.getRotationMatrix2D(_center(picture.shape, random), random.uniform(25, 65), 1.7),
            picture.shape[1::-1],
            borderMode=cv2.BORDER_REFLECT,
        ),
    ),
}
"""Each gives a defect's opacity at every pixel, and what is seen there."""


def flawed(picture: Array, kind: str, random: Random) -> tuple[Array, Array]:
    """A uint8 picture with one defect, and the defect's mask."""
    opacity, seen = FLAWS[kind](np.float32(picture), random)
    weight = opacity if picture.ndim == 2 else opacity[..., None]
    return np.uint8(picture * (1 - weight) + seen * weight + 0.5), np.uint8(opacity > 0.3) * 255


def _photographed(scene: Floats, random: Random, turn: float, shift: float) -> Array:
    """A little turned and shifted, under a lamp that varies, with a sensor's noise."""
    pose = cv2.getRotationMatrix2D(np.divide(scene.shape[::-1], 2), random.normal(0, turn), 1)
    pose[:, 2] += random.normal(0, shift, 2)
    seen = cv2.warpAffine(
        cv2.GaussianBlur(scene, (0, 0), 0.7), pose, scene.shape[::-1], borderMode=cv2.BORDER_REFLECT
    )
    return np.uint8((seen * random.uniform(0.9, 1.1) + random.normal(0, 3, seen.shape)).clip(0, 255))


def cloth(random: Random, *, faulty: bool = False, side: int = 256) -> Array:
    """A plain weave at any phase. If faulty, one thread floats over a run of its crossings."""
    y, x = (np.indices((side + 32, side + 32)) + random.uniform(0, 14, (2, 1, 1))) / 7
    row, column = np.int32(y), np.int32(x)
    on_top = (row + column) % 2 == 0
    if faulty:
        along, across = random.permutation([row, column])
        start, thread = random.integers(6, side // 7 - 6, 2)
        on_top[(across == thread) & (along >= start) & (along < start + 5)] = np.array_equal(along, row)
    warp, weft = random.normal(1, 0.05, (2, side))
    scene = 70 + 110 * np.where(
        on_top, np.sin(np.pi * (x % 1)) * warp[column], np.sin(np.pi * (y % 1)) * weft[row]
    )
    return _photographed(np.float32(scene), random, 1, 0)[16:-16, 16:-16].copy()


def plate(random: Random, *, faulty: bool = False) -> Array:
    """A drilled plate in a jig. If faulty, it lacks a hole or has one too many, so each patch alone looks right."""
    scene = np.full((256, 320), 40, np.float32)
    scene[30:226, 30:290] = 170 + cv2.GaussianBlur(random.normal(0, 25, (196, 260)), (0, 0), 1)
    holes = [(70, 70), (160, 70), (250, 70), (70, 186), (250, 186), (130, 150)]
    if faulty and random.random() < 0.5:
        del holes[random.integers(len(holes))]
    elif faulty:
        holes.append((int(random.integers(180, 240)), int(random.integers(110, 150))))
    for hole in holes:
        cv2.circle(scene, hole, 8, 40, -1)
    return _photographed(scene, random, 0.7, 2)
