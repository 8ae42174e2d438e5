"""Finished maps of made-up slides, which take no features to compute."""

from dataclasses import dataclass

import numpy as np

from mottle._core.geometry import Box
from mottle.images.sources import Source
from mottle.tasks.base.reading import Intake
from mottle.tasks.map.export import export_map
from mottle.tasks.map.maps import TextureMap, label_colors
from mottle.tasks.map.overviews import TilePreview, plan_overviews

LEGEND = {1: "fat", 2: "stroma", 3: "tumour"}


@dataclass
class PaintedSlide:
    """A slide whose every working pixel is its cell's label."""

    labels: np.ndarray
    stride: int
    shape: tuple[int, int]
    full_shape: tuple[int, int]
    full_microns_per_pixel: float | None
    source: Source

    def read(self, top, left, height, width):
        assert 0 <= top < top + height <= self.shape[0] and 0 <= left < left + width <= self.shape[1]
        rows, columns = np.arange(top, top + height), np.arange(left, left + width)
        return self.labels[np.ix_(rows // self.stride, columns // self.stride)], []


def finished(
    labels,
    folder=None,
    *,
    name="a.svs",
    stride=16,
    shape=None,
    full_shape=None,
    microns=None,
    file=None,
    **given,
):
    labels = np.asarray(labels, np.uint8)
    shape = shape or (labels.shape[0] * stride, labels.shape[1] * stride)
    slide = PaintedSlide(
        labels, stride, shape, full_shape or shape, microns, Source(name, labels if file is None else file)
    )
    (overview,) = plan_overviews([shape])
    whole = Box.from_shape(shape)
    preview = TilePreview(overview, whole, np.asarray)
    preview.paste(whole, labels.repeat(stride, 0).repeat(stride, 1), whole)
    defaults = {
        "slide": slide,
        "uncertainty": None,
        "overview": overview,
        "previews": [preview.encode()],
        "legend": LEGEND,
        "colors": label_colors(given.get("legend", LEGEND), {}),
        "smooth": False,
        "made_with": {},
    }
    return export_map(name, "a", folder, display=np.asarray, labels=labels, stride=stride, **defaults | given)


def result_of(pictures, legend=LEGEND, reason=""):
    return TextureMap(pictures, legend, reason, None, Intake(), label_colors(legend, {}))
