"""What a speed row is, and how it is timed."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Work = Callable[[], object]

_TURN_SECONDS = 0.02
"""Quick work is repeated for this long in each turn, so that the clock's own cost does not show."""


@dataclass(frozen=True)
class Row:
    """One piece of work, done by mottle and usually by a peer.

    With a peer, ``required`` and ``goal`` are ratios of the peer's time to mottle's, to be reached. Without
    one they are budgets in seconds, to be kept within.
    """

    work: str
    mottle: Work
    peer: Work | None = None
    peer_name: str = ""
    required: float | None = None
    goal: float | None = None
    per: tuple[int, str] | None = None
    """Show times for each of this many units, such as ``(1_000_000, "px")``."""
    turns: int = 5
    warm_up: bool = True
    """Whether each side runs once untimed. Turn it off to time a first run."""
    peer_share: float = 1.0
    """The share of the work that a slow peer is given. Its time is scaled up to the whole."""
    self_timed: bool = False
    """Whether each side returns its seconds, in place of being timed."""
    avx2: tuple[float | None, float | None] = (None, None)
    """``required`` and ``goal`` when mottle's kernels are compiled for AVX2."""


@dataclass(frozen=True)
class Timing:
    """A row's best times, in seconds for one call."""

    row: Row
    mottle: float
    peer: float | None

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer / self.mottle

    def meets(self, target: float) -> bool:
        return self.mottle <= target if self.ratio is None else self.ratio >= target


def process(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> Work:
    """Work that runs a whole process, which must succeed. It may use every core."""

    def run() -> None:
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} ended with status {done.returncode}:\n{done.stderr}")

    return run


def measure(row: Row) -> Timing:
    """Time the two sides in alternate turns, so that both meet the same load, and keep each one's best."""
    sides = [row.mottle] if row.peer is None else [row.mottle, row.peer]
    if row.warm_up:
        for work in sides:
            work()
    turns = [[work() if row.self_timed else _turn(work) for work in sides] for _ in range(row.turns)]
    best = [min(times) for times in zip(*turns, strict=True)]
    return Timing(row, best[0], None if row.peer is None else best[1] / row.peer_share)


def _turn(work: Work) -> float:
    calls, elapsed, start = 0, 0.0, time.perf_counter()
    while elapsed < _TURN_SECONDS:
        work()
        calls += 1
        elapsed = time.perf_counter() - start
    return elapsed / calls
