"""Accuracy of the default face recipe: ``python -m benchmarks.faces [cropped] [tilted] [found] [wild]``.

Everything goes through `mottle.Faces` with default options. Version 1 of the recipe, which does not align faces,
stands beside it. ``wild`` needs LFW-a as ``lfw/<person>/``, and is passed over without it.
"""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import mottle
from benchmarks.protocols import by_class
from benchmarks.public import DATA, data_set
from mottle._core.arrays import Array, Floats
from mottle.faces.gallery import parse_method
from mottle.imageops.checks import gray_image
from mottle.imageops.resize import resized
from mottle.images.decode import read_picture
from mottle.images.inputs import collect

RECIPES = {"Version 1": "elastic:version=1", "mottle": "auto"}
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


@cache
def load_lfw(*, held_out: bool) -> list[Face]:
    """For development, the first ten photos of those who have so many. Those with seven to nine are held out."""
    photos = [sorted(folder.glob("*.jpg"))[:10] for folder in sorted(data_set("lfw").iterdir())]
    counts = (7, 8, 9) if held_out else (10,)
    return [
        Face(person, file.stem, cv2.imread(str(file), cv2.IMREAD_GRAYSCALE))
        for person, files in enumerate(each for each in photos if len(each) in counts)
        for file in files
    ]


def has_lfw() -> bool:
    if not (DATA / "lfw").exists():
        print(f"Passing over the photos in the wild, as {DATA / 'lfw'} is missing.")
    return (DATA / "lfw").exists()


def people(faces: Iterable[Face]) -> Array:
    return np.array([face.person for face in faces])


def turned(pixels: Array, angle: float, scale: float = 1) -> Array:
    """About the middle, on a canvas of the same size whose corners repeat the edge; then scaled."""
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
    result = cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return resized(result, (round(scale * height), round(scale * width)))


def _turned_alternately(faces: list[Face], angle: float, scale: float = 1) -> list[Face]:
    return [
        face._replace(pixels=turned(face.pixels, angle * (-1) ** n, scale)) for n, face in enumerate(faces)
    ]


def _gallery(features: str, enrolled: list[Face], *, cropped: bool) -> mottle.Faces:
    faces = mottle.Faces(features=features)
    faces.enroll([face.pixels for face in enrolled], people(enrolled).tolist(), cropped=cropped)
    return faces


def _print_table(title: str, columns: Iterable[str], rows: Iterable[Sequence[str]]) -> None:
    header = [title, *columns]
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def recipe(features: str, enrolled: list[Face], queries: list[Face]) -> Answers:
    found = _gallery(features, enrolled, cropped=True).identify(
        [face.pixels for face in queries], cropped=True
    )
    return Answers(found["nearest"].astype(int), found["distance"].astype(float), found.threshold)


def opencv_lbph(enrolled: list[Face], queries: list[Face]) -> Answers:
    recogniser = cv2.face.LBPHFaceRecognizer_create()
    recogniser.train([face.pixels for face in enrolled], people(enrolled).astype(np.int32))
    nearest, distance = np.array([recogniser.predict(face.pixels) for face in queries]).T
    return Answers(nearest, distance, None)


def nearest_person(name: str, enrol: Callable[[Face], bool], recognise: Recognise, angle: float = 0) -> str:
    queries = _turned_alternately([face for face in load_faces(name) if not enrol(face)], angle)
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


@cache
def _pairs(features: str, *, cropped: bool) -> tuple[Floats, Floats]:
    """`verify`'s distance over its threshold for orl's true pairs and its false ones; infinite for a refused picture."""
    method, faces = parse_method(features), load_faces("orl")
    crops = [method.crops(face.pixels, cropped=cropped) for face in faces]
    usable = np.array([len(each) == 1 for each in crops])
    pixels = [each[0].pixels for each in crops if len(each) == 1]
    templates, distances = method.templates(pixels), np.full((len(faces),) * 2, np.inf)
    distances[np.ix_(usable, usable)] = method.searcher(templates)(pixels)
    limits, owner = np.ones(len(faces)), np.zeros(1, int)
    limits[usable] = [
        method.threshold(one[None], owner, FALSE_ACCEPTS, detected=not cropped) for one in templates
    ]
    first, second = np.triu_indices(len(faces), 1)
    ratios = (distances + distances.T)[first, second] / 2 / np.minimum(limits[first], limits[second])
    same = people(faces)[first] == people(faces)[second]
    return ratios[same], ratios[~same]


