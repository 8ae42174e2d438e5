"""Keeps what earlier runs left in a folder: other pictures' maps, their areas, and the models that made them."""

import json
import os
from contextlib import suppress
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from mottle.errors import MottleError, OutputError, PictureError
from mottle.images.provenance import MapEntry, Origin, Record, text_digest
from mottle.images.slides import open_slide
from mottle.images.sources import Source
from mottle.images.tables import read_csv, save_csv, unescape
from mottle.outputs import check_output, explained, is_own_picture, replacing
from mottle.tasks.mapping.cell_store import features_path
from mottle.tasks.mapping.export import AREAS_FILE, MODEL_FILE, MapFiles, model_digest
from mottle.tasks.mapping.results import AREA_COLUMNS, TextureMap
from mottle.tasks.mapping.subjects import stems_of
from mottle.tasks.storage import Model, load

_LABELS_ENDING = MapFiles.of(Path(), "").labels.name


class EarlierRuns:
    """An output folder as a run finds it. Raises if the run's files would replace those of other pictures."""

    def __init__(self, folder: Path, sources: list[Source], origins: list[Origin]) -> None:
        self._folder = folder
        self._sources = dict(zip(stems_of(sources), sources, strict=True))
        self._origins = origins
        self._doubtful: list[str] = []
        self._record = Record.read(folder) or Record()
        with explained(folder):
            names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
            rows = list(read_csv(folder / AREAS_FILE))[1:] if (folder / AREAS_FILE).is_file() else []
        self._areas = [[unescape(cell) for cell in row] for row in rows]
        self._listed = list(dict.fromkeys(row[0] for row in self._areas))
        self._mapped = [name.removesuffix(_LABELS_ENDING) for name in names if name.endswith(_LABELS_ENDING)]
        # Letter case is ignored even where the file system heeds it, since the folder may be copied to another.
        spellings = {stem.casefold(): stem for stem in [*self._record.maps, *self._mapped]}
        for (stem, source), origin in zip(self._sources.items(), origins, strict=True):
            earlier = stem if stem in self._record.maps else spellings.get(stem.casefold(), stem)
            listed_as = self._claim(earlier, source, origin)
            self._record.maps[stem] = MapEntry(origin, sorted({text_digest(source.name), *listed_as}))

    def begin(self) -> None:
        """Note whose the run's files are, before it writes any. Maps that may be other pictures' are renamed."""
        for stem in self._doubtful:
            numbered = (f"{stem}-earlier-{number}" for number in count(1))
            aside = next(each for each in numbered if not any(map(os.path.lexists, self._files(each))))
            for old, new in zip(self._files(stem), self._files(aside), strict=True):
                with explained(new), suppress(FileNotFoundError):
                    old.rename(new)
            self._mapped[self._mapped.index(stem)] = aside
        self._record.save(self._folder)

    def save_model(self, model: Model) -> None:
        """Save the folder's model. Each map that its former model made first gets a copy of that."""
        path = self._folder / MODEL_FILE
        if (digests := _digests_of(path)) and model_digest(model) not in digests:
            for stem in self._mapped:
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
        save_csv(self._folder / AREAS_FILE, AREA_COLUMNS, [*kept, *result.table])
        for stem in stems:
            self._record.maps[stem].names[:] = [text_digest(self._sources[stem].name)]
            with explained(own := self._own_model(stem)):
                if (digests := _digests_of(own)) and digest not in digests:
                    own.unlink()
        self._record.save(self._folder)
        others = (MapFiles.of(self._folder, stem).labels for stem in self._mapped if stem not in stems)
        return [
            path.name for path in others if is_own_picture(path) and _description(path).get("model") != digest
        ]

    def _files(self, stem: str) -> list[Path]:
        """The labels, and all else that a map may have."""
        return [*MapFiles.of(self._folder, stem), features_path(self._folder, stem), self._own_model(stem)]

    def _own_model(self, stem: str) -> Path:
        return self._folder / f"{stem}.{MODEL_FILE}"

    def _was_made_by(self, stem: str, digests: set[str]) -> bool:
        files = MapFiles.of(self._folder, stem)
        if "model" in (description := _description(files.labels)):
            return description["model"] in digests
        # Older maps do not name their model. Only one that found its own textures has no uncertainty.
        return bool(description) and not files.uncertainty.exists() and not self._own_model(stem).exists()

    def _claim(self, stem: str, source: Source, origin: Origin) -> list[str]:
        """Refuse a stem that is another picture's. Returns the digests of the paths that its areas may have."""
        files = self._files(stem)
        taken = next((path for path in files[:-1] if path.exists()), None)
        if entry := self._record.maps.get(stem):
            # Numbered stems shift as pictures are added. One that this run maps again loses nothing by that.
            if any(map(entry.origin.is_same_picture, chain([origin], self._origins if taken else ()))):
                return entry.names
            owners = [path for path in self._listed if text_digest(path) in entry.names]
        else:
            owners = [path for path in self._listed if _could_be_written_as(path, stem)]
            own = [path for path in owners if self._leads_to(path, source)]
            if (own or not owners) and _has_size_of(files[0], source):
                # Earlier releases dropped a map's areas, and with them its path, when they mapped another picture.
                if not own and stem in self._mapped and self._predates_areas(files[0]):
                    self._doubtful.append(stem)
                return list(map(text_digest, own))
        if taken:
            owner = f"another picture, {owners[0]}" if owners else "another picture"
            raise OutputError(
                f"{taken} belongs to {owner}, and the map of {source.name} would replace it: "
                f"choose another folder, rename the picture, or delete that map's files first"
            )
        return []

    def _leads_to(self, path: str, source: Source) -> bool:
        """Whether a path in the areas is a picture's, though the working folder may have changed."""
        if path == source.name or not isinstance(source.content, Path):
            return path == source.name
        starts = (Path(), *self._folder.absolute().parents)
        return os.path.realpath(source.content) in {os.path.realpath(start / path) for start in starts}

    def _predates_areas(self, labels: Path) -> bool:
        """False for a map of a run that stopped before it saved its areas, which is now being resumed."""
        areas = self._folder / AREAS_FILE
        return is_own_picture(labels) and areas.exists() and labels.stat().st_mtime <= areas.stat().st_mtime


def _digests_of(file: Path) -> set[str]:
    """By which maps may name the model of textures in a file: as it was saved, and as this release would save it."""
    digests = set()
    with suppress(MottleError, OSError):
        check_output(file, "segmentation")
        digests.add(sha256(file.read_bytes()).hexdigest())
        digests.add(model_digest(load(file)))
    return digests


def _description(labels: Path) -> dict[str, Any]:
    import tifffile

    if is_own_picture(labels):
        with suppress(OSError, ValueError, TypeError), tifffile.TiffFile(labels) as tiff:
            return dict(json.loads(tiff.pages.first.description))
    return {}


def _has_size_of(labels: Path, source: Source) -> bool:
    """True also if there is nothing to compare, and so nothing that would be replaced."""
    with suppress(PictureError, KeyError):
        description = _description(labels)
        return (description["full_height"], description["full_width"]) == open_slide(source).full_shape
    return True


def _could_be_written_as(path: str, stem: str) -> bool:
    """Whether `stems_of` may have given a stem to a path."""
    file = Path(path.lstrip("#"))
    return stem == file.stem or f"-{file.stem}-{file.suffix[1:]}".rstrip("-") in f"-{stem}"
