"""Accuracy of the default face recipe beside OpenCV's LBPH: ``python -m benchmarks.faces``."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.protocols import by_class
from mottle._core.arrays import Array
from mottle.faces.elastic import Elastic
from mottle.imageops.checks import gray_image
from mottle.images.decode import read_picture

FALSE_ACCEPTS = 0.02
MOST_STRANGERS_NAMED = 0.05


class Face(NamedTuple):
    person: int
    name: str
    pixels: Array


class Answers(NamedTuple):
    """Each query's nearest person and distance, and the method's own threshold if it has one."""

    nearest: Array
    distance: Array
    threshold: float | None


Recognise = Callable[[list[Face], list[Face]], Answers]


def _last_number(text: str) -> int:
    return int(re.findall(r"\d+", text)[-1])


@cache
def load_faces(name: str) -> list[Face]:
    return [
        Face(_last_number(str(source.label)), Path(source.name).stem, gray_image(read_picture(source).pixels))
        for sources in by_class(name)
        for source in sources
    ]


def people(faces: list[Face]) -> Array:
    return np.array([face.person for face in faces])


def default_recipe(enrolled: list[Face], queries: list[Face]) -> Answers:
    method = Elastic()
    templates = method.templates([face.pixels for face in enrolled])
    distances = method.searcher(templates)([face.pixels for face in queries])
    person = np.unique(people(enrolled), return_inverse=True)[1]
    threshold = method.threshold(templates, person, FALSE_ACCEPTS)
    return Answers(people(enrolled)[distances.argmin(axis=1)], distances.min(axis=1), threshold)


def opencv_lbph(enrolled: list[Face], queries: list[Face]) -> Answers:
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train([face.pixels for face in enrolled], people(enrolled).astype(np.int32))
    nearest, distance = np.array([recogniser.predict(face.pixels) for face in queries]).T
    return Answers(nearest, distance, None)


def nearest_person(recognise: Recognise, name: str, enrol: Callable[[Face], bool]) -> str:
    queries = [face for face in load_faces(name) if not enrol(face)]
    answers = recognise(list(filter(enrol, load_faces(name))), queries)
    return f"{100 * np.mean(answers.nearest == people(queries)):.1f}"


def among_strangers(recognise: Recognise) -> str:
    """A method without a threshold is given the best one in hindsight."""
    faces = load_faces("orl")
    queries = [face for face in faces if face.person > 30 or not _first_five(face)]
    answers = recognise([face for face in faces if face.person <= 30 and _first_five(face)], queries)
    stranger = people(queries) > 30
    threshold = answers.threshold
    if threshold is None:
        threshold = np.sort(answers.distance[stranger])[int(MOST_STRANGERS_NAMED * stranger.sum())]
    named = answers.distance < threshold
    right = named & (answers.nearest == people(queries))
    return f"{100 * right[~stranger].mean():.1f} ({named[stranger].mean():.0%} of strangers named)"


def _first_five(face: Face) -> bool:
    return _last_number(face.name) <= 5


ROWS: dict[str, Callable[[Recognise], str]] = {
    "orl, five faces each": lambda method: nearest_person(method, "orl", _first_five),
    "orl, one face each": lambda method: nearest_person(
        method, "orl", lambda face: _last_number(face.name) == 1
    ),
    "yale-b, frontal light": lambda method: nearest_person(
        method, "yale-b", lambda face: "A+000E+00" in face.name
    ),
    "orl, among strangers": among_strangers,
}


def main() -> None:
    print("| % right | mottle | OpenCV LBPH |\n|---|---|---|")
    for title, score in ROWS.items():
        print(f"| {title} | {score(default_recipe)} | {score(opencv_lbph)} |", flush=True)


if __name__ == "__main__":
    main()
