"""Keeping each cell's features in a Zarr array."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.geometry import Tile
from mottle.errors import OutputError
from mottle.features.recipe import Recipe
from mottle.features.spec import column_prefixes
from mottle.features.tiles import Lattice
from mottle.io.atomic import explained
from mottle.io.outputs import MARK

FORMAT_VERSION = 1
_UNFINISHED = ".mottle-unfinished"
"""The hidden folder in which stores are filled."""


class CellStore:
    """Shape (rows, columns, features), a chunk for each tile. Background and damaged cells are NaN.

    It is filled in a hidden folder and gets its name when whole, since missing tiles would pass for background.
    """

    def __init__(
        self, path: Path, key: str, recipe: Recipe, lattice: Lattice, tile: tuple[int, int], *, begun: bool
    ) -> None:
        """``begun`` says that an earlier run finished some tiles under this key."""
        import zarr

        self._target, hidden = path, path.parent / _UNFINISHED / path.name
        earlier = [each for each in (hidden, path) if begun and _facts(each).get("key") == key]
        self.resumed = bool(earlier)
        self._path = earlier[0] if earlier else hidden
        names = [
            f"{prefix}_{name}"
            for prefix, block in zip(column_prefixes(recipe.blocks), recipe.blocks, strict=True)
            for name in block.names()
        ]
        facts = {
            "format": FORMAT_VERSION,
            "key": key,
            "recipe": recipe.spec,
            "cell": lattice.cell,
            "stride": lattice.stride,
        }
        with explained(path):
            if not self.resumed:
                shutil.rmtree(hidden, ignore_errors=True)
            self._array: Any = (
                zarr.open_array(self._path, mode="r+")
                if self.resumed
                else zarr.create_array(
                    hidden,
                    shape=(*lattice.shape, recipe.length),
                    chunks=(*tile, recipe.length),
                    dtype="float32",
                    fill_value=np.nan,
                    attributes={MARK: facts, "names": names},  # type: ignore[dict-item, unused-ignore]
                    overwrite=True,
                )
            )

    def add(self, tile: Tile, features: Floats) -> None:
        with explained(self._path):
            self._array[tile.top : tile.bottom, tile.left : tile.right] = features

    def finish(self) -> None:
        """Give the store its name, in place of an earlier one."""
        if self._path == self._target:
            return
        check_store(self._target)
        with explained(self._target):
            for chunk in self._path.rglob("*.partial"):  # Zarr was writing it when a run was killed.
                chunk.unlink()
            if self._target.exists():
                shutil.rmtree(former := self._path.with_suffix(".former"), ignore_errors=True)
                self._target.rename(former)
            self._path.rename(self._target)


def features_path(folder: Path, stem: str) -> Path:
    return folder / f"{stem}.features.zarr"


def remove_unfinished_stores(folder: Path) -> None:
    """Delete the stores that were replaced, and those of runs that were given up."""
    shutil.rmtree(folder / _UNFINISHED, ignore_errors=True)


def check_store(path: Path) -> None:
    """Refuse a path that holds anything but a store of mottle's."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())) and not _facts(path):
        raise OutputError(f"{path} exists and is not mottle's: choose another folder, or delete it first")


def _facts(path: Path) -> dict[str, Any]:
    import zarr

    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(zarr.open_array(path, mode="r").attrs[MARK])  # type: ignore[arg-type]
    return {}
