"""Print mottle's speed beside its peers': ``python -m benchmarks.speed [NAME...]``.

Each NAME is a module of ``benchmarks/rows``; the default is all of them. The exit status is 1 if a row
misses its required figure.
"""

import argparse
import importlib
import pkgutil

import cv2
from threadpoolctl import threadpool_limits

from benchmarks import rows
from benchmarks.timing import Row, Timing, measure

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
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no rows named {', '.join(unknown)}; choose from: {', '.join(known)}")
    cv2.setNumThreads(1)
    print(_LINE.format("work", "peer", "peer time", "mottle time", "ratio", "required", "goal", ""))
    missed = False
    for name in names:
        for row in importlib.import_module(f"{rows.__name__}.{name}").rows():
            with threadpool_limits(1):
                timing = measure(row)
            print(_line(timing), flush=True)
            missed |= _verdict(timing) == "MISSED"
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
