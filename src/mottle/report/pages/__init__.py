"""One module for each kind of result.

To add a kind, register a function with `page_for` in a new module, import that module here, and give it a
template that extends ``base.html``. The macros in ``parts.html`` and ``charts.html`` serve every page.
"""

from mottle.report.pages import evaluation, predictions, training
from mottle.report.pages.base import page_for

__all__ = ["evaluation", "page_for", "predictions", "training"]
