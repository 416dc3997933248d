"""Every option, declared once: each field is a keyword of the library and a flag of the command.

A class is one group of `--help`. A function or a command takes the groups that it inherits.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import update_wrapper
from typing import ClassVar, Concatenate, ParamSpec, TypeVar

from streampr.common.atomic import StrPath
from streampr.common.options import Names, flag, option
from streampr.evaluation.time_range import Instant
from streampr.figures.options import AnswerOptions
from streampr.joining.options import JoinOptions
from streampr.scores.budget import DEFAULT_MEMORY
from streampr.sources.options import CountOptions, column_names

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T")


def takes_keywords(
    options: Callable[P, T], function: Callable[[S, T], R], *, name: str
) -> Callable[Concatenate[S, P], R]:
    """Turn `function(source, options)` into `name(source, **fields)`, which editors complete."""

    def call(source: S, *args: P.args, **keywords: P.kwargs) -> R:
        try:
            signature.bind(source, *args, **keywords)
        except TypeError as error:  # the options class would name itself, which users never see
            raise TypeError(f"{name}(): {error}") from None
        return function(source, options(*args, **keywords))

    own = inspect.signature(function)
    first, *_ = own.parameters.values()
    signature = own.replace(
        parameters=[
            first,
            *inspect.signature(options).parameters.values(),
        ]
    )
    update_wrapper(call, function, ("__module__", "__doc__"))
    call.__name__ = call.__qualname__ = name
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call  # type: ignore[return-value]


@dataclass(frozen=True, kw_only=True)
class BreakdownOptions:
    """The breakdowns beside `by`, which the monitor has too."""

    heading: ClassVar[str] = "Columns"

    by_each: Names = option("COL", "As --by, but for each of these columns on its own.", ())

    def breakdowns(self, by: Names) -> tuple[tuple[str, ...], ...]:
        """The columns of each breakdown into segments, that by all of `by` first."""
        each = [(name,) for name in column_names("by_each", self.by_each)]
        return tuple(filter(None, dict.fromkeys([column_names("by", by), *each])))


@dataclass(frozen=True, kw_only=True)
class TimelineOptions:
    heading: ClassVar[str] = "Timeline"

    since: Instant | None = option(
        "TIME", "Take rows from this time on: 2026-05-01, today, yesterday, or 7d before now."
    )
    until: Instant | None = option("TIME", "Take only the rows before this time.")
    every: int | str | timedelta | None = option(
        "1h|1mo|ROWS", "Add a result for each period of this length. With --time alone: 1d."
    )
    window: int | str | timedelta | None = option(
        "1d|ROWS", "How far back each period's result looks. By default: one period."
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    heading: ClassVar[str] = "Several models"

    compare: bool = flag("Test each pair of models for a difference in ROC AUC (DeLong).")
    classes: bool = flag("Multiclass: each score column is named after a class.")


@dataclass(frozen=True, kw_only=True)
class MemoryOptions:
    heading: ClassVar[str] = "Large data"

    memory: int | str = option("SIZE", "Scores beyond this size move to disk.", DEFAULT_MEMORY)
    spill_dir: StrPath | None = option("DIR", "Where they go. By default: the temporary folder.")


@dataclass(frozen=True, kw_only=True)
class ScaleOptions(MemoryOptions):
    max_scores: int | None = option("N", "Approximate beyond N distinct scores, in fixed memory.")
    dask: object = option("ADDRESS|local", "Read and sort on a Dask cluster.")


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    heading: ClassVar[str] = "Output"

    report: StrPath | None = option("FILE", "Write charts and tables to .html, .md, .png or .svg.")
    title: str = option("TEXT", "The title of the report.", "Model evaluation")
    curve: StrPath | None = option("FILE", "Write every threshold's counts to .csv or .parquet.")
    save: StrPath | None = option("STATE", "Save the evaluation, to merge or to use as a baseline.")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(
    ScaleOptions,
    AnswerOptions,
    ModelOptions,
    TimelineOptions,
    JoinOptions,
    OutputOptions,
    BreakdownOptions,
    CountOptions,
):
    """The keywords of `evaluate`. Help lists the groups from the last base to the first."""


@dataclass(frozen=True, kw_only=True)
class MergeOptions(MemoryOptions, AnswerOptions, OutputOptions):
    """The keywords of `merge_states`."""
