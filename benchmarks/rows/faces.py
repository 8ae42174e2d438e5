"""The default face recipe: its search on ORL's faces and shifted copies of them, and a camera's frame."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

import mottle
from benchmarks.faces import load_faces, people, turned
from benchmarks.timing import Row
from mottle.faces.aligned_elastic import AlignedElastic
from mottle.io.skimage_data import skimage_file


def _search() -> Row:
    """Both sides start from a face that is cut out already."""
    method, pictures = AlignedElastic(), [face.pixels for face in load_faces("orl")]
    faces = [np.roll(face, shift, axis=1) for shift in (0, 1, 2) for face in pictures[1:]][:1000]
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train(faces, np.arange(len(faces), dtype=np.int32))
    query, *enrolled = (method.crops(each, cropped=True)[0].pixels for each in [pictures[0], *faces])
    search, peer = method.searcher(method.templates(enrolled)), partial(recogniser.predict, pictures[0])
    return Row("Default face recipe: search 1,000 faces", partial(search, [query]), peer, "OpenCV LBPH", 2)


def _frame() -> Row:
    """A face turned by 25° in a cluttered room, against 33 enrolled ones. The peer only runs the same cascade."""
    portraits = load_faces("portraits")
    faces, enrolled = mottle.Faces(), portraits[::5]
    faces.enroll([face.pixels for face in enrolled], people(enrolled).tolist())
    frame = cv2.cvtColor(cv2.resize(turned(portraits[1].pixels, 25), (1280, 846))[63:783], cv2.COLOR_GRAY2RGB)
    xml = skimage_file("lbpcascade_frontalface_opencv.xml").read_text().replace("featuhre", "feature")
    cascade, storage = (
        cv2.CascadeClassifier(),
        cv2.FileStorage(xml, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY),
    )
    cascade.read(storage.getFirstTopLevelNode())
    peer = partial(cascade.detectMultiScale, frame, 1.1, minSize=(30, 30))
    work = "faces identify: 1280×720, tilts included"
    return Row(work, partial(faces.identify, frame), peer, "OpenCV, upright", required=1.6, goal=4)


def rows() -> Iterator[Row]:
    yield _search()
    yield _frame()
