"""The share of pixels that ``map`` labels rightly in mosaics of textures: ``python -m benchmarks.map``."""

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np
import tifffile
from scipy.optimize import linear_sum_assignment

import mottle
from benchmarks.public import data_set
from mottle._core.arrays import Array
from mottle.images.decode import read_picture
from mottle.images.inputs import collect_labelled

SIDE = 512


def accuracy(labels: Array, truth: Array) -> float:
    """Of labels at any resolution, once they are matched one to one with the true ones."""
    labels = cv2.resize(labels, truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    counts = np.zeros((256, 256))
    np.add.at(counts, (labels, truth), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / truth.size)


def curved_regions(k: int, random: np.random.Generator) -> Array:
    """Voronoi cells of a warped plane, about twelve in all, dealt among k labels."""
    places = np.indices((SIDE, SIDE), np.float32)
    places += [
        cv2.resize(random.normal(0, 20, (6, 6)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) for _ in "yx"
    ]
    seeds = (np.indices((3, 4)).reshape(2, -1).T + random.uniform(0.1, 0.9, (12, 2))) * SIDE / (3, 4)
    nearest = ((places - seeds[:, :, None, None]) ** 2).sum(axis=1).argmin(axis=0)
    return np.asarray((random.permutation(12) % k)[nearest], np.uint8)


def mosaics(name: str, counts: tuple[int, ...] = (3, 4, 5, 6, 7, 8) * 2) -> Iterator[tuple[Array, Array]]:
    """Pictures with their truth. Each texture is one picture of its own class, mirrored to fill its regions."""
    random = np.random.default_rng(0)
    sources = sorted(collect_labelled(data_set(name)).sources, key=lambda source: (source.label, source.name))
    classes = [list(members) for _, members in groupby(sources, lambda source: source.label)]
    for k in counts:
        truth, textures = curved_regions(k, random), []
        for chosen in random.permutation(len(classes))[:k]:
            pixels = read_picture(classes[chosen][random.integers(len(classes[chosen]))]).pixels
            textures.append(cv2.copyMakeBorder(pixels, 0, SIDE, 0, SIDE, cv2.BORDER_REFLECT)[:SIDE, :SIDE])
        yield np.stack(textures)[truth, *np.indices(truth.shape)], truth


def score(picture: Array, truth: Array) -> float:
    return accuracy(mottle.texture_map(picture, k=len(np.unique(truth))).pictures[0].labels, truth)


def main() -> None:
    picture, truth = (tifffile.imread(data_set("mosaic") / f"{name}.tiff") for name in ("image", "truth"))
    print(f"{'mosaic':<24}{score(picture, truth):>7.1%}", flush=True)
    for name in ("kth-tips", "leaves", "kather"):
        scores = [score(*mosaic) for mosaic in mosaics(name)]
        print(f"{'made from ' + name:<24}{np.mean(scores):>7.1%}, at worst {min(scores):.1%}", flush=True)


if __name__ == "__main__":
    main()
