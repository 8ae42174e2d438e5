"""Writes results without destroying anything: whole or not at all, and only over mottle's own output.

A file is known as mottle's by its content, never by its name.
"""

import csv
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from mottle.errors import OutputError
from mottle.io.atomic import AnyPath, atomically, explain_write_errors

if TYPE_CHECKING:
    from mottle._core.arrays import Array

ModelKind: TypeAlias = Literal[
    "classifier", "references", "groups", "faces", "segmentation", "defects", "extractor"
]
Kind: TypeAlias = Literal[ModelKind, "features", "report", "table", "picture", "geojson"]

MARK = "mottle"
"""The Software tag of mottle's pictures, and the metadata key of its Parquet files."""

HEADER_MEMBER = "mottle"
"""The array of a model file that holds its JSON header."""
FEATURES_MEMBER = "mottle-features"
"""The array of a feature file, or of a CSV's companion, that holds the model which made its rows."""
FOLDER_MARK = ".mottle-output"
"""A folder that holds a file of this name is left out when a higher folder is searched."""

GEOJSON_START = b'{"type":"FeatureCollection","generator":"mottle",'
"""How mottle's GeoJSON begins. QuPath drops the mark on export, so annotations edited there are safe."""

GROUND_COLUMN = "square_m"
"""The last column of a table of areas, which it has only for GeoTIFFs. With or without, it is the same table."""

_DESCRIPTION_TAG, _SOFTWARE_TAG = 270, 305
_TIFF_STARTS = (b"II", b"MM")
_MANIFEST_COLUMN = re.compile(r"path|label|group|[xy][12]?|left|top|right|bottom|width|height")
# A CSV has no room for a mark, so a table is known by its header. A test tries that of every result.
_RESULT_COLUMNS = frozenset(["probability", "predicted", "unfamiliar", "divergence", "distance", "square_mm"])
_WHOLE_HEADERS = (
    ["path", "row"],
    ["name", "faces"],
    ["same", "distance", "threshold"],
    ["path", "verdict", "score", "x", "y", "width", "height"],
)
_REFERENCES_HEADER = ["reference", "label"]
"""`match` with nothing to name gives it. It may be replaced, but as input it is a manifest like any other."""


def check_output(
    path: AnyPath, kind: Kind, inputs: Iterable[object] = (), *, columns: Sequence[str] | None = None
) -> None:
    """Refuse a path where writing would destroy an input, or anything but earlier output of this kind.

    ``inputs`` that are not paths are passed over. ``columns`` is the header of the CSV about to be written,
    which an existing one must have too. Without it, any header of the sort that mottle writes passes.
    """
    target = Path(path)
    refuse_inputs(target, inputs)
    with explain_write_errors(target):
        if target.is_dir():
            raise OutputError(f"{target} is a folder: give the name of a file to write")
        if not target.exists():
            check_folder(target)
        elif not target.is_file() or (target.stat().st_size and not _is_own(target, kind, columns)):
            if kind in get_args(ModelKind) and target.is_file() and (held := model_kind(target)):
                raise OutputError(
                    f"{target} is a model of the kind {held!r}, which one of the kind {kind!r} may not replace: "
                    "choose another name, or delete it first"
                )
            what = "model" if kind in get_args(ModelKind) else "feature" if kind == "features" else kind
            raise OutputError(
                f"{target} exists and is not a {what} file like the one mottle would write: "
                "choose another name, or delete it first"
            )


def check_folder(path: Path) -> None:
    """Refuse a path at which, or above which, something else stands where a folder would have to."""
    blocker = next((each for each in (path, *path.parents) if os.path.exists(each)), None)  # noqa: PTH110
    if blocker and not blocker.is_dir():
        raise OutputError(f"cannot write {path}: {blocker} is not a folder. Choose another place")


def refuse_inputs(path: AnyPath, inputs: Iterable[object]) -> None:
    """Refuse an output that is one of the inputs."""
    if any(_same_file(Path(path), Path(each)) for each in inputs if isinstance(each, str | os.PathLike)):
        raise OutputError(f"{path} is also an input: choose another name for the output")


