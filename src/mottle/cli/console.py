"""What reaches the terminal: tables on standard output, messages and progress on standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mottle._core.display import aligned, visible
from mottle._core.progress import Progress, log

if TYPE_CHECKING:
    from mottle.tasks.base.results import Table

_LINE_SECONDS = 10


def say(message: str) -> None:
    """Print a line on standard error."""
    with suppress(OSError):  # The work goes on when nobody is listening.
        print(visible(message), file=sys.stderr, flush=True)


def print_table(table: "Table") -> None:
    """CSV for a program, aligned columns for a person."""
    if sys.stdout.isatty():
        print_aligned([list(table.columns), *table])
    else:
        from mottle.io.tables import write_csv

        write_csv(sys.stdout, list(table.columns), table, escape=False)


def print_aligned(rows: list[Any]) -> None:
    print(*aligned(rows), sep="\n", end="\n" * bool(rows))


class _MessageHandler(logging.Handler):
    """Prints the library's messages and its progress: a bar on a terminal, and otherwise a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._last_line = 0.0
        self._shown: Progress | None = None

    def emit(self, record: logging.LogRecord) -> None:
        progress = getattr(record, "progress", None)
        if progress is None:
            say(record.getMessage())
        elif sys.stderr.isatty():
            self._draw(progress)
        elif (
            time.monotonic() > max(progress.started, self._last_line) + _LINE_SECONDS
            and progress.done
            and progress.total
        ):
            self._last_line = time.monotonic()
            left = timedelta(
                seconds=round((self._last_line - progress.started) * (progress.total / progress.done - 1))
            )
            say(f"{progress.description}: {progress.done:,} of {progress.total:,}, {left} left")

    def _draw(self, progress: Progress) -> None:
        if progress is not self._shown:
            from rich import console
            from rich import progress as rich

            self.clear()
            columns = (
                rich.TextColumn("{task.description}", markup=False),
                rich.BarColumn(),
                rich.MofNCompleteColumn(),
                rich.TimeElapsedColumn(),
                rich.TimeRemainingColumn(),
            )
            self._bar = rich.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(visible(progress.description), total=progress.total, completed=progress.done)
            self._bar.start()
            self._shown = progress
        self._bar.update(0, completed=progress.done)
        if progress.done == progress.total:
            self.clear()

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar = self._shown = None


_messages = _MessageHandler()
clear_progress = _messages.clear


@contextmanager
def messages_shown() -> Iterator[None]:
    """Send the library's log to standard error, and nowhere else."""
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(_messages)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # Of damaged metadata, with no file's name.
            yield
    finally:
        clear_progress()
        log.removeHandler(_messages)
        log.setLevel(level)
        log.propagate = True
