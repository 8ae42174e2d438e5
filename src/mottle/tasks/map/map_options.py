"""The options of `texture_map`, checked against one another and against its model before any work."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from mottle._core.arguments import require_between, require_choice, require_whole
from mottle._core.geometry import Shape
from mottle._core.limits import CELL_SIDE, MAP_LABELS
from mottle._core.threads import cached_property
from mottle.errors import ModelFileError, OptionError, OutputError
from mottle.features.functions import FeatureSpec, features_title, why_not_storable
from mottle.features.presets import is_auto
from mottle.features.tiles import cell_recipe
from mottle.imageops.stain import Stains
from mottle.images.annotations import AnnotationsLike
from mottle.io.model_file import Model
from mottle.parallel import cores
from mottle.tasks.base.models import Predictor, load
from mottle.tasks.map.earlier_runs import earlier_descriptions, folders_model
from mottle.tasks.map.export import MODEL_FILE
from mottle.tasks.map.masked_slides import Background
from mottle.tasks.map.naming import renamed, yet_to_apply
from mottle.tasks.map.region_models import RegionModel, Segmentation, TaughtModel, numbered_textures
from mottle.tasks.map.staining import Stain

MapModel: TypeAlias = RegionModel | Predictor[Any]
Boundaries: TypeAlias = Literal["fine", "cells"]
Unfamiliar: TypeAlias = Literal["mark", "nearest"]

_DEFAULT_CELL = 16
_RECORDED = {
    "background": "auto",
    "boundaries": "fine",
    "stain": "auto",
    "unfamiliar": "mark",
    "save_features": False,
}
"""With their defaults."""
_MANY_BANDS = 64
_CELL_PIXELS_AT_ONCE = 2**24
"""No part of a tile is smaller than a cell, so fewer workers take on huge cells."""


def legend_of(model: MapModel) -> dict[int, str]:
    return model.legend if isinstance(model, RegionModel) else dict(enumerate(model.classes, 1))


@dataclass(frozen=True, eq=False)
class MapOptions:
    """As `texture_map` documents them, with the ``names`` parsed."""

    folder: Path | None
    k: int | None
    annotations: AnnotationsLike | None
    features: FeatureSpec | None
    cell: int | None
    stride: int | None
    microns_per_pixel: float | None
    background: Background
    boundaries: Boundaries
    stain: Stain
    names: dict[str, str]
    unfamiliar: Unfamiliar
    save_features: bool
    model: MapModel | None = None
    is_renaming: bool = False
    """Whether the `model` is the folder's own, and was taken only to be given names."""

    def checked(self, model: Model | str | PathLike[str] | None) -> "MapOptions":
        """These options with their ``model`` opened, or an error."""
        if model is not None:
            self._refuse(
                "a model has its own {}: leave that out, or leave out the model", "k features annotations"
            )
        k = None if self.k is None else require_whole("k", self.k, 1, MAP_LABELS)
        options = replace(self, k=k, model=None if model is None else _opened(model))
        options._check()
        return options

    def for_naming(self, stems: list[str]) -> "MapOptions":
        """With names, those of the maps that the user has seen in the folder: their model, and how they were made."""
        options = self
        is_naming = self.names and self.annotations is None
        if is_naming and self.folder and (earlier := earlier_descriptions(self.folder, stems)):
            if self.model is None:
                options = replace(
                    self,
                    k=None,
                    features=None,
                    is_renaming=True,
                    model=self._folders_model(self.folder, earlier),
                )
            recorded = earlier[0].get("options", {}).items()
            omitted = {
                name: value
                for name, value in recorded
                if getattr(self, name, None) == _RECORDED.get(name, ...)
            }
            (options := replace(options, **omitted))._check()
        if isinstance(options.model, RegionModel) and options.model.names:
            options = replace(options, names=yet_to_apply(options.model.legend, self.names))
        if options.model or options.k:
            renamed(
                legend_of(options.model) if options.model else numbered_textures(options.k or 0),
                options.names,
            )
        return options

    def _folders_model(self, folder: Path, earlier: list[dict[str, Any]]) -> RegionModel:
        model = folders_model(folder, earlier)
        if model is None:
            raise OptionError(
                f"the maps in {folder} came from a model that is not its {MODEL_FILE}: give that as --model"
            )
        own = {}
        if isinstance(model, Segmentation):
            own = {
                "k": model.segmenter.k,
                "features": model.features,
                "cell": model.cell,
                "stride": model.stride,
            }
        features = None if self.features is None or is_auto(self.features) else features_title(self.features)
        given = {"k": self.k, "features": features, "cell": self.cell, "stride": self.stride}
        if other := [name for name, value in given.items() if value not in (None, own.get(name))]:
            raise OptionError(
                f"names are for the labels in {folder}, which were made with another {other[0]}: leave that out, "
                "or map without names first and look at the new labels"
            )
        return model

    @property
    def recorded(self) -> dict[str, Any]:
        """Those that a map records, since they change it and its model does not hold them."""
        return {name: value for name, usual in _RECORDED.items() if (value := getattr(self, name)) != usual}

    def _check(self) -> None:
        for name, kind in (
            ("background", Background),
            ("boundaries", Boundaries),
            ("stain", Stain),
            ("unfamiliar", Unfamiliar),
        ):
            require_choice(name, getattr(self, name), get_args(kind))
        if self.is_taught:
            cause = "a taught map labels every pixel by features of its own"
            self._refuse(cause + ": leave out {}", "k features cell stride save_features")
            if self.boundaries == "cells":
                raise OptionError(f"{cause}: leave out boundaries")
        self.cell_and_stride  # noqa: B018 - raises
        if self.microns_per_pixel is not None:
            require_between("microns_per_pixel", self.microns_per_pixel, 1e-4, 1e9)
        if self.stain == "macenko" and self.model and not self.target:
            raise OptionError(
                "the model has no stains to normalise to: leave out stain, or leave out the model"
            )
        if self.save_features and self.folder is None:
            raise OptionError("features need somewhere to be kept: give an output folder")
        if isinstance(self.features, str) and not is_auto(self.features):
            cell_recipe(self.features)
        if self.folder:
            self._require_storable()

    def _refuse(self, message: str, names: str) -> None:
        values = {name: getattr(self, name) for name in names.split()}
        if given := [name for name, value in values.items() if value is not None and value is not False]:
            raise OptionError(message.format(" and ".join(given)))

    def _require_storable(self) -> None:
        advice = "An output folder records its model, to resume and to tell maps apart: leave out output"
        if self.model is not None:
            try:
                self.model.to_bytes()
            except OutputError as error:
                raise OutputError(f"{error}. {advice}") from None
        elif self.features is not None and (reason := why_not_storable(self.features)):
            raise OutputError(f"{reason}. {advice}")

    @property
    def is_taught(self) -> bool:
        return self.annotations is not None or isinstance(self.model, TaughtModel)

    @property
    def target(self) -> Stains | None:
        """The stains of the model."""
        return self.model.stains if isinstance(self.model, RegionModel) else None

    @property
    def saves_model(self) -> bool:
        return self.model is None or (bool(self.names) and isinstance(self.model, RegionModel))

    @property
    def finds_holes(self) -> bool:
        """Models of whole cells or of tiles may have a label for the holes in tissue."""
        return (
            self.model is None
            or self.is_taught
            or (isinstance(self.model, Segmentation) and bool(self.model.square))
        )

    @cached_property
    def cell_and_stride(self) -> tuple[Shape, int]:
        model, cell, stride = self.model, self.cell, self.stride
        if isinstance(model, Segmentation):
            if cell not in (None, model.cell) or stride not in (None, model.stride):
                raise OptionError(
                    f"the model was made with cell {model.cell} and stride {model.stride}: leave them out"
                )
            return (model.cell, model.cell), model.stride
        default = model.picture_shape if isinstance(model, Predictor) else (_DEFAULT_CELL, _DEFAULT_CELL)
        shape = default if cell is None else (cell, cell)
        shape = require_whole("cell", shape[0], 1, CELL_SIDE), require_whole("cell", shape[1], 1, CELL_SIDE)
        usual = max(1, min(shape) // 2) if isinstance(model, Predictor) else shape[0]
        return shape, usual if stride is None else require_whole("stride", stride, 1, min(shape))

    def default_workers(self, bands: int) -> int:
        (height, width), _ = self.cell_and_stride
        # Each holds a tile and its features, and so many stay within 1 GB.
        most = 2 if bands > _MANY_BANDS else 3 if self.is_taught else 4 if bands else 8
        return max(1, min(cores(), most, _CELL_PIXELS_AT_ONCE // (height * width * max(1, bands // 3))))


def _opened(model: Model | str | PathLike[str]) -> MapModel:
    """The model that a path, a result or a model stands for."""
    loaded = load(model) if isinstance(model, str | PathLike) else getattr(model, "model", model)
    if not isinstance(loaded, RegionModel | Predictor):
        raise ModelFileError(
            f"{model} cannot label regions: give a model from mottle map, train, match or group"
        )
    if len(loaded.classes) > MAP_LABELS:
        raise ModelFileError(
            f"the model has {len(loaded.classes):,} classes, and a map holds at most {MAP_LABELS}"
        )
    return loaded
