"""The interface of a face recipe: it makes templates, measures distances to them, and sets a threshold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from mottle._core.arrays import Array, Floats, Integers

FaceSearch: TypeAlias = Callable[[Sequence[Array]], Floats]
"""From some faces to their distances from each enrolled one, of shape (faces, enrolled). Safe in threads."""


@dataclass(frozen=True)
class Method(ABC):
    """A face recipe. It is stored in the gallery, so its fields spell out all that decides a template.

    Fields are options as in `mottle._core.options`, each with a default. A face is a grey uint8 array of any size
    from 16×16, which the method brings to its working size. A distance depends on its two faces alone.
    """

    name: ClassVar[str]

    version: Literal[1] = field(default=1, kw_only=True)
    """Covers what no option states: how a face is found, cropped and described. A gallery keeps its version."""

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
    def threshold(self, templates: Array, person: Integers, false_accepts: float) -> float:
        """The distance at which this gallery accepts at most about a share ``false_accepts`` of strangers.

        ``person`` numbers each template's owner from 0. The rate must hold for one template as for thousands.
        """
