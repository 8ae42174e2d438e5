"""PatchCore (Roth et al., 2022): ResNet-50's second and third stages, and a greedy core set of 4,000 patches.

It needs ``pip install torch transformers``, and downloads the network from huggingface.co.
"""

from functools import cache

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModel

from mottle._core.arrays import Array
from mottle.imageops.checks import with_color
from mottle.images.decode import read_picture
from mottle.images.sources import Source

_MEAN, _SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_CORE_SET, _CANDIDATES, _PROJECTED = 4000, 40_000, 64


@cache
def _network() -> torch.nn.Module:
    network = AutoModel.from_pretrained("microsoft/resnet-50").eval()
    del network.encoder.stages[3]
    return network


@torch.inference_mode()
def patches(pixels: Array) -> torch.Tensor:
    batch = torch.from_numpy((with_color(pixels[None], True) / np.float32(255) - _MEAN) / _SPREAD)
    stages = _network()(batch.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states[2:4]
    fine, coarse = (functional.avg_pool2d(each, 3, 1, 1) for each in stages)
    return (
        torch.cat([fine, functional.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)[0].flatten(1).T
    )


def core_set(good: list[Source]) -> torch.Tensor:
    torch.manual_seed(0)
    found = (patches(read_picture(source).pixels) for source in good)
    rows = torch.cat([each[torch.randperm(len(each))[: _CANDIDATES // len(good)]] for each in found])
    short = rows @ torch.randn(rows.shape[1], _PROJECTED)
    lengths, chosen, squares = short.square().sum(1), [0], torch.full((len(rows),), torch.inf)
    while len(chosen) < min(_CORE_SET, len(rows)):
        squares = torch.minimum(squares, lengths - 2 * (short @ short[chosen[-1]]) + lengths[chosen[-1]])
        chosen.append(int(squares.argmax()))
    return rows[chosen]


def score(pixels: Array, core: torch.Tensor) -> float:
    return float(torch.cdist(patches(pixels), core).amin(1).max())


def scores(good: list[Source], pictures: list[Source]) -> Array:
    core = core_set(good)
    return np.array([score(read_picture(source).pixels, core) for source in pictures])
