"""What all results have in common: a table, a summary and a report."""

from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Array
from mottle._core.display import aligned, counted, readable, visible
from mottle.errors import require_extra
from mottle.io.tables import save_csv
from mottle.tasks.base.reading import Intake

if TYPE_CHECKING:
    import pandas


_SHOWN_ROWS = 10
_SHOWN_CHARACTERS = 40


class Table:
    """Named columns of one length. `table["label"]` is a column; `table[0]` and iteration give named tuples.

    Args:
        **columns: The values of each column, as an array or a list.

    Attributes:
        columns: Each column by name, as an array of shape (rows,).

    >>> table = Table(path=["a.png", "b.png"], label=["wool", "cork"])
    >>> table["label"].tolist(), table[1].path
    (['wool', 'cork'], 'b.png')
    """

    def __init__(self, **columns: Any) -> None:
        self.columns: dict[str, Array] = {
            name: values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
            for name, values in columns.items()
        }
        self._row: Any = namedtuple("Row", list(columns))  # type: ignore[misc]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[Any]:
        return map(self._row, *(column.tolist() for column in self.columns.values()))

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, str):
            return self.columns[key]
        return self._row(*(column.item(key) for column in self.columns.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Table, **self.columns), ()

    def __repr__(self) -> str:
        """Aligned columns, with only the first and last rows of a long table."""
        count, half = len(self), _SHOWN_ROWS // 2
        shown = range(count) if count <= _SHOWN_ROWS else [*range(half), *range(count - half, count)]
        rows = [[_shortened(readable(value)) for value in self[index]] for index in shown]
        if count > _SHOWN_ROWS:
            rows.insert(half, ["..."] * len(self.columns))
        return "\n".join(aligned([list(self.columns), *rows]))


def _shortened(text: str) -> str:
    """The end of a long text, since that is where paths differ."""
    return text if len(text) <= _SHOWN_CHARACTERS else f"...{text[3 - _SHOWN_CHARACTERS :]}"


class Result(ABC):
    """What every task returns: a table with a row for each picture, a summary and a report.

    `result["label"]` is a column, as an array. `result[0]` is a row, as a named tuple, and iterating gives every row.
    A notebook shows the report.

    Attributes:
        intake: The pictures that could not be used, and notes on anything that you may not expect.
    """

    intake: Intake

    @property
    @abstractmethod
    def table(self) -> Table:
        """The rows that the command line prints or saves."""

    @property
    def printable(self) -> Table:
        """The table as text shows it."""
        return self.table

    @property
    def _headline(self) -> str:
        """The outcome in a few words."""
        return counted(len(self), "row")

    def to_pandas(self) -> "pandas.DataFrame":
        """The table as a DataFrame. This needs pandas.

        Returns:
            A copy with the table's columns, and a row for each of its rows.
        """
        require_extra("pandas", "pandas", "to_pandas")
        import pandas

        return pandas.DataFrame(self.table.columns).infer_objects()

    def __repr__(self) -> str:
        skipped = f"; {len(self.intake.skipped):,} skipped" if self.intake.skipped else ""
        title = f"{type(self).__name__}: {visible(self._headline)}{skipped}"
        return f"{title}\n{self.printable!r}" if len(self) else title

    def summary(self) -> dict[str, Any]:
        """The main figures.

        Returns:
            What `--json` prints, as plain numbers, text, lists and dicts.
        """
        return {
            "skipped": [{"path": each.name, "reason": each.reason} for each in self.intake.skipped],
            "skipped_by_cause": [
                {"pictures": pictures, "example": example.name, "reason": example.reason}
                for pictures, example in self.intake.causes
            ],
            "ignored": self.intake.ignored,
            "notes": self.intake.notes,
        }

    def __len__(self) -> int:
        return len(self.table)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.table)

    def __getitem__(self, key: str | int) -> Any:
        return self.table[key]

    def save_csv(self, path: str | PathLike[str]) -> None:
        """Save the table, with any text that a spreadsheet would run escaped.

        Args:
            path: Where to write. An existing file is replaced only if it is a table with the same columns.
        """
        save_csv(path, list(self.printable.columns), self.printable)

    def save_report(self, path: str | PathLike[str], *, command: str | None = None) -> None:
        """Save the report as one HTML page that needs no network.

        Args:
            path: Where to write. An existing file is replaced only if it is a report of mottle's.
            command: Text for the page to show as how it was made.
        """
        reporting().save(self, path, command=command)

    def _repr_html_(self) -> str:
        return str(reporting().for_notebook(self))


def reporting(module: str = "rendering") -> Any:
    """A module of the package that draws results, which is built on them and so is imported late."""
    return import_module(f"mottle.report.{module}")
