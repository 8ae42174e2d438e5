"""Undoes the swap of rows and columns in manifests that state every picture's height as its width."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from mottle.errors import PictureError
from mottle.images.codecs.photometric import ORIENTATION_TAG
from mottle.images.decode import is_read_whole, read_picture
from mottle.images.manifest_rows import Row
from mottle.images.sources import Source

_PROBED_PICTURES = 12


def undo_swaps(manifests: Iterable[tuple[list[Row], Callable[[Row], Path]]]) -> list[str]:
    """Correct the rows of the manifests whose pictures show the swap, and return a note if there are any.

    Each comes as its rows, and a function that gives a row's file. One of square pictures cannot show the swap, and
    follows the others if they agree. Reading still checks every row.
    """
    verdicts = [(rows, _is_swapped(rows, file_of)) for rows, file_of in manifests]
    if not any(swapped for _, swapped in verdicts):
        return []
    unanimous = all(swapped is not False for _, swapped in verdicts)
    rows = [row for own, swapped in verdicts if swapped or unanimous for row in own if row.stated_size]
    ends = [(row.box[2:], row.stated_size) for row in rows if row.box and row.stated_size]
    fit_stated = sum(right <= width and bottom <= height for (right, bottom), (width, height) in ends)
    fit_true = sum(right <= height and bottom <= width for (right, bottom), (width, height) in ends)
    if fit_stated == fit_true and any(row.box and row.box != _transposed(row.box) for row in rows):
        return []  # Nothing shows whether the boxes are swapped too, so reading names the rows.
    for row in rows:
        row.stated_size = row.stated_size and (row.stated_size[1], row.stated_size[0])
        if row.box and fit_stated > fit_true:
            row.box = _transposed(row.box)
    what = "in the sizes and the boxes" if fit_stated > fit_true else "in the sizes"
    return [
        f"Width and height are swapped {what} of {len(rows):,} rows, from {rows[0].origin} on. That is undone."
    ]


def _transposed(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    return box[1], box[0], box[3], box[2]


def _is_swapped(rows: list[Row], file_of: Callable[[Row], Path]) -> bool | None:
    """None if no picture can tell. A sound manifest costs one decoding."""
    oblong = [row for row in rows if row.stated_size and row.stated_size[0] != row.stated_size[1]]
    verdict = None
    for row in oblong[:: 1 + len(oblong) // _PROBED_PICTURES]:
        file = file_of(row)
        with suppress(PictureError):
            if _shape(file, row) != row.stated_size or _is_turned(file):
                return False
            verdict = True
    return verdict


def _shape(file: Path, row: Row) -> tuple[int, ...]:
    if is_read_whole(Source(str(file), file, box=row.box, stated_size=row.stated_size)):
        return read_picture(Source(str(file), file)).pixels.shape[:2]
    from mottle.images.slides.boxes import shape_of  # Slides are built on this module.

    return shape_of(file)


def _is_turned(file: Path) -> bool:
    """Whether EXIF turns a picture, whose boxes would then need turning and not swapping."""
    from PIL import Image

    with suppress(Exception), Image.open(file) as image:  # Decoders raise anything.
        return image.getexif().get(ORIENTATION_TAG) in (6, 7, 8)
    return False
