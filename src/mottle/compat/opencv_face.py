"""OpenCV's LBPH face recogniser, with its names, labels, distances and files."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers
from mottle.errors import DataError, OptionError, PictureError
from mottle.faces.lbph import HistogramLayout, cell_counts, opencv_distances, opencv_shares
from mottle.faces.opencv_files import NO_THRESHOLD, ROOT_KEY, OpenCVModel, read_file, write_file
from mottle.imageops.checks import checked_image
from mottle.io.atomic import AnyPath

_LABEL_RANGE = (-(2**31), 2**31 - 1)


class LBPHFaceRecognizer:
    """Stands in for `cv2.face.LBPHFaceRecognizer`, with its labels, distances and files.

    A face is a grid of histograms of local binary patterns, each summing to 1, and the distance between two is
    2·Σ (a - b)² / (a + b). See Ahonen, Hadid and Pietikäinen, "Face description with local binary patterns",
    2006. Unlike in OpenCV, a call that fails changes nothing.

    Args:
        radius: The radius of the ring of samples round each pixel.
        neighbors: The samples on the ring, from 1 to 24. A cell has `2**neighbors` bins.
        grid_x: Cells across a face.
        grid_y: Cells down a face.
        threshold: `predict` gives -1 at this distance or more. By default there is no limit.

    Examples:
        >>> faces = np.random.default_rng(0).integers(0, 256, (3, 40, 40), np.uint8)
        >>> recognizer = LBPHFaceRecognizer_create(threshold=50)
        >>> recognizer.train(faces[:2], [7, 9])
        >>> recognizer.predict(faces[1]), recognizer.predict_label(faces[2])
        ((9, 0.0), -1)
    """

    _search: Callable[[Array], Floats] | None

    def __init__(
        self,
        radius: int = 1,
        neighbors: int = 8,
        grid_x: int = 8,
        grid_y: int = 8,
        threshold: float = NO_THRESHOLD,
    ) -> None:
        self._layout = HistogramLayout(radius, neighbors, grid_x, grid_y)
        self._label_info: dict[int, str] = {}
        self.setThreshold(threshold)
        self.clear()

    @classmethod
    def create(
        cls,
        radius: int = 1,
        neighbors: int = 8,
        grid_x: int = 8,
        grid_y: int = 8,
        threshold: float = NO_THRESHOLD,
    ) -> "LBPHFaceRecognizer":
        """Make a recogniser that knows nobody yet. `LBPHFaceRecognizer_create` is the same.

        Args:
            radius: The radius of the ring of samples round each pixel.
            neighbors: The samples on the ring, from 1 to 24. A cell has `2**neighbors` bins.
            grid_x: Cells across a face.
            grid_y: Cells down a face.
            threshold: `predict` gives -1 at this distance or more. By default there is no limit.

        Returns:
            The new recogniser.
        """
        return cls(radius, neighbors, grid_x, grid_y, threshold)

    def train(self, src: Iterable[ArrayLike], labels: ArrayLike) -> None:
        """Learn some pictures, in place of any earlier ones.

        Args:
            src: Grey pictures, each of shape (height, width). Their sizes may differ.
            labels: A 32-bit integer for each.
        """
        rows, numbers = self._histograms(src, labels)
        if not len(rows):
            raise DataError("there are no pictures to train on: give at least one")
        self._set_faces([rows], numbers)

    def update(self, src: Iterable[ArrayLike], labels: ArrayLike) -> None:
        """Learn more pictures, keeping the earlier ones.

        Args:
            src: Grey pictures, each of shape (height, width). Their sizes may differ.
            labels: A 32-bit integer for each.
        """
        self._require_same_settings()
        rows, numbers = self._histograms(src, labels)
        if len(rows):
            self._set_faces([*self._batches, rows], np.concatenate([self._labels, numbers]))

    def predict(self, src: ArrayLike) -> tuple[int, float]:
        """Find the nearest of the pictures that were learnt.

        Args:
            src: A grey picture, of shape (height, width).

        Returns:
            Its label and distance; or -1 and the largest float, if the distance is not below the threshold.
        """
        if self.empty():
            raise DataError("the recogniser knows no faces yet: call train or read first")
        self._require_same_settings()
        query = cell_counts([_checked_gray(src)], self._layout, "opencv")
        if self._search is None:
            self._search = opencv_distances(self._rows(), self._layout)
        distances = self._search(query)[0]
        nearest = distances.argmin()
        if distances[nearest] < self._threshold:
            return int(self._labels[nearest]), float(distances[nearest])
        return -1, NO_THRESHOLD

    def predict_label(self, src: ArrayLike) -> int:
        """As `predict`, without the distance.

        Args:
            src: A grey picture, of shape (height, width).

        Returns:
            The nearest picture's label, or -1.
        """
        return self.predict(src)[0]

    def read(self, filename: AnyPath) -> None:
        """Load a model. Nothing of the earlier one remains.

        Args:
            filename: A YAML, XML or JSON file from OpenCV or from `write`, perhaps gzipped.
        """
        model = read_file(filename)
        self._layout, self._threshold, self._label_info = model.layout, model.threshold, model.label_info
        self._set_faces([model.rows] if len(model.rows) else [], model.labels)

    def write(self, filename: AnyPath) -> None:
        """Save a file that OpenCV reads, whole or not at all. It replaces only another LBPH model.

        Args:
            filename: The file. It is YAML unless it ends in `.xml` or `.json`, and a further `.gz` compresses it.
        """
        self._require_same_settings()
        model = OpenCVModel(self._layout, self._threshold, self._rows(), self._labels, self._label_info)
        write_file(filename, model)

    save = write

    def clear(self) -> None:
        """Forget every picture."""
        self._set_faces([], np.empty(0, np.int32))

    def empty(self) -> bool:
        """Return whether no picture has been learnt."""
        return not len(self._labels)

    def setLabelInfo(self, label: int, strInfo: str) -> None:
        """Attach text, such as a name, to a label.

        Args:
            label: The label, which need not have pictures.
            strInfo: The text.
        """
        if not isinstance(strInfo, str):
            raise OptionError(f"strInfo={strInfo!r} is not text: give a str")
        self._label_info[require_whole("label", label, *_LABEL_RANGE)] = strInfo

    def getLabelInfo(self, label: int) -> str:
        """Look up a label's text.

        Args:
            label: The label.

        Returns:
            The text, which is empty if none was set.
        """
        return self._label_info.get(label, "")

    def getLabelsByString(self, str: str) -> Integers | tuple[()]:
        """Find labels by their text.

        Args:
            str: What the text must contain.

        Returns:
            The labels in rising order, as int32 of shape (labels,); or as in OpenCV, an empty tuple.
        """
        found = sorted(label for label, text in self._label_info.items() if str in text)
        return np.array(found, np.int32) if found else ()

    def getHistograms(self) -> tuple[Floats, ...]:
        """Return each learnt picture's histograms, as float32 of shape (1, grid_x · grid_y · 2**neighbors)."""
        return tuple(opencv_shares(self._rows(), self._trained_layout)[:, None])

    def getLabels(self) -> Integers | None:
        """Return the learnt pictures' labels, as int32 of shape (pictures, 1); or None if there are none."""
        return None if self.empty() else self._labels[:, None].copy()

    def getDefaultName(self) -> str:
        """Return the name of the root node in a model file."""
        return ROOT_KEY

    def getRadius(self) -> int:
        """Return the radius of the ring of samples."""
        return self._layout.radius

    def setRadius(self, val: int) -> None:
        """Set the radius of the ring of samples. After a change, train again.

        Args:
            val: The radius in pixels.
        """
        self._layout = replace(self._layout, radius=val)

    def getNeighbors(self) -> int:
        """Return the number of samples on the ring."""
        return self._layout.neighbors

    def setNeighbors(self, val: int) -> None:
        """Set the number of samples on the ring. After a change, train again.

        Args:
            val: From 1 to 24.
        """
        self._layout = replace(self._layout, neighbors=val)

    def getGridX(self) -> int:
        """Return the number of cells across a face."""
        return self._layout.grid_x

    def setGridX(self, val: int) -> None:
        """Set the number of cells across a face. After a change, train again.

        Args:
            val: At least 1.
        """
        self._layout = replace(self._layout, grid_x=val)

    def getGridY(self) -> int:
        """Return the number of cells down a face."""
        return self._layout.grid_y

    def setGridY(self, val: int) -> None:
        """Set the number of cells down a face. After a change, train again.

        Args:
            val: At least 1.
        """
        self._layout = replace(self._layout, grid_y=val)

    def getThreshold(self) -> float:
        """Return the distance from which `predict` gives -1."""
        return self._threshold

    def setThreshold(self, val: float) -> None:
        """Set the distance from which `predict` gives -1.

        Args:
            val: The distance.
        """
        if not isinstance(val, Real) or math.isnan(val):
            raise OptionError(
                f"threshold={val!r} is not a number: give the distance at which faces are refused"
            )
        self._threshold = float(val)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_search": None}

    def _set_faces(self, batches: list[Array], labels: Integers) -> None:
        # Joining and indexing wait for the next search, so that many small updates cost no more than one.
        self._batches, self._labels, self._trained_layout = batches, labels, self._layout
        self._search = None

    def _rows(self) -> Array:
        if len(self._batches) > 1:
            self._batches = [np.concatenate(self._batches)]
        return self._batches[0] if self._batches else np.empty((0, self._layout.length), np.uint8)

    def _histograms(self, src: Iterable[ArrayLike], labels: ArrayLike) -> tuple[Array, Integers]:
        if not isinstance(src, Iterable):
            raise DataError(f"src is a {type(src).__name__}: give a list of grey pictures")
        faces, numbers = [_checked_gray(face) for face in src], np.ravel(labels)
        if len(faces) != len(numbers):
            raise DataError(f"there are {len(faces)} pictures and {len(numbers)} labels: give one for each")
        if faces and (numbers.dtype.kind not in "iu" or (numbers.astype(np.int32) != numbers).any()):
            raise DataError(
                "the labels are not 32-bit integers: number the people, and use setLabelInfo for names"
            )
        return cell_counts(faces, self._layout, "opencv"), numbers.astype(np.int32)

    def _require_same_settings(self) -> None:
        if not self.empty() and self._layout != self._trained_layout:
            raise OptionError(
                "the radius, neighbors or grid changed after training, so histograms no longer compare: "
                "set them back, or train again"
            )


LBPHFaceRecognizer_create = LBPHFaceRecognizer.create


def _checked_gray(picture: ArrayLike) -> Array:
    pixels = checked_image(picture)
    if pixels.ndim != 2:
        # OpenCV's callers have BGR and mottle's RGB, so a conversion here would be a guess.
        raise PictureError("the picture is in colour: convert it to grey first, as with cv2.cvtColor")
    return pixels
