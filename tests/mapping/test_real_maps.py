"""Maps of public pictures."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import mottle
from benchmarks.map import SECTION, agreement, score, stainings
from mottle.learning.boundaries import enlarged

NESTS, STROMA = [(2350, 2500), (2700, 1700), (1750, 700)], [(1960, 2130), (2950, 2100), (2750, 2900)]
"""Rows and columns in the section. They are model-labelled."""
HOLE = 2050, 2800


@pytest.mark.parametrize("shift", [3, 8])
def test_the_mosaic_need_not_lie_on_the_grid(shared, shift):
    pair = (tifffile.imread(shared / f"mosaic/{name}.tiff")[shift:, shift:] for name in ("image", "truth"))
    assert score(*pair) > 0.88


def test_a_section_shows_nests_and_stroma_and_no_holes(shared):
    result = mottle.texture_map(shared / "slides" / SECTION)
    labels = enlarged(result.pictures[0].labels, 4)
    nests, stroma = ({labels[place] for place in places} for places in (NESTS, STROMA))
    assert not nests & stroma and 0 not in nests | stroma and labels[HOLE] == 0
    assert result.pictures[0].share(1) < 0.7


def test_three_stainings_get_the_same_labels(shared):
    assert agreement(stainings(tifffile.imread(shared / "slides" / SECTION)[1400:2168, 1400:2168])) > 0.9


@pytest.mark.parametrize("k", [None, 2, 4])
def test_dark_canals_share_no_label_with_white_sand(shared, k):
    picture = Image.open(shared / "regions/aerial/pictures/1.jpg")
    gray = np.asarray(picture.convert("L"))
    result = mottle.texture_map(picture, k=k)
    assert result.model.stains is None  # Its sand is faintly lilac.
    labels = enlarged(result.pictures[0].labels, 4)[: len(gray), : gray.shape[1]]
    dark, white = (
        np.bincount(labels[where], minlength=255) / where.sum() for where in (gray < 40, gray > 225)
    )
    assert np.minimum(dark, white).sum() < 0.2 and white[dark.argmax()] < 0.03


def test_no_data_is_background_as_gdal_sees_it(shared):
    rasterio = pytest.importorskip("rasterio")
    path = shared / "bands/landsat-no-data.tif"
    with rasterio.open(path) as scene:
        has_data = scene.dataset_mask() > 0
    labels = enlarged(mottle.texture_map(path, k=3).pictures[0].labels, 4)[
        : len(has_data), : has_data.shape[1]
    ]
    assert np.mean((labels > 0) == has_data) > 0.99
