"""Chooses a file's reader, tells when its content has changed, and keeps a few files open."""

import os
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np

from mottle.errors import PictureError
from mottle.images.codecs.formats import SIGNATURE_BYTES, VENDOR_SUFFIXES, identify
from mottle.images.decode import read_picture
from mottle.images.folders import head_of, is_companion, is_store
from mottle.images.slides.pyramid import Cache, Pyramid, explaining
from mottle.images.slides.vendors import open_vendor
from mottle.images.sources import Source

_OPEN_FILES = 12
_PICTURE_BYTES = 144 * 2**20
_SAMPLES, _SAMPLE_BYTES = 16, 4096

_files: Cache[Pyramid | None] = Cache(_OPEN_FILES, lambda _: 1)
_pictures: Cache[Pyramid] = Cache(
    _PICTURE_BYTES, lambda pyramid: pyramid.levels[0].decode(0, 0).nbytes + 1024
)


def pyramid_of(source: Source, identity: str) -> Pyramid:
    """A source's levels, opened again if this process no longer holds them."""
    path = source.content
    if isinstance(path, np.ndarray):
        return Pyramid.holding(path)
    key = (path, identity)
    streamed = _files.get(key, lambda: _open(_unchanged(source, identity), path))
    return streamed or _pictures.get(key, lambda: _decoded(_unchanged(source, identity)))


def identity_of(source: Source) -> str:
    """A digest that changes with the content, found without reading all of a file."""
    content = source.content
    digest = blake2b(repr((source.box, source.stated_size)).encode(), digest_size=16)
    if isinstance(content, np.ndarray):
        digest.update(f"{content.dtype.str}{content.shape}".encode())
        digest.update(np.ascontiguousarray(content).data)
        return digest.hexdigest()
    with explaining("file"):
        for part in _parts(content):
            state = part.stat()
            digest.update(f"{state.st_size} {state.st_mtime_ns} ".encode())
            digest.update(b"" if part == content else os.fsencode(part.relative_to(content.parent)))
        if content.is_file():
            with content.open("rb") as stream:
                last = max(0, os.fstat(stream.fileno()).st_size - _SAMPLE_BYTES)
                for sample in range(_SAMPLES + 1):
                    stream.seek(last * sample // _SAMPLES)
                    digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _parts(path: Path) -> Iterator[Path]:
    """Every file that holds some of a slide, in a repeatable order."""
    roots = [path]
    if path.suffix[1:].lower() in VENDOR_SUFFIXES:
        roots += sorted(each for each in path.parent.iterdir() if is_companion(path, each.name))
    for root in roots:
        if not root.is_dir():
            yield root
        for folder, folders, files in os.walk(root):
            folders.sort()
            yield from (Path(folder, name) for name in sorted(files))


def _unchanged(source: Source, identity: str) -> Source:
    if identity_of(source) != identity:
        raise PictureError("it changed while it was being read; run the command again")
    return source


def _open(source: Source, path: Path) -> Pyramid | None:
    """None stands for a picture that has to be decoded whole."""
    if source.box or source.stated_size:
        return None
    if is_store(path):
        from mottle.images.slides.ome_zarr import open_store

        with explaining("Zarr store"):
            return open_store(path)
    if path.suffix[1:].lower() in VENDOR_SUFFIXES:
        with explaining("slide"):
            return open_vendor(path)
    if identify(head_of(path, SIGNATURE_BYTES)) == "tiff":
        from mottle.images.slides.tiled_tiff import open_tiff

        with explaining("TIFF file"):
            return open_tiff(path)
    return None


def _decoded(source: Source) -> Pyramid:
    picture = read_picture(source)
    return Pyramid.holding(picture.pixels, picture.value_range)
