import csv
import json
from pathlib import Path

import tifffile

from tests.mapping.mosaics import mosaic, strokes, tiled
from tests.pictures import save


def test_map_writes_everything_and_can_be_run_again_inside_its_input(mottle):
    tiled(Path("slides/a.tiff"), mosaic())
    for _ in range(2):
        assert mottle("map slides -k 3 -o slides/out").status == 0
    assert {path.name for path in Path("slides/out").glob("[!.]*")} == {
        *("a.labels.tiff", "a.geojson", "areas.csv", "report.html", "textures.mottle")
    }
    assert set(tifffile.imread("slides/out/a.labels.tiff").ravel()) == {1, 2, 3}
    assert json.loads(Path("slides/out/a.geojson").read_text())["type"] == "FeatureCollection"
    with Path("slides/out/areas.csv").open() as stream:
        assert sum(float(row["pixels"]) for row in csv.DictReader(stream)) == mosaic().size
    assert mottle("map slides -o again --model slides/out/textures.mottle").status == 0
    assert Path("again/a.labels.tiff").read_bytes() == Path("slides/out/a.labels.tiff").read_bytes()
    assert mottle("map slides -o again -k 3 --model slides/out/textures.mottle").status == 2
    assert "mottle map" in mottle("predict slides/out/textures.mottle slides/a.tiff").err


def test_a_map_is_taught_and_scored(mottle):
    save(Path("slides/a.png"), mosaic(side=96))
    save(Path("marks/a.png"), strokes(side=96))
    taught = mottle("map slides --annotations marks -o out --json")
    assert "on held-out strokes" in taught.err and taught.json["recall"]["class 2"] > 0.9
    assert mottle("map slides --model out/textures.mottle -o more --no-report").status == 0
    assert Path("more/a.labels.tiff").read_bytes() == Path("out/a.labels.tiff").read_bytes()
    assert "held-out" in mottle("info out/textures.mottle").out
