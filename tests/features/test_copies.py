"""Near-copies join, and pictures that only look alike do not."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

from mottle.features.copies import copy_sets, fingerprint
from mottle.features.copies.alignment import overlay
from mottle.features.extraction import extract_all
from mottle.features.recipe import Recipe
from mottle.images.inputs import collect
from mottle.images.sources import Source
from mottle.parallel import Pool

RECIPE = Recipe.of("lbp")


def sets_of(pictures, workers=2):
    prints = np.stack([fingerprint(np.ascontiguousarray(picture)) for picture in pictures])
    return copy_sets(prints, np.arange(len(prints)), Pool(workers)).tolist()


def as_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def scene(kind, side, rng):
    if kind == "noise":
        return rng.integers(0, 256, (side, side, 3), np.uint8)
    blur, contrast = {"faint": (0.5, 15), "blobs": (4, 400)}[kind]
    return as_bytes(128 + contrast * cv2.GaussianBlur(rng.normal(size=(side, side)), None, blur))


def as_jpeg(picture, quality):
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)


@pytest.mark.parametrize("side", [48, 90, 200])
@pytest.mark.parametrize("kind", ["noise", "faint", "blobs"])
def test_shifted_crops_of_forty_scenes_are_forty_sets(kind, side):
    rng = np.random.default_rng(0)
    scenes = [scene(kind, side + 8, rng) for _ in range(40)]
    crops = [each[y : y + side, x : x + side] for each in scenes for y, x in rng.integers(0, 9, (10, 2))]
    assert sets_of(crops) == np.repeat(np.arange(40), 10).tolist()


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: as_jpeg(picture, 50),
        lambda picture: cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        lambda picture: cv2.resize(picture, None, fx=2, fy=2),
        lambda picture: as_jpeg(cv2.resize(picture, None, fx=1.3, fy=1.3), 75),
        lambda picture: picture.astype(np.float32) / 255,
    ],
)
def test_a_changed_photo_joins_its_original(change):
    photos = [data.astronaut(), data.camera(), *(each()[:200, :200] for each in (data.grass, data.brick))]
    assert sets_of(photos + [change(photo) for photo in photos]) == [0, 1, 2, 3] * 2


@pytest.mark.parametrize("quality", [None, 75])
@pytest.mark.parametrize("resized_back", [False, True])
@pytest.mark.parametrize("kept", [np.s_[3:, 3:], np.s_[2:-2, 2:-2], np.s_[:, 4:]])
def test_a_trimmed_picture_joins_its_original(kept, resized_back, quality):
    photos = (data.camera()[100:, 200:], data.astronaut()[80:, 180:], data.grass(), data.gravel())
    pictures = [photo[:side, :side] for photo, side in zip(photos, (48, 64, 96, 200), strict=True)]
    copies = [picture[kept] for picture in pictures]
    if resized_back:
        copies = [cv2.resize(copy, each.shape[1::-1]) for copy, each in zip(copies, pictures, strict=True)]
    if quality:
        copies = [as_jpeg(copy, quality) for copy in copies]
    assert sets_of(pictures + copies) == sets_of(copies + pictures) == [0, 1, 2, 3] * 2


def test_a_close_up_is_no_copy():
    photo = data.camera()[:200, 100:300]
    assert sets_of([photo, cv2.resize(photo[20:-20, 20:-20], (200, 200))]) == [0, 1]


def test_a_slow_pan_is_one_chain_but_its_ends_are_not_copies():
    frames = [data.gravel()[:100, x : x + 100] for x in range(0, 200, 5)]
    assert set(sets_of(frames)) == {0}
    assert sets_of(frames[::8]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("side", [32, 64, 200])
@pytest.mark.parametrize("pattern", ["grating", "checks", "gradient", "rings"])
def test_one_pattern_with_different_noise_is_no_copy(pattern, side):
    y, x = np.mgrid[:side, :side]
    clean = {
        "grating": 128 + 60 * np.sin(0.7 * x + 0.3 * y),
        "checks": 70 + 110 * ((x // 8 + y // 8) % 2),
        "gradient": 50 + 150 * x / side,
        "rings": 128 + 60 * np.sin(np.hypot(x - side / 2, y - side / 2) * 30 / side),
    }[pattern]
    rng = np.random.default_rng(0)
    assert sets_of([as_bytes(rng.normal(clean, 10)) for _ in range(20)]) == list(range(20))


def test_other_colours_and_levels_are_no_copies():
    shape = (data.horse() == 0)[..., None]
    equally_bright = [(200, 60, 60), (60, 131, 60), (60, 100, 220)]
    horses = [np.where(shape, colour, 20).astype(np.uint8) for colour in equally_bright]
    flats = [np.full((40, 40, 3), colour, np.uint8) for colour in equally_bright]
    texture = data.grass()[:100, :100] // 2
    assert sets_of([*horses, *flats, texture, texture + 20]) == list(range(8))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(-8, 8), st.floats(-8, 8))
def test_overlay_finds_a_shift_to_a_fraction_of_a_pixel(seed, down, right):
    wide = scene("blobs", 300, np.random.default_rng(seed))
    y, x = round(4 * down), round(4 * right)
    one, other = (
        fingerprint(wide[top : top + 192, left : left + 192])["grey"][None]
        for top, left in ((50, 50), (50 - y, 50 - x))
    )
    found = overlay(one, other, np.rint([[down, right]])).shifts[0]
    assert found == pytest.approx([y / 4, x / 4], abs=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.tuples(*[st.integers(0, 7)] * 4))
def test_overlay_finds_the_stretch_of_each_axis(seed, trims):
    whole = scene("blobs", 192, np.random.default_rng(seed))
    top, bottom, left, right = trims
    trimmed = whole[top : 192 - bottom, left : 192 - right]
    one, other = (fingerprint(each)["grey"][None] for each in (whole, trimmed))
    found = overlay(one, other, np.zeros((1, 2)), np.zeros((1, 2))).stretches[0]
    assert found == pytest.approx(np.log(192 / np.array(trimmed.shape)), abs=0.003)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 300)), min_size=1, max_size=5))
def test_any_shapes_give_the_same_sets_on_any_number_of_threads(shapes):
    rng = np.random.default_rng(0)
    pictures = [rng.integers(0, 256, shape, np.uint8) for shape in shapes] * 2
    assert sets_of(pictures, 1) == sets_of(pictures, 3)


def test_extraction_keeps_fingerprints_in_step(tmp_path):
    (tmp_path / "broken.png").write_bytes(b"no picture")
    grass, flat = data.grass(), np.full((40, 40), 9, np.uint8)
    pictures = [grass[:64, :64], flat, grass[2:66, 3:67], flat]
    sources = [Source("broken", tmp_path / "broken.png"), *collect(pictures).sources]
    assert extract_all(sources, RECIPE, Pool()).fingerprints is None
    extracted = extract_all(sources, RECIPE, Pool(), fingerprints=True)
    assert copy_sets(extracted.fingerprints, extracted.digests, Pool()).tolist() == [0, 1, 0, 1]
    for keep, expected in (([1, 0, 1, 1], [0, 0, 1]), ([0, 0, 0, 0], [])):
        part = extracted.subset(np.array(keep, bool))
        assert copy_sets(part.fingerprints, part.digests, Pool()).tolist() == expected


def test_deep_pictures_get_fingerprints_after_their_survey():
    deep = data.grass().astype(np.uint16) * 16
    sources = collect([deep[:64, :64], deep[2:66, 3:67]]).sources
    extracted = extract_all(sources, RECIPE, Pool(), fingerprints=True)
    assert copy_sets(extracted.fingerprints, extracted.digests, Pool()).tolist() == [0, 0]


def joined_in(folder):
    sources = [Source(path.relative_to(folder).as_posix(), path) for path in sorted(folder.rglob("*.p?m"))]
    extracted = extract_all(sources, RECIPE, Pool(), fingerprints=True)
    sets = copy_sets(extracted.fingerprints, extracted.digests, Pool())
    names = np.array([source.name for source in extracted.sources])
    return [names[sets == number].tolist() for number in np.flatnonzero(np.bincount(sets) > 1)]


def test_faces_join_only_where_one_photo_was_cropped_twice(shared):
    # Aligned at full size, these pairs differ only in sharpness: even the reflections in the glasses agree.
    assert joined_in(shared / "orl") == [[f"s{person}/10.pgm", f"s{person}/3.pgm"] for person in (16, 19, 27)]


def test_different_signs_stay_apart(shared):
    for names in joined_in(shared / "gtsrb/train"):
        assert len({name[: -len("_00000.ppm")] for name in names}) == 1
