"""How an option is declared: as one field, which is a keyword in Python and a flag of the command.

Each part declares its own options. A class is one group of `--help`.
"""

import inspect
import re
from collections.abc import Sequence
from dataclasses import field, fields
from textwrap import fill
from typing import Any

Names = str | Sequence[str]

_FLAG = re.compile(r"--([a-z][a-z-]*)")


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


def explain_keywords(call: Any, options: type) -> None:
    """Add each option's line of help to a docstring that ends in its `Args:` section."""
    doc = inspect.getdoc(call) or ""
    for each in fields(options):
        if f"\n    {each.name}:" not in doc:
            text = _FLAG.sub(lambda flag: flag[1].replace("-", "_"), each.metadata["help"])
            line = f"{each.name}: {'If False: ' * (each.default is True)}{text}"
            doc += "\n" + fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    call.__doc__ = doc
