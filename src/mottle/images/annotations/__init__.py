"""Reads what users marked on their pictures: label pictures, painted strokes and GeoJSON."""

from mottle.images.annotations.marks import Marks
from mottle.images.annotations.pairing import AnnotationsLike, without_annotations
from mottle.images.annotations.reading import Annotations, read_annotations

__all__ = ["Annotations", "AnnotationsLike", "Marks", "read_annotations", "without_annotations"]
