import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import mottle
from mottle._core.display import color_of
from mottle.images.codecs.photometric import upright
from mottle.images.slides.georeference import read_georeference
from mottle.images.slides.projections import Projection
from mottle.images.sources import Source
from tests.maps import finished

rasterio = pytest.importorskip("rasterio")
shapely = pytest.importorskip("shapely")
features, warp = pytest.importorskip("rasterio.features"), pytest.importorskip("rasterio.warp")
Affine, CRS = rasterio.Affine, rasterio.CRS

LABELS = np.kron([[1, 1, 2], [0, 3, 2]], np.ones((5, 4))).astype(np.uint8)
LABELS[np.triu_indices(5, 0, 5)] = 2
SHAPE = 40, 47
UTM = Affine(30, 0, 288776.25, 0, -30, 4120760.75)
ALBERS = "+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29 +lat_2=45 +x_0=100 +y_0=200 +datum=NAD83"


def geotiff(path, crs, transform, *, point=False, pixels=None, **options):
    pixels = np.zeros(SHAPE, np.uint8) if pixels is None else pixels
    with rasterio.open(
        path, "w", "GTiff", *pixels.shape[::-1], 1, crs, transform, "uint8", **options
    ) as file:
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")
        file.write(pixels, 1)
    return path


def mapped(path, **given):
    return finished(LABELS, path.parent, stride=4, shape=SHAPE, file=path, **given)


def in_degrees(crs, x, y):
    return np.array(warp.transform(crs, "EPSG:4326", x, y))


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(
    ("crs", "transform", "point"),
    [
        ("EPSG:32618", UTM, False),
        ("EPSG:32618", UTM, True),
        ("EPSG:32618", UTM @ Affine.rotation(25), True),
        ("EPSG:32618", UTM @ Affine.scale(1, -1), False),
        ("EPSG:4326", Affine(1e-5, 0, -70.1, 0, -2e-5, 60.2), False),
        (ALBERS, UTM, False),
    ],
)
def test_labels_and_outlines_lie_on_the_picture(tmp_path, crs, transform, point, smooth):
    path = geotiff(tmp_path / "in.tif", crs, transform, point=point)
    mapped(path, smooth=smooth, uncertainty=LABELS)
    with rasterio.open(path) as source:
        for kind, no_data in (("uncertainty", None), ("labels", 0)):
            with rasterio.open(tmp_path / f"a.{kind}.tiff") as file:
                assert (file.crs, file.nodata) == (source.crs, no_data) and np.array_equal(
                    file.read(1), LABELS
                )
                assert file.transform[:6] == pytest.approx((transform @ Affine.scale(4))[:6], rel=1e-12)
                assert kind != "labels" or file.colormap(1)[2] == (*color_of(2), 255)
    with Image.open(tmp_path / "a.labels.tiff") as image:
        assert np.array_equal(image, LABELS) and np.array_equal(tifffile.imread(image.filename), LABELS)
    outlines = json.loads((tmp_path / "a.geojson").read_text())["features"]
    shapes = [(shapely.geometry.shape(each["geometry"]), each["properties"]["label"]) for each in outlines]
    assert all(shape.is_valid and shape.geoms[0].exterior.is_ccw for shape, _ in shapes)
    assert np.array_equal(
        features.rasterize(shapes, LABELS.shape, transform=transform @ Affine.scale(4)), LABELS
    )


@pytest.mark.parametrize(
    "crs",
    [
        "EPSG:32618",
        "EPSG:2263",
        "ESRI:54009",
        ALBERS,
        "+proj=utm +zone=33 +south +ellps=intl",
        "+proj=tmerc +lat_0=10 +lon_0=20 +k=0.99 +x_0=30000 +y_0=500 +datum=WGS84 +units=us-ft",
        "+proj=lcc +lat_0=20 +lon_0=10 +lat_1=30 +lat_2=50 +x_0=700 +datum=WGS84",
        "+proj=lcc +lat_0=20 +lat_1=20 +lon_0=10 +k_0=0.99 +datum=WGS84",
        "+proj=tmerc +lon_0=9 +ellps=bessel +towgs84=598,73,418",
        "+proj=sinu +lon_0=5 +R=6371007.181",
        "+proj=stere +lat_0=-90 +lat_ts=-70 +lon_0=30 +datum=WGS84",
        "+proj=merc +lat_ts=30 +lon_0=9 +datum=WGS84",
        "+proj=eqc +lat_ts=30 +lon_0=9 +datum=WGS84",
        "+proj=omerc +lat_0=40 +lonc=9 +alpha=30 +gamma=20 +k=0.99 +datum=WGS84",
        *(
            f"+proj={name} +lat_0=15 +lon_0=9 +datum=WGS84"
            for name in ("laea", "aeqd", "sterea", "cass", "poly")
        ),
    ],
)
def test_gdal_reads_the_name_of_the_outlines_coordinates(tmp_path, crs):
    mapped(geotiff(tmp_path / "in.tif", crs, UTM))
    name = json.loads((tmp_path / "a.geojson").read_text())["crs"]["properties"]["name"]
    places = [288776, 1e5], [4120760, 2e6]
    assert in_degrees(CRS.from_user_input(name), *places) == pytest.approx(in_degrees(crs, *places), abs=1e-7)


