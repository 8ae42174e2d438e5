import numpy as np
import pytest
from skimage import data
from skimage.color import rgb_from_hed

from mottle.imageops.stain import Restaining, Stains, looks_like_h_and_e
from tests.slides import GLASS, section

CLEAR = np.full(3, GLASS)


def stains_of(pixels, glass=CLEAR):
    return Stains.measure(pixels.reshape(-1, 3)[::7], glass)


def test_restaining_equals_the_formula():
    random = np.random.default_rng(0)
    pixels, affine = (
        random.integers(256, size=(33, 47, 3), dtype=np.uint8),
        np.eye(3, 4) + random.normal(0, 0.1, (3, 4)),
    )
    exact = np.clip(2 ** (np.log2(pixels + 1.0) @ affine[:, :3].T + affine[:, 3]) - 1, 0, 255)
    assert np.abs(Restaining(tuple(affine.astype(np.float32).ravel())).apply(pixels) - exact).max() < 0.6


@pytest.mark.parametrize(("hematoxylin", "eosin"), [(0.6, 0.6), (1.4, 0.7), (0.8, 1.5)])
def test_more_or_less_of_each_stain_is_undone(hematoxylin, eosin):
    usual, other = section(), section(0, hematoxylin, eosin)
    restored = stains_of(other).toward(stains_of(usual)).apply(other)
    assert np.abs(restored - usual.astype(int)).mean() < 1.5 < 8 < np.abs(other - usual.astype(int)).mean()


def test_tinted_glass_is_undone():
    usual, tint = section(), np.array([0.9, 0.95, 0.8])
    other = np.rint(usual * tint).astype(np.uint8)
    restored = stains_of(other, CLEAR * tint).toward(stains_of(usual)).apply(other)
    assert np.abs(restored - usual.astype(int)).mean() < 1


def test_a_little_ink_changes_little():
    inked = section()
    inked[:4] = (20, 150, 90)
    assert np.abs(stains_of(inked).densities - stains_of(section()).densities).max() < 0.1


def test_a_minority_of_brown_is_a_stain_and_no_ink():
    amounts = np.random.default_rng(0).uniform(0.3, 1, (9000, 1)) * np.repeat(
        [[1, 0, 0], [0.1, 0, 1]], [6000, 3000], 0
    )
    pixels = np.rint(GLASS * np.exp(-amounts @ rgb_from_hed)).astype(np.uint8)
    red, _, blue = stains_of(pixels).densities[1]
    assert blue > 2 * red


def test_the_target_ignores_other_dyes_and_glass_has_no_stains():
    brown, sections = (
        stains_of(data.immunohistochemistry()),
        [stains_of(section(0, gain, gain)) for gain in (0.7, 1, 1.2)],
    )
    target = Stains.typical([brown, *sections])
    assert sections[1].toward(target) is None and not brown.has_dyes_of(target)
    assert stains_of(np.full((200, 200, 3), GLASS, np.uint8)) is None


def test_photos_do_not_look_like_sections():
    pictures = section(), data.coffee(), data.astronaut(), data.chelsea(), data.immunohistochemistry()
    assert [looks_like_h_and_e(each.reshape(-1, 3)[::7], CLEAR) for each in pictures] == [True] + [False] * 4
