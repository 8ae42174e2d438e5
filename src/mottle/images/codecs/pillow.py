"""Reads through Pillow: camera JPEG, HEIC, AVIF, WebP, GIF, BMP, and images that the caller opened."""

from importlib import import_module
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Array
from mottle.images.codecs.photometric import ORIENTATION_TAG, Decoded, require_size, upright

if TYPE_CHECKING:
    from PIL.Image import Image

# Image.open would apply Pillow's own pixel limit, which is below a phone's largest photos and can be
# lifted only for the whole process.
_PLUGINS = {
    "avif": ("PIL.AvifImagePlugin", "AvifImageFile"),
    "bmp": ("PIL.BmpImagePlugin", "BmpImageFile"),
    "gif": ("PIL.GifImagePlugin", "GifImageFile"),
    "heif": ("pillow_heif.as_plugin", "HeifImageFile"),
    "jpeg": ("PIL.JpegImagePlugin", "JpegImageFile"),
    "jpeg2000": ("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    "netpbm": ("PIL.PpmImagePlugin", "PpmImageFile"),
    "png": ("PIL.PngImagePlugin", "PngImageFile"),
    "tiff": ("PIL.TiffImagePlugin", "TiffImageFile"),
    "webp": ("PIL.WebPImagePlugin", "WebPImageFile"),
}

_PLAIN_MODES = frozenset(["1", "L", "LA", "RGB", "RGBA", "F", "I", "I;16", "I;16B", "I;16L", "I;16N"])


def open_image(data: bytes, format_name: str) -> Any:
    """Pillow's image of a file, not yet decoded."""
    if format_name == "webp" and data[12:16] == b"VP8X":  # Merely opening it allocates the whole canvas.
        require_size(1 + int.from_bytes(data[24:27], "little"), 1 + int.from_bytes(data[27:30], "little"))
    module, opener = _PLUGINS[format_name]
    return getattr(import_module(module), opener)(BytesIO(data))


def read_with_pillow(data: bytes, format_name: str, least_side: int | None) -> Decoded:
    """The first frame of a file, reduced where its format can do that while decoding."""
    with open_image(data, format_name) as image:
        width, height = image.size
        require_size(width, height)
        scale = 1.0
        if format_name == "jpeg":
            image.decodermaxblock = len(data)  # One call to the decoder, so the GIL is taken back once.
            if least_side and (reduced := image.draft(None, (least_side, least_side))):
                scale = reduced[1][2] / width
        return Decoded(pixels_of(image), scale=scale)


def pixels_of(image: "Image") -> Array:
    """Upright grey or RGB pixels, with alpha last if there is any."""
    require_size(*image.size)
    image.load()
    try:
        orientation = image.getexif().get(ORIENTATION_TAG)
    except Exception:  # A viewer shows the picture in spite of damaged metadata.
        orientation = None
    if image.mode == "La":
        image = image.convert("LA")
    elif image.mode not in _PLAIN_MODES or ("transparency" in image.info and image.mode in ("1", "L", "RGB")):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return upright(np.asarray(image), orientation)
