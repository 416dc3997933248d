"""How an option is declared: as one field, which is a keyword in Python and a flag of the command.

Each part declares its own options. A class is one group of `--help`.
"""

import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from textwrap import fill
from typing import Any, TypeVar, dataclass_transform

from streampr.common.atomic import StrPath
from streampr.common.errors import InputError

T = TypeVar("T")
Names = str | Sequence[str]
Paths = StrPath | Sequence[StrPath]

_FLAG = re.compile(r"--([a-z][a-z-]*)")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def option_group(cls: type[T]) -> type[T]:
    """Decorate a class of options. Each method that a dataclass gets slows the command's start."""
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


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


def options_from(options: type[T], keywords: Mapping[str, Any]) -> T:
    """The options that a call's keywords give. A flag, a path or names must be of that kind."""
    given = {}
    for each in fields(options):  # type: ignore[arg-type]
        value = given[each.name] = keywords.get(each.name, each.default)
        if each.type is bool:
            wanted, fits = "True or False", value in (True, False, None)
            given[each.name] = bool(value)
        elif each.type == StrPath | None:
            wanted, fits = "a path", isinstance(value, str | PathLike | None)
        elif each.type == Paths | None:
            paths = value if isinstance(value, list | tuple) else [value or ""]
            wanted, fits = "a path or several", all(isinstance(x, str | PathLike) for x in paths)
        elif each.type == Names:
            wanted, fits = "text or a list of texts", isinstance(value, Iterable | None)
        else:
            continue
        if not fits:
            shown = repr(value) if isinstance(value, str | int | float) else type(value).__name__
            advice = ": write it with save(path) first" * hasattr(value, "save")
            raise InputError(f"{each.name} must be {wanted}, not {shown}{advice}")
    return options(**given)


def explain_keywords(call: Any, options: type) -> None:
    """Add each option's line of help to a docstring that ends in its `Args:` section."""
    doc = inspect.getdoc(call) or ""
    for each in fields(options):
        if f"\n    {each.name}:" not in doc:
            text = _FLAG.sub(lambda flag: flag[1].replace("-", "_"), each.metadata["help"])
            line = f"{each.name}: {'If False: ' * (each.default is True)}{text}"
            doc += "\n" + fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    call.__doc__ = doc
