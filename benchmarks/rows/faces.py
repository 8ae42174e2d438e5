"""The default face recipe's search, on ORL's faces and shifted copies of them."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from benchmarks.faces import load_faces
from benchmarks.timing import Row
from mottle.faces.elastic import Elastic


def rows() -> Iterator[Row]:
    query, *others = (face.pixels for face in load_faces("orl"))
    faces = [np.roll(face, shift, axis=1) for shift in (0, 1, 2) for face in others][:1000]
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train(faces, np.arange(len(faces), dtype=np.int32))
    search = Elastic().searcher(Elastic().templates(faces))
    peer = partial(recogniser.predict, query)
    yield Row("Default face recipe: search 1,000 faces", partial(search, [query]), peer, "OpenCV LBPH", 2)
