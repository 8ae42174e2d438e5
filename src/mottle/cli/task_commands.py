"""The commands that are each a shell round one function: match, similar, group, map, defects, features and show."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import mottle
from mottle._core.display import counted
from mottle.cli.console import say
from mottle.cli.shared_options import (
    DONE,
    READING,
    RESULTS,
    BandsOption,
    HeatMaps,
    Labels,
    Output,
    RangeOption,
    ReadingOptions,
    ResultOptions,
)
from mottle.errors import OptionError

_Count = Annotated[int | None, Parameter(name=["-k", "--k"])]
_OptionalOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]


def match(
    references: Path,
    inputs: list[Path] | None = None,
    /,
    *,
    labels: Labels = None,
    features: str = "auto",
    divergence: str = "auto",
    output: _OptionalOutput = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Name pictures after the reference that each most resembles.

    Args:
        references: A folder with a file or a folder for each label, a CSV manifest, or a model saved with -o.
        inputs: The pictures, folders or CSV manifests to name.
        features: auto (the default), or a spec such as uniform-lbp or uniform-lbp:cell=16,stride=8.
        divergence: adapted, kl, jensen-shannon, chi-square, intersection, hellinger or euclidean. By default
            kl for plain histograms, and otherwise adapted.
        output: Save the references as a model, for mottle match, predict and map.
    """
    from mottle.io.outputs import check_output

    if not inputs and not output:
        raise OptionError("there is nothing to do: give pictures to name, or -o MODEL to save the references")
    read = references, *(inputs or ())
    if output:
        check_output(output, "references", read)
    results = results.with_checked_paths(*read, output)
    result = mottle.match(
        references,
        inputs or None,
        labels=labels,
        features=features,
        divergence=divergence,
        **reading.keywords(),
    )
    if output:
        result.save(output)
        say(f"Saved: {output}")
    return results.deliver(result)


