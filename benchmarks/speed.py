"""Print mottle's speed beside its peers': ``python -m benchmarks.speed [--avx2] [NAME...]``.

Each NAME is a module of ``benchmarks/rows``; the default is all of them. The exit status is 1 if a row
misses its required figure.

With ``--avx2``, mottle's kernels are compiled as for a laptop without AVX-512, and rows are held to their figures for
that. Peers still use all that this processor has, so the ratios err against mottle.
"""

import argparse
import importlib
import os
import pkgutil
from dataclasses import replace

import cv2
from llvmlite.binding import get_host_cpu_features
from threadpoolctl import threadpool_limits

from benchmarks import rows
from benchmarks.timing import Row, Timing, measure

_AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+f16c"}
_LINE = "{:<52} {:<14} {:>12} {:>12} {:>8} {:>9} {:>7}  {}"


def _duration(seconds: float | None, row: Row) -> str:
    if seconds is None:
        return ""
    count, unit = row.per or (1, "")
    seconds /= count
    scale, name = next(
        (pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= pair[0]), (1e-9, "ns")
    )
    return f"{seconds / scale:.3g} {name}{'/' if unit else ''}{unit}"


def _verdict(timing: Timing) -> str:
    row = timing.row
    if row.required is not None and not timing.meets(row.required):
        return "MISSED"
    if row.goal is not None and timing.meets(row.goal):
        return "goal met"
    return "" if row.required is None else "met"


def _line(timing: Timing) -> str:
    row = timing.row
    unit = " s" if row.peer is None else "×"
    return _LINE.format(
        row.work,
        row.peer_name,
        _duration(timing.peer, row),
        _duration(timing.mottle, row),
        "" if timing.ratio is None else f"{timing.ratio:.{2 if timing.ratio < 10 else 0}f}×",
        *("" if target is None else f"{target:g}{unit}" for target in (row.required, row.goal)),
        _verdict(timing),
    )


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--avx2", action="store_true", help="compile mottle's kernels for AVX2")
    arguments = parser.parse_args()
    names = arguments.names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no rows named {', '.join(unknown)}; choose from: {', '.join(known)}")
    if arguments.avx2:
        if not get_host_cpu_features().get("avx2"):
            print("This processor has no AVX2, so there is nothing to time.")
            return 0
        os.environ.update(_AVX2)  # Before any row imports Numba. Whole commands inherit it.
    cv2.setNumThreads(1)
    print(_LINE.format("work", "peer", "peer time", "mottle time", "ratio", "required", "goal", ""))
    missed = False
    for name in names:
        for row in importlib.import_module(f"{rows.__name__}.{name}").rows():
            with threadpool_limits(1):
                timing = measure(
                    replace(row, required=row.avx2[0], goal=row.avx2[1]) if arguments.avx2 else row
                )
            print(_line(timing), flush=True)
            missed |= _verdict(timing) == "MISSED"
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
