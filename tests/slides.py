"""Writes small slides for tests."""

import numpy as np
import tifffile
from skimage.color import rgb_from_hed

from tests.pictures import KINDS, texture

GLASS = 243


def stained(height, width, seed=0):
    """Pink and purple grain, as of tissue from edge to edge."""
    grain = np.random.default_rng(seed).random((height // 2 + 1, width // 2 + 1, 1))
    grain = grain.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
    return (np.array([235, 170, 205]) - grain * np.array([120, 110, 60])).astype(np.uint8)


def section(seed=0, hematoxylin=1.0, eosin=1.0, shape=(400, 144)):
    """Three tissues side by side, each with its own texture and mix of the two stains."""
    tissues = []
    for kind, mix in zip(KINDS, (1.0, 0.6, 0.8), strict=True):
        amounts = np.dstack([texture(kind, 2 * seed + stain, shape) / 255 for stain in (0, 1)])
        tissues.append(amounts * [mix * hematoxylin, (1.5 - mix) * eosin])
    return np.rint(GLASS * np.exp(-1.5 * np.hstack(tissues) @ rgb_from_hed[:2])).astype(np.uint8)


def on_glass(tissue, margin):
    """Tissue with bare glass on every side."""
    return np.pad(tissue, [(margin, margin), (margin, margin), (0, 0)], constant_values=GLASS)


def halved(pixels):
    """The next level of a pyramid."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    blocks = pixels[: 2 * height, : 2 * width].reshape(height, 2, width, 2, *pixels.shape[2:])
    return np.rint(blocks.mean(axis=(1, 3))).astype(pixels.dtype)


def write_tiff(path, pixels, *, tile=(64, 64), compression="zlib", levels=1, microns=None, **options):
    """A tiled TIFF, or with ``tile=None`` a striped one. Each further level is half the size."""
    options.setdefault("photometric", "rgb" if pixels.ndim == 3 else "minisblack")
    if microns:
        options |= {"resolution": (1e4 / microns, 1e4 / microns), "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(
        path, **{key: options.pop(key) for key in ("bigtiff", "byteorder") if key in options}
    ) as tiff:
        for level in range(levels):
            tiff.write(
                pixels,
                tile=tile,
                compression=compression,
                subfiletype=int(level > 0),
                metadata=None,
                **options,
            )
            pixels = halved(pixels) if level + 1 < levels else None
    return path


def write_svs(path, pixels, *, microns=0.5, tile=(64, 64), compression="jpeg", levels=2):
    """An Aperio-style slide: the full size, a thumbnail, then the smaller levels. "zlib" is lossless."""
    height, width = pixels.shape[:2]
    description = (
        f"Aperio Image Library v12.0.0\n{width}x{height} ({tile[1]}x{tile[0]})|AppMag = 20|MPP = {microns}"
    )
    common = {"photometric": "rgb", "description": description, "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, tile=tile, compression=compression, **common)
        tiff.write(pixels[::16, ::16], **common)
        for _ in range(levels - 1):
            pixels = halved(pixels)
            tiff.write(pixels, tile=tile, compression=compression, **common)
    return path


def damage_tile(path, index):
    """Overwrite one tile or strip of the full size with nonsense."""
    with tifffile.TiffFile(path) as tiff:
        offset, count = tiff.pages.first.dataoffsets[index], tiff.pages.first.databytecounts[index]
    with path.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"U" * count)
