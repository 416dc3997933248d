"""Choose the command, and turn its outcome into an exit status."""

import signal
import traceback
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from streampr.cli.streams import warn
from streampr.common.errors import StreamprError

DONE, CHECK_FAILED, BAD_INPUT, FAULT = 0, 1, 2, 70

# Each is imported only when it runs.
_COMMANDS = {
    "eval": (
        "evaluate:evaluate",
        "SOURCE...",
        "Evaluate predictions in files or on standard input.",
    ),
    "merge": ("evaluate:merge", "STATE...", "Join saved states into one evaluation."),
    "monitor": ("monitor:monitor", "SOURCE", "Watch a live model, with late labels and alerts."),
}


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    chosen = arguments[0] if arguments and arguments[0] in _COMMANDS else None
    try:
        command, bound, _ = _app(chosen).parse_args(
            arguments, print_error=False, exit_on_error=False
        )
        # Polars is loaded by now, and under its handler Ctrl-C would not end a wait for a pipe.
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        return command(*bound.args, **bound.kwargs) or DONE
    except CycloptsError as error:
        warn(f"{error} See 'streampr {chosen + ' ' if chosen else ''}--help'.")
    except (StreamprError, OSError) as error:
        warn(str(error))
    except MemoryError:
        warn("out of memory: choose a smaller budget with --memory")
    except Exception:
        # Python would exit with 1, which a release gate would take for a verdict on the model.
        traceback.print_exc()
        return FAULT
    return BAD_INPUT


def _app(chosen: str | None) -> App:
    app = App(
        name="streampr",
        help="Exact PR and ROC curves, AUC and average precision, as predictions arrive.",
        version=_version,
        help_format="markdown",
    )
    for name, (function, operands, summary) in _COMMANDS.items():
        app.command(
            f"streampr.cli.{function}",
            name=name,
            help=None if name == chosen else summary,  # None: the function's whole docstring
            usage=f"streampr {name} {operands} [OPTIONS]",
        )
    return app


def _version() -> str:
    from importlib.metadata import version

    from streampr.stream import engine

    return f"streampr {version('streampr')} ({engine.description()})"
