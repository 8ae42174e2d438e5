"""How well `defects` finds real and drawn defects: ``python -m benchmarks.defects [--tiles FOLDER] [--peer]``.

FOLDER holds ``Magnetic-Tile-Defect``. With ``--peer``, PatchCore is scored too, where only good pictures are learnt from.
"""

import argparse
import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

import mottle
from benchmarks.flaws import FLAWS, cloth, flawed, plate
from benchmarks.protocols import by_class
from benchmarks.public import data_set
from mottle._core.arrays import Array
from mottle.images.decode import read_picture
from mottle.images.inputs import collect_labelled
from mottle.images.sources import Source


class Trial(NamedTuple):
    good: list[Source]
    test_good: list[Source]
    test_bad: list[Source]
    bad: list[Source] | None = None


def _real(name: str, training: list[Source], test: list[Source]) -> Iterator[tuple[str, list[Trial]]]:
    good, bad, test_good, test_bad = (
        [each for each in part if (each.label == "good") == is_good]
        for part in (training, test)
        for is_good in (True, False)
    )
    yield f"{name}, good only", [Trial(good, test_good, bad + test_bad)]
    yield f"{name}, with defects and masks", [Trial(good, test_good, test_bad, bad)]
    unmasked = [Source(each.name, each.content, group=each.group) for each in bad]
    yield f"{name}, with defects alone", [Trial(good, test_good, test_bad, unmasked)]


def kolektor() -> Iterator[tuple[str, list[Trial]]]:
    found = collect_labelled(data_set("kolektor"))
    assert found.test
    return _real("kolektor", found.sources, found.test.sources)


def magnetic_tiles(folder: Path) -> Iterator[tuple[str, list[Trial]]]:
    parts: dict[str, list[Source]] = {"train": [], "test": []}
    with data_set("magnetic-tile.csv").open() as stream:
        for row in csv.DictReader(stream):
            path = folder / row["path"]
            parts[row["part"]].append(
                Source(str(path), path, row["label"], row["group"], masks=(path.with_suffix(".png"),))
            )
    return _real("magnetic tile", *parts.values())


def _sources(pictures: list[Array]) -> list[Source]:
    return [Source(f"#{index}", each) for index, each in enumerate(pictures)]


def drawn() -> Iterator[tuple[str, list[Trial]]]:
    """Half of each class's pictures are learnt. The others are scored as they are, and with one defect each."""
    random = np.random.default_rng(0)
    for name in ("kth-tips", "leaves.csv"):
        trials = []
        for sources in by_class(name)[:: 1 if name == "kth-tips" else 4]:
            kinds = np.resize(list(FLAWS), len(sources) // 2)
            pairs = zip(sources[1::2], kinds, strict=True)
            bad = [flawed(read_picture(source).pixels, kind, random)[0] for source, kind in pairs]
            trials.append(
                Trial(
                    [Source(each.name, each.content) for each in sources[::2]], sources[1::2], _sources(bad)
                )
            )
        yield f"drawn into {name.removesuffix('.csv')}", trials
    for name, make in (
        ("drawn cloth, a floating thread", cloth),
        ("drawn plates, a hole less or more", plate),
    ):
        parts = ([make(random, faulty=faulty) for _ in range(60)] for faulty in (False, False, True))
        yield name, [Trial(*map(_sources, parts))]


def mottle_scores(trial: Trial) -> Array:
    return mottle.defects(trial.good, bad=trial.bad).model.predict(trial.test_good + trial.test_bad).scores


def figures(trial: Trial, scores_of: Callable[[Trial], Array]) -> tuple[float, float, float]:
    """The AUC, and the shares of false alarms and of misses at a score of 1."""
    scores = scores_of(trial)
    is_bad = np.arange(len(scores)) >= len(trial.test_good)
    return roc_auc_score(is_bad, scores), np.mean(scores[~is_bad] > 1), np.mean(scores[is_bad] <= 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defects", description=__doc__)
    parser.add_argument("--tiles", type=Path, metavar="FOLDER")
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    print(f"{'':<42}{'AUC':>7}{'alarms':>8}{'misses':>8}{'PatchCore' * arguments.peer:>11}")
    for name, trials in (
        *kolektor(),
        *(magnetic_tiles(arguments.tiles) if arguments.tiles else ()),
        *drawn(),
    ):
        auc, alarms, misses = np.mean([figures(trial, mottle_scores) for trial in trials], axis=0)
        line = f"{name:<42}{auc:>7.1%}{alarms:>8.1%}{misses:>8.1%}"
        if arguments.peer and not trials[0].bad:
            from benchmarks.peers.patchcore import scores

            peer = [figures(each, lambda t: scores(t.good, t.test_good + t.test_bad))[0] for each in trials]
            line += f"{np.mean(peer):>11.1%}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
