"""Exact search in a file of 100,000 rows of the default features."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import mottle
from benchmarks.timing import Row, process
from mottle.features.presets import DEFAULT_FEATURES
from mottle.io.feature_files import write_features
from mottle.parallel import Pool
from mottle.tasks.base.extractor import Extractor

_ROWS, _BATCH = 100_000, 1000


def write_store(file: Path, pictures: list[np.ndarray]) -> None:
    """Random rows under a real extractor: their values do not affect the time of an exact search."""
    extractor, real = Extractor.fit(pictures, DEFAULT_FEATURES, None, Pool())
    random = np.random.default_rng(0)

    def batches() -> Iterator[tuple]:
        for start in range(0, _ROWS, _BATCH):
            names = [f"photos/holiday/IMG_{number:06}.jpg" for number in range(start, start + _BATCH)]
            yield (
                names,
                [],
                random.random((_BATCH, real.shape[1]), np.float32),
            )

    write_features(file, extractor.to_bytes(), extractor.names(), batches(), [])


def rows() -> Iterator[Row]:
    pictures = list(np.random.default_rng(0).integers(0, 256, (4, 200, 200, 3), np.uint8))
    with TemporaryDirectory() as folder:
        query, npz, parquet = (Path(folder, name) for name in ("query.png", "rows.npz", "rows.parquet"))
        Image.fromarray(pictures[0]).save(query)
        write_store(npz, pictures)
        yield Row("similar in 100,000 rows, npz", partial(mottle.similar, query, npz), required=1, turns=3)
        command = process(sys.executable, "-m", "mottle", "similar", query, npz)
        yield Row("mottle similar in 100,000 rows, whole process", command, goal=1, turns=3)
        npz.unlink()
        write_store(parquet, pictures)
        yield Row(
            "similar in 100,000 rows, Parquet", partial(mottle.similar, query, parquet), goal=1, turns=2
        )
