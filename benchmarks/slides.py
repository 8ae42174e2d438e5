"""Writes gigapixel slides in seconds, and times reading one: ``python -m benchmarks.slides SLIDE [GPX]``."""

import resource
import sys
import time
from collections.abc import Iterator
from itertools import product
from math import isqrt
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from skimage import data

from mottle.images.slides import collect_slides, find_tissue, open_slide

TILE = 256
REGION = 4096
"""Pixels along the side of a square of one texture."""

_VARIANTS = 64
_PALE, _DARK = np.array([238, 185, 215]), np.array([85, 35, 125])
_WINDOW, _MARGIN = 1600, 4


def write_slide(path: str | Path, pixels_count: float) -> Path:
    """Write a square, JPEG-tiled, pyramidal Aperio-style slide that is all tissue, at 0.5 µm per pixel.

    A few hundred tiles are encoded once and reused, so the cost is that of writing the file. Smaller levels
    show the same textures in the same regions, without being exact reductions.
    """
    side = max(1, round(isqrt(int(pixels_count)) / TILE)) * TILE
    random = np.random.default_rng(0)
    textures = _textures()
    layout = random.integers(len(textures), size=(side // REGION + 1,) * 2)
    description = (
        f"Aperio Image Library v12.0.0\n{side}x{side} ({TILE}x{TILE}) JPEG Q=70|AppMag = 20|MPP = 0.5"
    )
    common = {"photometric": "rgb", "description": description, "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (1, 4, 16, 64):
            if factor > 1 and side // factor < TILE:
                break
            encoded = [_tiles(texture, factor, random) for texture in textures]
            tiff.write(
                _laid_out(encoded, layout, side // factor, factor, random),
                shape=(side // factor, side // factor, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                **common,
            )
            if factor == 1:  # Aperio's second page is a thumbnail.
                tiff.write(_stained(textures[0][:64, :64]), **common)
    return Path(path)


def _textures() -> list[np.ndarray]:
    stain = cv2.cvtColor(data.immunohistochemistry(), cv2.COLOR_RGB2GRAY)
    return [data.brick(), data.grass(), data.gravel(), stain, cv2.resize(data.grass(), None, fx=3, fy=3)]


def _stained(gray: np.ndarray) -> np.ndarray:
    return (_DARK + (_PALE - _DARK) * (gray[..., None] / 255)).astype(np.uint8)


def _tiles(texture: np.ndarray, factor: int, random: np.random.Generator) -> list[bytes]:
    small = cv2.resize(texture, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    sheet = _stained(np.pad(small, (0, max(0, 2 * TILE - len(small))), mode="symmetric"))
    corners = random.integers(len(sheet) - TILE, size=(_VARIANTS, 2))
    crops = (np.ascontiguousarray(sheet[y : y + TILE, x : x + TILE]) for y, x in corners)
    return [bytes(imagecodecs.jpeg8_encode(crop, level=70, subsampling="420")) for crop in crops]


def _laid_out(
    encoded: list[list[bytes]], layout: np.ndarray, side: int, factor: int, random: np.random.Generator
) -> Iterator[bytes]:
    regions = np.arange(0, side, TILE) * factor // REGION
    for row in regions:
        for texture, variant in zip(
            layout[row, regions], random.integers(_VARIANTS, size=len(regions)), strict=True
        ):
            yield encoded[texture][variant]


def time_reading(path: Path, microns_per_pixel: float | None = None, most_pixels: float = 4e8) -> float:
    """Working megapixels a second on one thread, in overlapping windows in row order."""
    slide = open_slide(collect_slides(path).sources[0], microns_per_pixel)
    slide.read(0, 0, 1, 1)
    height, width = slide.shape
    rows = max(1, min(_WINDOW, (slide.band_height or height) - 2 * _MARGIN))
    done, start = 0, time.perf_counter()
    for y, x in product(range(0, height, rows), range(0, width, _WINDOW)):
        top, left = max(y - _MARGIN, 0), max(x - _MARGIN, 0)
        slide.read(top, left, min(y + rows + _MARGIN, height) - top, min(x + _WINDOW + _MARGIN, width) - left)
        done += min(rows, height - y) * min(_WINDOW, width - x)
        if done >= most_pixels:
            break
    return done / 1e6 / (time.perf_counter() - start)


def main(path: Path, gigapixels: float) -> None:
    """Write the slide unless it exists, and print what reading it costs."""
    if not path.exists():
        write_slide(path, gigapixels * 1e9)
    print(f"full size: {time_reading(path):.0f} Mpx/s")
    print(f"at 0.75 µm: {time_reading(path, 0.75, 1e8):.0f} Mpx/s")
    start = time.perf_counter()
    share = find_tissue(open_slide(collect_slides(path).sources[0])).mean()
    print(f"tissue: {share:.1%} in {time.perf_counter() - start:.1f} s")
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 0.7)
