"""Users' own functions and descriptors as features."""

import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import DataError, ModelFileError, OptionError, OutputError
from mottle.sklearn import Features, ImageClassifier
from tests.pictures import save, textures

PICTURES, LABELS = textures(6)
RGB = [np.dstack([each, each // 2, 255 - each]) for each in PICTURES]


def roughness(image):
    image = image.astype(float)
    return {"across": np.abs(np.diff(image, axis=1)).mean(), "down": np.abs(np.diff(image, axis=0)).mean()}


def form(image):
    return [image.ndim, image.dtype == np.uint8, image.max()]


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=12), st.integers(1, 3))
def test_rows_are_what_the_function_returns(shapes, workers):
    pictures = [PICTURES[0][seed : seed + height, :width] for seed, (height, width) in enumerate(shapes)]
    rows = mottle.extract(pictures, lambda image: [image.sum(), *image.shape], workers=workers)
    assert rows.tolist() == [[each.sum(), *each.shape] for each in pictures]


def test_a_list_joins_and_no_function_can_disturb_the_others():
    def vandal(image):
        image[...] = 0
        return 1

    rows = mottle.extract(PICTURES, [vandal, "lbp", np.mean])
    np.testing.assert_array_equal(rows[:, 1:-1], mottle.extract(PICTURES, "lbp"))
    np.testing.assert_allclose(rows[:, -1], np.mean(PICTURES, axis=(1, 2)), rtol=1e-6)


def test_all_pictures_come_in_one_form():
    assert mottle.extract([PICTURES[0], RGB[1]], form)[:, :2].tolist() == [[3, 1]] * 2
    white = np.full((8, 8), 255, np.uint8)
    assert mottle.extract([white, white / 255], form).tolist() == [[2, 0, 1]] * 2
    assert mottle.extract(RGB[:1], mottle.FeatureFunction(form, "channel=gray"))[0, 0] == 2


def test_a_batch_function_gets_stacks_of_the_size_asked_for():
    shapes = []

    def network(stack):
        shapes.append(stack.shape)
        return stack.mean(axis=(1, 2))

    rows = mottle.extract(RGB, mottle.FeatureFunction(network, "size=8x4", batch=True), workers=1)
    np.testing.assert_allclose(rows, np.mean(RGB, axis=(1, 2)), atol=1)
    assert {shape[1:] for shape in shapes} == {(4, 8, 3)}
    assert len(shapes) < len(RGB)


def test_a_picture_that_gives_nan_is_skipped_alone():
    blank = np.zeros_like(PICTURES[0])
    result = mottle.group([*PICTURES, blank], 2, features=lambda image: image.std() or np.nan, workers=1)
    assert [each.name for each in result.intake.skipped] == [f"#{len(PICTURES)}"]
    assert len(result) == len(PICTURES)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (np.ravel, "resize with"),
        (np.histogram, "real numbers"),
        (lambda image: None, "real numbers"),
        (lambda image: {f"h{len(image)}": 1}, "other keys"),
        (mottle.FeatureFunction(np.mean, batch=True), "a row for each"),
    ],
)
def test_a_wrong_return_is_explained(function, message):
    with pytest.raises(DataError, match=message):
        mottle.extract([PICTURES[0], PICTURES[1][:9]], function)


def test_a_functions_own_error_names_the_picture():
    with pytest.raises(ZeroDivisionError) as caught:
        mottle.extract([PICTURES[0], PICTURES[1] * 0], lambda image: 1 / int(image.max()))
    assert caught.value.__notes__ == ["The picture was #1."]


def test_a_model_of_a_function_scores_reports_and_predicts_but_is_not_saved(tmp_path):
    training = mottle.train(PICTURES, LABELS, features=roughness)
    new, truth = textures(2, first=20)
    assert training.accuracy > 0.9
    assert training.predict(new).labels == truth
    assert pickle.loads(pickle.dumps(training.model)).predict(new).labels == truth
    training.save_report(tmp_path / "report.html")
    assert "roughness" in (tmp_path / "report.html").read_text()
    with pytest.raises(OutputError, match=r"roughness.*entry point"):
        training.save(tmp_path / "model.mottle")
    with pytest.raises(OutputError, match="extract"):
        mottle.save_features(PICTURES, tmp_path / "rows.csv", roughness)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_train_tries_a_function_and_a_spec_joined_and_apart():
    def tried(features):
        return {
            each.features
            for each in mottle.train(PICTURES, LABELS, features=features, classifier="knn").trials
        }

    assert tried(["lbp", roughness]) == {"lbp", "roughness", "lbp+roughness"}
    assert tried([["lbp", roughness]]) == {"lbp+roughness"}


def test_a_loud_function_does_not_drown_the_spec_beside_it():
    def noise(image):
        return 1e6 * np.random.default_rng(int(image.sum())).random()

    assert (
        mottle.train(PICTURES, LABELS, features=[["multiscale-lbp", noise]], classifier="ridge").accuracy
        > 0.9
    )


