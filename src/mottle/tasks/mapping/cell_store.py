"""Keeping each cell's features in a Zarr array."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mottle.arrays import Floats
from mottle.errors import OutputError
from mottle.features.recipe import Recipe
from mottle.features.spec import column_prefixes
from mottle.features.tiles import Lattice, Tile
from mottle.outputs import MARK, explained

FORMAT_VERSION = 1


class CellStore:
    """Shape (rows, columns, features), a chunk for each tile. Background and damaged cells are NaN."""

    def __init__(self, path: Path, key: str, recipe: Recipe, lattice: Lattice, tile: tuple[int, int]) -> None:
        import zarr

        self._path = path
        facts = own_facts(path)
        self.resumed = facts.get("key") == key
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
            self._array: Any = (
                zarr.open_array(path, mode="r+")
                if self.resumed
                else zarr.create_array(
                    path,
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


def own_facts(path: Path) -> dict[str, Any]:
    """What mottle noted in the store at a path. Anything else that is there is refused."""
    import zarr

    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        return dict(zarr.open_array(path, mode="r").attrs[MARK])  # type: ignore[arg-type]
    raise OutputError(f"{path} exists and is not mottle's: choose another folder, or delete it first")
