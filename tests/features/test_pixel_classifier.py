from dataclasses import replace

import cv2
import numpy as np
import pytest

from mottle._core.geometry import Box
from mottle.errors import DataError, PictureError
from mottle.features import marked_crops
from mottle.features.marked_crops import MarkedCrop
from mottle.features.pixel_classifier import MARGIN, PERIOD, VOTES, PixelClassifier
from mottle.features.pixel_training import fit_pixel_classifier
from mottle.io.packing import pack, unpack
from mottle.parallel import Pool
from tests.pictures import texture

SHAPE = (192, 203)
TRUTH = np.where(np.indices(SHAPE)[1] < 100, 3, 7).astype(np.uint8)
LINES = np.zeros(SHAPE, bool)
LINES[20::50, 20:70] = LINES[20::50, 130:180] = True


def mosaic(seed):
    return np.where(TRUTH == 3, texture("blobs", seed, SHAPE), texture("stripes", seed, SHAPE))


def crop(pixels, classes, **place):
    return MarkedCrop(pixels, classes, cv2.connectedComponents((classes > 0).view(np.uint8))[1], **place)


@pytest.fixture(scope="module")
def taught():
    return fit_pixel_classifier([crop(mosaic(0), TRUTH * LINES)])


def test_textures_of_one_brightness_are_told_apart_in_a_new_picture(taught):
    model, score = taught
    labels, confidence = model.predict(mosaic(1))
    assert (labels == TRUTH).mean() > 0.97
    assert confidence[:, 98:102].mean() < confidence[:, :60].mean() - 20
    assert (score.unit, score.units, score.classes.tolist()) == ("strokes", 8, [3, 7])
    assert score.iou.min() > 0.9


@pytest.mark.parametrize("noise", [0, 10])
def test_rare_small_spots_are_found(noise):
    truth, marks = np.ones((2, 300, 300), np.uint8)
    marks[:] = 0
    marks[50::70, 100:200] = 1
    for n, (x, y) in enumerate(np.random.default_rng(0).integers(10, 290, (16, 2)).tolist()):
        cv2.circle(truth, (x, y), 3, 2, -1)
        cv2.circle(marks, (x, y), 2, 2 * (n < 5), -1)
    picture = (60 * truth + np.random.default_rng(0).normal(0, noise, truth.shape)).clip(0).astype(np.uint8)
    labels = fit_pixel_classifier([crop(picture, marks * (marks == truth))])[0].predict(picture)[0]
    assert ((labels == 2) & (truth == 2)).sum() > 0.6 * ((labels == 2) | (truth == 2)).sum()


def test_arbitrary_labels_score_no_better_than_chance():
    marks = np.zeros((400, 400), np.uint8)
    marks[8::32, np.arange(400) % 50 < 25] = 1
    strokes = cv2.connectedComponents(marks)[1]
    marks *= np.random.default_rng(0).integers(1, 3, strokes.max() + 1, np.uint8)[strokes]
    score = fit_pixel_classifier([crop(texture("blobs", 0, marks.shape), marks)])[1]
    assert 0.35 < score.balanced_accuracy < 0.62


def test_tiles_give_exactly_what_the_whole_picture_does(taught):
    model = replace(
        taught[0], votes=tuple(replace(v, network=v.network % len(taught[0].networks)) for v in VOTES)
    )
    assert (model.margin, model.period) == (MARGIN, PERIOD)
    picture = np.tile(mosaic(2), (4, 4))[:701, :779]
    whole = np.array(model.predict(picture))
    for tile in (Box(240, 256, 50, 61), Box(0, 0, 5, 3), Box(701, 643, 78, 58)):
        region = tile.padded(model.margin).aligned(model.period).clipped(picture.shape)
        pixels, expected = picture[region.slices()], whole[:, *tile.slices()]
        np.testing.assert_array_equal(np.array(model.predict(pixels))[:, *tile.slices(region)], expected)
        window = Box(tile.left - region.left, tile.top - region.top, tile.width, tile.height)
        np.testing.assert_array_equal(model.predict(pixels, window), expected)


def test_it_repeats_on_any_threads_and_survives_storing(taught):
    again = fit_pixel_classifier(iter([crop(mosaic(0), TRUTH * LINES)]), Pool(1))[0]
    arrays = {}
    loaded = unpack(pack(again, arrays), PixelClassifier, arrays)
    loaded.check()
    expected = taught[0].predict(mosaic(1))
    for same in (mosaic(1), mosaic(1) / np.float32(255), np.dstack([mosaic(1)] * 3)):
        np.testing.assert_array_equal(loaded.predict(same), expected)
    with pytest.raises(ValueError, match="vote"):
        replace(loaded, networks=()).check()
    with pytest.raises(PictureError, match="5 bands"):
        loaded.predict(np.zeros((9, 9, 5), np.uint8))


def test_a_stroke_that_crosses_crops_is_still_one_and_priors_ignore_background():
    whole, upper = crop(mosaic(0), TRUTH * LINES), np.indices(SHAPE)[1] < 40
    halves = [replace(whole, classes=whole.classes * part, foreground=TRUTH == 7) for part in (upper, ~upper)]
    model, score = fit_pixel_classifier(halves)
    assert score.units == 8
    assert model.bias[1] > model.bias[0] + 1


def test_many_full_masks_are_sampled_and_held_out_by_picture(monkeypatch):
    monkeypatch.setattr(marked_crops, "_KEPT_PIXELS", 3 * TRUTH.size)
    monkeypatch.setattr(marked_crops, "_ALL_SAMPLES", 1000)
    crops = [crop(mosaic(n), TRUTH, picture=n) for n in range(6)]
    samples, kept, _ = marked_crops.sample_crops(crops, Pool(1))
    assert (len(samples.keys), len(kept), len(set(samples.origins["picture"]))) == (1000, 3, 6)
    model, score = fit_pixel_classifier(crops)
    assert "held-out pictures" in score.sentence()
    assert (model.predict(mosaic(9))[0] == TRUTH).mean() > 0.98


def test_copies_of_a_picture_are_not_held_out_from_each_other():
    score = fit_pixel_classifier([crop(mosaic(0), TRUTH * LINES, picture=n) for n in range(3)])[1]
    assert (score.unit, score.units) == ("strokes", 8)


def test_one_of_many_bands_is_enough_and_single_strokes_get_no_score():
    bands = np.random.default_rng(0).random((60, SHAPE[1], 11), np.float32) / 2
    bands[..., 6] += (TRUTH[:60] == 3) / 4
    model, score = fit_pixel_classifier([crop(bands, (TRUTH * LINES)[:60])])
    assert (model.predict(bands)[0] == TRUTH[:60]).mean() > 0.9
    assert score.balanced_accuracy is None
    assert "no honest score" in score.sentence()


def test_too_few_classes_are_refused():
    with pytest.raises(DataError, match="nothing is marked"):
        fit_pixel_classifier([crop(mosaic(0), TRUTH * 0)])
    with pytest.raises(DataError, match="only class 1"):
        fit_pixel_classifier([crop(mosaic(0), LINES.view(np.uint8))])
