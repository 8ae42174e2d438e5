"""The commands that give features themselves."""

from pathlib import Path
from typing import Any

from mottle._core.progress import counted
from mottle.cli.common import DONE, READING, RESULTS, Output, Range, Reading, Results
from mottle.cli.console import say


def features(
    inputs: list[Path],
    /,
    *,
    output: Output,
    features: str | None = None,
    reading: Reading = READING,
    results: Results = RESULTS,
) -> int:
    """Save a row of features for each picture.

    Args:
        inputs: Pictures, folders or CSV manifests.
        output: The file to write, ending in .npz, .csv or .parquet.
        features: A SPEC, as listed below. By default patterns+gradients+colors, as for similar.
    """
    import mottle
    from mottle.features.presets import DEFAULT_FEATURES
    from mottle.io.outputs import refuse_inputs

    def show(saved: Any) -> None:
        say(f"Saved {counted(len(saved), 'row')} of {counted(len(saved.names), 'value')}: {output}")

    refuse_inputs(output, inputs)
    results = results.prepared(*inputs, output)
    spec = DEFAULT_FEATURES if features is None else features
    return results.deliver(mottle.save_features(inputs, output, spec, **reading.keywords()), show)


def show(image: Path, /, *, output: Output, features: str = "lbp", range: Range = None) -> int:
    """Draw what some descriptors see in a picture.

    Args:
        image: The picture.
        output: The picture to write, ending in .png, .jpg or .tiff.
        features: A SPEC, as listed below. By default lbp.
    """
    import mottle
    from mottle.io.outputs import check_output

    check_output(output, "picture", [image])
    mottle.show(image, features, output, value_range=range)
    say(f"Saved: {output}")
    return DONE
