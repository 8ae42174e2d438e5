"""The command that sorts pictures into groups."""

from pathlib import Path

from mottle._core.progress import counted
from mottle.cli.common import READING, RESULTS, Count, OptionalOutput, Reading, Results
from mottle.cli.console import say
from mottle.errors import OptionError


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
