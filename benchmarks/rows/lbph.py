"""Enrolling and searching with the classic face recipe, on 92×112 crops of scikit-image's photos."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row
from mottle import compat
from mottle._core.arrays import Array
from mottle.faces.lbph import LBPH


def _crops(count: int) -> list[Array]:
    """Halved photos fill about as many bins as faces do: a quarter."""
    photos = [data.camera(), cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2GRAY)]
    halved = [cv2.resize(photo, (256, 256), interpolation=cv2.INTER_AREA) for photo in photos]
    corners = np.random.default_rng(0).integers(0, 256 - 112, (count, 2))
    return [halved[index % 2][y : y + 112, x : x + 92].copy() for index, (y, x) in enumerate(corners)]


def rows() -> Iterator[Row]:
    crops, labels = _crops(1010), np.arange(1000, dtype=np.int32)
    faces, queries, method = crops[:1000], crops[1000:], LBPH()
    ours, theirs = compat.LBPHFaceRecognizer_create(), cv2.face.LBPHFaceRecognizer_create()
    row = partial(Row, peer_name="OpenCV LBPH", required=25, goal=60, turns=3)

    enrol = partial(row, peer=partial(theirs.train, faces[:200], labels[:200]), per=(200, "face"))
    yield enrol("LBPH: enrol 92×112", partial(method.templates, faces[:200]))
    yield enrol("LBPH: enrol 92×112, compat", partial(ours.train, faces[:200], labels[:200]))

    ours.train(faces, labels)
    theirs.train(faces, labels)
    distances = method.searcher(method.templates(faces))
    search = partial(row, peer=lambda: [theirs.predict(query) for query in queries], per=(10, "query"))
    yield search("LBPH: search 1,000 faces", lambda: [distances([query]).argmin() for query in queries])
    yield search("LBPH: search 1,000 faces, compat", lambda: [ours.predict(query) for query in queries])
