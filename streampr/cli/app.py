"""Choose the command, and turn its outcome into an exit status."""

import traceback
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from streampr.cli.streams import warn
from streampr.common.errors import StreamprError

DONE, CHECK_FAILED, BAD_INPUT, FAULT = 0, 1, 2, 70

# Each is imported only when it runs.
_COMMANDS = {
    "eval": ("evaluate:evaluate", "Evaluate the predictions in files or on standard input."),
    "merge": ("evaluate:merge", "Join saved states into one evaluation."),
    "monitor": ("monitor:monitor", "Watch a live model, with late labels, alerts and reports."),
}


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        command, bound, _ = _app().parse_args(arguments, print_error=False, exit_on_error=False)
        return command(*bound.args, **bound.kwargs) or DONE
    except CycloptsError as error:
        topic = f"{arguments[0]} " if arguments and arguments[0] in _COMMANDS else ""
        warn(f"{error} See 'streampr {topic}--help'.")
    except (StreamprError, OSError) as error:
        warn(str(error))
    except MemoryError:
        warn("out of memory: choose a smaller budget with --memory")
    except Exception:
        # Python would exit with 1, which a release gate would take for a verdict on the model.
        traceback.print_exc()
        return FAULT
    return BAD_INPUT


def _app() -> App:
    app = App(
        name="streampr",
        help="Exact PR and ROC curves, AUC and average precision, as predictions arrive.",
        version=_version,
        help_format="markdown",
    )
    for name, (function, summary) in _COMMANDS.items():
        app.command(f"streampr.cli.{function}", name=name, help=summary)
    return app


def _version() -> str:
    from importlib.metadata import version

    return f"streampr {version('streampr')}"
