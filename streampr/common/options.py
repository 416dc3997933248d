"""How an option is declared: as one field, which is a keyword in Python and a flag of the command.

Each part declares its own options. A class is one group of `--help`.
"""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

Names = str | Sequence[str]


def option(placeholder: str, help: str, default: Any = None) -> Any:
    """A field with its line of `--help`.

    On the command line, a field whose default is () may be repeated, a bool is a flag, one typed
    as a plain int or float is a number, and any other arrives as text.
    """
    return field(default=default, metadata={"placeholder": placeholder, "help": help})


def flag(help: str, default: bool = False) -> Any:
    """A field that is true or false. One that is true by default becomes `--no-NAME`."""
    return option("", help, default)


def as_tuple(names: Names | None) -> tuple[str, ...]:
    """One name or several, each once."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))
