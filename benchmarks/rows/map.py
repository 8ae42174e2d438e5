"""From a slide of JPEG tiles to riu2 histograms of 16×16 cells at three scales, and to a whole map."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import tifffile
from skimage.feature import local_binary_pattern

import mottle
from benchmarks.slides import write_slide
from benchmarks.timing import Row
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, cell_features, cell_recipe
from mottle.images.slides import open_slide
from mottle.images.sources import Source
from mottle.parallel import Pool
from mottle.tasks.map.masked_slides import MaskedSlide
from mottle.tasks.map.streaming import TILE_SIDE
from mottle.tasks.map.tile_jobs import TileJob, TileReader

_SCALES = ((8, 1), (16, 2), (24, 3))
_CELL = 16
_PIXELS = 200_000_000
"""More than the cache of decoded tiles holds, so that every turn decodes."""

_PEER_SHARE = 50


def _describe(recipe: Recipe, job: TileJob) -> None:
    for box, pixels, region in TileReader(recipe.depth, job).parts(recipe.blocks):
        cell_features(recipe, job.grid, box, pixels, region, {})


def _map(path: Path, model: mottle.Segmentation, workers: int) -> None:
    with TemporaryDirectory() as output:
        mottle.texture_map(path, output, model=model, workers=workers)


def _with_mottle(path: Path, workers: int) -> None:
    slide = open_slide(Source(path.name, path))
    recipe = cell_recipe("+".join(f"lbp:points={points},radius={radius}" for points, radius in _SCALES))
    grid = CellGrid(slide.shape, (_CELL, _CELL), _CELL)
    jobs = MaskedSlide("", "", slide, None).jobs(grid, (TILE_SIDE // _CELL,) * 2)
    for _ in Pool(workers).map(partial(_describe, recipe), jobs):
        pass


def _with_scikit_image(path: Path) -> None:
    """Every fiftieth tile: all of them would take over a minute."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        for index in range(0, len(page.dataoffsets), _PEER_SHARE):
            tiff.filehandle.seek(page.dataoffsets[index])
            encoded = tiff.filehandle.read(page.databytecounts[index])
            tile = page.decode(encoded, index, jpegtables=page.jpegtables)[0][0]
            gray = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
            rows, columns = np.indices(gray.shape) // _CELL
            cells = rows * (gray.shape[1] // _CELL) + columns
            for points, radius in _SCALES:
                codes = local_binary_pattern(gray, points, radius, "uniform").astype(int)
                np.bincount((cells * (points + 2) + codes).ravel())


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        write_slide(path := Path(folder, "slide.svs"), _PIXELS)
        per = int(np.prod(open_slide(Source(path.name, path)).shape)), "px"
        one, two = (partial(_with_mottle, path, workers) for workers in (1, 2))
        peer = partial(_with_scikit_image, path)
        yield Row(
            "slide to cell histograms at three scales",
            one,
            peer,
            "scikit-image",
            25,
            50,
            per,
            2,
            peer_share=1 / _PEER_SHARE,
        )
        yield Row("the same, two workers", two, one, "one worker", 1.8, 1.95, per, 5)
        # From another slide with other stains, so that this one has to be normalised.
        other = np.uint8(255 * (tifffile.imread(write_slide(Path(folder, "other.svs"), 4e6)) / 255) ** 1.2)
        model = mottle.texture_map(other, k=6).model
        whole, decode = partial(_map, path, model, 1), partial(tifffile.imread, path, maxworkers=1)
        yield Row(
            "map with a model, from a slide", whole, decode, "tifffile's decoding", 1 / 2.5, 1 / 1.5, per, 2
        )
