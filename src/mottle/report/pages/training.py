"""The page of a `Training`."""

from collections import Counter

from mottle.report.pages.base import Page, page_for
from mottle.report.pages.evaluation import scored_sections
from mottle.report.pages.samples import samples_of
from mottle.report.thumbnails import Thumbnails
from mottle.tasks.classify.training import Training


@page_for.register
def training_page(result: Training, thumbnails: Thumbnails) -> Page:
    model = result.model
    values = {
        "evaluation": None,
        "classes": model.classes,
        "trained": Counter(source.label for source in result.sources),
        "samples": samples_of(result.sources, model.classes, model.recipe, thumbnails),
    }
    if result.evaluation is not None:
        values |= scored_sections(result.evaluation, thumbnails)
    return Page("training.html", values)
