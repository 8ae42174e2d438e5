"""The list of commands, and how each way of ending becomes an exit status."""

import sys
import traceback
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from mottle import __version__
from mottle.cli import classify_commands, face_commands, task_commands
from mottle.cli.console import messages_shown, say
from mottle.cli.shared_options import DONE, FAILED, WRONG_CALL, resources
from mottle.errors import MottleError, OptionError, OutputError

app = App(
    name="mottle",
    help="Classify, match, recognise, group and map images with classical features.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
    help_format="plaintext",
)
_COMMANDS: list[Callable[..., int]] = [
    classify_commands.demo,
    classify_commands.train,
    classify_commands.evaluate,
    classify_commands.predict,
    task_commands.match,
    task_commands.similar,
    task_commands.group,
    task_commands.map,
    task_commands.defects,
    task_commands.features,
    task_commands.show,
    classify_commands.info,
]
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)
face_commands.app.sort_key = _COMMANDS.index(task_commands.group) + 0.5
app.command(face_commands.app)
app.register_install_completion_command()


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with messages_shown(), resources:
            status = int(app(arguments, exit_on_error=False, print_error=False) or DONE)
        if {*arguments[:1]} & {"features", "show"} and {*arguments} & {*app.help_flags}:
            from mottle.features.catalogue import catalogue  # Too slow to import for every command's help.

            print(catalogue())
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        error.verbose = False
        say(f"Error: {' '.join(str(error).split())}")
        say(f"See: {' '.join(['mottle', *(error.command_chain or ()), '--help'])}")
        return WRONG_CALL
    except MemoryError:
        say("Error: out of memory: use shorter features, fewer workers or fewer pictures")
        return FAILED
    except Exception as error:
        # Features are saved as they come, so a plugin's own OSError may arrive as a failure to write.
        cause = error.__cause__ if isinstance(error, OutputError) and error.__cause__ else error
        if not isinstance(cause, MottleError) and (failure := _plugin_failure(cause)):
            say(f"Error: {failure}")
        elif isinstance(error, MottleError | OSError | UnicodeEncodeError):
            say(f"Error: {error}")
        else:
            raise  # A fault in mottle, whose report needs the traceback.
        for note in getattr(cause, "__notes__", ()):
            say(note)
        return WRONG_CALL if isinstance(error, OptionError) else FAILED


def _plugin_failure(error: BaseException) -> str | None:
    """A message that names the line, if the error came through a package that registers descriptors."""
    from importlib.metadata import entry_points

    from mottle.descriptors.registry import ENTRY_POINT_GROUP

    packages = {point.module.partition(".")[0] for point in entry_points(group=ENTRY_POINT_GROUP)} - {
        "mottle"
    }
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if (package := frame.f_globals.get("__name__", "").partition(".")[0]) in packages:
            return (
                f"a descriptor of the package {package} raised {type(error).__name__}: {error} "
                f"({frame.f_code.co_filename}, line {line}): mend it, or tell its authors"
            )
    return None
