"""Matching by uniform LBP and KL divergence, and the divergences alone."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from skimage import data, feature

import mottle
from benchmarks.timing import Row
from mottle._core.arrays import Array
from mottle.learning.neighbors import pairwise


def _classic_script(references: list[Array], pictures: list[Array]) -> list[int]:
    def histogram(picture: Array) -> Array:
        codes = feature.local_binary_pattern(picture, 8, 1, "nri_uniform")
        return np.bincount(codes.astype(int).ravel(), minlength=59) + 1

    known = np.array([histogram(each) for each in references])
    return [int(entropy(histogram(each), known, axis=-1).argmin()) for each in pictures]


def _grains(labels: int) -> tuple[dict[int, list[Array]], list[Array]]:
    """For each label, three references and one picture to name: 32×32 crops of its own oblong, tinted grain."""
    random, references, pictures = np.random.default_rng(0), {}, []
    for label in range(labels):
        across, down = random.uniform(0.5, 3, 2)
        grain = cv2.GaussianBlur(random.standard_normal((64, 64), np.float32), (0, 0), across, sigmaY=down)
        gray = 128 + random.uniform(15, 50) * grain / grain.std()
        pixels = cv2.convertScaleAbs(gray[..., None] * random.uniform(0.4, 1, 3))
        *references[label], picture = (pixels[y : y + 32, x : x + 32] for y in (0, 32) for x in (0, 32))
        pictures.append(picture)
    return references, pictures


def rows() -> Iterator[Row]:
    photos = data.brick(), data.grass(), data.gravel()
    references = [photo[:200, :200].copy() for photo in photos]
    pictures = [photo[top : top + 200, 300:500].copy() for photo in photos for top in range(0, 300, 5)]
    script = partial(_classic_script, references, pictures)
    for features, required in (("uniform-lbp", 10), ("auto", None)):
        ours = partial(mottle.match, dict(enumerate(references)), pictures, features=features, workers=1)
        yield Row(
            f"match, {features}, 3 references and 180 pictures", ours, script, "classic script", required
        )

    many = partial(mottle.match, *_grains(1000))
    yield Row(
        "match, 1,000 labels of 3 references, 1,000 pictures",
        many,
        required=20,
        goal=8,
        turns=1,
        warm_up=False,
    )

    queries, known = np.split(np.random.default_rng(0).dirichlet(np.ones(576), 300), [200])
    ours_on = partial(pairwise, queries, known)
    kl = partial(entropy, queries[:, None], known, axis=-1)
    yield Row("KL divergence, 200×100 rows of 576", partial(ours_on, "kl"), kl, "SciPy", 2)
    peer = partial(cdist, queries, known, "jensenshannon")
    yield Row("Jensen-Shannon, 200×100 rows of 576", partial(ours_on, "jensen-shannon"), peer, "SciPy", 2)
