"""Choosing a channel, evening out the light, and smoothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array
from mottle.imageops import illumination
from mottle.imageops.blur import LARGEST_SIGMA, blur_reach, blurred
from mottle.imageops.color import converted

CHANNELS = {
    "rgb": ("red", "green", "blue"),
    "hsv": ("hue", "saturation", "value"),
    "lab": ("lab-l", "lab-a", "lab-b"),
}
_PLACES = {name: (space, index) for space, names in CHANNELS.items() for index, name in enumerate(names)}
_LIGHTS: dict[str, Callable[[Array], Array]] = {
    "equalize": illumination.equalized,
    "clahe": illumination.locally_equalized,
    "stretch": illumination.stretched,
    "tan-triggs": illumination.tan_triggs,
}


@dataclass(frozen=True)
class Toning:
    """The options of a block that change a framed picture's values, in this order."""

    channel: Literal[
        "gray", "color", "red", "green", "blue", "hue", "saturation", "value", "lab-l", "lab-a", "lab-b"
    ] = "gray"
    light: Literal["equalize", "clahe", "stretch", "tan-triggs"] | None = None
    blur: float = 0.0
    """A Gaussian's standard deviation in pixels."""

    def __post_init__(self) -> None:
        require_between("blur", self.blur, 0, LARGEST_SIGMA)

    @property
    def reach(self) -> int:
        return blur_reach(self.blur)

    def apply(self, stack: Array, shared: dict[object, Array]) -> Array:
        """``shared`` keeps the steps' results for other blocks that start from the same stack."""

        def once(key: object, step: Callable[[], Array]) -> Array:
            if key not in shared:
                shared[key] = step()
            return shared[key]

        def channel() -> Array:
            if self.channel not in _PLACES:
                return stack
            space, index = _PLACES[self.channel]
            return np.ascontiguousarray(once(space, lambda: converted(stack, space))[..., index])  # type: ignore[arg-type, unused-ignore]

        chosen = once(self.channel, channel)
        lit = once(
            (self.channel, self.light),
            lambda: _each_channel(_LIGHTS[self.light], chosen) if self.light else chosen,
        )
        return once(self, lambda: blurred(lit, self.blur))


def _each_channel(step: Callable[[Array], Array], stack: Array) -> Array:
    if stack.ndim == 3:
        return step(stack)
    return np.stack([step(np.ascontiguousarray(stack[..., index])) for index in range(3)], axis=-1)
