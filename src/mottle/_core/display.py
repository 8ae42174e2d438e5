"""How values are shown: as text for a terminal or a notebook, and as a colour for each label."""

from collections.abc import Iterable, Sequence
from colorsys import hsv_to_rgb

_ESCAPES = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)]}


def visible(text: object) -> str:
    """Text with its control characters escaped, so that a file's name cannot command the terminal."""
    return str(text).translate(_ESCAPES)


def readable(value: object) -> str:
    """One value of a table."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.3f}" if isinstance(value, float) else "" if value is None else visible(value)


def aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    """A line for each row, with the columns aligned.

    >>> aligned([["label", "p"], ["wool", 0.5]])
    ['label  p', 'wool   0.500']
    """
    from rich.cells import cell_len

    cells = [[readable(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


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


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun.

    >>> counted(1, "picture"), counted(2500, "class", "classes")
    ('1 picture', '2,500 classes')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
