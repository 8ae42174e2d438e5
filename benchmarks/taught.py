"""Pixel classifiers taught by strokes: ``python -m benchmarks.taught [--peer] [SET...]``.

Each picture is learnt from its own strokes. Its score is the mean intersection over union of the marked classes, on
their unmarked pixels. The peer, which takes minutes, is scikit-image's features under a forest of 100 trees.
"""

import argparse
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import mottle
from benchmarks.map import mosaics
from benchmarks.public import data_set
from mottle._core.arrays import Array

Case = tuple[Array, Array, Array]
"""A picture, its strokes and its truth."""

REGIONS = ("aerial", "coatings", "membranes", "outex")
MOSAICS = ("kth-tips", "leaves", "kather")


def drawn_strokes(truth: Array, random: np.random.Generator, count: int = 4) -> Array:
    """Straight strokes of up to 60 pixels, kept 4 pixels inside each class."""
    strokes = np.zeros_like(truth)
    for label in np.unique(truth):
        inside, lines = cv2.erode((truth == label).view(np.uint8), np.ones((9, 9))), np.zeros_like(truth)
        for middle in random.choice(np.argwhere(inside)[:, ::-1], count):
            angle = random.uniform(0, np.pi)
            half = (30 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
            cv2.line(lines, (middle - half).tolist(), (middle + half).tolist(), 1, 2)
        strokes[lines & inside > 0] = label
    return strokes


def cases(name: str) -> Iterator[Case]:
    if name in MOSAICS:
        random = np.random.default_rng(0)
        for picture, truth in mosaics(name, (3, 4, 5, 6, 7, 8)):
            yield picture, drawn_strokes(truth + 1, random), truth + 1
        return
    folder = data_set("regions") / name
    for path in sorted((folder / "pictures").iterdir()):
        strokes, truth = (
            np.array(Image.open(folder / part / f"{path.stem}.png")) for part in ("strokes", "truth")
        )
        yield np.array(Image.open(path)), strokes, truth


def turned(case: Case) -> Case:
    """Transposed, flipped, and moved by 3 and 5 pixels."""
    picture, strokes, truth = (each.swapaxes(0, 1)[::-1][3:, 5:].copy() for each in case)
    return picture, strokes, truth


def taught(picture: Array, strokes: Array) -> mottle.TextureMap:
    return mottle.texture_map(picture, annotations=strokes)


def peer(picture: Array, strokes: Array) -> Callable[[Array], Array]:
    """A function from a picture to its labels, on one thread."""

    def features(image: Array) -> Array:
        axis = -1 if image.ndim == 3 else None
        return np.asarray(
            multiscale_basic_features(image, True, True, True, 1, 16, None, 1, channel_axis=axis)
        )

    forest = RandomForestClassifier(100, random_state=0).fit(
        features(picture)[strokes > 0], strokes[strokes > 0]
    )
    return lambda image: forest.predict(features(image).reshape(-1, forest.n_features_in_)).reshape(
        image.shape[:2]
    )


def mean_iou(labels: Array, strokes: Array, truth: Array) -> float:
    classes = np.unique(strokes[strokes > 0])
    counted = np.isin(truth, classes) & (strokes == 0)
    found, true = labels[counted] == classes[:, None], truth[counted] == classes[:, None]
    return float(np.mean((found & true).sum(axis=1) / (found | true).sum(axis=1)))


def score(case: Case) -> float:
    return mean_iou(taught(*case[:2]).pictures[0].labels, *case[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=REGIONS + MOSAICS)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    print(f"{'mean IoU':<12}{'mottle':>8}{'turned':>8}{'peer' * arguments.peer:>8}")
    for name in arguments.sets:
        rows = [[score(case), score(turned(case))] for case in cases(name)]
        if arguments.peer:
            for row, (picture, strokes, truth) in zip(rows, cases(name), strict=True):
                row.append(mean_iou(peer(picture, strokes)(picture), strokes, truth))
        print(f"{name:<12}" + "".join(f"{mean:>8.1%}" for mean in np.mean(rows, axis=0)), flush=True)


if __name__ == "__main__":
    main()
