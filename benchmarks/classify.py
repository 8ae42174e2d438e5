"""Accuracy of the default beside the classic recipes: ``python -m benchmarks.classify [--ablation] [SET...]``."""

import argparse
from collections.abc import Iterable

import numpy as np

import mottle
from benchmarks.protocols import CLASSIFY, Split
from mottle.tasks.classify.search import AUTO_FAMILIES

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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.classify", description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of: {', '.join(CLASSIFY)}")
    parser.add_argument("--ablation", action="store_true", help="score each part of the default instead")
    arguments = parser.parse_args()
    for name in arguments.sets or CLASSIFY:
        splits = list(CLASSIFY[name]())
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
