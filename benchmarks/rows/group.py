"""Grouping 200 photos of 12 Mpx, as whole processes with the report."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from skimage import data

from benchmarks.peers import classic_photos
from benchmarks.timing import Row, process


def _write_photos(folder: Path) -> None:
    """Enlarged photos with sensor-like noise, which makes them about 3 MB each, as a phone's are."""
    noise = np.random.default_rng(0).normal(0, 3.5, (3000, 4000, 1)).astype(np.int16)
    photos = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    for number in range(200):
        small = np.roll(photos[number % 4], 7 * number, axis=1) * (1 - number / 500)
        large = cv2.resize(small.astype(np.int16), (4000, 3000)) + noise
        cv2.imwrite(
            str(folder / f"{number}.jpg"), large.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92]
        )


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        _write_photos(Path(folder))
        script = process(sys.executable, classic_photos.__file__, folder)
        command = (
            sys.executable,
            "-m",
            "mottle",
            "group",
            folder,
            "-k",
            "4",
            "-o",
            Path(folder, "groups.mottle"),
        )
        for features, required in (("mean-rgb", 3), ("auto", 1)):
            ours = process(*command, "--features", features)
            yield Row(
                f"group 200 photos of 12 Mpx by {features}", ours, script, "usual script", required, turns=1
            )
