"""The default classifier under other conditions, on generated pictures."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import OptionError
from mottle.imageops.augmentation import EVERY_CHANGE, Change, augmented
from mottle.learning.decisions import RecallThreshold, faded
from tests.pictures import save, textures

SIDE = 64


def field(random, across, down, mean=128, spread=30):
    values = cv2.GaussianBlur(random.standard_normal((SIDE, SIDE)), (0, 0), sigmaX=across, sigmaY=down)
    return np.clip(mean + spread * values / values.std(), 0, 255).astype(np.uint8)


def arrow(random, left):
    picture, (x, y) = field(random, 2, 2, random.uniform(150, 200), 8), random.integers(28, 37, 2).tolist()
    reach, slope = random.integers(16, 24), random.integers(-3, 4)
    cv2.arrowedLine(picture, (x - reach, y), (x + reach, y + slope), 40, random.integers(2, 5), tipLength=0.4)
    return picture[:, ::-1] if left else picture


def scratches(random, vertical):
    picture = field(random, 1, 1, 140, 10)
    for x, y in random.integers(8, SIDE - 8, (4, 2)).tolist():
        cv2.line(picture, (x - 25, y), (x + 25, y + random.integers(-2, 3)), 70)
    return picture.T if vertical else picture


def frame(random, blurred):
    picture = field(random, *[random.uniform(0.7, 1)] * 2)
    return cv2.GaussianBlur(picture, (0, 0), 1.2) if blurred else picture


def veneer(random, dark):
    gain = random.uniform(0.95, 1.05) * (0.75 if dark else 1)
    return (field(random, 1, 6, 150, 20)[..., None] * gain * [1, 0.8, 0.55]).astype(np.uint8)


def grit(random, coarse):
    return field(random, *[random.uniform(0.95, 1.05) * (1.55 if coarse else 1.25)] * 2)


def part(random, cracked):
    picture = field(random, 1.5, 1.5, random.uniform(110, 150), 12)
    if cracked:
        (x, y), (across, down) = random.integers(15, SIDE - 15, 2), random.integers(6, 12, 2)
        cv2.line(picture, (x, y), (x + across, y + down), int(picture.mean() - random.uniform(15, 60)))
    return picture


def made(make, labels, seed):
    random = np.random.default_rng(seed)
    return [make(random, label) for label in labels], [str(label) for label in labels]


def accuracy(model, pictures, labels):
    return np.mean(model.predict(pictures)["label"] == labels)


@pytest.mark.parametrize(
    ("make", "telling"),
    [(arrow, "mirror"), (scratches, "rotate"), (frame, "blur"), (veneer, "brightness"), (grit, "scale")],
)
def test_what_the_classes_differ_by_is_not_erased(make, telling):
    training = mottle.train(*made(make, [0, 1] * 30, 0))
    assert accuracy(training.model, *made(make, [0, 1] * 100, 1)) >= 0.98
    assert telling not in training.model.augmentation
    assert "noise" in training.model.augmentation
    assert {each.change for each in training.robustness if each.augmented} == set(training.model.augmentation)


def test_pairs_among_many_classes_are_kept_apart_too():
    makers = [arrow, scratches, frame, grit]

    def any_kind(random, label):
        return makers[label // 2](random, label % 2)

    training = mottle.train(*made(any_kind, list(range(8)) * 12, 0))
    assert {"mirror", "rotate"}.isdisjoint(training.model.augmentation)
    assert accuracy(training.model, *made(any_kind, list(range(8)) * 25, 1)) >= 0.95


def test_a_blank_is_unfamiliar_even_to_a_model_of_noisy_smooth_things():
    def paint(random, dented):
        picture = np.clip(random.normal(128, 3, (SIDE, SIDE)), 0, 255).astype(np.uint8)
        return cv2.circle(picture, random.integers(12, 52, 2).tolist(), 4, 110, -1) if dented else picture

    assert (
        mottle.train(*made(paint, [0, 1] * 12, 0))
        .predict(np.full((SIDE, SIDE), 128, np.uint8))[0]
        .probability
        < 0.55
    )


def test_each_split_has_the_priors_of_its_own_training_part():
    first, second = made(part, [0] * 60 + [1] * 8, 0), made(part, [0] * 8 + [1] * 60, 1)
    options = {"features": "flaws", "classifier": "ridge", "class_weight": "balanced"}
    split = [(np.arange(68), np.arange(68, 136))]
    by_cv = mottle.train(first[0] + second[0], first[1] + second[1], cv=split, **options)
    assert by_cv["predicted"].tolist() == mottle.train(*first, test=second, **options)["predicted"].tolist()


def weave(random, kind):
    return field(random, *[(0.8, 4), (1.2, 1.2), (2.5, 8)][kind])


def test_turned_noisy_pictures_are_named_right_and_unchanged_ones_still_are():
    pictures, labels = made(weave, [0, 1, 2] * 16, 0)
    new, truth = made(weave, [0, 1, 2] * 30, 1)
    noise = np.random.default_rng(2).normal(0, 6, (len(new), SIDE, SIDE))
    changed = list(np.clip(np.rot90(new, axes=(1, 2)) + noise, 0, 255).astype(np.uint8))
    plain, robust = (mottle.train(pictures, labels, augment=augment).model for augment in ("none", None))
    assert accuracy(robust, new, truth) == 1
    assert accuracy(robust, changed, truth) >= 0.98 > accuracy(plain, changed, truth)
    assert plain.augmentation == ()


def test_named_features_are_augmented_only_on_request():
    pictures, labels = made(scratches, [0, 1] * 10, 0)
    options = {"features": "lbp:mapping=u2", "classifier": "knn"}
    assert mottle.train(pictures, labels, **options).robustness == []
    forced = mottle.train(pictures, labels, augment="flip, Rotate", **options)
    assert forced.model.augmentation == ("mirror", "rotate")
    assert "rotate" not in mottle.train(pictures, labels, augment="auto", **options).model.augmentation
    with pytest.raises(OptionError, match="did you mean 'blur'"):
        mottle.train(pictures, labels, augment="blurr")


def test_copies_are_never_scored_and_stay_with_their_group():
    """With labels that mean nothing, a copy on the other side of a split would give them away."""
    pictures = made(lambda random, _: field(random, *random.uniform(1, 5, 2)), range(40), 0)[0]
    training = mottle.train(
        pictures, ["a", "b"] * 20, features="gray:size=8", classifier="knn", augment="noise"
    )
    assert len(training) == training.model.counts.sum() == 40
    assert training.accuracy < 0.75
    assert max(each.accuracy for each in training.robustness) < 0.75


def test_a_seed_settles_the_copies_whatever_the_workers(tmp_path):
    pictures, labels = textures(4)
    paths = [save(tmp_path / f"{number}.png", each) for number, each in enumerate(pictures)]

    def learnt(data, **options):
        model = mottle.train(
            data, labels, features="lbp", classifier="knn", augment="noise,tilt", **options
        ).model
        return model.scorer.fitted.references.tolist()

    assert learnt(pictures, workers=1) == learnt(paths, workers=3) != learnt(pictures, seed=1)


@given(st.integers(0, 2**9 - 1), st.integers(1, 20), st.integers(1, 20), st.booleans(), st.booleans())
def test_a_change_keeps_type_and_range_and_leaves_the_original_alone(bits, height, width, color, deep):
    picture = np.random.default_rng(bits).integers(0, 256, (height, width, 3)[: 2 + color], np.uint8)
    picture = picture / np.float32(255) if deep else picture
    picture.flags.writeable = False
    copy = augmented(picture, Change(bits) & EVERY_CHANGE, np.random.default_rng(0))
    assert (copy.dtype, sorted(copy.shape)) == (picture.dtype, sorted(picture.shape))
    assert 0 <= copy.min() <= copy.max() <= (1 if deep else 255)


@pytest.fixture(scope="module")
def parts():
    return made(part, [0] * 140 + [1] * 20, 0), made(part, [0] * 200 + [1] * 200, 1)


def test_a_rare_class_counts_and_a_dead_camera_is_not_good(parts):
    training = mottle.train(*parts[0])
    assert accuracy(training.model, *parts[1]) > 0.85
    noise = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE), np.uint8)
    dead = training.predict([noise * 0, noise * 0 + 255, noise, noise // 32])
    assert dead.unfamiliar.all()
    assert dead.probability.max() < 0.55


def test_recall_is_reached_on_new_pictures_and_saved(parts, tmp_path):
    options = {"features": "lbp:sqrt", "classifier": "ridge"}
    usual, keen = (mottle.train(*parts[0], recall=recall, **options) for recall in (None, {1: 0.9}))
    keen.save(tmp_path / "model.mottle")
    cracked = parts[1][0][200:], parts[1][1][200:]
    assert accuracy(mottle.load(tmp_path / "model.mottle"), *cracked) >= 0.8 > accuracy(usual.model, *cracked)
    assert keen.evaluation.score.recall[1] >= 0.8
    np.testing.assert_allclose(
        keen.predict(cracked[0]).probabilities, usual.predict(cracked[0]).probabilities
    )


@pytest.mark.parametrize("recall", ["1", "1=95", "=0.9", "7=0.9", {0: 0.9, 1: 0.9}, 0.9])
def test_a_wrong_recall_is_refused(parts, recall):
    with pytest.raises(OptionError):
        mottle.train(*parts[0], recall=recall)


@given(st.integers(19, 60), st.sampled_from([0.5, 0.8, 0.9, 0.95]))
def test_a_threshold_is_the_highest_that_keeps_its_promise(count, recall):
    """A new score is as likely to fall in any of the gaps between the held-out ones."""
    held = np.arange(1, count + 1) / (count + 1)
    threshold = RecallThreshold.fit(np.column_stack([held, 1 - held]), np.zeros(count, int), 0, recall)
    assert recall - 1e-9 <= 1 - threshold.probability < recall + 1 / (count + 1)


@given(st.integers(0, 99), st.floats(0, 1e9))
def test_fading_keeps_the_order_and_never_adds_confidence(seed, novelty):
    before = np.random.default_rng(seed).dirichlet(np.ones(4), 1)
    after = faded(before, np.array([novelty]))
    assert after.sum() == pytest.approx(1)
    assert after.argsort().tolist() == before.argsort().tolist()
    assert after.max() <= before.max() + 1e-12


def sources(random, count):
    """Six sources of each of two close textures, every source in a colour of its own."""
    tints = [(kind, random.uniform(0.35, 1, 3)) for kind in (0, 1) for _ in range(6)]
    pairs = [
        (field(random, *[random.uniform(1.3, 1.6) + 0.3 * kind] * 2), kind, tint)
        for kind, tint in tints * count
    ]
    return [(gray[..., None] * tint).astype(np.uint8) for gray, _, tint in pairs], [
        str(kind) for _, kind, _ in pairs
    ]


def test_without_groups_a_second_score_doubts_what_identifies_each_source():
    pictures, labels = sources(np.random.default_rng(0), 15)
    colors = mottle.train(pictures, labels, features="colors", classifier="ridge")
    assert colors.accuracy > 0.95 > 0.75 > colors.summary()["cautious_accuracy"]
    assert mottle.train(pictures, labels, features="lbp", groups=np.arange(180) % 12).cautious is None
    model = mottle.train(pictures, labels).model
    assert "colors" not in model.features
    assert accuracy(model, *sources(np.random.default_rng(1), 5)) > 0.85


@pytest.mark.parametrize("classifier", ["ridge", "logistic", "svm"])
def test_weights_decide_between_labels_that_conflict(classifier):
    pictures, _ = textures(4)
    labels = ["a"] * 6 + ["b"] * 6
    swapped = labels[::-1]

    def predicted(weights):
        options = {
            "features": "gray:size=8",
            "classifier": classifier,
            "sample_weight": np.repeat(weights, 12),
        }
        return mottle.train(pictures * 2, labels + swapped, **options).predict(pictures).labels

    assert predicted([9, 1]) == predicted([1, 0]) == labels
    assert predicted([1, 9]) == swapped
