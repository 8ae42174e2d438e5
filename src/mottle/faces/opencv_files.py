"""OpenCV's LBPH model files: YAML, XML or JSON, perhaps gzipped. Plain OpenCV's ``FileStorage`` parses them."""

import gzip
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from mottle._core.arrays import Array, Integers
from mottle._core.geometry import Size
from mottle._core.limits import PICTURE_PIXELS
from mottle.errors import ModelFileError, OptionError, OutputError
from mottle.faces.lbph import LBPH, HistogramLayout, opencv_shares
from mottle.io.atomic import AnyPath, atomically, explain_write_errors
from mottle.io.model_file import DAMAGE

ROOT_KEY = "opencv_lbphfaces"
NO_THRESHOLD = sys.float_info.max

_LONGEST_TEXT = 2**31 - 1
"""Bytes that OpenCV's parser can index."""

_HEAD_BYTES = 1024
_START = re.compile(rb"\s*(%YAML|<\?xml|\{|---|opencv_)")
_LBPH_KEYS = re.compile(rb"radius.*neighbors.*grid_x.*grid_y.*histograms", re.DOTALL)
_OTHER_RECOGNIZER = re.compile(rb"opencv_(eigen|fisher)faces|num_components")
_EXACT_TEXT = "utf8"
"""A key that OpenCV passes over, for the bytes of label text that its parser would alter."""

_PARSE_ERRORS = (cv2.error, SystemError, *DAMAGE)
"""An error in a constructor of OpenCV's becomes a SystemError."""


@dataclass(frozen=True, eq=False)
class OpenCVModel:
    """The contents of an LBPH model file."""

    layout: HistogramLayout
    threshold: float
    rows: Array
    """Each face's counts, as from `cell_counts`."""

    labels: Integers
    label_info: dict[int, str]


def read_opencv_model(path: AnyPath, size: Size | None = None) -> tuple[LBPH, Array, list[str]]:
    """The method, templates and each template's name: its label's text if there is any, else the number.

    ``size`` is that of the pictures the model was trained on, which the file does not record.
    """
    model = read_file(path)
    if not len(model.rows):
        raise ModelFileError(f"{path} holds no faces: train the recogniser before saving it")
    areas, settings = model.layout.areas(model.rows), asdict(model.layout)
    least, most = int(areas.min()), int(areas.max())
    if size is None:
        method = LBPH(**settings, size=None, arithmetic="opencv", least_area=least, most_area=most)
    else:
        method = LBPH(**settings, size=size, arithmetic="opencv")
        area = model.layout.area(Size(*size).shape)
        # Counts with a common factor are read as those of a smaller cell.
        if not least <= area <= most and (area % areas).any():
            raise OptionError(
                f"size={method.size} gives cells of {area} pixels, but those in {path} have "
                f"{least if least == most else f'{least} to {most}'}: give the training pictures' size, or none"
            )
    names = [model.label_info.get(label, "").strip() or str(label) for label in model.labels.tolist()]
    return method, model.rows, names


def read_file(path: AnyPath) -> OpenCVModel:
    """The checked contents of a model file."""
    file = Path(path)
    try:
        head = _read_bytes(file, _HEAD_BYTES)
        if _OTHER_RECOGNIZER.search(head) and not _is_lbph(head):
            raise ModelFileError(f"{file} is an Eigenface or Fisherface model: only LBPH models can be read")
        if not _is_lbph(head):
            raise ModelFileError(f"{file} is not an OpenCV LBPH model: give a file that its recogniser wrote")
        content = _read_bytes(file, _LONGEST_TEXT)
        if len(content) == _LONGEST_TEXT:
            raise ModelFileError(f"{file} holds 2 GB of text or more: split the faces among several models")
        storage = _parse(content.decode(errors="replace"))
        # Early versions of OpenCV wrote the keys at the top.
        return _read_model(storage.root() if storage.getNode(ROOT_KEY).empty() else storage.getNode(ROOT_KEY))
    except _PARSE_ERRORS as error:
        if isinstance(error, OSError) and error.strerror:
            raise ModelFileError(f"cannot open the model {file}: {error.strerror}") from None
        cause = "OpenCV cannot parse it" if isinstance(error, cv2.error | SystemError) else error
        raise ModelFileError(f"{file} is damaged ({cause}): restore it from a copy, or train again") from None


def write_file(path: AnyPath, model: OpenCVModel) -> None:
    """Write a model whole or not at all, and only over another. The suffix picks the format, by default YAML."""
    file = Path(path)
    with explain_write_errors(file):
        if file.exists() and not _is_replaceable(file):
            raise OutputError(
                f"{file} exists and is not an LBPH model: choose another name, or delete it first"
            )
        name = file.name.lower()
        suffix = Path(name.removesuffix(".gz")).suffix
        content = _serialize(model, suffix if suffix in (".xml", ".json") else ".yml").encode()
        with atomically(file) as temporary:
            temporary.write_bytes(gzip.compress(content, 3) if name.endswith(".gz") else content)


def _read_bytes(file: Path, most: int) -> bytes:
    with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
        return stream.read(most)


def _is_lbph(head: bytes) -> bool:
    return bool(_START.match(head) and _LBPH_KEYS.search(head))


