import numpy as np
import pytest

from mottle.images.annotations import read_annotations
from mottle.images.slides import open_slide
from mottle.images.sources import Source


@pytest.fixture
def read():
    """Reads annotations for blank pictures named a.png, b.png and so on."""

    def annotations_of(given, shape=(120, 160), count=1, factor=1):
        slides = [open_slide(Source(f"{name}.png", np.zeros(shape, np.uint8))) for name in "abc"[:count]]
        return read_annotations(given, [slide.reduced(factor) for slide in slides])

    return annotations_of
