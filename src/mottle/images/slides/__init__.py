"""Reads windows of pictures too large for memory, at a chosen scale, and finds the tissue on slides."""

from mottle.images.inputs import collect_slides
from mottle.images.slides.slide import Slide, open_slide
from mottle.images.slides.tissue import find_tissue

__all__ = ["Slide", "collect_slides", "find_tissue", "open_slide"]
