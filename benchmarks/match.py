"""Accuracy, calibration and flags of `match`: ``python -m benchmarks.match [--changed] [SET...]``.

Each figure is over five runs, whose references lie 10, 30, 50, 70 and 90% of the way through each sorted class.
With ``--changed``, every other picture is scored seven times, once for each of `benchmarks.changes`.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

import mottle
from benchmarks.changes import CHANGES
from benchmarks.protocols import by_class
from mottle._core.arrays import Floats
from mottle.features.augmenter import working_pixels
from mottle.features.extraction import extract_all
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.learning.scoring import calibration_error
from mottle.parallel import Pool, serial_blas

SETS = ("kth-tips", "leaves.csv", "kth-tips2b-6", "weather")
_SAME_MATERIALS = {"kth-tips", "kth-tips2b-6"}
_STRANGERS_PER_CLASS = 8

classes_of = cache(by_class)


def reference_runs(classes: Sequence[list[Source]], each: int = 1) -> Iterator[list[Source]]:
    """The references of each run. Further ones of a class are spread evenly round it."""
    for tenths in (1, 3, 5, 7, 9):
        yield [
            pictures[(len(pictures) * tenths // 10 + len(pictures) * step // each) % len(pictures)]
            for pictures in classes
            for step in range(each)
        ]


@cache
def rows_of(name: str, spec: str, decoded_side: int | None, most: int | None) -> tuple[list[Source], Floats]:
    sources = [source for each in classes_of(name) for source in each[:: len(each) // most if most else 1]]
    extracted = extract_all(sources, Recipe(spec, decoded_side), Pool())
    return extracted.sources, extracted.rows


@cache
def changed_rows_of(name: str, spec: str, decoded_side: int | None) -> tuple[list[Source], Floats]:
    """A row for each change of each picture, and the picture that it came from."""
    recipe, random = Recipe(spec, decoded_side), np.random.default_rng(0)
    sources, rows = [], []
    for source in chain.from_iterable(classes_of(name)):
        pixels, _ = working_pixels(source, recipe)
        sources += [source] * len(CHANGES)
        rows += [recipe.describe(change(pixels, random)[None]) for change in CHANGES.values()]
    return sources, np.concatenate(rows)


@serial_blas()
def measure(
    name: str, features: str, divergence: str, each: int, labels: int | None, changed: bool
) -> dict[str, float]:
    """Shares from 0 to 1. The strangers are pictures of the sets that show other things."""
    others = [other for other in SETS if other != name and {name, other} != _SAME_MATERIALS]
    right, confidence, flagged, strangers = [], [], [], []
    for run, references in enumerate(reference_runs(classes_of(name), each)):
        references = (references[run * each :] + references[: run * each])[: labels and labels * each]
        model = mottle.match(references, features=features, divergence=divergence).model
        recipe = model.recipe.spec, model.recipe.decoded_side
        sources, rows = changed_rows_of(name, *recipe) if changed else rows_of(name, *recipe, None)
        scored = [source.label in model.classes and source not in references for source in sources]
        probabilities, unfamiliar = model.predict_rows(rows[scored])
        truth = np.array([source.label for source in sources])[scored]
        right.append(np.array(model.classes)[probabilities.argmax(axis=1)] == truth)
        confidence.append(probabilities.max(axis=1))
        flagged.append(unfamiliar)
        strangers += [
            model.predict_rows(rows_of(other, *recipe, _STRANGERS_PER_CLASS)[1])[1].mean() for other in others
        ]
    return {
        "right": np.concatenate(right).mean(),
        "sure": np.concatenate(confidence).mean(),
        "calibration error": calibration_error(np.concatenate(confidence), np.concatenate(right)),
        "familiar flagged": np.concatenate(flagged).mean(),
        "strangers flagged": float(np.mean(strangers)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.match", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of: {', '.join(SETS)}")
    parser.add_argument("--features", action="append", help="by default auto and uniform-lbp")
    parser.add_argument("--divergence", default="auto")
    parser.add_argument("--each", type=int, default=1, help="references for each label")
    parser.add_argument("--labels", type=int, help="use only this many of a set's labels")
    parser.add_argument("--changed", action="store_true", help="turn, enlarge, blur and so on before scoring")
    arguments = parser.parse_args()
    for features in arguments.features or ("auto", "uniform-lbp"):
        for name in arguments.sets or SETS:
            shares = measure(
                name, features, arguments.divergence, arguments.each, arguments.labels, arguments.changed
            )
            figures = "  ".join(f"{what} {share:5.1%}" for what, share in shares.items())
            print(f"{name:<14}{features:<14} {figures}", flush=True)


if __name__ == "__main__":
    main()
