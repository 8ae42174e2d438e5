"""Writes docs/api.md from the docstrings. Run it with `make docs`.

Members are read from the source, and signatures are shown without annotations, so that the page does not depend on
the version of Python or on what scikit-learn adds to a class.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from textwrap import dedent, fill

import mottle

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
_INTRODUCTION = """# Python API

Every public name. [Commands and results](reference.md) is the short guide. `make docs` writes this page from the
docstrings, so edit those. Examples assume `import numpy as np`, and the name that they show.
"""
_OTHER_PATHS = {
    "images.inputs": ["collect_labelled"],
    "images.sources": ["Collection", "Source", "Skipped"],
    "images.slides": ["collect_slides", "open_slide", "Slide", "find_tissue"],
    "features.copies": ["fingerprint", "copy_sets", "signatures", "recognized"],
    "parallel": ["Pool"],
}
"""What the manual imports from below the top level, and the types that those return."""

_INTERNAL = {
    "Classifier": "scorer decide inverse_temperature novelty score_on picture_index",
    "Collection": "only_labelled",
    "CustomDescriptor": "length describe visualize results as_row",
    "Detector": "checks limits reading inspect worst_place heat",
    "Verdicts": "of chosen ranked detectors",
    "Evaluation": "operating_point",
    "Extractor": "fit unfitted of_file encode",
    "Gallery": "method empty require_method joined_with without renamed subset emptied has_seen spelling "
    "current_names distances threshold",
    "Model": "compressed write to_bytes check",
    "Predictions": "predictor",
    "Predictor": "describe_contents describe_pictures predict_rows decide opened_from",
    "RecallThreshold": "fit decide",
    "TaughtModel": "predict named",
    "Segmentation": "predict named depth scores blocks square_features is_fused block_weights",
}
"""Members that have no underscore only because other modules of mottle use them."""

_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n((?:(?: +.*)?\n)+)", re.MULTILINE
)
_ITEM = re.compile(r"^\**([\w.]+): (.*(?:\n +.*)*)", re.MULTILINE)
_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


@dataclass
class Entry:
    """A function, class or method."""

    path: str
    target: object
    doc: str
    signature: inspect.Signature | None = None
    attributes: dict[str, str] = field(default_factory=dict)
    methods: list["Entry"] = field(default_factory=list)

    def section(self, title: str) -> str:
        return next((dedent(body) for name, body in _SECTION.findall(self.doc + "\n") if name == title), "")

    def items(self, title: str) -> dict[str, str]:
        return dict(_ITEM.findall(self.section(title)))


@cache
def public_names() -> dict[str, dict[str, object]]:
    """Everything public, by its heading and then its import path."""
    headings = ["Tasks", "Results", "Models", "Parts of results", "Descriptors", "Light", "Extending"]
    groups: dict[str, list[str]] = {heading: [] for heading in headings}
    for name in sorted(mottle.__all__, key=str.lower):
        if heading := _heading(getattr(mottle, name)):
            groups[heading].append(name)
    groups["Input and parallel work"] = [
        f"{at}.{name}" for at, names in _OTHER_PATHS.items() for name in names
    ]
    groups["scikit-learn"] = [f"sklearn.{name}" for name in mottle.sklearn.__all__]
    groups["scikit-image and OpenCV"] = [f"compat.{name}" for name in sorted(mottle.compat.__all__)]
    groups["Errors"] = [f"errors.{name}" for name, each in vars(mottle.errors).items() if _is_error(each)]
    return {
        heading: {f"mottle.{name}": resolve_name(f"mottle.{name}") for name in names}
        for heading, names in groups.items()
    }


def _is_error(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, mottle.MottleError)


def _heading(target: object) -> str | None:
    if inspect.ismodule(target) or _is_error(target):
        return None
    if target in (mottle.CustomDescriptor, mottle.FeatureFunction, mottle.region_property):
        return "Extending"
    if isinstance(target, type) and target is not mottle.Faces:
        if issubclass(target, mottle.Result):
            return "Results"
        return "Models" if issubclass(target, mottle.Model) else "Parts of results"
    return {"descriptors": "Descriptors", "imageops": "Light"}.get(target.__module__.split(".")[1], "Tasks")


@cache
def _public_classes() -> dict[type, str]:
    everything = (pair for group in public_names().values() for pair in group.items())
    return {target: path for path, target in everything if isinstance(target, type)}


def entry_for(path: str, target: object) -> Entry:
    entry = Entry(path, target, inspect.cleandoc(target.__doc__ or ""))
    if not isinstance(target, type):
        entry.signature = _signature(target)
    elif is_generated(target):
        entry.signature = _signature(target.__init__)
    elif not _is_error(target):
        if entry.section("Args") or ("__init__" in vars(target) and not is_dataclass(target)):
            entry.signature = _signature(target.__init__)
        _add_members(entry, target)
    return entry


def is_generated(target: object) -> bool:
    """Whether it is a descriptor's transformer, which has no source and whose parameters are those of a spec."""
    return target.__module__ == "mottle.sklearn"


