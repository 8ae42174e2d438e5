"""Files that an earlier mottle wrote still give the answers that they gave then."""

import json
from dataclasses import MISSING, is_dataclass
from itertools import permutations

import pytest

import mottle
from mottle._core.tags import TAGS
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OutputError
from mottle.io.packing import pack, schema
from mottle.tasks.base.models import MODEL_CLASSES
from tests.samples import MAKERS, MODELS, STORED, answers


@pytest.mark.parametrize("name", MAKERS)
def test_a_stored_file_gives_its_answers(name):
    expected = json.loads((STORED / name).with_suffix(".json").read_text())
    found = answers(STORED / name)
    # Sums round differently on other processors, and OpenCV 4.10 aligns a face only to 1/32 of a pixel.
    slack = 5e-3 if "aligned" in name else 2e-3
    for column, values in expected.items():
        close = [pytest.approx(v, rel=slack, abs=2e-3) if isinstance(v, float) else v for v in values]
        assert found[column] == close, column


def test_every_part_that_a_model_can_hold_is_stored():
    models = [mottle.load(STORED / name) for name in MODELS]
    assert {model.kind for model in models} == set(MODEL_CLASSES)
    blocks = [
        block
        for model in models
        if model.kind != "faces" and hasattr(model, "recipe")
        for block in model.recipe.blocks
    ]
    assert {block.descriptor.name for block in blocks} == set(DESCRIPTORS)
    headers = json.dumps([pack(model, {}) for model in models])
    assert [tag.name for tag in TAGS.values() if f'"type": "{tag.name}"' not in headers] in ([], ["legend"])


@pytest.mark.parametrize("name", MODELS)
def test_a_migrated_model_saved_again_gives_the_same_answers(name, tmp_path):
    mottle.load(STORED / name).save(again := tmp_path / "again.mottle")
    assert answers(again) == answers(STORED / name)


def test_tags_keys_and_defaults_never_change():
    """A new key or tag is added to schema.json. Any other change needs a migration."""
    for name in MAKERS:
        answers(STORED / name)  # Imports every stored class.

    def default_of(field):
        value = field.default if field.default_factory is MISSING else field.default_factory()
        return "required" if value is MISSING else pack(value, {}) if is_dataclass(value) else repr(value)

    found = {
        tag.name: {
            key: default_of(kind.__dataclass_fields__[field.name]) for key, field in schema(kind).items()
        }
        for kind, tag in TAGS.items()
    }
    assert len(found) == len(TAGS)
    assert found == json.loads((STORED / "schema.json").read_text())


def test_a_model_replaces_only_its_own_kind(tmp_path):
    models = {model.kind: model for model in (mottle.load(STORED / name) for name in MODELS)}
    for kind, model in models.items():
        model.save(tmp_path / kind)
        model.save(tmp_path / kind)
    for old, new in permutations(models, 2):
        with pytest.raises(OutputError, match=f"of the kind '{old}'"):
            models[new].save(tmp_path / old)
        assert mottle.load(tmp_path / old).kind == old
