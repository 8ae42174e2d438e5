"""Keeps what earlier runs left in a folder: other pictures' maps, their areas, and the models that made them."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from mottle._core.progress import log
from mottle.errors import MottleError, OutputError, PictureError
from mottle.images.codecs.formats import quiet_decoders
from mottle.images.provenance import MapEntry, Origin, Record, text_digest
from mottle.images.slides import open_slide
from mottle.images.sources import Source
from mottle.io.atomic import explain_write_errors, locked, tidied
from mottle.io.model_file import Model
from mottle.io.outputs import GROUND_COLUMN, check_output, is_own_picture, replacing
from mottle.io.tables import read_csv, save_csv, unescape
from mottle.tasks.base.models import load
from mottle.tasks.map.checkpoint import check_store, features_path
from mottle.tasks.map.export import (
    AREAS_FILE,
    MODEL_FILE,
    MapFiles,
    check_outputs,
    model_digest,
    unnamed_digest,
)
from mottle.tasks.map.maps import AREA_COLUMNS, TextureMap
from mottle.tasks.map.masked_slides import stems_of
from mottle.tasks.map.region_models import RegionModel

_LABELS_ENDING = MapFiles.of(Path(), "").labels.name


@contextmanager
def holding_folder(
    folder: Path | None, sources: list[Source], others: list[Path], *, saves_model: bool, save_features: bool
) -> Iterator["EarlierRuns | None"]:
    """Hold the folder for a run. Whatever would be refused after hours of work is refused before any change.

    ``others`` are further inputs, which no output may replace.
    """
    if folder is None:
        yield None
        return
    stems, inputs = stems_of(sources), [*(each.content for each in sources), *others]
    check_outputs(folder, stems, inputs)
    if saves_model:
        check_output(folder / MODEL_FILE, "segmentation", inputs)
    for stem in stems if save_features else ():
        check_store(features_path(folder, stem))
    origins = [Origin.of(source, folder) for source in sources]
    EarlierRuns(folder, sources, origins)  # A refusal here leaves not even a lock file.
    with locked(folder):
        earlier = EarlierRuns(folder, sources, origins)  # Again, as another run may have gone first.
        with tidied(folder):
            earlier.begin()
            yield earlier


class EarlierRuns:
    """An output folder as a run finds it. Raises if the run's files would replace those of other pictures."""

    def __init__(self, folder: Path, sources: list[Source], origins: list[Origin]) -> None:
        self._folder = folder
        self._sources = dict(zip(stems_of(sources), sources, strict=True))
        self._origins = origins
        self._record = Record.read(folder) or Record()
        with explain_write_errors(folder):
            names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
            rows = list(read_csv(folder / AREAS_FILE))[1:] if (folder / AREAS_FILE).is_file() else []
        # The rows of areas.csv, the paths that they list by real path, and the stems that have label files.
        self._areas = [[unescape(cell) for cell in row] for row in rows]
        self._listed = {os.path.realpath(path): path for path in {row[0] for row in self._areas}}
        self._mapped_stems = [
            name.removesuffix(_LABELS_ENDING) for name in names if name.endswith(_LABELS_ENDING)
        ]
        self._displaced: dict[str, Source] = {}
        self._claimed: dict[str, MapEntry] = {}
        # Letter case is ignored even where the file system heeds it, since the folder may be copied to another.
        spellings = {stem.casefold(): stem for stem in [*self._record.maps, *self._mapped_stems]}
        for (stem, source), origin in zip(self._sources.items(), origins, strict=True):
            earlier = stem if stem in self._record.maps else spellings.get(stem.casefold(), stem)
            listed_as = self._claim(earlier, source, origin)
            self._claimed[stem] = MapEntry(origin, sorted({text_digest(source.name), *listed_as}))

    def begin(self) -> None:
        """Rename the maps that are in the way, and note whose the run's files are before it writes any."""
        for stem, source in self._displaced.items():
            self._set_aside(stem, source.name)
        if self._displaced and self._areas:
            self._save_areas(self._areas)
        self._record.maps |= self._claimed
        self._record.save(self._folder)

    def with_kept_names(self, model: RegionModel) -> RegionModel:
        """A model that was fitted again, with the names that it had in the folder."""
        kept = folders_model(self._folder, [])
        return kept if kept and kept.named(()).to_bytes() == model.to_bytes() else model

    def save_model(self, model: Model) -> None:
        """Save the folder's model. Each map that its former model made first gets a copy of that."""
        path = self._folder / MODEL_FILE
        if self._mapped_stems and (digests := _model_digests(path)) and model_digest(model) not in digests:
            for stem in self._mapped_stems:
                if self._was_made_by(stem, digests):
                    with replacing(self._own_model(stem), "segmentation") as temporary:
                        temporary.write_bytes(path.read_bytes())
        model.save(path)

    def finish(self, result: TextureMap) -> list[str]:
        """Save the areas, old and new. Returns the names of the label files that another model made."""
        digest, written = model_digest(result.model), {each.labels_tiff for each in result.pictures}
        stems = {
            stem for stem in self._sources if MapFiles.of(self._folder.absolute(), stem).labels in written
        }
        replaced = {name for stem in stems for name in self._record.maps[stem].names}
        kept = [row for row in self._areas if text_digest(row[0]) not in replaced]
        self._save_areas([*kept, *result.table])
        for stem in stems:
            self._record.maps[stem].names[:] = [text_digest(self._sources[stem].name)]
            with explain_write_errors(own := self._own_model(stem)):
                if (digests := _model_digests(own)) and digest not in digests:
                    own.unlink()
        self._record.save(self._folder)
        unnamed = unnamed_digest(result.model, digest)
        others = (MapFiles.of(self._folder, stem).labels for stem in self._mapped_stems if stem not in stems)
        return [
            path.name
            for path in others
            if is_own_picture(path) and _made_by(_tiff_description(path)) != unnamed
        ]

    def _save_areas(self, rows: Sequence[Sequence[object]]) -> None:
        """Save rows of which only some may have an area on the ground."""
        on_earth = any(cell not in (None, "") for row in rows for cell in row[len(AREA_COLUMNS) :])
        columns = [*AREA_COLUMNS, GROUND_COLUMN] if on_earth else AREA_COLUMNS
        save_csv(self._folder / AREAS_FILE, columns, ([*row, None][: len(columns)] for row in rows))

    def _files(self, stem: str) -> list[Path]:
        """Every file that a map may have: its labels first, and its own copy of a model last."""
        return [*MapFiles.of(self._folder, stem), features_path(self._folder, stem), self._own_model(stem)]

    def _own_model(self, stem: str) -> Path:
        return self._folder / f"{stem}.{MODEL_FILE}"

    def _was_made_by(self, stem: str, digests: set[str]) -> bool:
        """Whether a map was made by the model that has these digests."""
        files = MapFiles.of(self._folder, stem)
        if "model" in (description := _tiff_description(files.labels)):
            return description["model"] in digests
        # Older maps do not name their model. Only one that found its own textures has no uncertainty.
        return bool(description) and not files.uncertainty.exists() and not self._own_model(stem).exists()

    def _claim(self, stem: str, source: Source, origin: Origin) -> list[str]:
        """Take a stem for a picture. Returns the digests of the paths under which the areas list it.

        If another file's map has the stem, the run is refused. If it is the map of another array, which has no name
        that the user could change, or of an unknown picture, it is marked to be set aside.
        """
        files, entry = self._files(stem), self._record.maps.get(stem)
        taken = next((path for path in files[:-1] if path.exists()), None)
        if entry:
            # Numbered stems shift as pictures are added. A map may be replaced if this run maps its picture again.
            if any(map(entry.origin.is_same_picture, chain([origin], self._origins if taken else ()))):
                return entry.names
            if taken and (origin.place or entry.origin.place):
                owners = (f", {path}" for path in self._listed.values() if text_digest(path) in entry.names)
                raise OutputError(
                    f"{taken} belongs to another picture{next(owners, '')}, and the map of {source.name} would "
                    "replace it: choose another folder, or move or delete that map's files first"
                )
        elif (path := self._listed.get(os.path.realpath(source.name))) and _has_size_of(files[0], source):
            return [text_digest(path)]
        if taken and (entry or is_own_picture(files[0])):
            self._displaced[stem] = source
        return []

    def _set_aside(self, stem: str, name: str) -> None:
        """Rename a map's files to ``<stem>-earlier-N``, and likewise any rows of areas listed under ``name``."""
        numbered = (f"{stem}-earlier-{number}" for number in count(1))
        aside = next(each for each in numbered if not any(map(os.path.lexists, self._files(each))))
        for old, new in zip(self._files(stem), self._files(aside), strict=True):
            with explain_write_errors(new), suppress(FileNotFoundError):
                old.rename(new)
        self._mapped_stems = [aside if each == stem else each for each in self._mapped_stems]
        self._areas = [[aside if path == name else path, *rest] for path, *rest in self._areas]
        self._record.maps.pop(stem, None)
        log.info("The earlier map %s is kept as %s.", self._folder / stem, aside)


