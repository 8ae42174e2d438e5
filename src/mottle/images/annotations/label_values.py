"""Decides, for a set of label pictures together, whether they hold numbers or paint, and which numbers are classes."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import DataError
from mottle.images.annotations.legends import Category, require_few_classes
from mottle.images.annotations.paint import read_paint, solid_values
from mottle.images.annotations.raster_files import NO_DATA, OPAQUE, WHITE, RasterFile, unpacked
from mottle.images.annotations.runs import Runs

_GRAY = 0x010101
_VOIDS = (255, 65535)
_PAPER_SHARE = 0.75
_MASK_SHARE = 0.1
"""Strokes cover less of a picture than this, and each side of a binary mask at least as much."""
_SOFT_VALUES, _SOFT_PEAK = 8, 64
_SPARE_NUMBERS = 20
_NEARLY_WHITE = 240


@dataclass(frozen=True)
class Numbering:
    """What the numbers of a set of label pictures mean."""

    unmarked: frozenset[int] = frozenset([0])
    names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def numbers_or_paint(files: list[RasterFile]) -> list[RasterFile]:
    """The files again, `in_color` only if their classes have to be told by colour."""
    files = [_without_gray_palette(file) for file in files]
    pairs = {
        pair for file in files if file.palette is not None for pair in _used_palette(file).items() if pair[0]
    }
    # A paint program makes a new palette for each file.
    palettes_agree = len(pairs) == len(dict(pairs))
    files = [
        _in_color(file) if file.palette is not None and not (palettes_agree and _is_indexed(file)) else file
        for file in files
    ]
    if all(_is_gray(file.runs) for file in files if file.in_color):
        files = [_as_levels(file) if file.in_color else file for file in files]
    files = [_in_color(file) if not file.in_color and _is_soft(file) else file for file in files]
    if all(map(_is_white_on_black, files)):
        return [
            RasterFile(file.runs.with_values(255 * (file.runs.values & 255 > 127))) if file.in_color else file
            for file in files
        ]
    return files


def choose_numbering(files: list[RasterFile], *, alone: bool) -> Numbering:
    """``alone`` says that there are no classes but those of these files."""
    areas: Counter[int] = Counter()
    for file in files:
        if not file.description:
            areas.update(_areas(file.runs))
    marked, total = sorted(value for value in areas if value > 0), areas.total()
    negative = frozenset(value for value in areas if value < 0)
    if not marked:
        return Numbering(negative | {0})
    top, others = marked[-1], marked[:-1]
    is_bilevel = top in _VOIDS or all(file.is_bilevel for file in files)
    if alone and not others and is_bilevel and min(areas[0], areas[top]) >= _MASK_SHARE * total:
        note = "The annotations are binary masks, so black is a class too: 1 is white and 2 is black."
        return Numbering(negative, {top: "white", 0: "black"}, [note])
    voids = negative | ({top} if top in _VOIDS and others else set())
    if sum(areas[value] for value in voids) > _PAPER_SHARE * total:
        void = max(voids, key=areas.__getitem__)
        note = f"Most of the annotations' pixels are {'no-data' if void == NO_DATA else void}, so that is unmarked"
        if areas[0]:
            return Numbering(voids, notes=[f"{note} and 0 is a class."])
        return Numbering(voids | {0}, notes=[f"{note}."] * (void != NO_DATA))
    notes = ["Negative values in the annotations are unmarked."] * bool(negative - {NO_DATA})
    if others and _MASK_SHARE * total <= areas[0] <= _PAPER_SHARE * total:
        notes.append(
            f"0 is unmarked, on {areas[0] / total:.0%} of the annotations' pixels. "
            "If it is a class, give it a value of its own."
        )
    # 255 after 1, 2 and 3 is the "void" of Pascal VOC. After 85 and 170 it is one more grey level.
    if top in voids and others[-1] <= 2 * len(others) + _SPARE_NUMBERS:
        return Numbering(
            voids | {0}, notes=[f"In the annotations, {top} is taken for unmarked, as 0 is.", *notes]
        )
    return Numbering(negative | {0}, notes=notes)


def read_numbers(file: RasterFile, numbering: Numbering) -> tuple[Runs, list[Category]]:
    """Runs that number a file's classes from 1, and those classes."""
    if file.is_lossy and len(file.runs):
        raise DataError("lossy compression has changed the values of its classes: save it as PNG or TIFF")
    names = {int(value): str(name) for value, name in file.description.get("names", {}).items()}
    unmarked = {0, 255, NO_DATA, *(n for n in names if (n, names[n]) == (254, "unfamiliar"))}
    unmarked = unmarked if file.description else set(numbering.unmarked)
    numbers = [value for value in _areas(file.runs) if value not in unmarked]
    require_few_classes(len(numbers))
    categories = []
    for number in numbers:
        color = None
        if file.palette is not None and 0 <= number < len(file.palette):
            red, green, blue, _ = unpacked(file.palette[[number]])[0].tolist()
            color = red, green, blue
        if number in numbering.names and not file.description:
            categories.append(Category(numbering.names[number], 1 if number else 2))
        else:
            categories.append(Category(names.get(number), number, color))
    places = np.searchsorted(numbers, file.runs.values) + 1
    runs = replace(file.runs, values=np.where(np.isin(file.runs.values, numbers), places, -1))
    runs = runs.filled(numbers.index(0) + 1) if 0 in numbers else runs
    return runs[runs.values > 0], categories


