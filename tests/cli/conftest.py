import csv
import io
import json
from typing import NamedTuple

import pytest

from mottle.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def mottle(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return call