def _is_replaceable(file: Path) -> bool:
    with suppress(*DAMAGE):
        return file.is_file() and (not file.stat().st_size or _is_lbph(_read_bytes(file, _HEAD_BYTES)))
    return False


def _parse(text: str) -> cv2.FileStorage:
    # OpenCV's parsers expect a last line to end, and version 4.10 crashes on XML that ends in "name=".
    return cv2.FileStorage(text.rstrip("= \t\r\n") + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)


def _read_model(root: cv2.FileNode) -> OpenCVModel:
    layout = HistogramLayout(*(_read_int(root, field.name) for field in fields(HistogramLayout)))
    rows = [
        _recover_counts(node.mat(), layout, face)
        for face, node in enumerate(_read_list(root, "histograms"), 1)
    ]
    labels: Array | None = root.getNode("labels").mat() if rows else np.empty(0, np.int32)
    if labels is None or labels.dtype != np.int32 or labels.size != len(rows):
        raise ValueError(f"it lacks a label for each of its {len(rows)} faces")
    label_info = {_read_int(item, "label"): _read_label_text(item) for item in _read_list(root, "labelsInfo")}
    stored = root.getNode("threshold")
    threshold = stored.real() if stored.isReal() or stored.isInt() else 0  # To OpenCV, 0 here means none.
    stacked = np.stack(rows) if rows else np.empty((0, layout.length), np.uint8)
    return OpenCVModel(layout, threshold or NO_THRESHOLD, stacked, labels.ravel(), label_info)


def _read_int(parent: cv2.FileNode, key: str) -> int:
    if not (node := parent.getNode(key)).isInt():
        raise ValueError(f"its {key} is not a whole number")
    return int(node.real())


def _read_list(parent: cv2.FileNode, key: str) -> list[cv2.FileNode]:
    node = parent.getNode(key)
    return [node.at(index) for index in range(node.size())] if node.isSeq() else []


def _read_label_text(item: cv2.FileNode) -> str:
    if (exact := item.getNode(_EXACT_TEXT)).empty():
        return item.getNode("value").string()
    return exact.mat().tobytes().decode(errors="surrogatepass")


def _recover_counts(histogram: Array | None, layout: HistogramLayout, face: int) -> Array:
    """The whole counts behind a face's shares, for the smallest cell area that explains them all."""
    if histogram is None or histogram.size != layout.length:
        raise ValueError(f"face {face} does not have {layout.length} bins")
    shares = histogram.reshape(layout.cells, -1).astype(np.float64)
    if not (shares.min() >= 0 and np.abs(shares.sum(axis=1) - 1).max() < 1e-5):
        raise ValueError(f"the cells of face {face} do not sum to 1, as when its picture was too small")
    values = np.unique(shares[shares > 0])
    # The rarest code nearly always occurs once. With few bins or huge cells, the search goes on.
    most = int(values[0] * (PICTURE_PIXELS // layout.cells))
    for first in (16**power for power in range(6)):
        areas = np.rint(np.arange(first, min(16 * first, most + 1)) / values[0])
        for value in values:
            areas = areas[np.abs(areas * value - np.rint(areas * value)) <= 2e-7 * areas * value]
        for area in areas[:1]:
            counts = np.rint(shares * area)
            if (counts.sum(axis=1) == area).all():
                return np.asarray(counts.ravel(), np.min_scalar_type(int(area)))
    raise ValueError(f"the histograms of face {face} are not counts of pixels")


def _writer(suffix: str) -> cv2.FileStorage:
    return cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)


def _serialize(model: OpenCVModel, suffix: str) -> str:
    storage = _writer(suffix)
    storage.startWriteStruct(ROOT_KEY, cv2.FILE_NODE_MAP)
    for key, value in {"threshold": model.threshold, **asdict(model.layout)}.items():
        storage.write(key, value)
    storage.startWriteStruct("histograms", cv2.FILE_NODE_SEQ)
    for row in model.rows:
        storage.write("", opencv_shares(row[None], model.layout))
    storage.endWriteStruct()
    storage.write("labels", model.labels.reshape(-1, 1))
    storage.startWriteStruct("labelsInfo", cv2.FILE_NODE_SEQ)
    for label, text in sorted(model.label_info.items()):
        storage.startWriteStruct("", cv2.FILE_NODE_MAP)
        storage.write("label", label)
        spelling, is_exact = _writable_text(text, suffix)
        storage.write("value", spelling)
        if not is_exact:
            storage.write(_EXACT_TEXT, np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)[None])
        storage.endWriteStruct()
    storage.endWriteStruct()
    storage.endWriteStruct()
    return storage.releaseAndGetString()


def _writable_text(text: str, suffix: str) -> tuple[str, bool]:
    """What to hand OpenCV's writer for a label's text, and whether its reader then gives that text back."""
    encodable = text.encode(errors="replace").decode()
    # The writer leaves text in quotation marks as it is, which keeps "true" or "12" from changing type.
    for spelling in (encodable, '"' + encodable.replace('"', '\\"') + '"'):
        with suppress(*_PARSE_ERRORS):
            writer = _writer(suffix)
            writer.write("value", spelling)
            reader = _parse(writer.releaseAndGetString())
            if reader.getNode("value").string() == text:
                return spelling, True
    return '"' + re.sub(r"[^\w .,-]", "_", encodable[:500]) + '"', False
