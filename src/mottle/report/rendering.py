"""From a result to the text of its page."""

import html
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

import cv2
import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

import mottle
from mottle.io.outputs import replacing
from mottle.report.page import FILTERS, Page
from mottle.report.thumbnails import Thumbnails
from mottle.tasks.base.results import Result

_LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "pillow")
_PAGES = {
    "Training": "classify_pages:training_page",
    "Evaluation": "classify_pages:evaluation_page",
    "Predictions": "classify_pages:predictions_page",
    "Matches": "match_page:matches_page",
    "Neighbors": "similar_page:similar_page",
    "Grouping": "group_page:grouping_page",
    "TextureMap": "map_page:map_page",
    "Verdicts": "defects_page:defects_page",
    "Identifications": "face_pages:identifications_page",
    "FaceEvaluation": "face_pages:face_evaluation_page",
}
"""The function that lays out each class of result. They go by name, so that one report imports one task."""


def save(result: Result, path: str | PathLike[str], *, command: str | None = None) -> None:
    """Write the report as one HTML file that needs no network. ``command`` is shown as how it was made."""
    with replacing(path, "report") as temporary:
        temporary.write_bytes(_render(result, command=command, framed=False))


def for_notebook(result: Result) -> str:
    """The report in a sandboxed frame, so that it and the notebook cannot restyle each other."""
    page = html.escape(_render(result, command=None, framed=True).decode())
    return (
        f'<iframe title="mottle report" sandbox="allow-scripts" srcdoc="{page}" '
        'style="width:100%;height:42rem;border:1px solid #8884;border-radius:8px;resize:vertical"></iframe>'
    )


def _page_for(result: Result, thumbnails: Thumbnails) -> Page:
    """The page of the result's class or its nearest base class, or else a plain table."""
    for kind in type(result).__mro__:
        if kind.__name__ in _PAGES:
            page: Page = resolve_name(f"mottle.report.{_PAGES[kind.__name__]}")(result, thumbnails)
            return page
    return Page("table.html")


def _render(result: Result, *, command: str | None, framed: bool) -> bytes:
    thumbnails = Thumbnails()
    page = _page_for(result, thumbnails)
    thumbnails.make()
    template = _environment().get_template(page.template)
    text = template.render(page.values, result=result, command=command, framed=framed, versions=_versions())
    # A file name that is not valid UTF-8 holds lone surrogates.
    return text.encode(errors="backslashreplace")


class _TemplateCache(FileSystemBytecodeCache):
    """Keeps compiled templates beside Python's own bytecode. If that fails, each run compiles them."""

    def __init__(self) -> None:
        name = f"template-%s.mottle-{mottle.__version__}.jinja-{jinja2.__version__}"
        super().__init__(str(Path(__file__).with_name("__pycache__")), name)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # Unpickling a damaged file raises anything.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mottle.report"),
        bytecode_cache=_TemplateCache(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(FILTERS)
    return environment


@cache
def _versions() -> dict[str, str]:
    return {
        "mottle": mottle.__version__,
        "Python": platform.python_version(),
        "OpenCV": cv2.__version__,
        **{name: version(name) for name in _LIBRARIES},
    }
