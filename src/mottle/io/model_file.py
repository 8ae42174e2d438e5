"""The model file: an ``.npz`` with a versioned JSON header, read without pickle and written atomically."""

import io
import json
import math
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sized
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from tokenize import TokenError
from typing import Any, BinaryIO, ClassVar

import numpy as np

from mottle import __version__
from mottle._core.arrays import Array
from mottle._core.limits import MODEL_BYTES, MODEL_EXPANSION, SMALL_MODEL_BYTES
from mottle.errors import DescriptorError, ModelFileError, UnknownDescriptorError
from mottle.io.migrations import FORMAT_VERSION, migrated
from mottle.io.outputs import HEADER_MEMBER, ModelKind, replacing
from mottle.io.packing import UnknownPartError, pack, unpack

_PARSED_JSON_GROWTH = 32
"""Bytes of Python objects that one byte of JSON may become."""
DAMAGE = (
    *(ValueError, TypeError, LookupError, ArithmeticError, RuntimeError, EOFError, SyntaxError),
    *(OSError, zipfile.BadZipFile, zlib.error, TokenError),
)
"""What zipfile, NumPy, json and `unpack` raise on a damaged file."""


class Model(ABC):
    """What every task learns and `mottle.load` returns: a frozen recipe of features, plus arrays.

    Attributes:
        kind: `classifier`, `references`, `groups`, `faces`, `segmentation`, `defects` or `extractor`.
    """

    kind: ClassVar[ModelKind]
    compressed: ClassVar[bool] = False

    @abstractmethod
    def info(self) -> dict[str, Any]:
        """Describe the model.

        Returns:
            What `mottle info` prints, by name, as plain numbers, text, lists and dicts.
        """

    @abstractmethod
    def check(self) -> None:
        """Raise if the parts of a model that was just read do not fit together."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `mottle.load` opens.

        Args:
            path: Where to write. An existing file is replaced only if it is a model of the same kind.

        Raises:
            OutputError: The path is taken, or the model holds a function or classifier that would need pickle.
        """
        with replacing(path, self.kind) as temporary, temporary.open("wb") as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        """Write the model file's bytes.

        Args:
            stream: A binary file that is open for writing.
        """
        arrays: dict[str, Any] = {}
        header = {
            "format": FORMAT_VERSION,
            "kind": self.kind,
            "written_by": __version__,
            "model": pack(self, arrays),
        }
        if (size := sum(array.nbytes for array in arrays.values())) > MODEL_BYTES:
            raise ModelFileError(f"the model takes {_over_limit(size)}: use shorter features")
        arrays = {
            HEADER_MEMBER: np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8),
            **arrays,
        }
        if self.compressed:
            np.savez_compressed(small := io.BytesIO(), **arrays)
            if not _expands_too_much(zipfile.ZipFile(small), small):
                stream.write(small.getbuffer())
                return
        np.savez(stream, **arrays)

    def to_bytes(self) -> bytes:
        """Save the model in memory.

        Returns:
            The bytes that `save` would write.
        """
        self.write(stream := io.BytesIO())
        return stream.getvalue()

    def __repr__(self) -> str:
        info = self.info()
        counts = {key: info.get(key) for key in ("classes", "people", "groups", "labels", "pictures")}
        facts = [
            f"{key}={len(value) if isinstance(value, Sized) else value}"
            for key, value in counts.items()
            if value is not None
        ]
        features = [info["features"]] if "features" in info else []
        return f"<mottle {self.kind}: {', '.join([*features, *facts])}>"


def read_model(stream: BinaryIO, file: Path, classes: Mapping[str, str]) -> Model:
    """The model whose bytes are in a stream. ``classes`` has ``module:Class`` for each kind, and errors name ``file``."""
    if stream.read(2) != b"PK":
        raise _not_a_model(file)
    try:
        with zipfile.ZipFile(stream) as archive:
            _check_sizes(file, archive, stream)
            return _read(file, archive, classes)
    except UnknownPartError as error:
        raise unknown_part(file, error) from None
    except UnknownDescriptorError as error:
        raise ModelFileError(
            f"{file} needs the descriptor {error.args[1]!r:.60}, which is not installed: install the package that "
            "provides it, or upgrade mottle"
        ) from None
    except DescriptorError as error:
        raise ModelFileError(f"{file} cannot be opened: {error}") from error
    except MemoryError:
        raise ModelFileError(f"{file} needs more memory than is free: it is damaged, or too large") from None
    except DAMAGE as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ModelFileError(
            f"{file} is damaged ({cause}): restore it from a copy, or make it again"
        ) from None


def require_format(file: Path, version: int, newest: int) -> None:
    """Refuse a file whose format is yet to come."""
    if version > newest:
        raise ModelFileError(
            f"{file} comes from a newer mottle (format {version}; mottle {__version__} reads up to {newest}): "
            "upgrade mottle"
        )


def unknown_part(file: Path, error: UnknownPartError) -> ModelFileError:
    """The error for a file that holds something of which this release has never heard."""
    return ModelFileError(
        f"{file} holds {error}, which mottle {__version__} does not know: upgrade mottle. If there is no newer "
        "one, the file is damaged"
    )


def _check_sizes(file: Path, archive: zipfile.ZipFile, stream: BinaryIO) -> None:
    if f"{HEADER_MEMBER}.npy" not in archive.namelist():
        raise _not_a_model(file)
    if (size := sum(member.file_size for member in archive.infolist())) > MODEL_BYTES:
        raise ModelFileError(f"{file} unpacks to {_over_limit(size)}")
    if _expands_too_much(archive, stream):
        raise ValueError(f"it unpacks to over {MODEL_EXPANSION} times its size")


def _expands_too_much(archive: zipfile.ZipFile, stream: BinaryIO) -> bool:
    """Whether a small file would fill much memory. mottle leaves such a model uncompressed."""
    size = sum(member.file_size for member in archive.infolist())
    size += _PARSED_JSON_GROWTH * archive.getinfo(f"{HEADER_MEMBER}.npy").file_size
    return size > max(SMALL_MODEL_BYTES, MODEL_EXPANSION * stream.seek(0, io.SEEK_END))


def _read(file: Path, archive: zipfile.ZipFile, classes: Mapping[str, str]) -> Model:
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    header = json.loads(read_member(archive, members.pop(HEADER_MEMBER)).tobytes())
    require_format(file, header["format"], FORMAT_VERSION)
    if header["kind"] not in classes:
        raise UnknownPartError(f"a model of the kind {header['kind']!r:.40}")
    arrays = {name: read_member(archive, member) for name, member in members.items()}
    tree = migrated(header["model"], arrays, header["format"])
    model: Model = unpack(tree, resolve_name(classes[header["kind"]]), arrays)
    model.check()
    return model


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """One array of an ``.npz``, after checking that it is no larger than the archive says."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack without bound.
        raise ValueError(f"{member.filename} is compressed in a way that NumPy never uses")
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} is not the size it claims")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _not_a_model(file: Path) -> ModelFileError:
    return ModelFileError(
        f"{file} is not a mottle model: give a file that mottle saved, such as by `mottle train`"
    )


def _over_limit(size: int) -> str:
    return f"{size / 2**30:.1f} GB, and the limit is {MODEL_BYTES >> 30} GB"
