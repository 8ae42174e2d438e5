"""How much ``map`` labels rightly in mosaics, and alike in three stainings: ``python -m benchmarks.map``."""

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np
import tifffile
from PIL import Image
from scipy.optimize import linear_sum_assignment
from skimage.color import hed2rgb, rgb2hed

import mottle
from benchmarks.public import data_set
from mottle._core.arrays import Array
from mottle.images.decode import read_picture
from mottle.images.inputs import collect_labelled
from mottle.learning.boundaries import enlarged

SIDE = 512
SHIFTS = (0, 3, 5, 8, 11)
SECTION = "tcga-cr-7395-01a-01-ts1.svs"


def accuracy(labels: Array, truth: Array) -> float:
    """Of labels for each pixel, once they are matched one to one with the true ones."""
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
    (mapped,) = mottle.texture_map(picture, k=len(np.unique(truth))).pictures
    return accuracy(enlarged(mapped.labels, mapped.stride)[: len(truth), : truth.shape[1]], truth)


def stainings(section: Array) -> list[Array]:
    """A section, with two copies that have other amounts of haematoxylin and eosin."""
    amounts = rgb2hed(section)
    return [
        section,
        *(np.rint(255 * hed2rgb(amounts * [gain, 0.75, 1])).astype(np.uint8) for gain in (0.75, 1.25)),
    ]


def agreement(pictures: list[Array]) -> float:
    """The share of the places that get one label in all of some pictures."""
    first, *others = (each.labels for each in mottle.texture_map(pictures, k=3).pictures)
    return float(np.all([first == other for other in others], axis=0).mean())


def main() -> None:
    picture, truth = (tifffile.imread(data_set("mosaic") / f"{name}.tiff") for name in ("image", "truth"))
    outex = (sorted((data_set("regions") / "outex" / kind).iterdir()) for kind in ("pictures", "truth"))
    sets = {
        "mosaic, shifted": ((picture[shift:, shift:], truth[shift:, shift:]) for shift in SHIFTS),
        "outex": ([np.asarray(Image.open(path)) for path in pair] for pair in zip(*outex, strict=True)),
        **{f"made from {name}": mosaics(name) for name in ("kth-tips", "leaves", "kather")},
    }
    for name, pairs in sets.items():
        scores = [score(*pair) for pair in pairs]
        print(f"{name:<24}{np.mean(scores):>7.1%}, at worst {min(scores):.1%}", flush=True)
    section = tifffile.imread(data_set("slides") / SECTION)[1400:2936, 1400:2936]
    print(f"{'three stainings':<24}{agreement(stainings(section)):>7.1%}")


if __name__ == "__main__":
    main()
