"""The default face recipe: elastic matching of grids of local histograms, on aligned views of the face and head.

Two aligned faces are compared by whitened local phase in both views and the head's broad edges, or by the face's
phase alone if that is nearer, as when hair or background has changed. Other pairs have only the head's view, and are
compared by its phase and fine edges, which survive any light. docs/face-recipe.md has a table of the channels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.tags import stored
from mottle.faces.alignment import Mipmap
from mottle.faces.channels import (
    BROAD_EDGES,
    BYTE_SCALE,
    FINE_EDGES,
    light_normalized,
    smoothed,
    soft_minimum,
)
from mottle.faces.detection import find_face_in_crop, find_faces
from mottle.faces.elastic_search import CELLS, CellGrids
from mottle.faces.method import Crop, FaceSearch, Method
from mottle.faces.phase_channel import PHASE
from mottle.faces.threshold import Evidence, ThresholdModel
from mottle.faces.views import Framing, views

_BROAD = replace(BROAD_EDGES, reach=1.2)
_CHANNELS = {"face": PHASE, "head": PHASE, "broad": _BROAD, "fine": FINE_EDGES}
_TEMPLATE = np.dtype(
    [(name, np.uint8, (CELLS, channel.length)) for name, channel in _CHANNELS.items()]
    + [("asymmetry", np.uint8, 2), ("framing", np.uint8)]
)
"""A row of bytes, by its parts. The asymmetry is the face's and the head's."""

# These put strangers at about 1 by each distance.
_FACE_WEIGHT, _HEAD_WEIGHT, _BROAD_WEIGHT = 1.15, 0.575, 1.3
_FACE_ALONE_WEIGHT, _UNALIGNED_WEIGHT = 2.15, 1.0
_INVERSE_TEMPERATURE = 30.0

_USUAL_ASYMMETRY, _ASYMMETRY_RANGE, _ASYMMETRY_EXPONENT = 128, (56, 180), 0.1
"""A symmetric face, seen from the front in even light, is nearer to everyone. Its phase distances are raised."""

# Fitted by `python -m benchmarks.face_thresholds`.
CROP_THRESHOLD = ThresholdModel(
    typical=0.934,
    log_spread=0.0808,
    repeat_exponent=0.477,
    usual_gap=0.942,
    slope=0.822,
    candid_slope=1.61,
    candid_spread=0.293,
)
PHOTO_THRESHOLD = ThresholdModel(
    typical=0.988,
    log_spread=0.081,
    repeat_exponent=0.596,
    usual_gap=0.97,
    slope=1.32,
    candid_slope=2.21,
    candid_spread=0.617,
)


@stored("aligned-elastic")
@dataclass(frozen=True)
class AlignedElastic(Method):
    """The default recipe. A face is at 0 from itself and at about 1 from a stranger.

    >>> method, picture = AlignedElastic(), np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    >>> faces = [crop.pixels for crop in method.crops(picture, cropped=True)]
    >>> templates = method.templates(faces)
    >>> templates.shape, method.searcher(templates)(faces).tolist()
    ((1, 8707), [[0.0]])
    """

    name: ClassVar[str] = "elastic"

    version: Literal[2] = field(default=2, kw_only=True)

    def crops(self, gray: Array, *, cropped: bool, recrop: bool = False) -> list[Crop]:
        mipmap = Mipmap(gray)
        if cropped:
            return [Crop(None, views(mipmap, find_face_in_crop(mipmap)))]
        return [Crop(pose, views(mipmap, pose)) for pose in find_faces(mipmap)]

    def templates(self, faces: Sequence[Array]) -> Array:
        out = np.zeros((len(faces), _TEMPLATE.itemsize), np.uint8)
        for face, template in zip(faces, _records(out), strict=True):
            inner, head = light_normalized(face["face"]), light_normalized(face["head"])
            rest = [PHASE.at_rest(PHASE.query(each)) for each in (inner, head)]
            template["face"], template["head"] = rest[0][0], rest[1][0]
            template["broad"] = _BROAD.template(smoothed(face["head"]))
            template["fine"] = FINE_EDGES.template(head)
            template["asymmetry"], template["framing"] = [*map(_asymmetry, rest)], face["framing"]
        return out

    def check(self, templates: Array) -> None:
        if templates.dtype != np.uint8 or templates.shape[1:] != (_TEMPLATE.itemsize,):
            raise ValueError(f"its templates are not rows of {_TEMPLATE.itemsize} bytes")

    def searcher(self, templates: Array) -> FaceSearch:
        self.check(templates)
        enrolled = _Enrolled(templates)
        return lambda faces: np.array([enrolled.from_face(face) for face in faces], np.float32).reshape(
            len(faces), len(templates)
        )

    def threshold(
        self, templates: Array, person: Integers, false_accepts: float, *, detected: bool = False
    ) -> float:
        model = PHOTO_THRESHOLD if are_photos(templates) else CROP_THRESHOLD
        evidence = Evidence.of(templates, person, template_distances)
        return float(model.threshold(np.unique(person, return_counts=True)[1], evidence, false_accepts))


def are_photos(templates: Array) -> bool:
    """Whether most faces came from whole photos. Close crops are more often posed and lit alike."""
    return bool(np.mean(_records(templates)["framing"] == Framing.PHOTO) > 0.5)


def template_distances(templates: Array) -> Floats:
    """Between every two templates. These move by whole cells only, so they lie further apart than faces do."""
    enrolled = _Enrolled(templates)
    return np.array([enrolled.from_template(each) for each in _records(templates)])


class _Enrolled:
    """Templates laid out for searching."""

    def __init__(self, templates: Array) -> None:
        records = _records(templates)
        self._grids = {name: CellGrids(records[name]) for name in _CHANNELS}
        self._gains, self._framing = _gains(records["asymmetry"].T), records["framing"].astype(np.int64)

    def from_face(self, face: Array) -> Floats:
        head = light_normalized(face["head"])
        queries = {"face": PHASE.query(light_normalized(face["face"])), "head": PHASE.query(head)}

        def distances(name: str) -> Floats:
            channel = _CHANNELS[name]
            if name not in queries:
                queries[name] = channel.query(head if channel.tan_triggs else smoothed(face["head"]))
            return self._grids[name].distances(queries[name], channel.shifts)

        asymmetry = np.array([_asymmetry(PHASE.at_rest(each)) for each in queries.values()])
        return self._combined(distances, asymmetry, int(face["framing"]))

    def from_template(self, template: Array) -> Floats:
        def distances(name: str) -> Floats:
            return self._grids[name].distances(template[name], _CHANNELS[name].whole_cell_shifts)

        return self._combined(distances, template["asymmetry"], int(template["framing"]))

    def _combined(self, distances: Callable[[str], Floats], asymmetry: Array, framing: int) -> Floats:
        """One distance from those of the channels, of which only the needed ones are measured."""
        face_gain, head_gain = self._gains * _gains(asymmetry)[:, None]
        head = distances("head") * head_gain
        # Two tight crops are framed alike already, and better than the cascade could frame them.
        aligned = (np.minimum(self._framing, framing) > Framing.UNALIGNED) & (
            np.maximum(self._framing, framing) > Framing.TIGHT
        )
        out = np.empty(len(head), np.float32)
        if not aligned.all():
            out[:] = _UNALIGNED_WEIGHT * (head + distances("fine"))
        if aligned.any():
            face = distances("face") * face_gain
            whole = _FACE_WEIGHT * face + _HEAD_WEIGHT * head + _BROAD_WEIGHT * distances("broad")
            out[aligned] = soft_minimum(whole, _FACE_ALONE_WEIGHT * face, _INVERSE_TEMPERATURE)[aligned]
        return out


def _records(templates: Array) -> Array:
    return np.ascontiguousarray(templates).view(_TEMPLATE)[:, 0]


def _asymmetry(rest: Array) -> int:
    """The mean squared distance of a view's cells from its mirror image's, as a byte."""
    apart = rest[0].astype(np.int32) - rest[1]
    return min(round(128 * np.einsum("cv,cv", apart, apart).item() / (CELLS * BYTE_SCALE**2)), 255)


def _gains(asymmetry: Array) -> Floats:
    return np.asarray((_USUAL_ASYMMETRY / np.clip(asymmetry, *_ASYMMETRY_RANGE)) ** _ASYMMETRY_EXPONENT)
