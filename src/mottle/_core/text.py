"""Values and tables as text for a terminal or a notebook."""

from collections.abc import Iterable, Sequence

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
