import numpy as np
import pytest

from mottle.descriptors.pooling import Cells, grid_cells
from mottle.descriptors.texture_energy import TextureEnergy, block_means, pool_blocks
from mottle.errors import OptionError
from mottle.images.bands import Bands
from tests.features.test_tiles import PICTURE, by_tiles
from tests.naive import filter_bank as naive

GRAY = np.random.default_rng(0).integers(0, 200, (36, 72), np.uint8)


def named(image, **options):
    descriptor = TextureEnergy(**options)
    return dict(zip(descriptor.names(), descriptor.planes(image), strict=True))


def test_upright_stripes_worked_by_hand():
    planes = named(np.tile(np.array([0, 10], np.uint8), (40, 20)))
    found = {name: plane[5, 5] for name, plane in planes.items() if name[:2] in ("o0", "li") and plane[5, 5]}
    expected = {"lightness": 5 / 30, "o0-riu2-8": 3 / 2}  # Dark pixels have 8 ones, and light ones two runs.
    for line in (0, 45, 135):
        expected |= {f"o0-curvature-{line}": np.log(1 + 20), f"o0-ripple-{line}": np.log(1 + 80)}
    assert found == pytest.approx(expected, abs=1e-4)
    assert planes["o1-curvature-0"][5, 5] == 0  # Halving leaves a flat grey.


@pytest.mark.parametrize("shape", [(1, 1), (3, 9), (35, 70), (36, 64)])
def test_it_agrees_with_the_naive_version(shape):
    picture = GRAY[: shape[0], : shape[1]].copy()
    planes, expected = named(picture), naive.texture_energies(picture)
    assert list(planes)[3:] == list(expected)
    np.testing.assert_allclose(list(planes.values())[3:], list(expected.values()), atol=2e-4)


def test_brightness_changes_only_the_lightness():
    before, after = TextureEnergy().planes(GRAY), TextureEnergy().planes(GRAY + 30)
    np.testing.assert_allclose(after[0], before[0] + 1, atol=1e-5)
    np.testing.assert_allclose(after[1:], before[1:], atol=1e-5)


def test_a_quarter_turn_swaps_the_lines():
    turned = named(np.rot90(GRAY).copy())
    for name, plane in named(GRAY).items():
        stem, _, line = name.rpartition("-")
        if stem.endswith(("slope", "curvature", "ripple")):
            name = f"{stem}-{(int(line) + 90) % 180}"
        np.testing.assert_allclose(turned[name], np.rot90(plane), atol=1e-4)


def test_options_select_and_average_the_planes():
    full, plain = named(GRAY), named(GRAY, first_octave=1, directions=0)
    assert not any(name.startswith("o0") for name in plain)
    mean = np.mean([full[f"o1-slope-{line}"] for line in (0, 45, 90, 135)], axis=0)
    np.testing.assert_allclose(plain["o1-slope"], mean, atol=1e-5)
    with pytest.raises(OptionError, match="first-octave=3"):
        TextureEnergy(first_octave=3)


def test_weights_give_sums_of_the_planes():
    weights = np.random.default_rng(0).normal(size=(5, 72))
    expected = np.tensordot(weights, TextureEnergy().planes(PICTURE), 1)
    np.testing.assert_allclose(TextureEnergy().planes(PICTURE, weights), expected, atol=1e-3)


def test_colours_are_means_of_blocks():
    planes = named(np.full((8, 8, 3), (90, 30, 0), np.uint8))
    assert (planes["red-green"][0, 0], planes["yellow-blue"][0, 0]) == pytest.approx((2, 2))
    np.testing.assert_allclose(block_means(GRAY)[0], GRAY.reshape(9, 4, 18, 4).mean(axis=(1, 3)))


def test_blocks_count_by_their_pixels_in_the_cell_and_the_mask():
    planes = TextureEnergy().planes(GRAY)
    pixels = planes.repeat(4, axis=1).repeat(4, axis=2)
    pooled = pool_blocks(planes, Cells(np.array([[3, 14]]), np.array([[5, 7]])))
    np.testing.assert_allclose(pooled[:, 0, 0], pixels[:, 3:14, 5:7].mean(axis=(1, 2)), atol=1e-5)
    mask = np.indices(GRAY.shape).sum(axis=0) < 30
    masked = TextureEnergy().describe(GRAY[None], grid_cells(GRAY.shape), mask)
    np.testing.assert_allclose(masked[0, 0, 0], pixels[:, mask].mean(axis=1), atol=1e-4)


@pytest.mark.parametrize(("cell", "stride"), [(16, 16), (13, 7), (9, 9), (30, 11)])
@pytest.mark.parametrize(
    "picture", [PICTURE[:, :147], PICTURE[:98, :, 1] / np.float32(255)], ids=["rgb", "float"]
)
def test_tiles_of_odd_sizes_are_exact(picture, cell, stride):
    whole = by_tiles("texture-energy", picture, cell, stride, (99, 99))
    np.testing.assert_array_equal(by_tiles("texture-energy", picture, cell, stride, (3, 5)), whole)


def test_tiles_of_bands_are_exact():
    bands = np.dstack([PICTURE, PICTURE[::-1, :, :2]])
    choice = Bands((0, 1, 2, 3, 4), tuple("abcde"), (None,) * 5, 5, plain=False)
    whole = by_tiles("texture-energy", bands, 13, 7, (99, 99), choice)
    assert whole.shape[2] > TextureEnergy().length
    np.testing.assert_array_equal(by_tiles("texture-energy", bands, 13, 7, (5, 7), choice), whole)
