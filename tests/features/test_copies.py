"""Near-copies join, and pictures that only look alike do not."""

import base64
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from mottle.features.copies import check_signatures, copy_sets, fingerprint, recognized, signatures
from mottle.features.copies.alignment import align
from mottle.features.extraction import extract_all
from mottle.features.recipe import Recipe
from mottle.images.inputs import collect
from mottle.images.sources import Source
from mottle.parallel import Pool
from tests.specimens import arrows, as_jpeg, tiles

RECIPE = Recipe.of("lbp")
STORED_SIGNATURE = (
    "1uvqkzj3?(bB4sY|Hn4~$3Qiq1mhS0Id}M_cOVu3O9DNlALrZvGH8~yoO6Bvh*l1@kHMG#?%U}aK0Yra9wRL%{lK1{"
    "x842-`~n*Z(zn6N*X{!Y1^)f_2nzxjIx#f~?H?f@Dj)_U69^3&Dh=oa`UeXR?HdXuvxfH$=FP{o-W?SL7%;+@`bZQ3"
    "_YB1)5B&B2<0~C8N8tJv6bljx*+3~N6*R=*7=iccGGY2VH6!`*o_cpa004kO004kO"
)
"""Of the first gravel tile. Model files hold signatures, so never remake it."""


def sets_of(pictures, workers=2):
    prints = fingerprints_of(pictures)
    return copy_sets(prints, np.arange(len(prints)), Pool(workers)).tolist()


def as_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def scene(kind, side, rng):
    if kind == "noise":
        return rng.integers(0, 256, (side, side, 3), np.uint8)
    blur, contrast = {"faint": (0.5, 15), "blobs": (4, 400)}[kind]
    return as_bytes(128 + contrast * cv2.GaussianBlur(rng.normal(size=(side, side)), None, blur))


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


def test_a_drawing_in_other_colors_is_no_copy():
    shape = (data.horse() == 0)[..., None]
    equally_bright = [(200, 60, 60), (60, 131, 60), (60, 100, 220)]
    horses = [np.where(shape, color, 20).astype(np.uint8) for color in equally_bright]
    flats = [np.full((40, 40, 3), color, np.uint8) for color in equally_bright]
    assert sets_of([*horses, *flats]) == list(range(6))


def turned(picture, angle, border=cv2.BORDER_CONSTANT, fill=0, zoom=1):
    height, width = picture.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, zoom)
    return cv2.warpAffine(picture, matrix, (width, height), borderMode=border, borderValue=(fill,) * 3)


