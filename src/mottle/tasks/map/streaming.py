"""Labelling every tile of every picture, going on from where an earlier run stopped."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Tile
from mottle._core.progress import Progress, counted, log
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, Lighting, margin_of
from mottle.imageops.color import as_bytes
from mottle.images.sources import Skipped
from mottle.parallel import Pool
from mottle.tasks.map.cell_store import CellStore, features_path
from mottle.tasks.map.checkpoint import Checkpoint, StoredGrid, key_of
from mottle.tasks.map.export import finish_picture, model_digest
from mottle.tasks.map.lighting import lightings_of
from mottle.tasks.map.map_slides import MapSlide
from mottle.tasks.map.maps import MappedPicture
from mottle.tasks.map.textures import Segmentation
from mottle.tasks.map.tile_jobs import (
    GLASS,
    Labelled,
    Mapper,
    TileJob,
    label_piece,
    overview_box,
    preview_piece,
)

TILE_SIDE = 2048
_MOST_GROWN = 4
_HALOS_A_TILE = 8
_TILE_VALUES = 2**22


@dataclass(eq=False)
class _Job:
    """One picture's part of a run."""

    subject: MapSlide
    lattice: Lattice
    tile: tuple[int, int]
    halo: int
    lighting: Lighting
    key: str
    store: CellStore | None
    finished: set[Tile]
    damaged: set[Tile] = field(default_factory=set)
    fault: str | None = None

    def pieces(self) -> Iterator[TileJob]:
        every = self.subject.pieces(self.lattice, self.tile, self.halo)
        return (replace(piece, lighting=self.lighting) for piece in every if piece.tile not in self.finished)


