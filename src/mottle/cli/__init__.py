"""The command line. It parses, calls the library and prints; heavy imports wait until a command runs."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from mottle._core.interrupts import run_and_exit
from mottle.errors import OutputError

_OUTPUT, _ERROR = 1, 2


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    from mottle.cli import app  # Only now, so that Ctrl-C is handled while the parser loads.

    return app.run(arguments)


def main() -> None:
    """The entry point."""
    # Full collections would spend a tenth of a second scanning the libraries as they load, and free nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    _prepare_streams()
    run_and_exit(lambda: run(sys.argv[1:]))


class _StandardOutput(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # As in `mottle predict ... | head`: the reader has all that it wants.
            return len(data)
        except OSError as error:
            raise OutputError(
                f"cannot write to standard output: {error.strerror}. Send it somewhere else"
            ) from None


def _prepare_streams() -> None:
    """Make the standard streams safe to print to, wherever the caller has pointed them."""
    # A closed stream's number would go to the next file opened, and whatever was printed would go with it.
    # Opened for reading, standard output still refuses a table, which must not vanish in silence.
    if sys.stdout is None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), _OUTPUT)
    if sys.stderr is None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _ERROR)
        sys.stderr = os.fdopen(_ERROR, "w", errors="backslashreplace")
    if os.isatty(_OUTPUT):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    else:
        # UTF-8 in any locale, like a saved table. A file's name that is not text comes out as it went in.
        output = io.BufferedWriter(_StandardOutput(_OUTPUT, "w", closefd=False))
        sys.stdout = io.TextIOWrapper(output, "utf-8", "surrogateescape")
