"""The short cuts for many tiny pictures give what the usual way gives."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mottle.features.extraction import extract_all
from mottle.features.mixed_sizes import gray_stacks
from mottle.features.recipe import Recipe
from mottle.imageops.checks import with_color
from mottle.imageops.resize import resized
from mottle.images.small_files import small_contents
from mottle.images.sources import Source
from mottle.parallel import Pool


@pytest.mark.parametrize("channels", [(), (3,)])
def test_mixed_sizes_are_resized_as_each_is_alone(channels):
    random, shapes = np.random.default_rng(0), [(8, 8), (5, 12), (1, 1)]
    sizes = [*random.integers(1, 41, (300, 2)), (8, 8), (16, 16), (32, 40), (16, 3)]
    pictures = [random.integers(0, 256, (*size, *channels), np.uint8) for size in sizes]
    for shape, stack in zip(shapes, gray_stacks(pictures, shapes), strict=True):
        alone = [resized(with_color(picture[None], False)[0], shape) for picture in pictures]
        np.testing.assert_array_equal(stack, alone)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
def test_only_whole_small_files_are_loaded_together(tmp_path):
    for name, size in (("é", 5), ("empty", 0), ("large", 2**16), ("largest small", 2**16 - 1)):
        (tmp_path / name).write_bytes(b"x" * size)
    names = ["é", "empty", "large", "absent", ".", "largest small"]
    sources = [Source("#0", np.zeros((2, 2))), *(Source(name, tmp_path / name) for name in names)]
    assert small_contents(sources) == {1: b"x" * 5, 6: b"x" * (2**16 - 1)}
    assert 0 < len(small_contents(sources[-1:] * 99)) < 99
    assert small_contents([*sources, Source("", Path("a\0b"))]) == {}


def test_a_chunk_of_tiny_files_gives_the_rows_of_each_alone(tmp_path):
    random, sources = np.random.default_rng(0), []
    for index in range(60):
        path = tmp_path / f"{index}.{('ppm', 'png', 'jpg', 'tiff')[index % 4]}"
        shape = (*random.integers(20, 50, 2), 3)[: 2 if index % 3 else 3]
        Image.fromarray(random.integers(0, 256, shape, np.uint8)).save(path)
        sources.append(Source(path.name, path))
    sources[8].content.write_bytes(sources[8].content.read_bytes()[:-1])
    recipe = Recipe.of("gray:size=32+gray:size=9")
    together, *alone = (extract_all(some, recipe, Pool(1)) for some in [sources, *zip(sources)])
    assert [each.name for each in together.skipped] == ["8.ppm"]
    np.testing.assert_array_equal(together.rows, np.concatenate([each.rows for each in alone]))
    np.testing.assert_array_equal(together.digests, np.concatenate([each.digests for each in alone]))
