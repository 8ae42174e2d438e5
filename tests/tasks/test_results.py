"""What every result offers in a notebook."""

from functools import partial

import pytest

import mottle
from tests.pictures import textures

PICTURES, LABELS = textures(6)
train = partial(mottle.train, PICTURES, LABELS, features="lbp", classifier="knn")
TASKS = {
    "Training": train,
    "Evaluation": lambda: train().evaluation,
    "Predictions": lambda: train().predict(PICTURES),
    "Matches": lambda: mottle.match(PICTURES[::6], PICTURES, labels=LABELS[::6], features="lbp"),
    "Grouping": partial(mottle.group, PICTURES, 2, features="lbp"),
    "Inspection": partial(mottle.defects, PICTURES[:6], PICTURES),
    "Neighbors": partial(mottle.similar, PICTURES[0], PICTURES, features="lbp"),
}


@pytest.mark.parametrize("name", TASKS)
def test_repr_is_a_headline_over_the_ends_of_the_table(name):
    result = TASKS[name]()
    headline, header, *rows = repr(result).splitlines()
    assert headline.startswith(f"{name}: ")
    assert header.split() == list(result.table.columns)
    assert [rows[0].split()[0], rows[5].split()[0], rows[-1].split()[0]] == [
        result[0].path,
        "...",
        result[-1].path,
    ]


@pytest.mark.parametrize("name", TASKS)
def test_a_frame_is_a_copy_of_the_table(name):
    pytest.importorskip("pandas")
    result = TASKS[name]()
    frame, paths = result.to_pandas(), result["path"].tolist()
    assert list(frame) == list(result.table.columns)
    assert frame["path"].tolist() == paths
    frame.loc[0, "path"] = "changed"
    assert result["path"].tolist() == paths