@contextmanager
def replacing(path: AnyPath, kind: Kind, *, columns: Sequence[str] | None = None) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes ``path`` if the block succeeds.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     with replacing(Path(folder, "new", "page.html"), "report") as temporary:
    ...         _ = temporary.write_text("<p>Hello")
    ...     os.listdir(Path(folder, "new"))
    ['page.html']
    """
    check_output(path, kind, columns=columns)
    with atomically(path) as temporary:
        yield temporary


def save_picture(path: AnyPath, array: "Array", jpeg_description: str | None = None) -> None:
    """Save grey or RGB pixels as PNG, TIFF or JPEG, by suffix, marked so that folder listings skip them."""
    from PIL import Image, PngImagePlugin

    suffix = Path(path).suffix.lower()
    if suffix not in (".png", ".tif", ".tiff", ".jpg", ".jpeg"):
        raise OutputError(f"cannot write a picture as {path}: end its name in .png, .tiff or .jpg")
    with replacing(path, "picture") as temporary:
        if suffix == ".png":
            text = PngImagePlugin.PngInfo()
            text.add_text("Software", MARK)
            Image.fromarray(array).save(temporary, pnginfo=text)
        elif suffix in (".jpg", ".jpeg"):
            exif = Image.Exif()
            exif[_SOFTWARE_TAG] = MARK
            if jpeg_description:
                exif[_DESCRIPTION_TAG] = jpeg_description
            Image.fromarray(array).save(temporary, exif=exif, quality=92)
        else:
            import tifffile

            photometric = "rgb" if array.ndim == 3 else "minisblack"
            tifffile.imwrite(temporary, array, photometric=photometric, compression="zlib", software=MARK)


def is_own_picture(path: AnyPath) -> bool:
    """Whether a PNG, TIFF or JPEG names mottle as its Software. Quick enough to ask of every file."""
    with suppress(Exception):  # Decoders raise anything, and what they cannot parse is not ours.
        file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # A stream costs as much as the read.
        try:
            head = os.read(file, 1024)
            if head.startswith(_TIFF_STARTS):
                head += os.read(file, 2**16)  # A table of strips comes before the tag's text.
        finally:
            os.close(file)
        return MARK.encode() in head and _software(path, head).split()[0] == MARK
    return False


def _software(path: AnyPath, head: bytes) -> str:
    if head.startswith(_TIFF_STARTS):
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            return tiff.pages.first.software
    from PIL import Image

    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        return str(image.info.get("Software") or image.getexif().get(_SOFTWARE_TAG))


def _is_own(path: Path, kind: Kind, columns: Sequence[str] | None) -> bool:
    if kind == "picture":
        return is_own_picture(path)
    with path.open("rb") as stream:
        head = stream.read(1024)
    if kind == "report":
        return b'<meta name="generator" content="mottle' in head
    if kind == "geojson":
        return head.startswith(GEOJSON_START)
    if kind in get_args(ModelKind):
        return model_kind(path) == kind
    if kind == "features" and head.startswith(b"PK"):
        return _member_head(path, FEATURES_MEMBER) is not None
    if kind == "features" and head.startswith(b"PAR1"):
        return _is_own_parquet(path)
    return (kind == "table" or columns is not None) and _is_own_csv(path, columns)


def model_kind(path: Path) -> str | None:
    """The kind of model in a file, from the start of its header. None for any other file or a folder."""
    found = re.search(rb'"kind": ?"([\w-]+)"', _member_head(path, HEADER_MEMBER) or b"")
    return found[1].decode() if found else None


def _member_head(path: Path, member: str) -> bytes | None:
    import zipfile

    damage = OSError, zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError
    with suppress(*damage), zipfile.ZipFile(path) as archive, archive.open(f"{member}.npy") as stream:
        return stream.read(1024)
    return None


def _is_own_parquet(path: Path) -> bool:
    with suppress(ImportError, ValueError), path.open("rb") as stream:
        from pyarrow.parquet import read_schema

        return MARK.encode() in (read_schema(stream).metadata or {})
    return False


def _is_own_csv(path: Path, columns: Sequence[str] | None) -> bool:
    try:
        with path.open(encoding="utf-8", errors="surrogateescape", newline="") as stream:
            header = next(csv.reader(stream), [])
    except csv.Error:
        return False
    if all(map(_MANIFEST_COLUMN.fullmatch, header)):
        return False  # Someone may have typed it, even if mottle would write the same header.
    if columns is not None:
        return _without_ground(header) == _without_ground(columns)
    return is_own_header(header) or header == _REFERENCES_HEADER


def _without_ground(header: Sequence[str]) -> list[str]:
    return list(header[:-1] if GROUND_COLUMN in header[-1:] else header)


def is_own_header(header: list[str]) -> bool:
    """Whether a CSV's header is of the sort that mottle's tables have.

    >>> is_own_header(["path", "label", "probability"]), is_own_header(["path", "label", "notes"])
    (True, False)
    """
    return header in _WHOLE_HEADERS or (header[:1] == ["path"] and not _RESULT_COLUMNS.isdisjoint(header))


def companion_of(table: Path) -> Path:
    """The file that holds what a CSV of features has no room for."""
    return table.with_name(f"{table.name}.mottle")


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return first.name == second.name and os.path.realpath(first) == os.path.realpath(second)
