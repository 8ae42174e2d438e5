"""The command line. It parses, calls the library and prints; heavy imports wait until a command runs."""

import gc
import sys
from collections.abc import Sequence

from mottle._core.interrupts import run_and_exit
from mottle.cli.streams import prepare_streams


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    from mottle.cli import app  # Only now, so that Ctrl-C is handled while the parser loads.

    return app.run(arguments)


def main() -> None:
    """The entry point."""
    # Full collections would spend a tenth of a second scanning the libraries as they load, and free nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    prepare_streams()
    run_and_exit(lambda: run(sys.argv[1:]))
