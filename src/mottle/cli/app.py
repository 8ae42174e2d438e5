"""The list of commands, and how each way of ending becomes an exit status."""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from mottle import __version__
from mottle.cli import classify_commands, face_commands, feature_commands, map_command, search_commands
from mottle.cli.common import DONE, FAILED, WRONG_CALL, resources
from mottle.cli.console import messages_shown, say
from mottle.errors import MottleError, OptionError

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
    search_commands.match,
    search_commands.similar,
    search_commands.group,
    map_command.map,
    feature_commands.features,
    feature_commands.show,
    classify_commands.info,
]
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)
face_commands.app.sort_key = _COMMANDS.index(search_commands.group) + 0.5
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
    except (MottleError, OSError, UnicodeEncodeError) as error:
        say(f"Error: {error}")
        return WRONG_CALL if isinstance(error, OptionError) else FAILED
    except MemoryError:
        say("Error: out of memory: use shorter features, fewer workers or fewer pictures")
        return FAILED