AUGMENTATIONS = {
    **{f"turned {90 * k}": partial(np.rot90, k=k) for k in (1, 2, 3)},
    **{f"mirrored and turned {90 * k}": lambda p, k=k: np.rot90(p[:, ::-1], k) for k in range(4)},
    "darker": lambda p: p // 2,
    "brighter": lambda p: as_bytes(p * 1.15 + 10),
    "contrast": lambda p: as_bytes(0.6 * p + 50),
    "gamma": lambda p: as_bytes(255 * (p / 255) ** 0.7),
    "grey": lambda p: np.asarray(Image.fromarray(p).convert("L")),
    "blurred": lambda p: cv2.GaussianBlur(p, None, 1),
    "noisy": lambda p: as_bytes(np.random.default_rng(0).normal(p, 4)),
    "mirrored, darker, smaller JPEG": lambda p: as_jpeg(
        cv2.resize(p[::-1] // 4 * 3, None, fx=0.9, fy=0.9), 85
    ),
    "trimmed, mirrored and darker": lambda p: as_bytes(p[2:, :1:-1] * 0.8),
    "7° on black": partial(turned, angle=7),
    "33° on white": partial(turned, angle=33, fill=255),
    "200° reflected": partial(turned, angle=200, border=cv2.BORDER_REFLECT),
    "15° cropped": partial(turned, angle=15, zoom=1.22),
    "12° on a larger canvas": lambda p: np.asarray(Image.fromarray(p).rotate(12, Image.BICUBIC, expand=True)),
}
PHOTOS = [data.gravel()[:64, :64], data.brick()[:64, :64], data.astronaut()[:200, 100:340], data.coins()]


def fingerprints_of(pictures):
    return np.stack([fingerprint(np.ascontiguousarray(picture)) for picture in pictures])


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmented_photo_is_a_copy_by_thumbnail_and_by_signature(name):
    copies = [AUGMENTATIONS[name](photo) for photo in PHOTOS]
    assert sets_of(PHOTOS + copies) == sets_of(copies + PHOTOS) == [0, 1, 2, 3] * 2
    known = signatures(fingerprints_of(PHOTOS), Pool())
    assert recognized(known, fingerprints_of(copies), Pool()).all()


def test_many_augmentations_of_many_tiles_are_a_set_for_each_tile():
    originals = tiles(data.gravel())[:30]
    pictures = [change(tile) for tile in originals for change in AUGMENTATIONS.values()]
    assert sets_of(pictures) == np.repeat(np.arange(30), len(AUGMENTATIONS)).tolist()


@pytest.mark.parametrize("photo", [data.brick, data.grass, data.gravel])
def test_signatures_know_jpeg_copies_and_no_new_tile(photo):
    pictures = tiles(photo())
    known = signatures(fingerprints_of(pictures[::2]), Pool())
    found = recognized(known, fingerprints_of(as_jpeg(tile, 60) for tile in pictures), Pool())
    assert found.tolist() == [True, False] * 32


@pytest.mark.parametrize("noise", [6, 12])
def test_arrows_with_different_noise_are_no_copies_whichever_way_they_point(noise):
    pictures = arrows(40, noise)[0]
    assert sets_of(pictures) == list(range(40))
    known = signatures(fingerprints_of(pictures[:20]), Pool())
    assert recognized(known, fingerprints_of(pictures), Pool()).tolist() == [True] * 20 + [False] * 20


def test_signatures_of_flat_and_tiny_pictures_are_valid_and_match_nothing_else():
    pictures = [np.zeros((1, 1), np.uint8), np.full((3, 500), 9, np.uint8)]
    known = signatures(fingerprints_of(pictures), Pool())
    check_signatures(known)
    assert not recognized(known, fingerprints_of(PHOTOS), Pool()).any()
    assert not recognized(known[:0], fingerprints_of(PHOTOS), Pool()).any()
    for damaged in (known[:, 1:], known.astype(np.int32), known | 255, known * 0):
        with pytest.raises(ValueError, match="signatures"):
            check_signatures(damaged)


def test_a_stored_signature_still_knows_its_copies():
    known = np.frombuffer(base64.b85decode(STORED_SIGNATURE), np.uint8)[None]
    photo = data.gravel()
    pictures = [photo[:64, :64], photo[4:68, 3:67], turned(photo[:64, :64], 40), photo[64:128, :64]]
    assert recognized(known, fingerprints_of(pictures), Pool()).tolist() == [True, True, True, False]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(-8, 8), st.floats(-8, 8))
def test_alignment_finds_a_shift_to_a_fraction_of_a_pixel(seed, down, right):
    wide = scene("blobs", 300, np.random.default_rng(seed))
    y, x = round(4 * down), round(4 * right)
    one, other = (
        fingerprint(wide[top : top + 192, left : left + 192])["grey"][None]
        for top, left in ((50, 50), (50 - y, 50 - x))
    )
    found = align(one, other, np.rint([[down, right]])).shifts[0]
    assert found == pytest.approx([y / 4, x / 4], abs=0.05)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.tuples(*[st.integers(0, 7)] * 4))
def test_alignment_finds_the_stretch_of_each_axis(seed, trims):
    whole = scene("blobs", 192, np.random.default_rng(seed))
    top, bottom, left, right = trims
    trimmed = whole[top : 192 - bottom, left : 192 - right]
    one, other = (fingerprint(each)["grey"][None] for each in (whole, trimmed))
    found = align(one, other, np.zeros((1, 2)), np.zeros((1, 2))).stretches[0]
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
    assert len(extract_all(sources, RECIPE, Pool()).fingerprints) == 0
    extracted = extract_all(sources, RECIPE, Pool(), fingerprints=True)
    assert copy_sets(extracted.fingerprints, extracted.digests, Pool()).tolist() == [0, 1, 0, 1]
    for keep, expected in (([1, 0, 1, 1], [0, 0, 1]), ([0, 0, 0, 0], [])):
        kept = np.flatnonzero(keep)
        assert copy_sets(extracted.fingerprints[kept], extracted.digests[kept], Pool()).tolist() == expected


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
