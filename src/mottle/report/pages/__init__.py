"""One module for each kind of result.

To add a kind, register a function with `page_for` in a new module here, and give it a template that extends
``base.html``. The macros in ``parts.html`` and ``charts.html`` serve every page.
"""

from importlib import import_module
from pkgutil import iter_modules

from mottle.report.pages.base import page_for

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["page_for"]
