"""How much of a worker's time holds the GIL, which bounds what many cores can gain; and what two do gain.

A second thread naps at random, and counts how often it wakes to find the GIL taken: waiting for it is one more
voluntary context switch. Only Linux counts those for each thread. A ratio of 12.5 is a share of 8%.
"""

import random
import sys
import threading
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import tifffile
from skimage import data, util

import mottle
from benchmarks.slides import write_slide
from benchmarks.timing import Row, Work
from mottle._core.processes import helpers, offloadable
from mottle.features.presets import DEFAULT_FEATURES
from mottle.features.recipe import Recipe
from mottle.features.worker import describe_sources
from mottle.images.inputs import collect
from mottle.images.sources import Source

_REQUIRED, _GOAL = 1 / 0.08, 1 / 0.03
_SAMPLED_SECONDS, _NAPS = 3.0, (0.001, 0.004)
_SPECS = {"hog": "hog", "classic-lbp": "classic-lbp", "defaults": DEFAULT_FEATURES}


def held_and_all_seconds(work: Work) -> tuple[float, float]:
    """For one call of some work that runs on the calling thread."""
    import resource

    found: list[bool] = []
    done = threading.Event()

    def sample() -> None:
        while not done.is_set():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            time.sleep(random.uniform(*_NAPS))
            found.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before > 1)

    work()
    (sampler := threading.Thread(target=sample)).start()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SAMPLED_SECONDS:
        work()
        calls += 1
    done.set()
    sampler.join()
    return float(np.mean(found)) * elapsed / calls, elapsed / calls


def _share(title: str, work: Work, per: tuple[int, str], required: float | None = _REQUIRED) -> Row:
    seconds = cache(partial(held_and_all_seconds, work))
    sides = (lambda: seconds()[0]), (lambda: seconds()[1])
    return Row(f"GIL held: {title}", *sides, "all the time", required, _GOAL, per, turns=1, self_timed=True)


def _crops(folder: Path, suffix: str, side: int, count: int) -> list[Source]:
    (folder := folder / suffix).mkdir()
    windows = util.view_as_windows(data.immunohistochemistry(), (side, side, 3))
    for number, (top, left) in enumerate(np.random.default_rng(0).integers(len(windows), size=(count, 2))):
        cv2.imwrite(str(folder / f"{number}.{suffix}"), windows[top, left, 0])
    return collect(folder).sources


def _start_helper(sources: list[Source]) -> None:
    """As a long run does, by keeping two threads waiting for each other."""
    deadline = time.monotonic() + 30
    while not helpers.idle and time.monotonic() < deadline:
        mottle.extract(sources, "hog", workers=2)


def picture_rows(folder: Path) -> Iterator[Row]:
    photos = _crops(folder, "jpg", 200, 400)
    for name in ("classic-lbp", "defaults"):
        work = partial(mottle.extract, photos, _SPECS[name], workers=1)
        yield _share(
            f"{name}, 200 px JPEG", work, (len(photos), "picture"), _REQUIRED if name == "defaults" else None
        )
    for suffix in ("ppm", "png"):
        sources = _crops(folder, suffix, 32, 4096)
        for name, some in (("hog", sources), ("defaults", sources[:2048])):
            one, two = (partial(mottle.extract, some, _SPECS[name], workers=count) for count in (1, 2))
            title, per = f"{name}, 32 px {suffix.upper()}", (len(some), "picture")
            yield _share(f"{title}, on a thread", one, per, None)
            _start_helper(sources)
            describe = offloadable(partial(describe_sources, Recipe.of(_SPECS[name])), 1)
            yield _share(f"{title}, with a helper", partial(describe, some[:256]), (256, "picture"))
            yield Row(f"{title}, two workers", two, one, "one worker", None, 1.95, per, 3)


def slide_rows(folder: Path) -> Iterator[Row]:
    def mapped(slide: Path, **options: object) -> None:
        with TemporaryDirectory() as output:
            mottle.texture_map(slide, output, workers=1, **options)

    large, small = (write_slide(folder / f"{pixels}.svs", pixels) for pixels in (200_000_000, 16_000_000))
    corner = tifffile.imread(small)[:1024, :1024]
    found = mottle.texture_map(corner, k=3)
    strokes = (
        np.kron(found.pictures[0].labels, np.ones((4, 4), np.uint8)) * (np.arange(1024) % 64 == 0)[:, None]
    )
    taught = mottle.texture_map(corner, annotations=strokes).model
    yield _share("map with a model", partial(mapped, large, model=found.model), (200, "Mpx"))
    yield _share("map, finding six textures", partial(mapped, large, k=6), (200, "Mpx"))
    yield _share("taught map", partial(mapped, small, model=taught), (16, "Mpx"))


def rows() -> Iterator[Row]:
    if sys.platform == "linux":
        with TemporaryDirectory() as folder:
            yield from picture_rows(Path(folder))
            yield from slide_rows(Path(folder))
