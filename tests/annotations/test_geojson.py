import gzip
import json
import zipfile

import numpy as np
import pytest

import mottle
from mottle.errors import DataError
from mottle.images.annotations import read_annotations
from mottle.images.slides import open_slide
from mottle.images.slides.projections import Projection
from mottle.images.sources import Source

rasterio, shapely = pytest.importorskip("rasterio"), pytest.importorskip("shapely")
warp = pytest.importorskip("rasterio.warp")


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def feature(coordinates, kind="Polygon", **properties):
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": properties,
    }


def drawn(name, coordinates, kind="Polygon", object_type="annotation"):
    classification = {"name": name} if isinstance(name, str) else name
    return feature(coordinates, kind, objectType=object_type, classification=classification)


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": list(features), **members}


TWO = [drawn("Tumor", [square(10, 10, 20)]), drawn("Stroma", [square(50, 50, 10)])]


@pytest.mark.parametrize("seed", range(5))
def test_polygons_hold_the_centres_that_shapely_finds(read, seed):
    random = np.random.default_rng(seed)
    discs = [shapely.Point(random.uniform(0, 140, 2)).buffer(random.uniform(15, 40), 3) for _ in range(8)]
    shape = shapely.union_all(discs).difference(
        shapely.union_all([each.centroid.buffer(6) for each in discs])
    )
    shape = shape.intersection(shapely.box(-20, -20, 150, 110))
    given = drawn("a", None) | {"geometry": shape.__geo_interface__}
    labels = (
        read(collection(given, drawn("b", [159.5, 119.5], "Point")), factor=1 + seed % 2).marks[0].raster()[0]
    )
    y, x = (np.indices(labels.shape) + 0.5) * (1 + seed % 2)
    assert np.array_equal(labels == 1, shapely.contains_xy(shape, x, y))


def test_lines_points_and_nested_objects(read):
    parts = [
        {"type": "Point", "coordinates": [160, 120, 0]},
        {"type": "LineString", "coordinates": [[0, 99], [4, 99]]},
    ]
    given = collection(
        drawn("inner", [square(20, 20, 5)]),
        drawn("outer", [square(10, 10, 40), square(40, 40, 5)]),
        drawn("line", [[100.5, 10.5], [130.5, 20.5], [130.5, 30.5]], "LineString"),
        drawn("points", [[12.2, 12.9], [70, 70]], "MultiPoint"),
        drawn("sliver", [[[60, 80.1], [90, 80.1], [90, 80.3], [60, 80.3]]]),
        drawn("various", None) | {"geometry": {"type": "GeometryCollection", "geometries": parts}},
    )
    found = read(given)
    areas = {found.legend[value]: area for value, area in found.marks[0].areas.items()}
    assert areas == {"inner": 25, "outer": 1549, "line": 41, "points": 2, "sliver": 31, "various": 6}
    strokes = found.marks[0].raster()[1]
    assert strokes[12, 12] != strokes[70, 70]  # QuPath keeps all of a class's points in one object.
    assert read(given, factor=4).legend == found.legend


def test_qupaths_spellings_and_what_it_leaves_out(read):
    given = collection(
        drawn({"name": "Tumor", "colorRGB": -3670016}, [square(0, 0, 9)]),
        drawn({"names": ["Tumor", "Positive"], "color": [1, 2, 3]}, [square(10, 0, 9)]),
        drawn({"name": "Positive", "parentClass": {"name": "Tumor"}}, [square(20, 0, 9)]),
        drawn("Ignore*", [square(30, 0, 9)]),
        drawn("Region*", [square(0, 0, 99)]),
        drawn(None, [square(40, 0, 9)]),
        drawn("Cell", [square(2, 2, 3)], object_type="cell"),
    )
    found = read(given)
    assert found.legend == {1: "Ignore*", 2: "Tumor", 3: "Tumor: Positive"}
    assert found.colors == {2: (200, 0, 0), 3: (1, 2, 3)}
    assert found.marks[0].areas == {1: 81, 2: 81, 3: 162}
    assert found.notes[0].count("left out 1 object") == 3
    detections = [
        drawn(name, [square(x, 0, 9)], object_type="detection") for name, x in (("a", 0), ("b", 20))
    ]
    assert read(collection(*detections, given["features"][4])).legend == {1: "a", 2: "b"}


def test_every_container_gives_the_same(tmp_path, read):
    expected, text = read(collection(*TWO)).digest, json.dumps(collection(*TWO))
    (tmp_path / "list.json").write_text(json.dumps(TWO, indent=2), "utf-8-sig")
    (tmp_path / "wide.geojson").write_text(text, "utf-16")
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    assert {read(path).digest for path in tmp_path.iterdir()} == {expected}
    assert read(TWO).digest == read({"a": TWO}).digest == read([TWO, None], count=2).digest == expected
    assert read([TWO[0], drawn("tumor", [square(0, 0, 5)]), TWO[1]], count=3).legend == {
        1: "Stroma",
        2: "Tumor",
    }


