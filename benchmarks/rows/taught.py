"""Taught maps, beside scikit-image's features under a forest of 100 trees."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from skimage import data

import mottle
from benchmarks.map import SIDE, curved_regions
from benchmarks.taught import drawn_strokes, peer, taught
from benchmarks.timing import Row


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    truth = curved_regions(3, random)
    strokes = drawn_strokes(truth + 1, random, 6)
    gray = np.choose(truth, [data.brick(), data.grass(), data.gravel()])
    photos = [data.immunohistochemistry(), data.astronaut(), data.retina()[400:912, 400:912]]
    for kind, picture, required, goal in (
        ("colour", np.choose(truth[..., None], photos), 20, 80),
        ("grey", gray, 10, 40),
    ):
        result, theirs = taught(picture, strokes), partial(peer(picture, strokes), picture)
        assert isinstance(result.model, mottle.TaughtModel)
        row = partial(Row, peer=theirs, peer_name="scikit-image", per=(SIDE**2, "px"), turns=2)
        predict = partial(result.model.classifier.predict, picture)
        yield row(f"Taught map, features and prediction, {kind}", predict, required=required, goal=goal)
        yield row(
            "the same with its TIFFs, areas and examples",
            partial(mottle.texture_map, picture, model=result, workers=1),
        )
    large = np.tile(np.choose(truth[..., None], photos), (2, 2, 1))
    yield Row(
        "Learning from strokes on 1 Mpx, and mapping it",
        partial(taught, large, np.tile(strokes, (2, 2))),
        required=1.5,
        goal=1,
        turns=2,
    )
