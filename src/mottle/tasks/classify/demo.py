"""A first model that needs no download: tell which photo a small grey patch was cut from.

The photos ship inside scikit-image's wheel, which credits them as follows.

- brick and gravel: CC0Textures (Bricks25 and Gravel04), CC0.
- grass: linolafett on DeviantArt, CC0.
- cat: Stefan van der Walt, CC0.
- coffee: Rachel Michetti, CC0.
- tissue: the Center for Microscopy And Molecular Imaging; no known copyright restrictions.
"""

from collections.abc import Iterator
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle.errors import OutputError, PictureError
from mottle.images.decode import read_picture
from mottle.images.sources import Source
from mottle.io.atomic import atomically
from mottle.io.outputs import check_output
from mottle.io.skimage_data import skimage_file
from mottle.tasks.classify.training import Training, train

_PHOTOS = {
    "brick": "brick.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "grass": "grass.png",
    "gravel": "gravel.png",
    "tissue": "ihc.png",
}
_REGIONS_A_SIDE = 3
_PATCHES_A_SIDE = 3
_PATCH_SIDE = 48


def demo(folder: str | PathLike[str]) -> Training:
    """Cut the patches into ``folder/patches``, train with the defaults, and save ``folder/demo.mottle``.

    Each photo is divided into 3×3 regions, and no patch crosses a region's edge. The regions on the diagonal
    go to ``patches/test`` and the rest to ``patches/train``, with a folder (and so a group) for each region.
    """
    data, model = Path(folder, "patches"), Path(folder, "demo.mottle")
    check_output(model, "classifier")
    patches = {data / name: pixels for name, pixels in _patches()}
    missing = [path for path, pixels in patches.items() if not _already_written(path, pixels)]
    for path in missing:
        _write(path, patches[path])
    training = train(data)
    training.save(model)
    return training


def _patches() -> Iterator[tuple[Path, Array]]:
    for label, file_name in _PHOTOS.items():
        with skimage_file(file_name).open("rb") as stream:
            # In colour, the photos could be told apart without looking at texture.
            photo = np.asarray(Image.open(stream).convert("L"))
        height, width = (side // _REGIONS_A_SIDE for side in photo.shape)
        for row, column in product(range(_REGIONS_A_SIDE), repeat=2):
            part = "test" if row == column else "train"
            region = Path(part, label, f"region-{row * _REGIONS_A_SIDE + column + 1}")
            for top, left in product(_starts(row, height), _starts(column, width)):
                pixels = photo[top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
                yield region / f"{label}-y{top}-x{left}.png", pixels


def _starts(region: int, length: int) -> list[int]:
    """Where patches start along one axis, spread evenly over a region of that length."""
    offsets = np.linspace(0, length - _PATCH_SIDE, _PATCHES_A_SIDE)
    return [region * length + int(offset) for offset in offsets]


def _already_written(path: Path, pixels: Array) -> bool:
    """Patches carry no mark of mottle's, since listing would then skip them. Their pixels identify them."""
    if not path.exists():
        return False
    try:
        same = np.array_equal(read_picture(Source(str(path), path)).pixels, pixels)
    except PictureError:
        same = False
    if not same:
        raise OutputError(f"{path} exists and is not the demo's patch: move it, or choose another folder")
    return True


def _write(path: Path, pixels: Array) -> None:
    with atomically(path) as temporary:
        Image.fromarray(pixels).save(temporary)