def _signature(function: object) -> inspect.Signature:
    signature = inspect.signature(function)
    return signature.replace(
        parameters=[each for each in signature.parameters.values() if each.name != "self"]
    )


def _add_members(entry: Entry, kind: type) -> None:
    """A class's own members and those of its private bases. Those of a public base are listed there."""
    elsewhere = {each for base in kind.__mro__[1:] if base in _public_classes() for each in base.__mro__}
    bases = [kind] if kind is mottle.CustomDescriptor else kind.__mro__
    bases = [base for base in bases if base.__module__.startswith("mottle.")]
    inherited = {name for base in bases if base in elsewhere for name in _declared(base)}
    docs: dict[str, str] = {}
    for base in reversed([base for base in bases if base not in elsewhere]):
        docs |= {name: doc or docs.get(name, "") for name, doc in _declared(base).items()}
        docs |= Entry("", base, inspect.cleandoc(base.__doc__ or "")).items("Attributes")
    hidden = {name for base in bases for name in _INTERNAL.get(base.__name__, "").split()}
    for name, doc in docs.items():
        if name in hidden or name in entry.items("Args") or (name in inherited and not doc):
            continue
        if inspect.isfunction(member := getattr(kind, name, None)) or inspect.ismethod(member):
            doc = doc or inspect.cleandoc(member.__doc__ or "")
            entry.methods.append(Entry(f"{kind.__name__}.{name}", member, doc, _signature(member)))
        else:
            entry.attributes[name] = doc or (isinstance(member, property) and member.__doc__) or ""


@cache
def _declared(kind: type) -> dict[str, str]:
    """The docstring of each public name in a class's body."""
    module = ast.parse(Path(inspect.getfile(kind)).read_text(encoding="utf-8"))
    [body] = [node.body for node in module.body if getattr(node, "name", None) == kind.__name__]
    docs = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        match node, following:
            case ast.FunctionDef(name=name), _:
                docs[name] = ast.get_docstring(node) or ""
            case (ast.AnnAssign(target=target) | ast.Assign(targets=[target]), ast.Expr(value=text)):
                docs[target.id] = inspect.cleandoc(text.value)
            case (ast.AnnAssign(target=target) | ast.Assign(targets=[ast.Name() as target]), _):
                docs[target.id] = ""
    return {name: doc for name, doc in docs.items() if not name.startswith("_")}


def _call(entry: Entry) -> str:
    """The signature as a call is written, wrapped between parameters."""
    parameters = [each.replace(annotation=each.empty) for each in entry.signature.parameters.values()]
    text = f"{entry.path}{inspect.Signature(parameters)}".replace("'", '"')
    return f"```python\n{fill(text, 100, subsequent_indent='    ', break_on_hyphens=False)}\n```"


def _bullets(title: str, items: dict[str, str]) -> str:
    lines = [f"- `{name}`: {' '.join(_EXAMPLE.sub('', text).split())}" for name, text in items.items()]
    return "\n".join([f"**{title}**\n", *lines]) if items else ""


def _markdown(entry: Entry, level: int) -> Iterator[str]:
    def section(found: re.Match[str]) -> str:
        title, body = found[1], dedent(found[2]).strip()
        if title in ("Args", "Raises"):
            return _bullets("Parameters" if title == "Args" else title, entry.items(title)) + "\n\n"
        if title in ("Returns", "Yields"):
            return f"**{title}:** {body}\n\n"
        return "" if title == "Attributes" else f"{body}\n\n"

    yield f"{'#' * level} `{entry.path}`"
    if entry.signature is not None:
        yield _call(entry)
    yield _EXAMPLE.sub(r"```python\n\g<0>\n```", _SECTION.sub(section, entry.doc + "\n")).strip()
    ancestors = entry.target.__mro__[1:] if isinstance(entry.target, type) else ()
    if bases := [_public_classes()[base] for base in ancestors if base in _public_classes()]:
        yield f"It is a kind of {_link(bases[0])}."
    if is_generated(entry.target):
        methods = _link("mottle.sklearn.Features")
        yield f"[Features](features.md) explains each option. The methods are those of {methods}."
    yield _bullets("Attributes", entry.attributes)
    for method in entry.methods:
        yield from _markdown(method, level + 1)


def _link(path: str) -> str:
    return f"[`{path.rpartition('.')[2]}`](#{path.replace('.', '').lower()})"


def page() -> str:
    """The text of docs/api.md."""
    index = ["| Subject | Names |", "|---|---|"]
    parts = []
    for heading, names in public_names().items():
        index.append(f"| {heading} | {', '.join(map(_link, names))} |")
        parts.append(f"## {heading}")
        for path, target in names.items():
            parts += _markdown(entry_for(path, target), 3)
    return "\n\n".join(filter(None, [_INTRODUCTION.strip(), "\n".join(index), *parts])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