def earlier_descriptions(folder: Path, stems: list[str]) -> list[dict[str, Any]]:
    """Those of the label files that a folder has for these stems or, if it has none, for any."""
    own = [path for stem in stems if (path := MapFiles.of(folder, stem).labels).is_file()]
    return list(filter(None, map(_tiff_description, own or sorted(folder.glob(f"*{_LABELS_ENDING}")))))


def folders_model(folder: Path, descriptions: list[dict[str, Any]]) -> RegionModel | None:
    """A folder's model, unless it has none or another one made the maps that are so described."""
    digests = _model_digests(folder / MODEL_FILE)
    if not digests:
        return None
    model: RegionModel = load(folder / MODEL_FILE)
    if model.names:
        digests.add(model_digest(model.named(())))
    return model if set(map(_made_by, descriptions)) - {None} <= digests else None


def _made_by(description: dict[str, Any]) -> str | None:
    """The digest of a map's model, without its names."""
    return description.get("unnamed_model", description.get("model"))


def _model_digests(file: Path) -> set[str]:
    """A segmentation model's SHA-256, of its file and as this release would save it. Empty for any other file."""
    digests = set()
    with suppress(MottleError, OSError):
        check_output(file, "segmentation")
        digests.add(sha256(file.read_bytes()).hexdigest())
        digests.add(model_digest(load(file)))
    return digests


def _tiff_description(labels: Path) -> dict[str, Any]:
    import tifffile

    if is_own_picture(labels):
        with suppress(OSError, ValueError, TypeError), quiet_decoders(), tifffile.TiffFile(labels) as tiff:
            return dict(json.loads(tiff.pages.first.description))
    return {}


def _has_size_of(labels: Path, source: Source) -> bool:
    """Whether a label file was made from a picture of this size. True if either cannot be read."""
    with suppress(PictureError, KeyError):
        description = _tiff_description(labels)
        return (description["full_height"], description["full_width"]) == open_slide(source).full_shape
    return True
