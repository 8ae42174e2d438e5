"""`match` ignores a kind of change unless its references differ by it."""

import cv2
import numpy as np
import pytest
from skimage import data

import mottle

SIDE = 128
PHOTOS = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


def field(rng, across, down=None, mean=128, spread=35):
    noise = cv2.GaussianBlur(rng.standard_normal((SIDE, SIDE)), (0, 0), sigmaX=across, sigmaY=down or across)
    return np.clip(mean + spread * noise / noise.std(), 0, 255).astype(np.uint8)


def crop(rng, name):
    top, left = rng.integers(0, 512 - SIDE, 2)
    return PHOTOS[name][top : top + SIDE, left : left + SIDE]


def arrow(rng, left):
    pixels = field(rng, 0.6, mean=200, spread=5)
    x, y, half = rng.integers((56, 56, 36), (72, 72, 44)).tolist()
    cv2.arrowedLine(pixels, (x - half, y), (x + half, y), 40, 6, cv2.LINE_AA, tipLength=0.4)
    return pixels[:, ::-1] if left else pixels


def scratches(rng, vertical):
    pixels = field(rng, 0.8, mean=120, spread=8)
    for x, y, length, slope in rng.integers((-10, 0, 20, -2), (110, SIDE, 60, 3), (20, 4)).tolist():
        cv2.line(pixels, (x, y), (x + length, y + slope), 200, 1, cv2.LINE_AA)
    return pixels.T if vertical else pixels


def grit(rng, coarse):
    return field(rng, 1.6 if coarse else 1)


def frame(rng, blurred):
    pixels = crop(rng, "gravel")
    return cv2.GaussianBlur(pixels, (0, 0), 1.5) if blurred else pixels


def veneer(rng, dark):
    gain = (0.75 if dark else 1) * rng.uniform(0.97, 1.03)
    return (gain * field(rng, 0.7, 5, 170, 20)[..., None] * (1, 0.8, 0.55)).astype(np.uint8)


@pytest.mark.parametrize("others", [(), ("brick", "grass")])
@pytest.mark.parametrize(
    ("draw", "kind"),
    [(arrow, "mirror"), (scratches, "rotate"), (grit, "scale"), (frame, "blur"), (veneer, "brightness")],
)
def test_references_that_differ_by_a_change_are_told_apart(draw, kind, others):
    rng = np.random.default_rng(0)
    references = {"a": draw(rng, False), "b": draw(rng, True)} | {name: crop(rng, name) for name in others}
    matches = mottle.match(references, [draw(rng, second) for second in (False, True) * 10])
    # Little but its head tells an arrow's way, and the grain of the paper is far more of the picture.
    assert np.mean(np.array(matches.labels) == ["a", "b"] * 10) >= (0.9 if draw is arrow else 1)
    assert matches.summary()["heeded_changes"][kind] == ["a", "b"]
    assert kind not in matches.summary()["ignored_changes"]


@pytest.mark.parametrize(("degrees", "zoom"), [(90, 1), (30, 1), (0, 1.7), (0, 0.7), (115, 1.3)])
def test_a_turned_or_rescaled_texture_is_matched(degrees, zoom):
    matrix = cv2.getRotationMatrix2D((320, 320), degrees, zoom)
    seen = [cv2.warpAffine(photo, matrix, (512, 512))[256:384, 256:384] for photo in PHOTOS.values()]
    matches = mottle.match({name: photo[:SIDE, :SIDE] for name, photo in PHOTOS.items()}, seen)
    assert matches.labels == list(PHOTOS)
    assert {"rotate", "scale"} <= set(matches.summary()["ignored_changes"])


def test_other_labels_still_ignore_what_two_differ_by(tmp_path):
    rng = np.random.default_rng(0)
    references = {"across": scratches(rng, False), "down": scratches(rng, True), "brick": crop(rng, "brick")}
    mottle.match(references).save(tmp_path / "kinds.mottle")
    model = mottle.load(tmp_path / "kinds.mottle")
    assert model.heeded_changes["rotate"] == ["across", "down"]
    assert model.predict(np.rot90(references["brick"]))[0].divergence < 0.2
    assert model.predict([np.rot90(each) for each in references.values()]).labels == [
        "down",
        "across",
        "brick",
    ]


def test_a_photograph_and_a_turned_one_of_another_part_differ_by_rotation():
    wall = PHOTOS["brick"]
    others = [wall[:256, 256:], np.rot90(wall[256:, :256])]
    matches = mottle.match({"along": wall[:256, :256], "across": np.rot90(wall[256:, 256:])}, others)
    assert (matches.labels, "rotate" in matches.model.heeded_changes) == (["along", "across"], True)


@pytest.mark.parametrize("others", [{}, {"cup": data.coffee()}])
def test_a_darker_photograph_of_another_part_differs_by_brightness(others):
    lawn = PHOTOS["grass"]
    light = [lawn[top : top + 200, left : left + 200] for top in (0, 300) for left in (0, 300)]
    dark = [(0.65 * each).astype(np.uint8) for each in light]
    matches = mottle.match({"light": light[0], "dark": dark[1]} | others, light[2:] + dark[2:])
    assert matches.labels == ["light", "light", "dark", "dark"]


def test_several_references_of_each_label_show_what_they_differ_by():
    rng = np.random.default_rng(0)
    pictures = [scratches(rng, vertical) for vertical in (False, True) * 12]
    matches = mottle.match(pictures[:16], pictures[16:], labels=["a", "b"] * 8)
    assert (matches.labels, matches.model.heeded_changes["rotate"]) == (["a", "b"] * 4, ["a", "b"])


def test_a_plain_divergence_ignores_no_change():
    summary = mottle.match(PHOTOS, features="uniform-lbp").summary()
    assert (summary["ignored_changes"], summary["heeded_changes"]) == ([], {})


@pytest.mark.parametrize("count", [1, 110])
@pytest.mark.parametrize("divergence", ["kl", "adapted"])
def test_copies_that_fall_outside_a_crop_are_left_out(divergence, count):
    rng = np.random.default_rng(0)
    pictures = [grit(rng, coarse)[:40, :60] for coarse in (False, True) * count]
    options = {"features": "lbp:crop=38x20x22x20", "divergence": divergence}
    assert mottle.match(pictures, pictures[:2], labels=["a", "b"] * count, **options).labels == ["a", "b"]
