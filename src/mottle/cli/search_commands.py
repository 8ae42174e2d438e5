"""The command that names pictures after references."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from mottle._core.progress import counted
from mottle.cli.common import READING, RESULTS, Count, Labels, OptionalOutput, Reading, Results
from mottle.cli.console import say
from mottle.errors import OptionError


def match(
    references: Path,
    inputs: list[Path] | None = None,
    /,
    *,
    labels: Labels = None,
    features: str = "auto",
    divergence: str = "auto",
    output: OptionalOutput = None,
    reading: Reading = READING,
    results: Results = RESULTS,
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
    import mottle
    from mottle.io.outputs import check_output

    if not inputs and not output:
        raise OptionError("there is nothing to do: give pictures to name, or -o MODEL to save the references")
    read = references, *(inputs or ())
    if output:
        check_output(output, "references", read)
    results = results.prepared(*read, output)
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


# MERGED The command that finds pictures like a query.


def similar(
    image: Path,
    inputs: list[Path],
    /,
    *,
    top: Annotated[int, Parameter(name=["--top", "-n"])] = 20,
    features: str | None = None,
    distance: str = "euclidean",
    reading: Reading = READING,
    results: Results = RESULTS,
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
    import mottle

    results = results.prepared(image, *inputs)
    options: dict[str, Any] = {"top": top or None, "features": features, "distance": distance}
    return results.deliver(mottle.similar(image, inputs, **options, **reading.keywords()))


# MERGED The command that sorts pictures into groups.


def group(
    inputs: list[Path],
    /,
    *,
    k: Count = None,
    output: OptionalOutput = None,
    features: str = "auto",
    copy_to: Path | None = None,
    link_to: Path | None = None,
    reading: Reading = READING,
    results: Results = RESULTS,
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
    import mottle
    from mottle.io.outputs import check_output

    if copy_to and link_to and copy_to.resolve() == link_to.resolve():
        raise OptionError("--copy-to and --link-to name the same folder: give one of them")
    if output:
        check_output(output, "groups", inputs)
    results = results.prepared(*inputs, beside=output)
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
