"""What a user should know of a run that went through."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mottle.images.codecs.pixel_size import SCALE_TOLERANCE
from mottle.images.slides.georeference import read_georeference
from mottle.tasks.base.reading import Intake, log_note
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, MappedPicture
from mottle.tasks.map.masked_slides import MaskedSlide

_SPLIT_BY_PICTURE = 0.35
_GROUND_SPREAD = 1.25


def _note_on(before: str, names: Sequence[str], after: str) -> Intake:
    """A note that names the first of some pictures, or no note if there are none."""
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return log_note(f"{before} {names[0]}{more}{after}") if names else Intake()


def scale_notes(slides: list[MaskedSlide], microns_per_pixel: float | None) -> Intake:
    places = {slide: place for slide in slides if (place := read_georeference(slide.reader.source))}
    widths = [
        width
        for slide, place in places.items()
        if (width := place.pixel_width(slide.reader.full_shape[1] / 2, slide.reader.full_shape[0] / 2))
    ]
    notes = Intake()
    if widths and max(widths) > _GROUND_SPREAD * min(widths):
        notes = log_note(
            f"These GeoTIFFs have pixels of {min(widths):.3g} to {max(widths):.3g} m, and are read as they are, "
            "so a label may not mean the same on each: resample them to one size."
        )
    return notes if microns_per_pixel is None else notes + _micron_notes(slides, microns_per_pixel)


def _micron_notes(slides: list[MaskedSlide], microns_per_pixel: float) -> Intake:
    scales = {slide.name: slide.reader.full_microns_per_pixel for slide in slides}
    unscaled = [name for name, scale in scales.items() if scale is None]
    coarser = [
        name for name, scale in scales.items() if (scale or 0) > microns_per_pixel * (1 + SCALE_TOLERANCE)
    ]
    working = f"{microns_per_pixel:g} µm a pixel"
    return _note_on(
        "No scale is stated in", unscaled, f", so that is read as it is and not at {working}."
    ) + _note_on("Enlarged", coarser, f" to {working}, which makes texture look smoother than it is.")


def stain_note(foreign: Sequence[str]) -> Intake:
    return _note_on(
        "The stains of", foreign, " have other hues than the model's, so they were not normalised."
    )


def other_models_note(folder: Path, files: list[str]) -> Intake:
    return _note_on(
        f"{folder} still holds",
        files,
        " from an earlier run with another model, whose labels mean other things, in areas.csv too. "
        "For labels that compare, map the pictures in one run, or give each run the same --model.",
    )


def glass_note(pictures: list[MappedPicture], slides: list[MaskedSlide]) -> Intake:
    on_glass = {slide.name for slide in slides if slide.packed_mask}
    bare = [picture.name for picture in pictures if picture.areas.keys() == {BACKGROUND}]
    return _note_on(
        "Found only glass in",
        [name for name in bare if name in on_glass],
        ": if that is wrong, use --background none.",
    ) + _note_on("Found nothing to map in", [name for name in bare if name not in on_glass], ".")


def split_note(pictures: list[MappedPicture]) -> Intake:
    """Says so if the labels tell mainly which picture a place is on, by their normalised mutual information."""
    areas = np.array(
        [[each.areas.get(n, 0) for n in range(BACKGROUND + 1, DAMAGED)] for each in pictures], float
    )
    shares = areas[areas.any(axis=1)]
    shares /= shares.sum(axis=1, keepdims=True) * len(shares)
    of_pictures, of_labels = _entropy(shares.sum(axis=1)), _entropy(shares.sum(axis=0))
    least = min(of_pictures, of_labels)
    if least < 0.1 or of_pictures + of_labels - _entropy(shares) < _SPLIT_BY_PICTURE * least:
        return Intake()
    return log_note(
        "The labels split by picture: some pictures have much of labels that others nearly lack. If the pictures "
        "show like material, the labels may follow their stain, light, focus or scale instead."
    )


def _entropy(shares: np.ndarray) -> float:
    return float(-np.sum(shares[shares > 0] * np.log(shares[shares > 0])))
