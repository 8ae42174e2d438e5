"""A compact index of a model's training pictures, from which a report shows those nearest to a new picture.

A model may be passed on, and paths can name people. So it holds a digest of each name in a path, and the file is found
again by listing each folder on the way.
"""

import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np

from mottle._core.arrays import Array, Floats, Halves, Integers
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.errors import PictureError
from mottle.features.extraction import Extraction
from mottle.features.recipe import Recipe
from mottle.images.codecs.formats import PICTURE_SUFFIXES
from mottle.images.provenance import text_digest
from mottle.images.sources import Source
from mottle.learning import current_seed
from mottle.learning.classifiers import FittedClassifier
from mottle.learning.classifiers.gated import FittedGatedRidge
from mottle.learning.neighbors import nearest_neighbors
from mottle.learning.transforms import Projection

_COMPONENTS = 40
_PCA_ROWS = 500
_MOST_BYTES_PER_FILE = 4096
"""Bounds what the list of files may unpack to."""

_DIGEST = re.compile(r"#[0-9a-f]{12}")


@stored("picture-index")
@dataclass(frozen=True, eq=False)
class PictureIndex:
    """The leading principal components of each training picture's encoded row, and where its file lies."""

    axes: Annotated[Halves, "columns components"] | None
    """None if the classifier has principal components of its own, which then serve."""

    center: Annotated[Floats, "components"]
    scale: float
    """With `center`, this brings the coordinates within ±1, where half precision suffices."""

    points: Annotated[Halves, "pictures components"]
    labels: Annotated[Integers, "pictures"]
    digests: Annotated[Integers, "pictures"]
    files: Annotated[Array, "bytes"]
    """Deflated JSON: each picture's path below `folder`, its box and its stated size, or null for an array."""

    folder: str
    """The folder that holds them all. It is absolute in memory, and in a file relative to that file's folder."""

    _listings: dict[Path, dict[str, str]] = field(default_factory=dict, metadata={"stored": False})

    @classmethod
    def of(
        cls,
        extraction: Extraction,
        labels: Integers,
        scorer: FittedClassifier,
        rows: Floats,
        originals: Integers,
    ) -> "PictureIndex | None":
        """``rows`` and ``originals`` are a `Fit`'s. None if no picture is a file, or they lie on several drives."""
        fitted = np.unique(originals)
        sources, rows = [extraction.sources[index] for index in fitted], rows[: len(fitted)]
        paths = [os.path.abspath(each.content) if isinstance(each.content, Path) else "" for each in sources]  # noqa: PTH100 - links stay
        try:
            folder = os.path.commonpath({os.path.dirname(path) for path in paths if path})  # noqa: PTH120 - faster
        except ValueError:
            return None
        files = [
            [_digested(PurePath(path[len(folder) :].lstrip(os.sep))), each.box, each.stated_size]
            if path
            else None
            for path, each in zip(paths, sources, strict=True)
        ]
        axes = None
        if not isinstance(scorer.fitted, FittedGatedRidge):
            sample = np.random.default_rng(current_seed()).permutation(len(rows))[:_PCA_ROWS]
            axes = Projection.principal(rows[sample], _COMPONENTS, iterations=2).axes.astype(np.float16)
        points = _projected(rows, axes, scorer, _COMPONENTS)
        center = points.mean(axis=0)
        scale = float(np.abs(points - center).max()) or 1.0
        return cls(
            axes=axes,
            center=center,
            scale=scale,
            points=((points - center) / scale).astype(np.float16),
            labels=labels[fitted].astype(np.min_scalar_type(labels.max())),
            digests=extraction.digests[fitted],
            files=np.frombuffer(zlib.compress(json.dumps(files, default=int).encode()), np.uint8),
            folder=folder,
        )

    def nearest(self, rows: Floats, scorer: FittedClassifier, count: int) -> Integers:
        """The indices of the pictures nearest to each encoded row, nearest first."""
        points = _projected(rows, self.axes, scorer, len(self.center))
        points = (points - self.center) / np.float32(self.scale)
        indices, squares = nearest_neighbors(
            points, self.points.astype(np.float32), min(count, len(self.points))
        )
        return np.take_along_axis(indices, squares.argsort(axis=1, kind="stable"), axis=1)

    def source(self, index: int, recipe: Recipe) -> Source | None:
        """A training picture, if its file is still there and holds the same pixels.

        The model may be a stranger's, so only a regular file that is named as a picture is opened.
        """
        with suppress(PictureError, OSError, ValueError, TypeError, LookupError):
            name, box, size = self._entries[index]
            path = self._found(Path(self.folder, name))
            if PurePath(name).anchor or path.suffix[1:].lower() not in PICTURE_SUFFIXES or not path.is_file():
                return None
            source = Source(
                path.relative_to(self._found(Path(self.folder))).as_posix(),
                path,
                box=box and tuple(box),
                stated_size=size and tuple(size),
            )
            if recipe.read(source).digest == int(self.digests[index]):
                return source
        return None

    def _found(self, path: Path) -> Path:
        """The path with the names that its digests stand for. Raises OSError or KeyError if one is not there."""
        found = Path()
        for part in path.parts:
            if _DIGEST.fullmatch(part) and found not in self._listings:
                self._listings[found] = {_digest(each.name): each.name for each in found.iterdir()}
            found /= self._listings[found][part] if _DIGEST.fullmatch(part) else part
        return found

    @cached_property
    def _entries(self) -> Any:
        with suppress(zlib.error, ValueError, RecursionError):
            most = _MOST_BYTES_PER_FILE * len(self.points)
            return json.loads(zlib.decompressobj().decompress(self.files.tobytes(), most))
        return []

    def relative_to(self, model: Path) -> "PictureIndex | None":
        """The index as a model file at this path stores it. None if the file is on another drive."""
        # The data may be reached through a link. The shorter way is the likelier to survive a move.
        with suppress(ValueError):
            ways = [
                PurePath(os.path.relpath(folder, model.resolve().parent))
                for folder in (self.folder, os.path.realpath(self.folder))
            ]
            return replace(self, folder=_digested(min(ways, key=lambda way: len(way.parts))))
        return None

    def resolved_from(self, model: Path) -> "PictureIndex":
        """The inverse of `relative_to`, for a model file that may since have moved."""
        return replace(self, folder=os.path.normpath(model.resolve().parent / self.folder))

    @property
    def is_relative(self) -> bool:
        return not PurePath(self.folder).anchor

    def check(self, blank: Floats, scorer: FittedClassifier) -> None:
        """Raise if a stored index does not fit its model, of which ``blank`` is an encoded row."""
        if self.axes is None and not isinstance(scorer.fitted, FittedGatedRidge):
            raise ValueError("its index of pictures has no axes")
        if not (self.is_relative and self.scale > 0 and np.isin(self.labels, scorer.present).all()):
            raise ValueError("its index of pictures is impossible")
        count = len(self.center)
        if not self.points.size or _projected(blank, self.axes, scorer, count).shape[1] != count:
            raise ValueError("its index of pictures does not match its features")


def _digest(name: str) -> str:
    return f"#{text_digest(name)[:12]}"


def _digested(path: PurePath) -> str:
    return "/".join(part if part == ".." or _DIGEST.fullmatch(part) else _digest(part) for part in path.parts)


def _projected(rows: Floats, axes: Halves | None, scorer: FittedClassifier, count: int) -> Floats:
    if axes is None:
        assert isinstance(scorer.fitted, FittedGatedRidge)
        return np.asarray(rows @ scorer.fitted.projection.axes[:, :count])
    return np.asarray(rows @ axes.astype(np.float32))
