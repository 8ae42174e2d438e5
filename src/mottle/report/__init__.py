"""Results as self-contained HTML pages. `mottle.report.pages` says how to add a kind of page."""

from mottle.report.annotating import annotate
from mottle.report.rendering import for_notebook, save

__all__ = ["annotate", "for_notebook", "save"]
