"""From what a user gave as annotations to one legend, and the marks on each picture."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from xxhash import xxh3_128

from mottle._core.display import counted
from mottle._core.geometry import Box
from mottle.errors import DataError
from mottle.images.annotations.coordinates import placed_shapes
from mottle.images.annotations.label_values import choose_numbering, numbers_or_paint, read_numbers
from mottle.images.annotations.legends import Category, Color, make_legend
from mottle.images.annotations.marks import Marks
from mottle.images.annotations.paint import read_paint
from mottle.images.annotations.pairing import (
    VECTOR_SUFFIXES,
    AnnotationsLike,
    Content,
    pair_annotations,
    suffix_of,
)
from mottle.images.annotations.raster_files import RasterFile, read_raster
from mottle.images.annotations.shapes import draw_shapes
from mottle.images.annotations.vector_files import VectorFile, read_vectors
from mottle.images.slides.boxes import shape_of
from mottle.images.slides.slide import Slide

T = TypeVar("T")

_REMEMBERED_FILES = 64
_TOO_LARGE_TO_PAINT = 2**26
"""A picture of more pixels may be marked on a reduced copy."""


@dataclass(frozen=True, eq=False)
class Annotations:
    """What was marked on some pictures, in two classes or more."""

    marks: dict[int, Marks]
    """In working pixels, by the place of their slide. Slides without marks are absent."""

    legend: dict[int, str]
    """A distinct name for each value, from 1 to 253, that has marks."""

    colors: dict[int, Color]
    """For the values to which the files give one."""

    files: list[Path]
    """Those that were read, which no output may replace."""

    notes: list[str]

    @property
    def digest(self) -> str:
        """Changes with the marks and the legend, but not with the files' names or formats."""
        digest = xxh3_128(repr((self.legend, self.colors)).encode())
        for place, marks in self.marks.items():
            digest.update(repr((place, marks.shape, len(marks.runs))).encode())
            for array in (marks.runs.starts, marks.runs.stops, marks.runs.values, marks.classes):
                digest.update(array.tobytes())
        return digest.hexdigest()


def read_annotations(given: AnnotationsLike, slides: Sequence[Slide]) -> Annotations:
    """Read the marks on some slides, or raise `DataError` with the file and the cause."""
    contents, notes = pair_annotations(given, [slide.source for slide in slides])
    names = {
        place: str(each) if isinstance(each, Path) else f"the annotations of {slides[place].source.name}"
        for place, each in contents.items()
    }
    found: dict[int, tuple[Marks, list[Category]]] = {}
    rasters: dict[int, RasterFile] = {}
    # The boxes of one picture share its file.
    raster_of, vectors_of = _once_a_file(read_raster), _once_a_file(read_vectors)
    for place, content in sorted(contents.items()):
        with _naming(names[place]):
            if isinstance(content, dict) or (
                isinstance(content, Path) and suffix_of(content) in VECTOR_SUFFIXES
            ):
                found[place] = _draw_vectors(vectors_of(content), slides[place], names[place], notes)
            else:
                rasters[place] = raster_of(content)
                _scale_of(rasters[place], slides[place])

    distinct = {id(file): file for file in rasters.values()}
    distinct = dict(zip(distinct, numbers_or_paint(list(distinct.values())), strict=True))
    rasters = {place: distinct[id(file)] for place, file in rasters.items()}
    numbered = [each for each in distinct.values() if not each.in_color]
    numbering = choose_numbering(
        numbered, alone=len(numbered) == len(distinct) and len(rasters) == len(contents)
    )
    whole: dict[int, tuple[Marks, list[Category]]] = {}
    notes += numbering.notes
    for place, file in rasters.items():
        if id(file) not in whole:
            with _naming(names[place]):
                runs, categories = (
                    read_paint(file.runs, file.is_lossy) if file.in_color else read_numbers(file, numbering)
                )
            whole[id(file)] = Marks.of(runs), categories
        (marks, categories), slide = whole[id(file)], slides[place]
        if file.is_lossy and categories:
            notes.append(
                f"{names[place]} has lossy compression, which can merge or split similar colours. "
                f"It shows {counted(len(categories), 'class', 'classes')}: if that is wrong, save it as PNG."
            )
        scale = _scale_of(file, slide)
        if scale is None and slide.source.box:
            left, top, right, bottom = slide.source.box
            marks = marks.cropped(Box.from_edges(top, left, bottom, right))
        found[place] = marks.resized(slide.shape, scale), categories
    files = list(dict.fromkeys(each for each in contents.values() if isinstance(each, Path)))
    return _with_legend(dict(sorted(found.items())), names, files, notes, bool(rasters))


