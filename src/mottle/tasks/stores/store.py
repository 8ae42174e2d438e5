"""An open feature file, of any format."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from csv import Error as CsvError
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mottle._core.arrays import Array, Floats
from mottle.errors import ModelFileError, MottleError
from mottle.images.sources import Source
from mottle.tasks.extractor import Extractor
from mottle.tasks.storage import DAMAGE
from mottle.tasks.stores.legend import Legend, checksum

Slab = tuple[Array | list[str], Floats]
"""Some paths and their rows."""


@dataclass(frozen=True, eq=False)
class Store:
    file: Path
    extractor: Extractor
    legend: Legend | None
    """None for a CSV that has lost its companion."""

    read: Callable[[], Iterable[Slab]]
    notes: tuple[str, ...] = ()

    def slabs(self) -> Iterator[Slab]:
        """All the rows, a few at a time. Damage may show only after the last."""
        total = count = 0
        with reporting_damage(self.file):
            for paths, rows in self.read():
                total, count = checksum(rows, total), count + len(rows)
                yield paths, rows
            if not count:
                raise ValueError("it has no rows")
            if self.legend and total != self.legend.checksum:
                raise ValueError("its values are not those that were saved")

    def source(self, row: int, path: str) -> Source:
        """A row's picture, under a name that opens from the working folder if it can be found."""
        if self._start and os.path.isfile(moved := self._start / path):  # noqa: PTH113 - never raises
            path = str(moved)
        return Source(path, Path(path), box=self.legend.boxes.get(str(row)) if self.legend else None)

    @cached_property
    def _start(self) -> Path | None:
        """The folder at which relative paths start, if known."""
        folders = self.file.resolve().parents
        if self.legend is None or self.legend.levels_up not in range(len(folders)):
            return None
        start = folders[self.legend.levels_up or 0]
        here = Path.cwd().resolve()
        return start if self.file.is_absolute() and start != here else Path(os.path.relpath(start, here))


@contextmanager
def reporting_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except MottleError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise ModelFileError(f"cannot open the feature file {file}: {error.strerror}") from None
    except (*DAMAGE, CsvError) as error:
        raise ModelFileError(
            f"{file} is damaged or was edited ({error}): make it again with `mottle features`"
        ) from None
