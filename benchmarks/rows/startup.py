"""How long a command takes to get going."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import Row, process

_MOTTLE = (sys.executable, "-m", "mottle")


def rows() -> Iterator[Row]:
    yield Row("mottle --help", process(*_MOTTLE, "--help"), required=0.3)
    with TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        demo = process(*_MOTTLE, "demo", "-o", Path(folder, "demo"), env=environment)
        yield Row("mottle demo, compiling every kernel it uses", demo, required=20, turns=1, warm_up=False)
        picture = next(Path(folder, "demo").rglob("*.png"))
        predict = process(*_MOTTLE, "predict", Path(folder, "demo", "demo.mottle"), picture, env=environment)
        yield Row("mottle predict on one picture", predict, required=1.2)