def verified(features: str, *, cropped: bool, equal: bool) -> str:
    """With ``equal``, the threshold is moved in hindsight to accept as many false pairs as version 1's does."""
    true, false = _pairs(features, cropped=cropped)
    limit = np.sort(false)[np.sum(_pairs(RECIPES["Version 1"], cropped=cropped)[1] < 1)] if equal else 1
    return f"{100 * np.mean(true < limit):.1f} ({np.mean(false < limit):.3%} of false pairs)"


def cropped_faces() -> None:
    rows: dict[str, Callable[[Recognise], str]] = {
        "orl, five faces each": partial(nearest_person, "orl", _first_five),
        "The same, turned 20°": partial(nearest_person, "orl", _first_five, angle=20),
        "orl, one face each": partial(nearest_person, "orl", lambda face: _last_number(face.name) == 1),
        "yale-b, frontal light": partial(nearest_person, "yale-b", lambda face: "A+000E+00" in face.name),
        "orl, among strangers": among_strangers,
    }
    methods = [opencv_lbph, *(partial(recipe, features) for features in RECIPES.values())]
    _print_table(
        "% right", ["OpenCV LBPH", *RECIPES], ([title, *map(score, methods)] for title, score in rows.items())
    )
    _print_table(
        "% of orl's true pairs verified",
        RECIPES,
        (
            [title + at, *(verified(features, cropped=cropped, equal=equal) for features in RECIPES.values())]
            for title, cropped in {"As cropped faces": True, "As photos": False}.items()
            for at, equal in {"": False, ", at version 1's false accepts": True}.items()
        ),
    )


def _outcomes(gallery: mottle.Faces, queries: list[Face]) -> Floats:
    """Counts of members' photos, those in which the member is named, strangers' photos, and those with any name."""
    names: list[set[str | None]] = [set() for _ in queries]
    for each in gallery.identify([face.pixels for face in queries]).found:
        names[int(each.source.name.lstrip("#"))].add(each.name)
    member = np.array([str(face.person) in gallery.gallery.people for face in queries])
    right = sum(str(face.person) in own for face, own in zip(queries, names, strict=True))
    named = np.array([bool(own - {None}) for own in names])
    return np.array([member.sum(), right, (~member).sum(), named[~member].sum()])


def _rates(outcomes: Floats) -> str:
    members, right, strangers, named = outcomes
    return f"{100 * right / members:.1f} ({named} of {strangers} strangers named)"


def tilted_portraits() -> None:
    """The first three photos of those with ten or more are enrolled. The other people are strangers."""
    faces = load_faces("portraits")
    photos = [np.flatnonzero(people(faces) == person) for person in np.unique(people(faces))]
    enrolled = np.concatenate([own[:3] for own in photos if len(own) >= 10])
    queries = [face for index, face in enumerate(faces) if index not in enrolled]
    galleries = [
        _gallery(each, [faces[index] for index in enrolled], cropped=False) for each in RECIPES.values()
    ]
    changes = {"Upright": (0, 1), **{f"Turned {angle}°": (angle, 1) for angle in (10, 20, 30, 35)}}
    changes |= {f"Turned 27°, at {scale} times the size": (27, scale) for scale in (0.3, 3)}
    _print_table(
        "% named right on portraits",
        RECIPES,
        (
            [title, *(_rates(_outcomes(each, _turned_alternately(queries, *change))) for each in galleries)]
            for title, change in changes.items()
        ),
    )


def faces_found() -> None:
    """In pictures that have none."""

    def count(name: str, features: str) -> str:
        pictures = (gray_image(read_picture(source).pixels) for source in collect(data_set(name)).sources)
        return str(sum(len(parse_method(features).crops(each, cropped=False)) for each in pictures))

    names = "weather", "kth-tips", "kolektor"
    _print_table(
        "False faces", RECIPES, ([name, *map(partial(count, name), RECIPES.values())] for name in names)
    )


def in_the_wild() -> None:
    """Nine galleries of ten held-out people each. The next ten people, or eight, are a gallery's strangers."""
    if not has_lfw():
        return
    faces = load_lfw(held_out=True)

    def score(each: int, features: str) -> str:
        total = np.zeros(4, int)
        for start in range(0, 90, 10):
            members = [face for face in faces if start <= face.person < start + 10]
            strangers = [face for face in faces if start + 10 <= face.person < start + 20]
            enrolled = [face for face in members if _last_number(face.name) <= each]
            later = [face for face in members if _last_number(face.name) > each]
            total += _outcomes(_gallery(features, enrolled, cropped=False), later + strangers)
        return _rates(total)

    rows = ([f"{each} enrolled", *map(partial(score, each), RECIPES.values())] for each in (1, 3, 5))
    _print_table("% named right on lfw, by photos of each person", RECIPES, rows)


PARTS = {"cropped": cropped_faces, "tilted": tilted_portraits, "found": faces_found, "wild": in_the_wild}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