@pytest.mark.parametrize(
    ("crs", "transform", "tolerance"),
    [
        ("EPSG:32618", UTM, 1e-3),
        ("EPSG:2263", Affine(2, 0, 1e6, 0, -2, 2e5), 1e-3),
        ("EPSG:4326", Affine(0.01, 0, -70, 0, -0.05, 61), 1e-5),
        ("EPSG:3857", Affine(100, 0, 1e6, 0, -5000, 8.4e6), 1e-5),
        ("EPSG:3395", Affine(100, 0, 1e6, 0, -5000, 8.4e6), 1e-4),
        ("+proj=merc +lat_ts=30 +datum=WGS84", UTM, 1e-4),
        ("+proj=eqc +lat_ts=30 +datum=WGS84", UTM, 1e-4),
    ],
)
def test_areas_are_true_square_meters(tmp_path, crs, transform, tolerance):
    picture = mapped(geotiff(tmp_path / "in.tif", crs, transform))
    pixels = LABELS.repeat(4, 0).repeat(4, 1)[:, : SHAPE[1]]
    ((outline, _),) = features.shapes(pixels, pixels == 3, transform=transform)
    true = shapely.geometry.shape(warp.transform_geom(crs, "EPSG:6933", outline)).area  # That keeps areas.
    assert picture.square_m(3) == pytest.approx(true, rel=tolerance)
    assert picture.square_mm(3) == picture.square_m(3) * 1e6


@pytest.mark.parametrize("code", [2222, 2263, 2284, 2290, 3857, 6538, 6539, 6540, 7258, 26918, 32618])
def test_a_code_alone_gives_the_unit(code):
    across, _ = Projection({1024: 1, 3072: code}).meters(np.array(0.0))
    assert across == pytest.approx(CRS.from_epsg(code).linear_units_factor[1], rel=1e-5)


def test_control_points_are_kept_and_place_the_outlines(tmp_path):
    corners = [(0, 0), (47, 0), (0, 40), (40, 36)]
    points = [rasterio.control.GroundControlPoint(y, x, *UTM @ (x, y)) for x, y in corners]
    picture = mapped(geotiff(tmp_path / "in.tif", "EPSG:32618", None, gcps=points))
    with rasterio.open(tmp_path / "a.labels.tiff") as file:
        kept, crs = file.gcps
    assert crs == "EPSG:32618" and [(4 * p.col, 4 * p.row, p.x) for p in kept] == [
        (p.col, p.row, p.x) for p in points
    ]
    assert picture.square_m(3) == pytest.approx(900 * picture.areas[3])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_keeps_its_place(tmp_path, orientation):
    stored = np.arange(6, dtype=np.uint8).reshape(2, 3)
    tags = [(274, "H", 1, orientation), (33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0,) * 6)]
    tifffile.imwrite(path := tmp_path / "in.tif", stored, extratags=tags)
    place = read_georeference(Source("", path))
    assert place.pixel_areas(0, 0) is None
    for (row, column), value in np.ndenumerate(upright(stored, orientation)):
        x, y, _ = place.transform @ [column + 0.5, row + 0.5, 1]
        assert stored[int(-y), int(x)] == value


@pytest.mark.parametrize(
    "tags", [[(33922, "d", 5, (0,) * 5)], [(34264, "d", 16, (0,) * 16)], [(34264, "d", 1, 1)]]
)
def test_senseless_tags_give_no_place(tmp_path, tags):
    tifffile.imwrite(path := tmp_path / "in.tif", LABELS, extratags=tags)
    assert read_georeference(Source("", path)) is None


def test_square_meters_join_a_table_that_had_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(1, 256, (96, 96), np.uint8)
    Image.fromarray(pixels).save("plain.png")
    plain = mottle.texture_map("plain.png", "out", k=1)
    header, first, *_ = Path("out/areas.csv").read_text().splitlines()
    assert header == "path,label,name,pixels,square_mm,share" and plain.summary()["square_m"] is None
    result = mottle.texture_map(
        geotiff(Path("earth.tif"), "EPSG:32618", UTM, pixels=pixels), "out", model=plain
    )
    assert result.summary()["square_m"] == [result[0].square_m] == [96 * 96 * 900]
    mottle.texture_map("plain.png", "out", model=plain)
    lines = Path("out/areas.csv").read_text().splitlines()
    assert lines[0] == f"{header},square_m" and f"{first}," in lines and lines[1].endswith(",8294400.0")
