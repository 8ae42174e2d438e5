"""Label pictures, whose values number objects and so must be read as they are stored, not as a viewer shows them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle._core.display import counted
from mottle.errors import DataError, PictureError
from mottle.images.codecs.direct import read_png
from mottle.images.codecs.formats import PNG_DEPTH_OFFSET, SIGNATURE_BYTES, identify, quiet_decoders
from mottle.images.codecs.photometric import ORIENTATION_TAG, require_size, upright

LabelPicture: TypeAlias = Path | Array


def list_label_pictures(regions: Any, count: int) -> list[LabelPicture]:
    """The file or array that `regions=` gives for each of `count` pictures."""
    regions = list(regions) if isinstance(regions, Iterator) else regions
    if isinstance(regions, list | tuple):
        is_one = bool(regions) and np.ndim(regions[0]) == 1  # Rows of numbers.
    else:
        # One dimension is a column of paths or arrays, such as a DataFrame's. Three may be a stack or channels.
        shape = np.shape(regions)
        is_one = len(shape) not in (1, 3) or (len(shape) == 3 and count == 1 and shape[0] != 1)
    pictures = [
        Path(os.path.expanduser(each)) if isinstance(each, str | os.PathLike) else np.asarray(each)  # noqa: PTH111
        for each in ([regions] if is_one else regions)
    ]
    if len(pictures) != count:
        raise DataError(
            f"regions has {counted(len(pictures), 'label picture')} for {counted(count, 'picture')}: "
            "give a list with one for each, in the same order"
        )
    return pictures


def read_labels(picture: LabelPicture) -> Array:
    """The whole numbers of a label picture, of shape (height, width) and in their own type."""
    name = str(picture) if isinstance(picture, Path) else "the label picture"
    labels = _read_file(picture) if isinstance(picture, Path) else picture
    if labels.ndim == 3 and labels.shape[2] in (1, 3) and (labels == labels[..., :1]).all():
        labels = labels[..., 0]
    if labels.ndim != 2:
        raise DataError(
            f"{name} has the shape {labels.shape}: give one number for each pixel, not colours or slices"
        )
    is_whole = labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == np.rint(labels)).all()
    if not (labels.dtype.kind in "bui" or is_whole):
        raise DataError(f"{name} holds values that are not whole numbers: number the objects from 1")
    return labels


def _read_file(path: Path) -> Array:
    import tifffile  # Both are slow to import.
    from PIL import Image, ImageOps

    try:
        with path.open("rb") as stream, quiet_decoders():
            format_name = identify(head := stream.read(SIGNATURE_BYTES))
            stream.seek(0)
            if format_name == "jpeg":
                raise PictureError("JPEG changes the values; save it as PNG or TIFF")
            if format_name == "tiff":
                with tifffile.TiffFile(stream) as tiff:
                    page = tiff.pages.first
                    require_size(page.imagewidth, page.imagelength)
                    return upright(tiff.asarray(), page.tags.valueof(ORIENTATION_TAG))
            # Pillow cuts three channels to 8 bits.
            if format_name == "png" and head[PNG_DEPTH_OFFSET] == 16:
                return read_png(stream.read()).pixels
            with Image.open(stream) as image:
                require_size(*image.size)
                return np.asarray(ImageOps.exif_transpose(image))  # A palette picture gives its indices.
    except Exception as error:  # On damaged input, decoders raise nearly every kind of exception.
        cause = getattr(error, "strerror", None) or error
        raise PictureError(f"cannot read the label picture {path}: {cause}") from error
