"""``mottle map`` on generated slides: ``python -m benchmarks.gigapixel [GIGABYTES_OF_PIXELS...]``."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.slides import write_slide
from mottle.images.slides import Slide, open_slide
from mottle.images.sources import Source
from mottle.parallel import cores

_DECODED_SIDE = 4096


def _decoding_seconds(slide: Slide) -> float:
    """On one core, for the whole slide: scaled up from its diagonal."""
    slide.read(slide.shape[0] - 1, 0, 1, 1)
    corners = range(0, min(slide.shape) - _DECODED_SIDE, _DECODED_SIDE)
    start = time.perf_counter()
    for corner in corners:
        slide.read(corner, corner, _DECODED_SIDE, _DECODED_SIDE)
    return (time.perf_counter() - start) * slide.shape[0] * slide.shape[1] / (len(corners) * _DECODED_SIDE**2)


def main() -> None:
    print(
        f"{'GB of pixels':>12}{'seconds':>9}{'Mpx/s':>8}{'peak MB':>9}{'decoding':>10}{'file MB':>9}{'output MB':>11}"
    )
    for gigabytes in map(float, sys.argv[1:] or ["2", "20"]):
        with TemporaryDirectory() as folder:
            path, output = Path(folder, "slide.svs"), Path(folder, "out")
            write_slide(path, int(gigabytes * 1e9 / 3))
            start = time.perf_counter()
            command = [sys.executable, "-m", "mottle", "map", path, "-k", "6", "-o", output]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            seconds = time.perf_counter() - start
            if status:
                raise SystemExit("mottle map failed")
            slide = open_slide(Source(path.name, path))
            pixels, decoding = slide.shape[0] * slide.shape[1], _decoding_seconds(slide) / (seconds * cores())
            written = sum(file.stat().st_size for file in output.iterdir())
            print(
                f"{3 * pixels / 1e9:>12.1f}{seconds:>9.1f}{pixels / seconds / 1e6:>8.0f}{usage.ru_maxrss / 1024:>9.0f}"
                f"{decoding:>10.0%}{path.stat().st_size / 1e6:>9.0f}{written / 1e6:>11.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