def _areas(runs: Runs) -> dict[int, int]:
    """The pixels of each value that occurs, 0 included, in order."""
    values, _, areas = runs.areas
    found = dict(zip(values.tolist(), map(int, areas), strict=True))
    blank = runs.shape[0] * runs.shape[1] - sum(found.values())
    return dict(sorted((found | ({0: blank} if blank else {})).items()))


def _mapped(runs: Runs, table: Array) -> Runs:
    """Each value, and 0 too, replaced by its entry in a table."""
    shifted = replace(runs, values=runs.values + 1).filled(1)
    return shifted.with_values(table[(shifted.values - 1).clip(0, len(table) - 1)])


def _used_palette(file: RasterFile) -> dict[int, int]:
    assert file.palette is not None
    return {value: int(file.palette[value]) for value in _areas(file.runs) if 0 <= value < len(file.palette)}


def _without_gray_palette(file: RasterFile) -> RasterFile:
    """An optimiser stores grey levels as a palette, whose order means nothing."""
    if file.palette is None:
        return file
    used = _used_palette(file)
    if any(each != OPAQUE + (each & 255) * _GRAY for each in used.values()):
        return file
    if len(set(used.values())) < len(used):
        return replace(file, palette=None)
    return replace(file, runs=_mapped(file.runs, file.palette & 255), palette=None)


def _is_indexed(file: RasterFile) -> bool:
    """Whether a palette's indices are the classes, and not merely how a painting was stored."""
    areas, colors = _areas(file.runs), _used_palette(file)
    commonest = max(areas, key=areas.__getitem__)
    is_paper = colors.get(commonest) in (OPAQUE, WHITE) and areas[commonest] > _PAPER_SHARE * sum(
        areas.values()
    )
    if commonest not in (0, 255) and (is_paper or colors.get(commonest) == 0):
        return False
    return bool(file.description) or not _has_fringes(file.runs)


def _has_fringes(runs: Runs) -> bool:
    if len(np.unique(runs.values)) <= _SOFT_VALUES:
        return False
    solid = solid_values(runs)
    return bool(np.count_nonzero(~solid) >= max(_SOFT_VALUES, solid.sum()))


def _is_gray(runs: Runs) -> bool:
    is_opaque = runs.lengths.sum() == runs.shape[0] * runs.shape[1]
    levels = runs.values & 255
    are_numbers = ((levels > 0) & (levels <= _SPARE_NUMBERS)).all()  # Saved with 0 as transparent.
    return bool((is_opaque or are_numbers) and (runs.values == OPAQUE + levels * _GRAY).all())


def _as_levels(file: RasterFile) -> RasterFile:
    return replace(file, runs=file.runs.with_values(file.runs.values & 255), in_color=False)


def _is_soft(file: RasterFile) -> bool:
    """Whether grey levels were painted with soft edges, or compressed."""
    peak = file.runs.values.max(initial=0)
    if (
        file.description
        or file.palette is not None
        or not _SOFT_PEAK <= peak <= 255
        or file.runs.values.min() < 0
    ):
        return False
    if file.is_lossy or _has_fringes(file.runs):
        return True
    # Halving a mask leaves only three levels along its edges.
    levels = file.runs.areas[0]
    is_fringe = ~solid_values(file.runs) & (levels > _SPARE_NUMBERS) & (levels < peak)
    return bool(is_fringe.sum() >= max(2, (~is_fringe).sum()))


def _is_white_on_black(file: RasterFile) -> bool:
    """Whether it is a mask of 0 and 255, which resizing, a brush or JPEG may have softened."""
    if not file.in_color:
        return bool((file.runs.values == 255).all())
    with suppress(DataError):  # It is raised again with the file's name.
        return _is_gray(file.runs) and all(
            min(each.color or ()) >= _NEARLY_WHITE for each in read_paint(file.runs, file.is_lossy)[1]
        )
    return False


def _in_color(file: RasterFile) -> RasterFile:
    table = OPAQUE + np.arange(256) * _GRAY if file.palette is None else file.palette
    return replace(file, runs=_mapped(file.runs, table), in_color=True, palette=None)
