"""The commands that take a saved model of any kind."""

from pathlib import Path

from mottle.cli.common import DONE, READING, RESULTS, Reading, Results, print_json
from mottle.cli.console import visible


def predict(
    model: Path, inputs: list[Path], /, *, reading: Reading = READING, results: Results = RESULTS
) -> int:
    """Name pictures with a saved model.

    Args:
        model: A file from mottle train, match, group or faces.
        inputs: Pictures, folders or CSV manifests.
    """
    import mottle

    results = results.prepared(model, *inputs)
    return results.deliver(mottle.load(model).predict(inputs, **reading.keywords()))


def info(model: Path, /, *, json: bool = False) -> int:
    """Say what a saved model holds and how it was made.

    Args:
        model: A file that mottle saved.
        json: Print it as JSON.
    """
    import mottle

    facts = mottle.load(model).info()
    if json:
        print_json(facts)
        return DONE
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} ({count})" for key, count in value.items())
        if value is not None:
            print(
                f"{name.replace('_', ' ')}: {visible(round(value, 4) if isinstance(value, float) else value)}"
            )
    return DONE