def similar(
    image: Path,
    inputs: list[Path],
    /,
    *,
    top: Annotated[int, Parameter(name=["--top", "-n"])] = 20,
    features: str | None = None,
    distance: str = "euclidean",
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """List the pictures nearest to a query.

    Args:
        image: The query.
        inputs: Pictures, folders, CSV manifests, or files from mottle features.
        top: How many to list, or 0 for all. By default 20.
        features: A SPEC. By default a feature file's own, or else patterns+gradients+colors.
        distance: euclidean (the default) or, between histograms, chi-square, hellinger, intersection,
            jensen-shannon or kl.
    """
    results = results.with_checked_paths(image, *inputs)
    options: dict[str, Any] = {"top": top or None, "features": features, "distance": distance}
    return results.deliver(mottle.similar(image, inputs, **options, **reading.keywords()))


def group(
    inputs: list[Path],
    /,
    *,
    k: _Count = None,
    output: _OptionalOutput = None,
    features: str = "auto",
    copy_to: Path | None = None,
    link_to: Path | None = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Sort pictures into groups by colour and texture, without labels.

    Args:
        inputs: Pictures, folders or CSV manifests.
        k: How many groups. By default it is chosen, and the report says why.
        output: Save the groups as a model, with which predict assigns new pictures. The report goes beside it.
        features: auto (the default), or a spec such as mean-rgb.
        copy_to: Copy the pictures into a folder for each group, below this one.
        link_to: The same, with symbolic links.
    """
    from mottle.io.outputs import check_output

    if copy_to and link_to and copy_to.resolve() == link_to.resolve():
        raise OptionError("--copy-to and --link-to name the same folder: give one of them")
    if output:
        check_output(output, "groups", inputs)
    results = results.with_checked_paths(*inputs, beside=output)
    grouping = mottle.group(inputs, k, features=features, **reading.keywords())
    say(f"{counted(grouping.k, 'group')}: {grouping.reason}")
    if output:
        grouping.save(output)
        say(f"Saved: {output}")
    if copy_to:
        grouping.copy_to(copy_to)
    if link_to:
        grouping.link_to(link_to)
    return results.deliver(grouping)


def map(
    images: list[Path],
    /,
    *,
    output: Output,
    k: _Count = None,
    annotations: Path | None = None,
    model: Path | None = None,
    features: str | None = None,
    cell: int | None = None,
    stride: int | None = None,
    microns_per_pixel: Annotated[float | None, Parameter(alias="--mpp")] = None,
    background: Literal["auto", "glass", "none"] = "auto",
    boundaries: Literal["fine", "cells"] = "fine",
    stain: Literal["auto", "macenko", "none"] = "auto",
    names: str | None = None,
    unfamiliar: Literal["mark", "nearest"] = "mark",
    save_features: bool = False,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Show which regions of slides or other large pictures share a texture.

    Args:
        images: Slides, pictures, or folders of them.
        output: The folder for the labels, outlines, areas, model and report. The same command resumes a stopped run.
        k: How many textures to find. By default it is chosen.
        annotations: In place of finding textures, marks to learn classes from: a label picture, painted strokes or
            GeoJSON; or a folder of them, named like the pictures.
        model: In place of finding textures, a model from mottle map, train, match or group.
        features: A spec of descriptors that pool by cell. By default texture-energy.
        cell: The side of a cell in pixels. By default 16, or the size of the model's pictures.
        stride: Pixels from cell to cell; less than a cell makes them overlap.
        microns_per_pixel: The scale to work at. By default the coarsest of the slides' own, unless far from the rest.
        background: glass skips bare glass, none maps everything, and auto skips it on slides only.
        boundaries: fine places them within cells, by default to 4 pixels; cells gives a label for each cell.
        stain: macenko normalises bright-field stains to the model's. auto does so for slides, and for pictures that
            look like haematoxylin and eosin.
        names: As in 1=tumor,2=stroma,3=stroma. Labels with one name are merged. Add it to the command of a finished
            map, and the pictures are not described again.
        unfamiliar: For a model of whole pictures. mark gives windows that are unlike all its classes an area of their
            own, and nearest gives them their likeliest class.
        save_features: Keep each cell's features in a Zarr array.
    """
    results = results.with_checked_paths(*images, annotations, model, beside=output / "report")
    mapped = mottle.texture_map(
        images,
        output,
        k=k,
        annotations=annotations,
        model=model,
        features=features,
        cell=cell,
        stride=stride,
        microns_per_pixel=microns_per_pixel,
        background=background,
        boundaries=boundaries,
        stain=stain,
        names=names,
        unfamiliar=unfamiliar,
        save_features=save_features,
        **reading.keywords(),
    )
    say(f"{counted(mapped.k, 'label')}: {mapped.reason}")
    if mapped.score:
        say(mapped.score.sentence(dict(mapped.legend)))
        for name, recall in mapped.summary()["recall"].items():
            say(f"  {name}: {'not scored' if recall is None else f'{recall:.1%}'}")
    say(f"Saved {counted(len(mapped.pictures), 'map')} in {output}")
    return results.deliver(mapped)


def defects(
    good: Path,
    inputs: list[Path] | None = None,
    /,
    *,
    output: _OptionalOutput = None,
    bad: list[Path] | None = None,
    masks: Path | None = None,
    false_alarms: str = "0.02",
    heatmaps: HeatMaps = None,
    labels: Labels = None,
    groups: str | None = None,
    seed: int = 0,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Learn what good samples look like, and find the pictures with defects.

    Args:
        good: A folder or CSV manifest of good pictures. Or labelled pictures with a class called good, as in
            MVTec's layout.
        inputs: The pictures, folders or CSV manifests to inspect. By default those under test/, or else the given
            pictures, each held out.
        output: Save the model, for mottle predict. The report goes beside it.
        bad: Pictures of known defects, to learn from too. It may be repeated.
        masks: A folder of masks of those defects, named after their pictures.
        false_alarms: The share of good pictures that may be called defective, as 0.02 or 2%, the default.
        groups: A regular expression that finds a picture's part or batch in its path, or none. By default the
            folders of good pictures, or the manifest's group column.
        seed: Another number than 0 gives other folds and samples.
    """
    from mottle.io.outputs import check_folder, check_output

    try:
        share = float(false_alarms.removesuffix("%")) / (100 if false_alarms.endswith("%") else 1)
    except ValueError:
        raise OptionError(
            f"--false-alarms {false_alarms} is not understood: give a share, as 0.02 or 2%"
        ) from None
    read = good, *(inputs or ()), *(bad or ()), masks
    if output:
        check_output(output, "defects", read)
    if heatmaps:
        check_folder(heatmaps)
    results = results.with_checked_paths(*read, beside=output)
    inspection = mottle.defects(
        good,
        inputs or None,
        bad=bad,
        masks=masks,
        false_alarms=share,
        labels=labels,
        groups=groups,
        seed=seed,
        **reading.keywords(),
    )
    if output:
        inspection.save(output)
        say(f"Saved: {output}")
    if heatmaps:
        inspection.save_heatmaps(heatmaps)
        say(f"Heat maps: {heatmaps}")
    return results.deliver(inspection)


def features(
    inputs: list[Path],
    /,
    *,
    output: Output,
    features: str | None = None,
    reading: ReadingOptions = READING,
    results: ResultOptions = RESULTS,
) -> int:
    """Save a row of features for each picture.

    Args:
        inputs: Pictures, folders or CSV manifests.
        output: The file to write, ending in .npz, .csv or .parquet.
        features: A SPEC, as listed below. By default patterns+gradients+colors, as for similar.
    """
    from mottle.features.presets import DEFAULT_FEATURES
    from mottle.io.outputs import refuse_inputs

    def show(saved: Any) -> None:
        say(f"Saved {counted(len(saved), 'row')} of {counted(len(saved.names), 'value')}: {output}")

    refuse_inputs(output, inputs)
    results = results.with_checked_paths(*inputs, output)
    spec = DEFAULT_FEATURES if features is None else features
    return results.deliver(mottle.save_features(inputs, output, spec, **reading.keywords()), show)


def show(
    image: Path,
    /,
    *,
    output: Output,
    features: str = "lbp",
    range: RangeOption = None,
    bands: BandsOption = None,
) -> int:
    """Draw what some descriptors see in a picture.

    Args:
        image: The picture.
        output: The picture to write, ending in .png, .jpg or .tiff.
        features: A SPEC, as listed below. By default lbp.
    """
    from mottle.io.outputs import check_output

    check_output(output, "picture", [image])
    mottle.show(image, features, output, value_range=range, bands=bands)
    say(f"Saved: {output}")
    return DONE
