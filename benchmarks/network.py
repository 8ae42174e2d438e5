"""A frozen ImageNet ResNet-50 on the classifying sets: ``python -m benchmarks.network``.

It needs ``pip install torch transformers``, and downloads microsoft/resnet-50 from huggingface.co.
"""

import numpy as np
import torch
from PIL import Image
from transformers import ResNetModel

from benchmarks.protocols import CLASSIFY, Split
from mottle._core.arrays import Floats
from mottle.images.decode import read_picture
from mottle.images.sources import Source
from mottle.learning.classifiers import FittedClassifier, parse_classifier

_SIDE, _BATCH = 224, 8
_MEAN, _SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_CLASSIFIERS = ("ridge", "ridge:kernel=linear,alpha=0.3")


@torch.inference_mode()
def _embedded(network: ResNetModel, sources: list[Source]) -> dict[str, Floats]:
    rows = []
    for start in range(0, len(sources), _BATCH):
        images = (
            Image.fromarray(read_picture(source).pixels).convert("RGB")
            for source in sources[start : start + _BATCH]
        )
        pixels = np.array(
            [image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC) for image in images], np.float32
        )
        batch = torch.from_numpy((pixels / 255 - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        rows += list(network(batch).pooler_output.flatten(1).numpy())
    return {source.name: row / np.linalg.norm(row) for source, row in zip(sources, rows, strict=True)}


def _accuracy(rows: dict[str, Floats], split: Split, classifier: str) -> float:
    training, test = (np.array([rows[source.name] for source in part]) for part in split)
    classes, labels = np.unique([source.label for source in split[0]], return_inverse=True)
    scores = FittedClassifier.fit(parse_classifier(classifier), training, labels).scores(test, len(classes))
    return float(np.mean(classes[scores.argmax(axis=1)] == [source.label for source in split[1]]))


def main() -> None:
    network = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    for name in ("kth-tips2b-6", "kth-tips", "leaves", "weather"):
        splits = list(CLASSIFY[name]())
        rows = _embedded(network, splits[0][0] + splits[0][1])
        for classifier in _CLASSIFIERS:
            print(
                f"{name:<14}{classifier:<32}{np.mean([_accuracy(rows, split, classifier) for split in splits]):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
