"""The command that maps the textures of large pictures."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from mottle._core.progress import counted
from mottle.cli.common import READING, RESULTS, Count, Output, Reading, Results
from mottle.cli.console import say


def map(
    images: list[Path],
    /,
    *,
    output: Output,
    k: Count = None,
    model: Path | None = None,
    features: str | None = None,
    cell: int | None = None,
    stride: int | None = None,
    microns_per_pixel: Annotated[float | None, Parameter(alias="--mpp")] = None,
    background: Literal["auto", "glass", "none"] = "auto",
    save_features: bool = False,
    reading: Reading = READING,
    results: Results = RESULTS,
) -> int:
    """Show which regions of slides or other large pictures share a texture.

    Args:
        images: Slides, pictures, or folders of them.
        output: The folder for the labels, outlines, areas, model and report. The same command resumes a stopped run.
        k: How many textures to find. By default it is chosen.
        model: In place of finding textures, a model from mottle map, train, match or group.
        features: A spec of descriptors that pool by cell. By default regions.
        cell: The side of a cell in pixels. By default 16, or the size of the model's pictures.
        stride: Pixels from cell to cell; less than a cell makes them overlap.
        microns_per_pixel: The scale to work at. By default the coarsest of the slides' own, unless far from the rest.
        background: glass skips bare glass, none maps everything, and auto skips it on slides only.
        save_features: Keep each cell's features in a Zarr array.
    """
    import mottle

    results = results.prepared(*images, model, beside=output / "report")
    mapped = mottle.texture_map(
        images,
        output,
        k=k,
        model=model,
        features=features,
        cell=cell,
        stride=stride,
        microns_per_pixel=microns_per_pixel,
        background=background,
        save_features=save_features,
        **reading.keywords(),
    )
    say(f"{counted(len(mapped.names), 'label')}: {mapped.reason}")
    say(f"Saved {counted(len(mapped.pictures), 'map')} in {output}")
    return results.deliver(mapped)
