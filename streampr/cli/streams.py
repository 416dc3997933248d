"""Results go to standard output and messages to standard error. Either may be a closed pipe."""

import os
import sys
from typing import TextIO

from streampr.common.errors import StorageError
from streampr.common.text import terminal_text


def say(text: str) -> None:
    """Print a result. Users' text in it must have been through `terminal_text`."""
    _write(sys.stdout, text)


def warn(message: str) -> None:
    """Print a message on one line, whatever it quotes."""
    _write(sys.stderr, f"streampr: {terminal_text(message)}")


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader that has seen enough, such as `head`, is no failure and changes no status.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise StorageError(f"cannot write the results: {error.strerror}") from error
