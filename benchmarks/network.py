"""Frozen networks on the classifying sets: ``python -m benchmarks.network [--changed] [NETWORK]``.

It needs ``pip install torch transformers``, and downloads the network from huggingface.co.
"""

import argparse

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from benchmarks.changes import CHANGES
from benchmarks.protocols import CLASSIFY, Split
from mottle._core.arrays import Array, Floats
from mottle.images.decode import read_picture
from mottle.learning.classifiers import FittedClassifier, parse_classifier

_SIDE, _BATCH = 224, 8
_MEAN, _SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_CLASSIFIERS = ("ridge", "ridge:kernel=linear,alpha=0.3")
_NETWORKS = "microsoft/resnet-50", "facebook/dinov2-small"


@torch.inference_mode()
def _embedded(network: torch.nn.Module, pictures: list[Array]) -> Floats:
    rows = []
    for start in range(0, len(pictures), _BATCH):
        images = (Image.fromarray(each).convert("RGB") for each in pictures[start : start + _BATCH])
        pixels = np.array(
            [image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for image in images], np.float32
        )
        batch = torch.from_numpy((pixels / 255 - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        rows += list(network(batch).pooler_output.flatten(1).numpy())
    return np.array(rows) / np.linalg.norm(rows, axis=1, keepdims=True)


def _accuracy(split: Split, training: Floats, test: Floats, classifier: str) -> float:
    classes, labels = np.unique([source.label for source in split[0]], return_inverse=True)
    scores = FittedClassifier.fit(parse_classifier(classifier), training, labels).scores(test, len(classes))
    return float(np.mean(classes[scores.argmax(axis=1)] == [source.label for source in split[1]]))


def _unchanged(network: torch.nn.Module, splits: list[Split]) -> list[tuple[Split, Floats, Floats]]:
    sources = splits[0][0] + splits[0][1]
    embedded = _embedded(network, [read_picture(source).pixels for source in sources])
    rows = dict(zip((source.name for source in sources), embedded, strict=True))
    return [
        (split, *(np.array([rows[source.name] for source in part]) for part in split)) for split in splits
    ]


def _changed(network: torch.nn.Module, splits: list[Split]) -> list[tuple[Split, Floats, Floats]]:
    """Each change is scored on every third test picture, since networks are slow."""
    training, test = splits[0][0], splits[0][1][::3]
    rows, random = (
        _embedded(network, [read_picture(source).pixels for source in training]),
        np.random.default_rng(0),
    )
    return [
        (
            (training, test),
            rows,
            _embedded(network, [change(read_picture(source).pixels, random) for source in test]),
        )
        for change in CHANGES.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.network", description=__doc__)
    parser.add_argument("network", nargs="?", choices=_NETWORKS, default=_NETWORKS[0])
    parser.add_argument(
        "--changed", action="store_true", help="score turned, blurred and other changed pictures"
    )
    arguments = parser.parse_args()
    network = AutoModel.from_pretrained(arguments.network).eval()
    for name in (
        ("kth-tips", "leaves") if arguments.changed else ("kth-tips2b-6", "kth-tips", "leaves", "weather")
    ):
        trials = (_changed if arguments.changed else _unchanged)(network, list(CLASSIFY[name]()))
        for classifier in _CLASSIFIERS:
            accuracy = np.mean([_accuracy(*trial, classifier) for trial in trials])
            print(f"{name:<14}{classifier:<32}{accuracy:.1%}", flush=True)


if __name__ == "__main__":
    main()
