"""What all results have in common: a table, a summary and a report."""

from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from mottle._core.arrays import Array
from mottle.io.tables import save_csv
from mottle.tasks.base.reading import Intake


class Table:
    """Named columns of one length. ``table["label"]`` is a column; ``table[0]`` and iteration give rows.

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


class Result(ABC):
    """The outcome of a task. It indexes and iterates as its table does, and shows as HTML in a notebook."""

    intake: Intake

    @property
    @abstractmethod
    def table(self) -> Table:
        """The rows that the command line prints or saves."""

    @property
    def printable(self) -> Table:
        """The table as text shows it."""
        return self.table

    def summary(self) -> dict[str, Any]:
        """The figures that ``--json`` prints."""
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
        """Save the table, with any text that a spreadsheet would run escaped."""
        save_csv(path, list(self.printable.columns), self.printable)

    def save_report(self, path: str | PathLike[str], *, command: str | None = None) -> None:
        """Save the report as one self-contained HTML page."""
        reporting().save(self, path, command=command)

    def _repr_html_(self) -> str:
        return str(reporting().for_notebook(self))


def reporting() -> Any:
    """The package that draws results, which is built on them and so is imported late."""
    from mottle import report

    return report
