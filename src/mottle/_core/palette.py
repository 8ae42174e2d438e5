"""A colour for each numbered group or label, the same wherever it is shown."""

from colorsys import hsv_to_rgb

_PALETTE = (
    "e6a117",
    "2f7ed8",
    "17a673",
    "d8412f",
    "8e5bd0",
    "5cc8e8",
    "f07fb8",
    "8a5a2b",
    "b5d334",
    "23406e",
)
_GOLDEN_RATIO = 0.618034
"""Beyond the palette, hues step by this share of the circle, which keeps any run of them well apart."""


def color_of(number: int) -> tuple[int, int, int]:
    """Red, green and blue for a number from 1.

    >>> color_of(1)
    (230, 161, 23)
    """
    if number <= len(_PALETTE):
        red, green, blue = bytes.fromhex(_PALETTE[number - 1])
    else:
        shades = hsv_to_rgb(
            number * _GOLDEN_RATIO % 1, (0.45, 0.85)[number % 2], (0.95, 0.75, 0.55)[number % 3]
        )
        red, green, blue = (round(255 * shade) for shade in shades)
    return red, green, blue
