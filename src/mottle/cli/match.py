"""The command that names pictures after references."""

from pathlib import Path

from mottle.cli.common import READING, RESULTS, Labels, OptionalOutput, Reading, Results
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
