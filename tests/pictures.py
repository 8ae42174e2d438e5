"""Generated pictures whose classes are known."""

import cv2
import numpy as np
from PIL import Image

KINDS = ("blobs", "grain", "stripes")


def texture(kind, seed, shape=(48, 48)):
    rng = np.random.default_rng([KINDS.index(kind), seed])
    noise = rng.standard_normal(shape)
    sigmas = {"blobs": (2.5, 2.5), "grain": (0.4, 0.4), "stripes": (0.6, 6)}[kind]
    field = cv2.GaussianBlur(noise, (0, 0), sigmaX=sigmas[0], sigmaY=sigmas[1])
    return np.clip(128 + 40 * field / field.std(), 0, 255).astype(np.uint8)


def textures(count=8, first=0, shape=(48, 48)):
    """Pictures and their labels: `count` of each kind."""
    pairs = [(texture(kind, first + n, shape), kind) for kind in KINDS for n in range(count)]
    return [picture for picture, _ in pairs], [label for _, label in pairs]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def texture_folder(folder, count=6, first=0, samples=None):
    """A folder for each kind, with `samples` folders below it if asked."""
    for kind in KINDS:
        for n in range(count):
            below = f"sample_{n % samples}" if samples else ""
            save(folder / kind / below / f"{first + n}.png", texture(kind, first + n, (48, 48 + n % 3)))
    return folder
