"""How much of a worker's time holds the GIL, which bounds what many cores can gain; and what two do gain.

A second thread naps at random, and counts how often it wakes to find the GIL taken: waiting for it is one more
voluntary context switch. Only Linux counts those for each thread. A ratio of 12.5 is a share of 8%.
"""

import gc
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
_SAMPLED_SECONDS, _NAP = 1.2, 0.001
_TWO_WORKERS = 1.8, 1.95
_SPECS = {"hog": "hog", "classic-lbp": "classic-lbp", "defaults": DEFAULT_FEATURES}


def held_and_all_seconds(work: Work) -> tuple[float, float]:
    """For one call of some work that runs on the calling thread, and has been warmed up."""
    import resource

    delays: dict[bool, list[float]] = {True: [], False: []}
    done = threading.Event()

    def sample() -> None:
        while not done.is_set():
            switches, nap = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw, random.uniform(0, 2 * _NAP)
            due = time.perf_counter() + nap
            time.sleep(nap)
            delay = time.perf_counter() - due
            delays[resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - switches > 1].append(delay)

    gc.collect()
    (sampler := threading.Thread(target=sample)).start()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SAMPLED_SECONDS:
        work()
        calls += 1
    done.set()
    sampler.join()
    # The naps that would have ended during a wait count too, or a long hold would count no more than a short one.
    waits = np.maximum(np.array(delays[True]) - 2 * np.median(delays[False] or 0), 0)
    held = len(waits) + waits.sum() / _NAP
    return held / (held + len(delays[False])) * elapsed / calls, elapsed / calls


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
    """As a long run does, by keeping two threads waiting for each other. It needs an idle machine."""
    deadline = time.monotonic() + 5
    while not helpers.idle and time.monotonic() < deadline:
        mottle.extract(sources, "hog", workers=2)
    if not helpers.idle:
        print("No helper started, so the next two rows are of threads.")


def picture_rows(folder: Path) -> Iterator[Row]:
    photos = _crops(folder, "jpg", 200, 400)
    for name in ("classic-lbp", "defaults"):
        mottle.extract(photos[:40], _SPECS[name])
        work = partial(mottle.extract, photos, _SPECS[name], workers=1)
        yield _share(f"{name}, 200 px JPEG", work, (len(photos), "picture"))
    tiny = {suffix: _crops(folder, suffix, 32, 2048) for suffix in ("ppm", "png")}
    for name, suffix, repeats in (("hog", "ppm", 8), ("hog", "png", 4), ("defaults", "png", 1)):
        sources, title = tiny[suffix] * repeats, f"{name}, 32 px {suffix.upper()}"
        one, two = (partial(mottle.extract, sources, _SPECS[name], workers=count) for count in (1, 2))
        per = len(sources), "picture"
        mottle.extract(sources[:256], _SPECS[name])
        # No thread can get there when Python takes longer over a picture than its kernels do. Helpers are for that.
        yield _share(f"{title}, on a thread", one, per, None if name == "hog" else _REQUIRED)
        _start_helper(tiny["ppm"])
        describe = offloadable(partial(describe_sources, Recipe.of(_SPECS[name])), 1)
        describe(chunk := sources[:256])
        yield _share(f"{title}, with a helper", partial(describe, chunk), (len(chunk), "picture"))
        yield Row(f"{title}, a thread and a helper", two, one, "one worker", *_TWO_WORKERS, per, 3, False)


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
    mapped(small, model=found.model)
    yield _share("map with a model", partial(mapped, large, model=found.model), (200, "Mpx"))
    yield _share("map, finding six textures", partial(mapped, large, k=6), (200, "Mpx"))
    mapped(small, model=taught)
    yield _share("taught map", partial(mapped, small, model=taught), (16, "Mpx"))


def rows() -> Iterator[Row]:
    if sys.platform == "linux":
        with TemporaryDirectory() as folder:
            yield from picture_rows(Path(folder))
            yield from slide_rows(Path(folder))
