"""The command that finds pictures like a query."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from mottle.cli.common import READING, RESULTS, Reading, Results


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
