"""A mistake in another package's descriptor ends a command with a message, not a traceback."""

from pathlib import Path

import pytest

from tests.pictures import texture_folder

PLUGIN = """
from dataclasses import dataclass
import mottle

@dataclass(frozen=True)
class Faulty(mottle.CustomDescriptor):
    name = "{name}"
    {field}

    def names(self):
        return {names}

    def compute(self, image):
        return {compute}
"""
SOUND = {"field": "lag: int = 1", "names": "['mean']", "compute": "[image.mean()]"}
CASES = {
    "sound": ({}, 0, ["Saved"]),
    "raises": ({"compute": "1 / 0"}, 1, ["ZeroDivisionError", "raises.py, line 14", "The picture was"]),
    "unread": ({"compute": "open('weights')"}, 1, ["FileNotFoundError", "unread.py, line 14"]),
    "nameless": ({"names": "self.nothing"}, 1, ["AttributeError", "nameless.py, line 11"]),
    "wordy": ({"compute": "'text'"}, 1, ["real numbers"]),
    "unfinished": ({"field": "lag: int ="}, 2, ["cannot be loaded"]),
    "required": ({"field": "lag: int"}, 2, ["lag", "default"]),
    "listed": ({"field": "lags: tuple = (1, 2)"}, 2, ["lags"]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_plugins_mistake_is_explained(mottle, monkeypatch, name):
    changes, status, phrases = CASES[name]
    Path(f"{name}.py").write_text(PLUGIN.format(name=name, **SOUND | changes))
    (metadata := Path(f"{name}-1.dist-info")).mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[mottle.descriptors]\n{name} = {name}:Faulty\n")
    monkeypatch.syspath_prepend(Path.cwd())
    texture_folder(Path("photos"), 1)
    outcome = mottle(f"features photos -o rows.npz --features {name}")
    assert (outcome.status, [each for each in phrases if each not in outcome.err]) == (status, []), (
        outcome.err
    )
    assert mottle("features --help").status == 0
