"""The Python examples in the README and the manual run as written, and the reference is complete and current."""

import doctest
import re
from pathlib import Path
from typing import NoReturn

import pytest

from scripts import api_reference

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The reference's examples run where they are written, in the docstrings.
WITH_EXAMPLES = [
    page for page in PAGES if page != api_reference.PAGE and ">>>" in page.read_text(encoding="utf-8")
]
PUBLIC = {path: target for names in api_reference.public_names().values() for path, target in names.items()}


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_give_what_the_page_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # doctest would take a closing fence for expected output.
    text = re.sub(r"(?m)^ *```.*$", "", page.read_text(encoding="utf-8"))
    examples = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, page.name, str(page), 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    assert runner.run(examples, out=failures.append).attempted
    assert not failures, "".join(failures)


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_developers_are_sent_to_exist(page):
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / page).read_text(encoding="utf-8"))
    assert named
    assert [
        name for name in named if not (ROOT / name).exists() and not any(ROOT.glob(f"src/**/{name}"))
    ] == []


def test_the_reference_is_current():
    is_current = api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page()
    assert is_current, "docs/api.md is out of date: run make docs"


def test_the_reference_has_all_that_the_manual_imports():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    imports = re.findall(r"from (mottle[\w.]*) import ([\w, ]+)", text)
    paths = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert paths
    assert paths <= PUBLIC.keys()


def gaps_in(entry):
    if not entry.doc:
        yield f"{entry.path} has no docstring"
    if entry.signature is not None and not api_reference.is_generated(entry.target):
        for name in entry.signature.parameters.keys() ^ entry.items("Args").keys():
            yield f"{entry.path}: {name} is in only one of the signature and Args"
        returns = entry.signature.return_annotation not in (None, NoReturn) and not isinstance(
            entry.target, type
        )
        if returns and not (
            entry.section("Returns") or entry.section("Yields") or entry.doc.startswith("Return ")
        ):
            yield f"{entry.path} does not say what it returns"
    yield from (
        f"{entry.path}.{name} is not described" for name, text in entry.attributes.items() if not text
    )
    for method in entry.methods:
        yield from gaps_in(method)


@pytest.mark.parametrize("path", PUBLIC)
def test_every_parameter_result_and_attribute_is_documented(path):
    gaps = sorted(gaps_in(api_reference.entry_for(path, PUBLIC[path])))
    assert not gaps, "\n".join(gaps)
