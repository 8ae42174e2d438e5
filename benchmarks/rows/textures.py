"""Training and predicting on kth-tips2b-6, beside the usual script."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import mottle
from benchmarks.peers import classic_textures
from benchmarks.public import data_set
from benchmarks.timing import Row, process
from mottle.images.decode import read_picture
from mottle.images.sources import Source


def rows() -> Iterator[Row]:
    data = data_set("kth-tips2b-6")
    script = process(sys.executable, classic_textures.__file__, data)
    with TemporaryDirectory() as folder:
        model = Path(folder, "model.mottle")
        train = partial(process, sys.executable, "-m", "mottle", "train", data, "-o", model)
        classic = train("--features", "classic-lbp", "--classifier", "knn", "--no-report")
        yield Row("train classic-lbp with knn, whole process", classic, script, "usual script", 4, 7, turns=1)
        yield Row(
            "train with defaults and report, whole process", train(), script, "usual script", 0.8, 2, turns=1
        )

        paths = sorted(data.rglob("*.jpg"))
        some = paths[::8]
        yield Row(
            "predict with the default model, from JPEG",
            partial(mottle.load(model).predict, some, workers=1),
            lambda: [classic_textures.features(path) for path in some],
            "usual features",
            *(1, 3),
            per=(len(some), "picture"),
            turns=2,
        )
        array = read_picture(Source("", paths[0])).pixels
        yield Row(
            "predict one array with the default model",
            partial(mottle.load(model).predict, array),
            required=0.003,
            goal=0.0015,
        )
        for name, spec in (("classic-lbp", "classic-lbp"), ("default textures", "patterns+gradients")):
            one, two = (partial(mottle.extract, paths, spec, workers=count) for count in (1, 2))
            yield Row(
                f"{name} from JPEG, two workers",
                two,
                one,
                "one worker",
                1.8,
                1.95,
                (len(paths), "picture"),
                4,
            )
