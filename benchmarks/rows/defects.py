"""Inspecting frames. PatchCore needs PyTorch, so it is the peer only where that is installed."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

import mottle
from benchmarks.defects import kolektor
from benchmarks.timing import Row
from mottle.images.decode import read_picture

_PATCHCORE_SECONDS = 0.27


def rows() -> Iterator[Row]:
    trial = dict(kolektor())["kolektor, with defects and masks"][0]
    frame = read_picture(trial.test_bad[0]).pixels
    model, taught = (mottle.defects(trial.good, bad=bad).model for bad in (None, trial.bad))
    work = "Inspecting a 256×640 frame"
    if find_spec("torch"):
        from benchmarks.peers import patchcore

        peer = partial(patchcore.score, frame, patchcore.core_set(trial.good[:20]))
        yield Row(work, partial(model.predict, frame), peer, "PatchCore", required=25, goal=100)
    else:
        yield Row(
            work,
            partial(model.predict, frame),
            required=_PATCHCORE_SECONDS / 25,
            goal=_PATCHCORE_SECONDS / 100,
        )
    yield Row("the same with known defects", partial(taught.predict, frame))
    yield Row("the same, 20 Mpx", partial(model.predict, np.tile(frame, (6, 20))), turns=2)
    yield Row("Learning from 175 such files", partial(mottle.defects, trial.good), turns=1, warm_up=False)
