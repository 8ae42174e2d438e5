"""The interface of a face recipe: it makes templates, measures distances to them, and sets a threshold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Final, Literal, NamedTuple, TypeAlias

from mottle._core.arrays import Array, Floats, Integers
from mottle.faces.alignment import Pose

Version: TypeAlias = Literal[1, 2]
LATEST_VERSION: Final = 2
"""Of every recipe. Version 2 finds tilted faces and aligns them."""

FaceSearch: TypeAlias = Callable[[Sequence[Array]], Floats]
"""From some faces to their distances from each enrolled one, of shape (faces, enrolled). Safe in threads."""


class Crop(NamedTuple):
    """A face as a recipe takes it."""

    pose: Pose | None
    """Where the detector found it, or None if the user cropped it."""
    pixels: Array
    other_crops: tuple[Array, ...] = ()
    """The same face, framed for comparing with one that was cropped the other way."""


@dataclass(frozen=True)
class Method(ABC):
    """A face recipe. It is stored in the gallery, so its fields spell out all that decides a template.

    Fields are options as in `mottle._core.options`, each with a default. A face is the uint8 `pixels` of one of the
    method's own `crops`. A distance depends on its two faces alone.
    """

    name: ClassVar[str]

    version: Version = field(default=1, kw_only=True)
    """Covers what no option states: how a face is found, cropped and described. A gallery keeps its version."""

    @abstractmethod
    def crops(self, gray: Array, *, cropped: bool, recrop: bool = False) -> list[Crop]:
        """The faces in a grey uint8 picture of 16×16 or more, from left to right; exactly one if it is ``cropped``.

        With ``recrop``, a cropped face will be compared with some that the detector cropped.
        """

    @abstractmethod
    def templates(self, faces: Sequence[Array]) -> Array:
        """What a gallery keeps of each face: a row of unsigned integers, from which no picture can be read off."""

    @abstractmethod
    def check(self, templates: Array) -> None:
        """Raise ValueError unless these rows, perhaps from a damaged file and perhaps none, are safe to search."""

    @abstractmethod
    def searcher(self, templates: Array) -> FaceSearch:
        """Lay one or more templates out for searching. A gallery does this once after each change."""

    @abstractmethod
    def threshold(
        self, templates: Array, person: Integers, false_accepts: float, *, detected: bool = False
    ) -> float:
        """The distance at which this gallery accepts at most about a share ``false_accepts`` of strangers.

        ``person`` numbers each template's owner from 0. The rate must hold for one template as for thousands.
        ``detected`` says that the detector cropped some of the faces, and not the user.
        """