def test_the_other_tasks_take_functions(tmp_path):
    matches = mottle.match(PICTURES[::6], PICTURES, labels=LABELS[::6], features=[roughness, "lbp"])
    matches.save_report(tmp_path / "report.html")
    assert matches.labels == LABELS
    assert mottle.similar(PICTURES[4], PICTURES, features=roughness)[0].path == "#4"
    assert mottle.show(PICTURES[0], roughness).width > 700
    assert Features(roughness).fit(PICTURES).get_feature_names_out().tolist() == [
        "roughness_across",
        "roughness_down",
    ]
    assert ImageClassifier(roughness).fit(PICTURES, LABELS).score(PICTURES, LABELS) == 1


def test_a_function_runs_in_other_processes():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert mottle.extract(PICTURES, np.max, executor=executor).ravel().tolist() == list(
            map(np.max, PICTURES)
        )


def test_an_unregistered_descriptor_works_as_an_instance():
    @dataclass(frozen=True)
    class Brightest(mottle.CustomDescriptor):
        name = "brightest"
        gain: float = 1

        def names(self):
            return ["value"]

        def compute(self, image):
            return self.gain * image.max()

    assert mottle.extract(np.full((4, 4), 255, np.uint8), Brightest(3)).tolist() == [[3]]
    with pytest.raises(OptionError, match="instance"):
        mottle.extract(PICTURES, Brightest)


PLUGIN = '''
from dataclasses import dataclass
import numpy as np
import mottle

@dataclass(frozen=True)
class Steps(mottle.CustomDescriptor):
    """Mean steps between pixels."""
    name = "steps"
    lag: int = 1

    def names(self):
        return ["down", "across"]

    def compute(self, image):
        return [np.abs(image - np.roll(image, self.lag, axis)).mean() for axis in (0, 1)]
'''


def test_a_package_registers_a_descriptor_for_specs_and_saved_models(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[mottle.descriptors]\nsteps = plugin:Steps\nbroken = nowhere:Nothing\nlbp = plugin:Steps\n"
    )
    for number, (picture, label) in enumerate(zip(PICTURES, LABELS, strict=True)):
        save(tmp_path / "data" / label / f"{number}.png", picture)

    def run(line):
        done = subprocess.run(
            [sys.executable, "-m", "mottle", *line.split()], cwd=tmp_path, capture_output=True
        )
        return done.returncode, (done.stdout + done.stderr).decode()

    assert run("train data -o m.mottle --features steps:lag=2,grid=2+lbp --classifier knn")[0] == 0
    assert run(f"predict m.mottle data/{LABELS[0]}")[1].count(f",{LABELS[0]},") == 6
    assert run("features data -o rows.csv --features steps")[0] == 0
    assert ",0" in run(f"similar data/{LABELS[0]}/0.png rows.csv --top 1")[1]
    assert run(f"map data/{LABELS[0]}/0.png -o map --features steps --cell 8 -k 2")[0] == 0
    status, printed = run("features --help")
    assert status == 0
    assert "Mean steps between pixels." in printed
    assert "cannot be loaded" in printed
    with pytest.raises(ModelFileError, match="needs the descriptor 'steps', which is not installed"):
        mottle.load(tmp_path / "m.mottle")


def test_a_map_takes_a_function_or_its_model_unless_it_must_record_them(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    picture[:, :64] //= 8
    model = mottle.match({"calm": picture[:32, :32], "rough": picture[:32, -32:]}, features=np.std)
    assert repr(model).startswith("Preparation: 2 references for 2 labels\n")
    assert repr(model.model) == "<mottle references: std, classes=2, pictures=2>"
    for options in ({"features": np.std, "k": 2}, {"features": [np.std, "lbp"], "k": 2}, {"model": model}):
        result = mottle.texture_map(picture, **options)
        assert repr(result).startswith("TextureMap: 2 labels on 1 picture\n")
        labels = result.pictures[0].labels
        assert {*labels[:, :3].ravel()}.isdisjoint(labels[:, -3:].ravel())
        with pytest.raises(OutputError, match=r"come from std.*leave out output"):
            mottle.texture_map(picture, tmp_path / "map", **options)
        assert not (tmp_path / "map").exists()


@pytest.mark.parametrize("order", [1, -1])
def test_a_deep_picture_keeps_its_depth_wherever_it_comes(order):
    pictures = [RGB[0], np.full((8, 8, 3), 1000, np.uint16)][::order]
    rows = mottle.extract(pictures, form, value_range=(0, 4000))[::order]
    assert rows[1].tolist() == [3, 0, 0.25]


def test_auto_beside_a_function_is_the_default_of_maps():
    picture = np.hstack([PICTURES[0], PICTURES[-1]])
    auto, named = (
        mottle.texture_map(picture, k=2, features=[spec, np.std]) for spec in ("auto", "texture-energy")
    )
    assert auto.model.recipe.spec == named.model.recipe.spec
