"""Offer the fields of an options class as the flags of a command."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import Field, fields
from functools import wraps
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter, convert

R = TypeVar("R")


def with_flags(options: type, common: str = "") -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Decorate a command that takes `options=`, so that it takes a flag for each field instead.

    `common` names the fields that most people need, which `--help` lists first.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @wraps(function, ("__module__", "__name__", "__doc__"))
        def command(*arguments: Any, **flags: Any) -> R:
            # The flag of a field that is true by default is --no-NAME.
            turned_off = {
                f.name: False for f in fields(options) if f.default is True and flags.get(f.name)
            }
            return function(*arguments, options=options(**flags | turned_off))

        own = inspect.signature(function).parameters.values()
        parameters = [*(p for p in own if p.name != "options"), *_flags(options, common.split())]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        del command.__wrapped__
        return command

    return decorate


def _flags(options: type, common: list[str]) -> Iterator[inspect.Parameter]:
    """A field stands under the heading of the class that declares it, or declared it last."""
    groups: dict[str, Group] = {}
    by_name = {field.name: field for field in fields(options)}
    for field in map(by_name.__getitem__, dict.fromkeys([*common, *by_name])):
        owner = next(c for c in options.__mro__ if field.name in inspect.get_annotations(c))
        heading = "Common" if field.name in common else getattr(owner, "heading", "Options")
        group = groups.setdefault(heading, Group(heading, sort_key=len(groups)))
        kind = _command_line_type(field)
        hint = kind | None if field.default is None else kind
        yield inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[hint, _parameter(field, kind, group)],
        )


def _command_line_type(field: Field[Any]) -> Any:
    if field.default == ():
        return tuple[str, ...]
    return next((kind for kind in (bool, int, float) if field.type in (kind, kind | None)), str)


def _parameter(field: Field[Any], kind: Any, group: Group) -> Parameter:
    name = field.name.replace("_", "-")
    is_flag = isinstance(field.default, bool)
    return Parameter(
        name=f"--no-{name}" if field.default is True else f"--{name}",
        negative=(),
        group=group,
        help=field.metadata["help"],
        metavar=field.metadata["placeholder"] or None,
        show_default=not is_flag and field.default not in (None, ()),
        json_list=False,
        # Going by the hint, cyclopts would read the word "none" as no value.
        converter=(lambda _, tokens: convert(kind, tokens)) if field.default is None else None,
    )