@pytest.mark.parametrize(
    ("rows", "legend"),
    [
        (
            [{"id": 1, "Class": "water", "name": "a"}, {"id": 2, "Class": "sand", "name": "b"}],
            {1: "sand", 2: "water"},
        ),
        ([{"fid": 1, "crop": "rye", "ha": 1.5}, {"fid": 2, "crop": "oat", "ha": 2.5}], {1: "oat", 2: "rye"}),
        ([{"id": 7}, {"id": 7}, {"id": 3}, {"id": None}], {3: "class 3", 7: "class 7"}),
        ([{"class": 0}, {"class": "1"}], {1: "class 1", 2: "class 0"}),
    ],
)
def test_the_attribute_that_holds_the_class(read, rows, legend):
    given = collection(*(feature([square(20 * n, -30, 9)], **row) for n, row in enumerate(rows)))
    assert read(given).legend == legend


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (collection(), "no marks"),
        (collection(TWO[0]), r"only one class \(Tumor\) .* background$"),
        (collection(*TWO, drawn("x", [square(900, 0, 9)])), "1 object outside a.png, which is 160×120"),
        (collection(drawn(None, [square(0, 0, 9)])), "none of its objects has a class"),
        (
            collection(*(feature([9 * n, n], "Point", a=f"{n}", b=f"{n}") for n in (1, 2))),
            r"which attribute .*\(a, b\)",
        ),
        (collection(*(feature([square(9 + n / 9, 50, 0.01)], label=n) for n in (1, 2))), "degrees"),
        (collection(drawn("x", [[[0, 0], [1], [2, 2]]])), "malformed"),
        (collection(drawn("x", [0, None], "Point")), "coordinates are missing"),
        (collection(*(drawn(f"n{n}", [0, 0], "Point") for n in range(300))), "300 classes"),
        ({"shapes": []}, "not GeoJSON"),
        ('{"type": "Fea', "cut short"),
    ],
)
def test_faults_name_the_file(tmp_path, read, given, message):
    (tmp_path / "a.geojson").write_text(given if isinstance(given, str) else json.dumps(given))
    with pytest.raises(DataError, match=message) as raised:
        read(tmp_path)
    assert "a.geojson" in str(raised.value)


def test_a_long_stroke_is_cut_off_at_the_edge(read):
    found = read(collection(*TWO, drawn("x", [[-1e9, 100], [1e9, 100]], "LineString")))
    assert found.marks[0].areas[3] == 160
    assert "outside the picture" in found.notes[0]


def scene(path, crs, x, y, step):
    transform = rasterio.Affine(step, 0, x, 0, -step, y)
    options = {"width": 160, "height": 120, "count": 1, "dtype": "uint8"}
    with rasterio.open(path, "w", crs=crs, transform=transform, **options) as file:
        file.write(np.zeros((1, 120, 160), np.uint8))
    return open_slide(Source(path.name, path)), transform


def layer(transform, crs, target, stated):
    features = []
    for name, ring in (("Tumor", square(10, 10, 20)), ("Stroma", square(50, 50, 10))):
        x, y = warp.transform(crs, target, *zip(*(transform @ tuple(point) for point in ring), strict=True))
        features.append(feature([list(zip(x, y, strict=True))], landcover=name))
    name = f"urn:ogc:def:crs:{'OGC:1.3:CRS84' if target == 'EPSG:4326' else target.replace(':', '::')}"
    return collection(
        *features, **({"crs": {"type": "name", "properties": {"name": name}}} if stated else {})
    )


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    "place", [("EPSG:32633", 4e5, 55e5, 10), ("EPSG:3857", -8e6, 5e6, 2), ("EPSG:4326", 9, 50, 1e-4)]
)
def test_layers_of_a_gis_fall_on_a_geotiff(tmp_path, read, place, stated):
    slide, transform = scene(tmp_path / "a.tif", *place)
    expected = read(collection(*TWO)).digest
    for given in (
        layer(transform, place[0], place[0], stated),
        layer(transform, place[0], "EPSG:4326", stated),
    ):
        assert read_annotations(given, [slide]).digest == expected
    assert read_annotations(collection(*TWO), [slide]).digest == expected


@pytest.mark.parametrize(
    ("target", "stated"), [("EPSG:4326", True), ("EPSG:4326", False), ("EPSG:32632", True)]
)
def test_a_system_that_cannot_be_converted_is_named(tmp_path, target, stated):
    slide, transform = scene(tmp_path / "a.tif", "EPSG:3035", 43e5, 30e5, 10)
    assert (
        read_annotations(layer(transform, "EPSG:3035", "EPSG:3035", stated), [slide]).marks[0].areas[2] == 400
    )
    with pytest.raises(DataError, match="EPSG:3035: export the layer in the picture's own CRS"):
        read_annotations(layer(transform, "EPSG:3035", target, stated), [slide])


@pytest.mark.parametrize(
    ("code", "longitude", "latitude"),
    [
        *[(32601, -179, 70), (32756, 151, -33), (25832, 11, 48), (26910, -122, 47), (28355, 145, -37)],
        *[(7856, 151, -33), (31972, -74, 4), (31983, -46, -23)],
    ],
)
def test_utm_agrees_with_proj(code, longitude, latitude):
    expected = np.ravel(warp.transform("EPSG:4326", f"EPSG:{code}", [longitude], [latitude]))
    found = Projection({1024: 1, 3072: code}).from_degrees(np.array([[longitude, latitude]], float))
    assert np.abs(found - expected).max() < (0.002 if code > 32000 else 2)


def test_a_maps_own_outputs_teach_the_same_classes(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8)
    pixels[:, 128:] = np.arange(128) % 8 * 30
    mottle.texture_map(pixels, k=2, output=tmp_path)
    slides = [open_slide(Source("#0", pixels))]
    raster, vector = (
        read_annotations(next(tmp_path.glob(end)), slides) for end in ("*.labels.tiff", "*.geojson")
    )
    assert raster.legend == vector.legend
    with pytest.raises(DataError, match=r"holds maps, not marks: .*labels\.tiff"):
        read_annotations(tmp_path, slides)
    np.save(tmp_path / "0.npy", np.eye(256) + 1)
    assert read_annotations(tmp_path, slides).files == [tmp_path / "0.npy"]
    assert (raster.marks[0].raster()[0] == vector.marks[0].raster()[0]).mean() > 0.97
