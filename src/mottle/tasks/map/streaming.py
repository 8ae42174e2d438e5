"""Labelling every tile of every picture, going on from where an earlier run stopped."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mottle._core.arrays import Array
from mottle._core.display import counted
from mottle._core.geometry import Box, Shape
from mottle._core.progress import Progress, log
from mottle.errors import PictureError
from mottle.features.tiles import CellGrid, Lighting
from mottle.images.annotations import Marks
from mottle.images.slides import Slide
from mottle.images.sources import Skipped
from mottle.parallel import Pool
from mottle.tasks.map.checkpoint import (
    CellStore,
    Checkpoint,
    LabelledTile,
    StoredRaster,
    features_path,
    key_of,
)
from mottle.tasks.map.export import export_map
from mottle.tasks.map.labellers import Labeller, PixelLabeller, label_tile
from mottle.tasks.map.maps import Color, MappedPicture
from mottle.tasks.map.masked_slides import MaskedSlide, measure_lighting
from mottle.tasks.map.overviews import Overview, plan_overviews
from mottle.tasks.map.rasters import CellLayout
from mottle.tasks.map.suggestions import with_marks, with_suggestions
from mottle.tasks.map.tile_jobs import TileJob, preview_tile

TILE_SIDE = 2048
"""The usual side of a tile, in pixels."""
_HALOS_A_TILE, _MOST_GROWN = 40, 2
"""A halo is described again for each tile, so a tile grows to this many halos, by at most this factor."""


@dataclass(eq=False)
class _SlideState:
    """How one picture is tiled, and how far its labelling has got."""

    slide: MaskedSlide
    grid: CellGrid
    tile_shape: Shape
    halo: int
    lighting: Lighting
    overview: Overview
    key: str
    store: CellStore | None
    finished: set[Box]
    """The tiles that earlier runs labelled."""

    damaged: set[Box] = field(default_factory=set)
    fault: str | None = None
    """Why the picture gets no map."""

    def jobs(self) -> Iterator[TileJob]:
        jobs = self.slide.jobs(self.grid, self.tile_shape, self.halo)
        return (replace(job, overview=self.overview) for job in jobs)

    def pending_jobs(self) -> Iterator[TileJob]:
        return (replace(job, lighting=self.lighting) for job in self.jobs() if job.tile not in self.finished)


@dataclass(frozen=True, eq=False)
class MapStream:
    """A labeller, and where its work goes."""

    labeller: Labeller
    legend: dict[int, str]
    values: Array
    """With the `legend`, from `merged_legend`."""

    colors: dict[int, Color]
    marks: dict[Slide, Marks]
    folder: Path | None
    checkpoint: Checkpoint
    made_with: dict[str, Any]
    """What the label files record of the model and the options."""

    drops_other_work: bool
    """Whether the checkpoint loses what this run does not use. Naming one picture should not cost the others' tiles."""

    def map(self, slides: list[MaskedSlide], pool: Pool) -> tuple[list[MappedPicture], list[Skipped]]:
        """The pictures that were mapped, and what could not be read."""
        lightings = measure_lighting(slides, lit, pool) if (lit := self.labeller.lit_recipe) else {}
        states, pictures, skipped = [], [], []
        for slide, overview in zip(
            slides, plan_overviews([each.reader.shape for each in slides]), strict=True
        ):
            if isinstance(lighting := lightings.get(slide.reader, {}), PictureError):
                skipped.append(Skipped(slide.name, str(lighting)))
            else:
                states.append(self._start(slide, lighting, overview))
        if self.drops_other_work:
            self.checkpoint.delete_unused()
        if resumed := sum(len(state.finished) for state in states):
            log.info("Going on from %s that an earlier run finished.", counted(resumed, "tile"))
        for state in states:
            self._restore_previews(state, pool)
        pending = [[job.tile for job in state.pending_jobs()] for state in states]
        progress = Progress("Mapping tiles", sum(map(len, pending)))
        # One stream over all the pictures, so that workers go on while a finished one is written out.
        work = partial(label_tile, self.labeller)
        with closing(pool.map(work, (job for state in states for job in state.pending_jobs()))) as outcomes:
            for state, tiles in zip(states, pending, strict=True):
                for tile, outcome in zip(tiles, outcomes, strict=False):
                    self._record(state, tile, outcome)
                    progress.advance()
                if state.fault is None:
                    pictures.append(self._export(state, pool))
                if state.fault or state.damaged:
                    skipped.append(Skipped(state.slide.name, state.fault or _damage_message(state.damaged)))
        return pictures, skipped

    def _start(self, slide: MaskedSlide, lighting: Lighting, overview: Overview) -> _SlideState:
        """Choose a picture's tiles, and look up those that are finished."""
        reader, labeller, halo = slide.reader, self.labeller, self.labeller.halo
        grid = CellGrid(reader.shape, labeller.cell, labeller.stride)
        tile_shape, model = self._tile_shape(reader.band_height), self.made_with.get("unnamed_model")
        labelling = model, grid, tile_shape, halo, labeller.factor, labeller.keep_features
        reading = labeller.depth, reader.microns_per_pixel, slide.packed_mask is None, slide.restaining
        key = key_of(reader.identity, slide.stem, labelling, reading, pickle.dumps(lighting))
        store, finished = None, self.checkpoint.finished_tiles(key)
        if self.folder and labeller.keep_features and labeller.recipe:
            path = features_path(self.folder, slide.stem)
            store = CellStore(path, key, labeller.recipe, grid, tile_shape, begun=bool(finished))
            if not store.resumed:  # The finished tiles' features are gone.
                self.checkpoint.delete_tiles(key)
                finished = set()
        return _SlideState(slide, grid, tile_shape, halo, lighting, overview, key, store, finished)

    def _tile_shape(self, band_height: int | None) -> Shape:
        """Square, or for a wide file of compressed strips, low enough that a band's strips stay in the cache."""
        labeller, stride, halo = self.labeller, self.labeller.stride, self.labeller.halo
        grown = min(_HALOS_A_TILE * halo, _MOST_GROWN * TILE_SIDE // stride)
        side = max(1, min(max(TILE_SIDE // stride, grown), labeller.largest_tile))
        if band_height is None:
            return side, side
        fitting = (band_height - labeller.cell[0] - 2 * labeller.margin) // stride - 2 * halo
        rows = min(side, max(fitting, 1, 2 * halo, 2 * labeller.margin // stride))
        return rows, max(side, side * (side + 2 * halo) // (rows + 2 * halo))

    def _restore_previews(self, state: _SlideState, pool: Pool) -> None:
        """A run that ended kept its labels and no pixels, so those tiles are read again for the report."""
        if not (tiles := self.checkpoint.tiles_without_preview(state.key)):
            return
        progress = Progress("Reading for the report", len(tiles))
        jobs = [job for job in state.jobs() if job.tile in tiles]
        for job, preview in zip(
            jobs, pool.map(partial(preview_tile, self.labeller.depth), jobs), strict=True
        ):
            if isinstance(preview, PictureError):
                state.fault = state.fault or str(preview)
            else:
                self.checkpoint.add_preview(state.key, job.tile, preview)
            progress.advance()

    def _record(self, state: _SlideState, tile: Box, outcome: LabelledTile | PictureError) -> None:
        if isinstance(outcome, PictureError):
            state.fault = state.fault or str(outcome)
            return
        # Features go first, so that a tile which the checkpoint calls finished always has them.
        if state.store and outcome.features is not None:
            state.store.add(tile, outcome.features)
        self.checkpoint.add_tile(state.key, tile, outcome)
        state.damaged.update(outcome.damaged)

    def _export(self, state: _SlideState, pool: Pool) -> MappedPicture:
        if state.store:
            state.store.finish()
        reader, depth, factor = state.slide.reader, self.labeller.depth, self.labeller.factor
        layout = CellLayout(reader.shape, reader.full_shape, self.labeller.stride // factor)
        stored = partial(StoredRaster, self.checkpoint, state.key, shape=layout.shape, factor=factor)

        def display(pixels: Array) -> Array:
            return depth.display(depth.scaled_tile(pixels, reader.value_range))

        picture = export_map(
            state.slide.name,
            state.slide.stem,
            self.folder,
            slide=reader,
            display=display,
            labels=stored("labels", table=self.values),
            uncertainty=stored("uncertainty") if self.labeller.has_uncertainty else None,
            stride=layout.stride,
            overview=state.overview,
            previews=self.checkpoint.previews(state.key),
            legend=self.legend,
            colors=self.colors,
            smooth=factor > 1,
            made_with=self.made_with,
            pool=pool,
        )
        if reader in self.marks:
            picture = with_marks(picture, self.marks[reader], self.values)
        if isinstance(self.labeller, PixelLabeller):
            picture = with_suggestions(picture, reader, display, state.overview.pictures)
        return picture


def _damage_message(damaged: set[Box]) -> str:
    top, left, *_ = min(box.edges for box in damaged)
    return f"parts of it cannot be read, the first at x={left}, y={top}; they are labelled as damaged (255)"
