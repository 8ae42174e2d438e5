"""How long a command takes to get going."""

import os
import sys
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, process

_MOTTLE = (sys.executable, "-m", "mottle")


def _compiling_seconds(*arguments: str | Path) -> float:
    """A command's first run, with no kernel compiled, less its second."""
    with TemporaryDirectory() as kernels:
        command = process(*_MOTTLE, *arguments, env=os.environ | {"NUMBA_CACHE_DIR": kernels})
        first, second = timeit.repeat(command, repeat=2, number=1)
    return first - second


def rows() -> Iterator[Row]:
    yield Row("mottle --help", process(*_MOTTLE, "--help"), required=0.3)
    with TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        demo = process(*_MOTTLE, "demo", "-o", Path(folder, "demo"), env=environment)
        yield Row("mottle demo, compiling every kernel it uses", demo, required=20, turns=1, warm_up=False)
        picture = next(Path(folder, "demo").rglob("*.png"))
        predict = process(*_MOTTLE, "predict", Path(folder, "demo", "demo.mottle"), picture, env=environment)
        yield Row("mottle predict on one picture", predict, required=1.2)
        pictures = Path(folder, "demo", "patches")
        compiling = partial(_compiling_seconds, "train", pictures, "-o", Path(folder, "first.mottle"))
        yield Row(
            "Compiling before the first train",
            compiling,
            required=9,
            goal=3,
            turns=1,
            warm_up=False,
            self_timed=True,
        )
