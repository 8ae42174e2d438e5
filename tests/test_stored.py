"""Files that an earlier mottle wrote still give the answers that they gave then."""

import json
from typing import get_args

import pytest

import mottle
from mottle.descriptors.registry import DESCRIPTORS
from mottle.learning.classifiers import Head
from mottle.learning.likeness import Likeness
from mottle.learning.stages import Stage
from mottle.tasks.faces.method import Method
from mottle.tasks.packing import pack
from mottle.tasks.storage import _KINDS
from tests.samples import MAKERS, MODELS, STORED, answers


@pytest.mark.parametrize("name", MAKERS)
def test_a_stored_file_gives_its_answers(name):
    expected = json.loads((STORED / name).with_suffix(".json").read_text())
    found = answers(STORED / name)
    for column, values in expected.items():
        # Sums round differently on other processors.
        close = [pytest.approx(v, rel=2e-3, abs=2e-3) if isinstance(v, float) else v for v in values]
        assert found[column] == close, column


def test_every_part_that_a_model_can_hold_is_stored():
    models = [mottle.load(STORED / name) for name in MODELS]
    assert {model.kind for model in models} == set(_KINDS)
    blocks = [block for model in models if model.kind != "faces" for block in model.recipe.blocks]
    assert {block.descriptor.name for block in blocks} == set(DESCRIPTORS)
    headers = json.dumps([pack(model, {}) for model in models])
    parts = [*get_args(Head), *(part for base in (Stage, Likeness, Method) for part in base.__subclasses__())]
    assert [part for part in parts if f'"type": "{part.__name__}"' not in headers] == []
