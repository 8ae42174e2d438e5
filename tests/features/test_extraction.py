import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import PictureError
from mottle.features.encoder import Encoder
from mottle.features.extraction import extract_all
from mottle.features.recipe import Recipe
from mottle.images.inputs import collect
from mottle.parallel import Pool
from tests.pictures import save, texture, textures

SPEC = "lbp+lbp:size=32,grid=2,mapping=u2"


@given(st.lists(st.tuples(st.integers(5, 12), st.integers(5, 7)), min_size=1, max_size=20), st.integers(1, 3))
def test_a_batch_equals_its_items(shapes, workers):
    pictures = [texture("grain", seed, shape) for seed, shape in enumerate(shapes)]
    alone = np.concatenate([mottle.extract([picture], SPEC) for picture in pictures])
    np.testing.assert_array_equal(mottle.extract(pictures, SPEC, workers=workers), alone)


def test_files_arrays_and_other_processes_agree(tmp_path):
    pictures, _ = textures(4)
    paths = [save(tmp_path / f"{n}.png", picture) for n, picture in enumerate(pictures)]
    expected = mottle.extract(pictures, SPEC)
    assert expected.dtype == np.float32
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        np.testing.assert_array_equal(mottle.extract(paths, SPEC, executor=executor), expected)


def test_rows_keep_their_names_around_unusable_pictures(tmp_path):
    pictures, _ = textures(3)
    for n, picture in enumerate(pictures):
        save(tmp_path / f"{n}.png", picture)
    (tmp_path / "2.png").write_bytes(b"not a picture")
    save(tmp_path / "5.png", pictures[5][:2, :2])
    extracted = extract_all(collect(tmp_path).sources, Recipe.of("lbp"), Pool(2))
    assert [each.name[-5:] for each in extracted.skipped] == ["2.png", "5.png"]
    assert "too small" in extracted.skipped[1].reason
    kept = [pictures[int(source.name[-5])] for source in extracted.sources]
    np.testing.assert_array_equal(extracted.rows, mottle.extract(kept, "lbp"))
    with pytest.raises(PictureError, match=r"2\.png"):
        mottle.extract(tmp_path, "lbp")


def test_pictures_are_not_all_held_at_once(tmp_path):
    for n in range(100):
        save(tmp_path / f"{n}.png", np.full((1000, 1000), n, np.uint8), compress_level=1)
    mottle.extract(tmp_path / "0.png", "lbp")
    tracemalloc.start()
    mottle.extract(tmp_path, "lbp", workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 35e6


@pytest.mark.parametrize(
    "deepen",
    [
        lambda p: p.astype(np.uint16) * 257,
        lambda p: np.rint(p * (4095 / 255)).astype(np.uint16),
        lambda p: p / 255,
        lambda p: p.astype(np.float32),
        lambda p: p.astype(np.int64),
    ],
)
def test_a_deeper_copy_gives_the_same_features(deepen):
    pictures, _ = textures(2)
    np.testing.assert_array_equal(mottle.extract(map(deepen, pictures), SPEC), mottle.extract(pictures, SPEC))


def test_values_far_outside_the_range_are_refused_until_it_is_given():
    picture = texture("blobs", 0) * np.float32(4)
    with pytest.raises(PictureError, match="--range"):
        mottle.extract([picture], SPEC)
    np.testing.assert_array_equal(
        mottle.extract([picture], SPEC, value_range=(0, 1020)), mottle.extract([texture("blobs", 0)], SPEC)
    )


@pytest.mark.parametrize(
    ("spec", "is_in_place"),
    [("lbp+mean-rgb:standardize", True), ("lbp", True), ("lbp:pca=2+mean-rgb", False)],
)
def test_rows_are_encoded_in_place_only_if_every_block_keeps_its_columns(spec, is_in_place):
    recipe = Recipe.of(spec)
    rows = np.random.default_rng(0).random((9, recipe.length), np.float32)
    encoder = Encoder.fit(recipe, rows)
    expected = encoder.apply(rows)
    assert not np.shares_memory(expected, rows)
    encoded = encoder.apply(rows, overwrite=True)
    np.testing.assert_array_equal(encoded, expected)
    assert (encoded is rows) == is_in_place
