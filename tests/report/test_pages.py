import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mottle
from mottle.errors import OutputError
from mottle.report import rendering
from mottle.report.thumbnails import share_budget
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table
from mottle.tasks.classify.robustness import Robustness


@pytest.fixture
def text_of(tmp_path):
    def saved(result):
        result.save_report(tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return saved


def test_real_results_have_pages(text_of):
    pictures = np.random.default_rng(0).integers(0, 256, (24, 48, 48), dtype=np.uint8)
    pictures[12:].sort(axis=2)
    training = mottle.train(list(pictures), ["noise"] * 12 + ["ramp"] * 12, features="lbp", classifier="knn")
    text = text_of(training)
    assert "<strong>100.0%</strong>" in text
    assert "Every scored picture was named right" in text
    assert f"mottle&nbsp;{mottle.__version__}" in text
    assert "24 pictures, sorted into 2" in text_of(training.predict(list(pictures)))


def test_each_picture_is_embedded_once(made_up, text_of):
    text = text_of(made_up(["cork", "wool"], 40).evaluation.predictions)
    embedded = re.findall(r'src="(data:[^"]+)"', text)
    assert len(embedded) == len(set(embedded)) < text.count("<img")


def test_training_without_a_score_says_so(made_up, text_of):
    text = text_of(replace(made_up(["cork", "wool"], 2), evaluation=None, trials=[]))
    assert "too few pictures to hold any out" in text
    assert "the file is cut short" in text


def test_class_without_scored_pictures_shows_no_nan(made_up, text_of):
    text = text_of(made_up(["cork", "wool", "felt"], 2, accuracy=1).evaluation)
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]+"', "", text))


def test_file_that_has_gone_is_still_named(made_up, text_of, tmp_path):
    training = made_up(["cork", "wool"], 4)
    training.sources[0] = replace(training.sources[0], name="gone\udcff.png", content=tmp_path / "gone.png")
    text = text_of(training)
    assert "no preview" in text
    assert "gone\\udcff.png" in text


def test_any_other_result_gets_a_bounded_table(text_of):
    class Distances(Result):
        intake = Intake()
        table = Table(path=["<a>.png"] * 5000, distance=np.full(5000, 0.123456))

    assert text_of(Distances()).count(">0.1235</td>") == 1000
    assert "&lt;a&gt;.png" in text_of(Distances())
    assert "Showing 1,000 of 5,000" in text_of(Distances())


def test_someone_elses_page_is_not_overwritten(made_up, tmp_path):
    path = tmp_path / "index.html"
    path.write_text("<h1>mine</h1>")
    with pytest.raises(OutputError):
        made_up(["cork", "wool"], 4).save_report(path)
    assert path.read_text() == "<h1>mine</h1>"


@given(st.lists(st.integers(0, 40), max_size=30), st.integers(0, 200), st.integers(1, 24))
def test_allotting_spends_the_budget_and_no_more(sizes, budget, most):
    shown = share_budget(sizes, budget, most)
    assert sum(shown) == min(budget, sum(min(size, most) for size in sizes))
    assert all(each <= min(size, most) for each, size in zip(shown, sizes, strict=True))


def test_a_damaged_or_unwritable_template_cache_changes_no_page(made_up, text_of, tmp_path, monkeypatch):
    result, environment, folder = (
        made_up(["cork", "wool"], 4),
        rendering._environment(),
        tmp_path / "a" / "cache",
    )
    monkeypatch.setattr(environment.bytecode_cache, "directory", str(folder))

    def afresh():
        environment.cache.clear()
        return text_of(result)

    uncached = afresh()
    folder.parent.mkdir()
    assert afresh() == afresh() == uncached
    assert list(folder.iterdir())
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:20])
    assert afresh() == uncached


def test_uneven_classes_lead_with_balanced_accuracy_and_the_rare_ones_misses(made_up, text_of):
    training = made_up(["good", "crack"], 200)
    evaluation = training.evaluation
    keep = (evaluation.truth == 0) | (np.arange(200) < 30)
    evaluation = replace(
        evaluation,
        predictions=evaluation.predictions.subset(keep),
        truth=evaluation.truth[keep],
        fold=evaluation.fold[keep],
    )
    score, text = evaluation.score, text_of(evaluation)
    assert f"<strong>{score.balanced_accuracy:.1%}</strong> balanced accuracy" in text
    assert f"misses {1 - score.recall[1]:.1%} of <b>crack</b>" in text
    assert f"<title>false alarms {1 - score.recall[0]:.1%}, misses {1 - score.recall[1]:.1%}</title>" in text
    assert "false alarms" not in text_of(made_up(["cork", "wool", "felt"], 30))


def test_a_training_shows_its_cautious_score_and_each_kind_of_change(made_up, text_of):
    training, cautious = (
        made_up(["cork", "wool"], 40),
        made_up(["cork", "wool"], 40, accuracy=0).evaluation.score,
    )
    assert not re.search("On new sources|Other conditions", text_of(training))
    robustness = [
        Robustness("none", False, 0.9, 40),
        Robustness("mirror", False, 0.125, 40),
        Robustness("blur", True, 0.8, 40),
    ]
    text = text_of(replace(training, cautious=cautious, robustness=robustness))
    assert f"On new sources</dt><dd><strong>{cautious.accuracy:.1%}" in text
    assert "<dt>Learnt</dt><dd>blur</dd>" in text
    assert "<dt>Left out</dt><dd>mirror" in text
    assert "12.5%" in text


def test_the_table_of_models_has_no_empty_column(made_up, text_of):
    training = made_up(["cork", "wool"], 8)
    assert ">Each picture<" in text_of(training)
    trials = [replace(trial, picture_seconds=None, size=None) for trial in training.trials]
    assert not re.search(">Each picture<|>Size<", text_of(replace(training, trials=trials)))
