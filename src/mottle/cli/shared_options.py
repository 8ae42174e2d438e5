"""The options and exit statuses that commands share."""

import json
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mottle.cli.console import clear_progress, print_table, say
from mottle.errors import OptionError

if TYPE_CHECKING:
    from mottle.tasks.base.results import Result


DONE, FAILED, WRONG_CALL, DONE_IN_PART = range(4)
resources = ExitStack()
"""What a command holds until it ends."""

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
RangeOption = Annotated[
    tuple[float, float] | None,
    Parameter(
        allow_leading_hyphen=True,
        help="Black and white in pictures deeper than 8 bits, as in --range 0 4095.",
    ),
]
BandsOption = Annotated[
    str | None,
    Parameter(
        help="The bands to read, as numbers from 1, ranges or names: 1-3,nir. By default all, or a model's."
    ),
]
HeatMaps = Annotated[
    Path | None,
    Parameter(help="Save each inspected picture under its heat map of defects, in this folder."),
]
Labels = Annotated[
    str | None,
    Parameter(
        help="A regular expression that finds a picture's label in its path, as '(cat|dog)' does in dog.7.jpg."
    ),
]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class ReadingOptions:
    workers: int | None = None
    """How many pictures to work on at once. By default, one for each core."""

    scheduler: str | None = None
    """The address of a Dask scheduler whose workers read the pictures, as in tcp://host:8786."""

    range: RangeOption = None
    bands: BandsOption = None

    def keywords(self) -> dict[str, Any]:
        """These options as the library takes them."""
        import cv2

        cv2.setNumThreads(1)  # The workers already fill the cores.
        keywords: dict[str, Any] = {"workers": self.workers, "value_range": self.range, "bands": self.bands}
        if self.scheduler:
            from mottle._core.cluster import connected

            executor, threads = resources.enter_context(connected(self.scheduler))
            keywords |= {"executor": executor, "workers": threads if self.workers is None else self.workers}
        return keywords


@Parameter(name="*", group="Results")
@dataclass(frozen=True)
class ResultOptions:
    json: bool = False
    """Print a summary as JSON, in place of the usual output."""

    csv: Path | None = None
    """Save the table, with a row for each picture, to this file."""

    report: Path | None = None
    """Write the HTML report to this file."""

    no_report: bool = False
    """Write no report."""

    def with_checked_paths(self, *inputs: object, beside: Path | None = None) -> "ResultOptions":
        """Choose the report's path, by default `beside` an output, and check every path before any long work."""
        from mottle.io.outputs import check_output

        if self.report and self.no_report:
            raise OptionError("--report and --no-report contradict each other: give one")
        report = self.report
        if report is None and beside and not self.no_report:
            report = beside.with_suffix(".report.html" if beside.suffix.lower() == ".html" else ".html")
        outputs = [path.resolve() for path in (beside, report, self.csv) if path]
        if len(set(outputs)) < len(outputs):
            raise OptionError("two outputs have the same name: give each its own")
        if report:
            check_output(report, "report", inputs)
        if self.csv:
            check_output(self.csv, "table", inputs)
        return ResultOptions(self.json, self.csv, report)

    def deliver(self, result: "Result", show: Callable[[Any], None] | None = None) -> int:
        """Print and save a result, and return the exit status. ``show`` prints it if its table should not."""
        clear_progress()
        if self.csv:
            result.save_csv(self.csv)
        if self.report:
            result.save_report(self.report, command=shlex.join(["mottle", *sys.argv[1:]]))
            clear_progress()
            say(f"Report: {self.report}")
        if self.json:
            print_json(result.summary())
        elif show:
            show(result)
        elif not self.csv:
            print_table(result.printable)
        return DONE_IN_PART if result.intake.skipped else DONE


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2))


READING, RESULTS = ReadingOptions(), ResultOptions()
