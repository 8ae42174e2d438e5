"""The pictures of one page: requested while the page is laid out, then made together in threads."""

import base64
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle.errors import PictureError
from mottle.features.preview import THUMBNAIL_SIDE, descriptor_views, display_pixels
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.parallel import Pool, cores

_LOSSLESS_PIXELS = 48 * 48
_JPEG_QUALITY = 75
# Each thread may hold a whole decoded photo.
_MOST_THREADS = 8


@dataclass
class Thumbnail:
    """One embedded picture. ``uri`` stays None if its file has gone since the result was computed."""

    key: str
    uri: str | None = None
    _embedded: bool = False

    def first_use(self) -> bool:
        """True only once. The page's script points later uses at the first, so the bytes appear once."""
        first, self._embedded = not self._embedded, True
        return first


@dataclass(frozen=True)
class Card:
    """A place on a contact sheet. Without a thumbnail, it only names the picture."""

    thumbnail: Thumbnail | None
    name: str
    caption: str = ""
    detail: str = ""


class Thumbnails:
    """Hands out empty thumbnails, which `make` then fills."""

    def __init__(self) -> None:
        self._by_source: dict[Source, Thumbnail] = {}
        self._jobs: list[Callable[[], None]] = []

    def of(self, source: Source, recipe: Recipe) -> Thumbnail:
        """The source's thumbnail: the same one however often it is asked for."""
        if source not in self._by_source:
            thumbnail = self._by_source[source] = Thumbnail(f"picture-{len(self._jobs)}")
            self._jobs.append(partial(_fill_thumbnail, thumbnail, source, recipe))
        return self._by_source[source]

    def views(self, source: Source, recipe: Recipe, most: int) -> list[Card]:
        """A list that will hold the picture, then what up to ``most`` of the recipe's blocks see in it."""
        cards: list[Card] = []
        self._jobs.append(partial(_fill_views, cards, f"view-{len(self._jobs)}", source, recipe, most))
        return cards

    def later(self, job: Callable[[], None]) -> None:
        """Have `make` run a job that fills thumbnails of the caller's own."""
        self._jobs.append(job)

    def make(self) -> None:
        """Read and encode everything that was asked for."""
        list(reading_pool().map(_run, self._jobs))


def reading_pool() -> Pool:
    """The threads that read a page's pictures."""
    return Pool(min(_MOST_THREADS, cores()))


def share_budget(sizes: Sequence[int], budget: int, most: int) -> list[int]:
    """How many pictures each of some sheets may show: as evenly as fits, earlier sheets first.

    >>> share_budget([50, 1, 50], budget=8, most=12), share_budget([5, 5, 5], budget=2, most=12)
    ([4, 1, 3], [1, 1, 0])
    """
    available = np.asarray(sizes, dtype=int)
    shown = np.zeros_like(available)
    for _ in range(most):
        shown[np.flatnonzero(shown < available)[: budget - shown.sum()]] += 1
    return [int(each) for each in shown]


def data_uri(pixels: Array, *, lossless: bool = False) -> str:
    """uint8 pixels as an image's ``src``. Tiny pictures are shown enlarged, so they are always lossless."""
    image, stream = Image.fromarray(pixels), io.BytesIO()
    kind = "png" if lossless or image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    image.save(stream, kind, quality=_JPEG_QUALITY)
    return file_uri(stream.getvalue(), kind)


def file_uri(content: bytes, kind: str) -> str:
    """The bytes of a `png` or `jpeg` file as an image's ``src``."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _run(job: Callable[[], None]) -> None:
    with suppress(PictureError):
        job()


def _fill_thumbnail(thumbnail: Thumbnail, source: Source, recipe: Recipe) -> None:
    thumbnail.uri = data_uri(display_pixels(source, recipe, THUMBNAIL_SIDE))


def _fill_views(cards: list[Card], key: str, source: Source, recipe: Recipe, most: int) -> None:
    cards.append(Card(Thumbnail(key, data_uri(display_pixels(source, recipe, THUMBNAIL_SIDE))), source.name))
    for number, (spec, pixels) in enumerate(descriptor_views(source, recipe, most), 1):
        image = Image.fromarray(pixels)
        # Averaging neighbouring codes would turn them into an even grey.
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.NEAREST, reducing_gap=None)
        thumbnail = Thumbnail(f"{key}-{number}", data_uri(np.asarray(image)))
        cards.append(Card(thumbnail, spec, detail=f"map {number}"))
