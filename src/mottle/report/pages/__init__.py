"""One module for each kind of result.

To add a kind, register a function with `base.page_for` in a new module here, and give it a template that extends
``base.html``. The macros in ``parts.html`` and ``charts.html`` serve every page.
"""

from importlib import import_module
from pkgutil import iter_modules

from mottle.report.pages import base
from mottle.report.thumbnails import Thumbnails
from mottle.tasks.base.results import Result


def page_for(result: Result, thumbnails: Thumbnails) -> base.Page:
    """The page of a result. If a module is named for the result's class, the others are not imported."""
    modules, own = [module.name for module in iter_modules(__path__)], type(result).__name__.lower()
    for name in [own] if own in modules else modules:
        import_module(f"{__name__}.{name}")
    return base.page_for(result, thumbnails)
