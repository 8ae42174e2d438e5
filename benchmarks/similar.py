"""Precision at 10 of `similar`, with each picture as the query: ``python -m benchmarks.similar [SPEC...]``."""

import sys

import numpy as np

import mottle
from benchmarks.public import data_set
from mottle.features.presets import DEFAULT_FEATURES
from mottle.images.inputs import collect_labelled
from mottle.learning.neighbors import pairwise

_SETS = ("leaves.csv", "weather", "kth-tips")
_SPECS = ("multiscale-lbp", "patterns+colors", "gradients+colors", "patterns+gradients", DEFAULT_FEATURES)


def precision(name: str, features: str) -> float:
    """The share of the ten nearest that have the query's label, leaving out the query and its own group."""
    sources = collect_labelled(data_set(name)).sources
    labels = np.array([source.label for source in sources])
    units = np.array([f"{each.label}/{each.group}" if each.group else each.name for each in sources])
    rows = mottle.extract(sources, features)
    distances = np.where(units[:, None] == units, np.inf, pairwise(rows, rows, "euclidean"))
    return float(np.mean(labels[np.argsort(distances, axis=1, kind="stable")[:, :10]] == labels[:, None]))


if __name__ == "__main__":
    for spec in sys.argv[1:] or _SPECS:
        print(f"{spec:<30}", *(f"{name} {precision(name, spec):.1%} " for name in _SETS), flush=True)
