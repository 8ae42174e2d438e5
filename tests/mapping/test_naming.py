import csv
import json

import numpy as np
import pytest
import tifffile

import mottle
from mottle.errors import OptionError
from tests.mapping.mosaics import mosaic, tiled
from tests.pictures import KINDS, textures


def test_names_reach_every_output_and_nothing_is_described_again(tmp_path, labelled):
    slide, out = tiled(tmp_path / "a.tiff", mosaic()), tmp_path / "out"
    before = mottle.texture_map(slide, out, k=4).pictures[0].labels
    labelled.clear()
    named = mottle.texture_map(slide, out, names="1=tumor, 2=stroma,4=Stroma")
    legend = {1: "tumor", 2: "stroma", 3: "texture 3"}
    assert not labelled and named.legend == legend
    np.testing.assert_array_equal(named.pictures[0].labels, np.where(before == 4, 2, before))
    with tifffile.TiffFile(out / "a.labels.tiff") as tiff:
        assert json.loads(tiff.pages.first.description)["names"] == {
            str(n): name for n, name in legend.items()
        }
    features = json.loads((out / "a.geojson").read_text())["features"]
    assert [each["properties"]["classification"]["name"] for each in features] == list(legend.values())
    with (out / "areas.csv").open() as stream:
        assert [row["name"] for row in csv.DictReader(stream)] == [*legend.values(), "background", "damaged"]
    assert mottle.texture_map(mosaic(seed=1), model=out / "textures.mottle").legend == legend

    labelled.clear()
    again = mottle.texture_map(
        slide, out, model=out / "textures.mottle", names={"stroma": "fat", 3: "background"}
    )
    assert not labelled and again.legend == {1: "tumor", 2: "fat"}
    assert again.pixels_of(0) == named.pixels_of(3)
    apart = mottle.texture_map(slide, out, k=4, names=list("abcd"))
    assert not labelled and apart.names == tuple("abcd")
    np.testing.assert_array_equal(apart.pictures[0].labels, before)


def test_names_are_for_the_map_that_was_seen(tmp_path, labelled):
    first, second = (tiled(tmp_path / f"{n}.tiff", mosaic((n, 1, 2 - n))) for n in (0, 2))
    out, options = tmp_path / "out", {"k": 3, "features": "lbp", "boundaries": "cells"}
    before = mottle.texture_map([first, second], out, **options).pictures[1].labels
    labelled.clear()
    for slide, names in ((first, "1=a"), (second, "2=b")):
        named = mottle.texture_map(slide, out, features="lbp", names=names)
    assert not labelled and named.names == ("a", "b", "texture 3") and not named.intake.notes
    np.testing.assert_array_equal(named.pictures[0].labels, before)
    assert mottle.texture_map([first, second], out, **options).names == named.names
    with pytest.raises(OptionError, match="another k"):
        mottle.texture_map(first, out, k=2, names="1=a")
    mottle.texture_map(first, out, model=mottle.texture_map(first, k=2))
    with pytest.raises(OptionError, match="give that as --model"):
        mottle.texture_map(first, out, names="1=a")


def test_a_model_from_elsewhere_is_left_as_it_is(tmp_path):
    mottle.texture_map(mosaic(), k=2).save(model := tmp_path / "mine.mottle")
    mottle.texture_map(mosaic(), tmp_path / "out", model=model, names="2=grain")
    assert mottle.load(model).classes == ("texture 1", "texture 2")
    assert mottle.load(tmp_path / "out/textures.mottle").classes == ("texture 1", "grain")


def test_the_classes_of_another_model_are_merged_in_the_map():
    model = mottle.match(textures(1)[0], labels=KINDS).model
    result = mottle.texture_map(mosaic(), model=model, names={"grain": "blobs"}, unfamiliar="nearest")
    assert result.legend == {1: "blobs", 3: "stripes"} and set(result.pictures[0].labels.ravel()) == {1, 3}


@pytest.mark.parametrize(
    "names",
    ["4=x", "0=x", "1=", "1=a,1=b", "1=a,b", "1=a 2=b", "2:a,1:b", "x=y", "1=damaged", "1=a\nb", {1: None}],
)
def test_wrong_names_are_refused_before_any_work(tmp_path, names):
    with pytest.raises(OptionError):
        mottle.texture_map(mosaic(), tmp_path / "out", k=3, names=names)
    assert not (tmp_path / "out").exists()
