import io
import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mottle._core.display import color_of
from mottle.imageops.contours import trace_contours
from mottle.imageops.label_runs import LabelRuns
from mottle.io import geojson
from mottle.tasks.map import rasters
from mottle.tasks.map.maps import full_legend, label_colors
from mottle.tasks.map.outlines import OutlineWriter

shapely = pytest.importorskip("shapely")


def features_of(labels, *, smooth, stride=1, cut=(0, 0)):
    labels, stream = np.asarray(labels, np.uint8), io.BytesIO()
    shape = tuple(side * stride - less for side, less in zip(labels.shape, cut, strict=True))
    legend, blocks = full_legend(dict(enumerate("abc", 1))), rasters.BlockMaker(labels.shape)
    writer = OutlineWriter(
        stream, rasters.CellLayout(shape, shape, stride), legend, label_colors(legend, {}), None, smooth
    )
    for chunk in rasters.chunks_of(labels.shape):
        writer.write(writer.features(blocks.block(chunk, labels[chunk.slices()])))
    writer.finish()
    return json.loads(stream.getvalue())["features"]


def shapes_of(labels, **options):
    return [shapely.geometry.shape(each["geometry"]) for each in features_of(labels, **options)]


def assert_tiled(labels, smooth, stride=1, cut=(0, 0)):
    features = features_of(labels, smooth=smooth, stride=stride, cut=cut)
    shapes = [shapely.geometry.shape(each["geometry"]) for each in features]
    height, width = np.multiply(labels.shape, stride) - cut
    y, x = ((np.arange(count) + 0.5) * stride for count in labels.shape)
    for centers, less in zip((y, x), cut, strict=True):
        centers[-1] -= less / 2 if less >= 0.4 * stride else 0
    painted = np.zeros(labels.shape, int)
    for feature, shape in zip(features, shapes, strict=True):
        assert shape.is_valid, shapely.is_valid_reason(shape)
        assert all(
            each.exterior.is_ccw and not any(ring.is_ccw for ring in each.interiors) for each in shape.geoms
        )
        painted += shapely.contains_xy(shape, x, y[:, None]) * feature["properties"]["label"]
    assert np.array_equal(painted, labels)
    union = shapely.union_all(shapes)
    assert union.area == pytest.approx(sum(shape.area for shape in shapes), rel=1e-12)
    if labels.all():
        assert union.equals(shapely.box(0, 0, width, height))
    if smooth:  # Each edge is walked back by its neighbour, unless that is the background or the border.
        rings = [ring for each in features for polygon in each["geometry"]["coordinates"] for ring in polygon]
        edges = {(*ring[n], *ring[n + 1]) for ring in rings for n in range(len(ring) - 1)}
        lone = [(a, b, c, d) for a, b, c, d in edges if (c, d, a, b) not in edges]
        assert sum(np.hypot(c - a, d - b) for a, b, c, d in lone) == pytest.approx(union.length, rel=1e-12)
    else:
        cells = np.outer(
            *(
                np.diff(np.minimum(np.arange(n + 1) * stride, s))
                for n, s in zip(labels.shape, (height, width), strict=True)
            )
        )
        assert union.area == cells[labels > 0].sum()


def blobs(random, shape, across):
    coarse = random.random((shape[0] // across + 2, shape[1] // across + 2, 4), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC).argmax(axis=2)


@settings(derandomize=True, deadline=None, max_examples=120)
@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=9),
        elements=st.sampled_from([0, 1, 1, 2, 255]),
    ),
    st.booleans(),
    st.tuples(st.integers(0, 3), st.integers(0, 3)),
)
def test_polygons_are_valid_and_tile_the_labels(labels, smooth, cut):
    assert_tiled(labels, smooth, 4, cut)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("side", [16, 1024])
def test_polygons_tile_noise_and_blobs_across_chunks_and_batches(monkeypatch, smooth, side):
    monkeypatch.setattr(rasters, "CHUNK_SIDE", side)
    monkeypatch.setattr(geojson, "_POINTS_AT_ONCE", 40)
    random = np.random.default_rng(0)
    assert_tiled(random.choice(3, (33, 41), p=[0.1, 0.7, 0.2]), smooth)
    assert_tiled(np.indices((17, 18)).sum(axis=0) % 2 + 1, smooth)
    for across in (3, 8, 30):
        assert_tiled(blobs(random, (49, 64), across), smooth)
        assert_tiled(blobs(random, (64, 50), across) % 3 + 1, smooth, 4, (1, 3))


def test_a_hole_that_touches_the_outline_is_its_own_ring():
    (feature,) = features_of([[1, 1, 1], [1, 0, 1], [1, 1, 0]], smooth=False)
    assert feature["geometry"]["coordinates"] == [
        [[[0, 0], [3, 0], [3, 2], [2, 2], [2, 3], [0, 3], [0, 0]], [[2, 1], [1, 1], [1, 2], [2, 2], [2, 1]]]
    ]
    assert feature["properties"]["objectType"] == "annotation"
    assert feature["properties"]["classification"] == {"name": "a", "color": list(color_of(1))}


@pytest.mark.parametrize("radius", [6.3, 20.3, 70.3])
def test_a_disc_is_round_and_keeps_its_area(radius):
    y, x = np.indices((150, 150)) + 0.5
    disc = np.hypot(x - 75.2, y - 74.9) < radius
    (shape,) = shapes_of(disc, smooth=True)
    assert shape.area == pytest.approx(disc.sum(), rel=0.1 / radius)
    assert shape.length == pytest.approx(2 * np.pi * radius, rel=0.025)
    points = shapely.get_coordinates(shapely.segmentize(shape, 0.5))
    assert np.abs(np.hypot(*(points - [75.2, 74.9]).T) - radius).max() < 0.6
    assert shapely.get_num_coordinates(shape) < 8 * radius**0.5


@pytest.mark.parametrize("slope", [0.013, 0.07, 0.37, 0.5, 0.93])
def test_a_slanted_line_is_straight(slope):
    y, x = np.indices((200, 200)) + 0.5
    (shape,) = shapes_of(y < 5.1 + slope * x, smooth=True)
    assert shape.length == pytest.approx(210.2 + 200 * (slope + np.hypot(1, slope)), abs=1.2)
    assert shapely.get_num_coordinates(shape) < 30


def test_a_rectangle_keeps_its_corners_and_a_cell_its_area():
    labels = np.zeros((9, 12))
    labels[1:6, 2:8], labels[7, 10] = 1, 2
    rectangle, cell = shapes_of(labels, smooth=True)
    assert rectangle.equals(shapely.box(2, 1, 8, 6)) and cell.area == pytest.approx(1, abs=0.1)


def test_a_comb_has_room_for_its_nodes():
    # Each tooth has four corners, and makes two nodes on the bar above it and two on the bar below.
    labels = np.ones((41, 41), np.uint8)
    labels[1::2] = np.arange(41) % 2 * 2
    contours = trace_contours(LabelRuns(labels), np.pad(labels, 1))
    assert len(contours.corners) == contours.starts[-1] == 8 * 20 * 20 + 4 * 21
    assert_tiled(labels, smooth=True)
