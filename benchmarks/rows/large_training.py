"""Default training on 13,000 generated pictures of 224 pixels, beside predicting the same."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.timing import Row, process
from mottle.parallel import Pool

_CLASSES, _EACH, _SIDE = 26, 500, 224


def write_class(folder: Path, number: int) -> None:
    """Two layers of oblong grain in a tint, all of which vary enough for classes to overlap."""
    random = np.random.default_rng(number)
    sigmas, tint = random.uniform(0.7, 4, (2, 2)), random.uniform(0.6, 1, 3)
    (folder / str(number)).mkdir(parents=True)
    for index in range(_EACH):
        layers = [
            cv2.GaussianBlur(random.standard_normal((_SIDE, _SIDE), np.float32), (0, 0), across, sigmaY=down)
            for across, down in sigmas * random.uniform(0.75, 1.3, (2, 2))
        ]
        gray = random.uniform(100, 150) + sum(20 * layer / layer.std() for layer in layers)
        pixels = gray[..., None] * (tint * random.uniform(0.85, 1.15, 3)).astype(np.float32)
        cv2.imwrite(str(folder / str(number) / f"{index}.jpg"), cv2.convertScaleAbs(pixels))


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        data, model = Path(folder, "data"), Path(folder, "model.mottle")
        list(Pool().map(partial(write_class, data), range(_CLASSES)))
        train = process(sys.executable, "-m", "mottle", "train", data, "-o", model)
        predict = process(sys.executable, "-m", "mottle", "predict", model, data)
        yield Row(
            "train on 13,000 pictures of 224 px",
            train,
            predict,
            "predict",
            1 / 3,
            1 / 2,
            turns=1,
            warm_up=False,
        )
