"""Results as self-contained HTML pages."""

from mottle.report.face_pages import annotate
from mottle.report.rendering import for_notebook, save

__all__ = ["annotate", "for_notebook", "save"]