def _once_a_file(read: Callable[[Any], T]) -> Callable[[Content], T]:
    """A reader that remembers the last few files. Content in memory is read afresh."""
    remembering = lru_cache(_REMEMBERED_FILES)(read)
    return lambda content: remembering(content) if isinstance(content, Path) else read(content)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from error


def _draw_vectors(
    file: VectorFile, slide: Slide, name: str, notes: list[str]
) -> tuple[Marks, list[Category]]:
    remarks = list(file.notes)
    marks = draw_shapes(placed_shapes(file, slide, remarks), file.classes + 1, slide.shape)
    notes += [f"In {name}: {'; '.join(remarks)}."] if remarks else []
    return marks, file.categories


def _scale_of(file: RasterFile, slide: Slide) -> tuple[float, float] | None:
    """Working pixels to one of the file's, down and across. None if it spans the picture that a box was cut from."""
    (height, width), (full_height, full_width), own = file.runs.shape, slide.full_shape, file.description
    down, across = slide.shape[0] / full_height, slide.shape[1] / full_width
    if (own.get("full_height"), own.get("full_width")) == slide.full_shape:
        return own["cell_height"] * down, own["cell_width"] * across
    is_reduced = (
        abs(height * full_width - width * full_height) <= max(slide.full_shape) and width < full_width
    )
    if (height, width) in (slide.full_shape, slide.shape) or (
        is_reduced and full_height * full_width > _TOO_LARGE_TO_PAINT
    ):
        return slide.shape[0] / height, slide.shape[1] / width
    if slide.source.box:
        content = slide.source.content
        full_height, full_width = shape_of(content) if isinstance(content, Path) else content.shape[:2]
        if (height, width) == (full_height, full_width):
            return None
    remedy = "export the marks at the picture's full size, without cropping them"
    if (width, height) == (full_height, full_width):
        remedy = "turn the marks as a viewer shows the picture, which may be by its EXIF orientation"
    raise DataError(
        f"its size is {width}×{height}, but that of {slide.source.name} is {full_width}×{full_height}: {remedy}"
    )


def _with_legend(
    found: dict[int, tuple[Marks, list[Category]]],
    names: dict[int, str],
    files: list[Path],
    notes: list[str],
    has_rasters: bool,
) -> Annotations:
    """Give the classes that still have pixels their values."""
    present = {place: list(marks.areas) for place, (marks, _) in found.items()}
    legend = make_legend([[found[place][1][n - 1] for n in numbers] for place, numbers in present.items()])
    marked = {}
    for (place, numbers), values in zip(present.items(), legend.values, strict=True):
        table = np.zeros(256, np.uint8)
        table[numbers] = values
        if numbers:
            marked[place] = Marks(found[place][0].runs, table[found[place][0].classes])
    listed = list(dict.fromkeys(names[place] for place in marked or found))
    where = ", ".join(listed[:3]) + (f" and {len(listed) - 3:,} more" if len(listed) > 3 else "")
    if not marked:
        raise DataError(f"there are no marks in {where or 'the annotations'}: mark two classes or more")
    if len(legend.names) == 1:
        raise DataError(
            f"only one class ({next(iter(legend.names.values()))}) is marked in {where}: mark a second class too, "
            "such as the background"
            + ". 0 and black are unmarked, so if this is a full mask, give the rest a value of its own"
            * has_rasters
            + "".join(f". {note.rstrip('.')}" for note in notes[:3])
        )
    empty = sorted({names[place] for place in found} - set(listed))
    notes = [*notes, *(f"There are no marks in {name}." for name in empty), *legend.notes]
    return Annotations(marked, legend.names, legend.colors, files, list(dict.fromkeys(notes)))
