"""Accuracy of the default: ``python -m benchmarks.classify [--ablation|--changed] [SET...]``."""

import argparse
from collections.abc import Iterable

import numpy as np

import mottle
from benchmarks.changes import CHANGES
from benchmarks.protocols import CLASSIFY, Split
from mottle.images.decode import read_picture
from mottle.tasks.classify.candidates import AUTO_FAMILIES

_CLASSIC_CLASSIFIERS = ("svm", "logistic", "knn")
_ABLATIONS = (*AUTO_FAMILIES, "patterns+gradients", "patterns+gradients+colors", "+".join(AUTO_FAMILIES))


def accuracy(splits: Iterable[Split], features: str = "auto", classifier: str = "auto") -> float:
    """The mean over the splits of the share of all test pictures that is named right."""
    shares = []
    for training, test in splits:
        predictions = mottle.train(training, features=features, classifier=classifier, test=test).predict(
            test
        )
        shares.append(
            np.mean([row.label == source.label for row, source in zip(predictions, test, strict=True)])
        )
    return float(np.mean(shares))


def changed(name: str, split: Split) -> None:
    """Score one model on the test part as it is, and then under each change, with its mean probability."""
    training, test = split
    model = mottle.train(training).model
    pictures, truth = [read_picture(source).pixels for source in test], [source.label for source in test]
    figures = {}
    for change, apply in {"unchanged": lambda pixels, _: pixels, **CHANGES}.items():
        random = np.random.default_rng(0)
        predictions = model.predict([apply(pixels, random) for pixels in pictures])
        figures[change] = np.mean(predictions["label"] == truth), predictions.probability.mean()
    figures["changed, mean"] = np.mean([figures[change] for change in CHANGES], axis=0)
    for change, (right, probability) in figures.items():
        print(f"{name:<14}{change:<24}{right:.1%} right, at a probability of {probability:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.classify", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of: {', '.join(CLASSIFY)}")
    parser.add_argument("--ablation", action="store_true", help="score each part of the default instead")
    parser.add_argument(
        "--changed", action="store_true", help="score turned, blurred and other changed pictures"
    )
    arguments = parser.parse_args()
    for name in arguments.sets or CLASSIFY:
        splits = list(CLASSIFY[name]())
        if arguments.changed:
            changed(name, splits[0])
            continue
        if arguments.ablation:
            scores = {features: accuracy(splits, features, "ridge") for features in _ABLATIONS}
        else:
            classic = "hog" if name == "gtsrb" else "classic-lbp"
            best = max(accuracy(splits, classic, classifier) for classifier in _CLASSIC_CLASSIFIERS)
            scores = {f"{classic}, best of three classifiers": best, "default": accuracy(splits)}
        for recipe, score in scores.items():
            print(f"{name:<14}{recipe:<42}{score:.1%}", flush=True)


if __name__ == "__main__":
    main()