@dataclass(frozen=True)
class Run:
    model: Mapper
    recipe: Recipe
    cell: tuple[int, int]
    stride: int
    folder: Path | None
    save_features: bool
    checkpoint: Checkpoint

    def map(self, subjects: list[MapSlide], pool: Pool) -> tuple[list[MappedPicture], list[Skipped]]:
        """The pictures that were mapped, and what could not be read."""
        model_key = model_digest(self.model)
        # Any other model evens out the light in each window.
        lightings = lightings_of(subjects, self.recipe, pool) if isinstance(self.model, Segmentation) else {}
        jobs, skipped = [], []
        for subject in subjects:
            if isinstance(lighting := lightings.get(subject.slide, {}), PictureError):
                skipped.append(Skipped(subject.name, str(lighting)))
            else:
                jobs.append(self._job(subject, lighting, model_key))
        self.checkpoint.forget_the_rest()
        if resumed := sum(len(job.finished) for job in jobs):
            log.info("Going on from %s that an earlier run finished.", counted(resumed, "tile"))
        self._restore_previews(jobs, pool)
        tiles = [[piece.tile for piece in job.pieces()] for job in jobs]
        progress = Progress("Mapping tiles", sum(map(len, tiles)))
        # One stream over all the pictures, so that workers go on while a finished one is written out.
        work = partial(label_piece, self.model, self.recipe, self.save_features)
        pictures = []
        with closing(pool.map(work, (piece for job in jobs for piece in job.pieces()))) as outcomes:
            for job, own in zip(jobs, tiles, strict=True):
                for tile, outcome in zip(own, outcomes, strict=False):
                    self._keep(job, tile, outcome)
                    progress.advance()
                if job.fault is None:
                    pictures.append(self._finished(job, model_key))
                if job.fault or job.damaged:
                    skipped.append(Skipped(job.subject.name, job.fault or _damage_in_words(job.damaged)))
        return pictures, skipped

    def _job(self, subject: MapSlide, lighting: Lighting, model_key: str) -> _Job:
        slide = subject.slide
        lattice = Lattice(slide.shape, self.cell, self.stride)
        halo = self.model.segmenter.reach if isinstance(self.model, Segmentation) else 0
        tile = self._tile_shape(slide.band_height, halo)
        options = self.recipe.depth, lattice, tile, slide.microns_per_pixel, subject.packed_tissue is None
        key = key_of(
            model_key, slide.identity, subject.stem, self.save_features, pickle.dumps(lighting), *options
        )
        store, finished = None, self.checkpoint.finished(key)
        if self.folder and self.save_features:
            path = features_path(self.folder, subject.stem)
            store = CellStore(path, key, self.recipe, lattice, tile, begun=bool(finished))
            finished = finished if store.resumed else self.checkpoint.restarted(key)
        return _Job(subject, lattice, tile, halo, lighting, key, store, finished)

    def _restore_previews(self, jobs: list[_Job], pool: Pool) -> None:
        """A run that ended kept its labels and no pixels, so those tiles are read again for the report."""
        for job in jobs:
            if not (bare := self.checkpoint.without_preview(job.key)):
                continue
            progress = Progress("Reading for the report", len(bare))
            every = job.subject.pieces(job.lattice, job.tile, job.halo)
            pieces = [piece for piece in every if piece.tile in bare]
            for piece, preview in zip(
                pieces, pool.map(partial(preview_piece, self.recipe), pieces), strict=True
            ):
                if isinstance(preview, PictureError):
                    job.fault = job.fault or str(preview)
                else:
                    self.checkpoint.add_preview(job.key, piece.tile, preview)
                progress.advance()

    def _tile_shape(self, band_height: int | None, halo: int) -> tuple[int, int]:
        """Square, or for a wide file of compressed strips, low enough that a band's strips stay in the cache."""
        # The halo is described again for each tile, so tiles of large cells grow to keep its share small.
        grown = min(_HALOS_A_TILE * halo, _MOST_GROWN * TILE_SIDE // self.stride)
        side = max(
            1, min(max(TILE_SIDE // self.stride, grown), int((_TILE_VALUES / self.recipe.length) ** 0.5))
        )
        if band_height is None:
            return side, side
        reach = margin_of(self.recipe.blocks) if isinstance(self.model, Segmentation) else 0
        rows = min(side, max(1, halo, (band_height - self.cell[0] - 2 * reach) // self.stride - 2 * halo))
        return rows, max(side, side * (side + 2 * halo) // (rows + 2 * halo))

    def _keep(self, job: _Job, tile: Tile, outcome: Labelled | PictureError) -> None:
        if isinstance(outcome, PictureError):
            job.fault = job.fault or str(outcome)
            return
        if job.store and outcome.features is not None:
            job.store.add(tile, outcome.features)
        self.checkpoint.add(job.key, tile, outcome)
        job.damaged.update(outcome.damaged)

    def _finished(self, job: _Job, model_key: str) -> MappedPicture:
        subject = job.subject
        if job.store:
            job.store.finish()
        labels, uncertainty = (
            StoredGrid(self.checkpoint, job.key, name, job.lattice.shape)
            for name in ("labels", "uncertainty")
        )
        return finish_picture(
            subject.name,
            subject.stem,
            self.folder,
            slide=subject.slide,
            display=lambda pixels: as_bytes(self.recipe.depth.scaled_tile(pixels, subject.slide.value_range)),
            labels=labels,
            uncertainty=None if isinstance(self.model, Segmentation) else uncertainty,
            stride=self.stride,
            overview=self._overview(job),
            names=self.model.classes,
            model=model_key,
        )

    def _overview(self, job: _Job) -> Array:
        """Put together from the tiles, so that no slide is read a second time."""
        lattice = job.lattice
        whole = overview_box(Tile(0, 0, *lattice.picture), lattice.picture)
        overview = np.full((whole.bottom + 1, whole.right + 1, 3), GLASS, np.uint8)
        for tile, preview in self.checkpoint.stored(job.key, "preview", Tile(0, 0, *lattice.shape)):
            box = overview_box(lattice.squares(tile), lattice.picture)
            overview[box.inside(whole)] = np.asarray(
                cv2.imdecode(np.frombuffer(preview, np.uint8), cv2.IMREAD_COLOR)
            )
        return overview[:-1, :-1].copy()


def _damage_in_words(damaged: set[Tile]) -> str:
    first = min(damaged)
    return f"parts of it cannot be read, the first at x={first.left}, y={first.top}; they are labelled as damaged (255)"
