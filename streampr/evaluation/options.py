"""Every option, declared once: each field is a keyword of the library and a flag of the command.

A class is one group of `--help`. A function or a command takes the groups that it inherits.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import update_wrapper
from typing import Any, ClassVar, Concatenate, Literal, ParamSpec, TypeVar

from streampr.common.atomic import StrPath
from streampr.scores.budget import DEFAULT_MEMORY
from streampr.sources import Columns, ReadOptions

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T")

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


def as_tuple(names: Names | None) -> tuple[str, ...]:
    """One name or several, each once."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    heading: ClassVar[str] = "Columns"

    label: str | None = option("COL", "The true class. By default: label, y, target or the like.")
    score: Names = option(
        "COL", "A model's scores; repeat for several. By default: score, prob or the like.", ()
    )
    pos_label: object = option("VALUE", "The positive class, unless it is 1, true, yes or such.")
    neg_label: object = option("VALUE", "The negative class, to refuse any other from the start.")
    weight: str | None = option("COL", "Sampling weights.")
    by: Names = option("COL", "Give each value its own result; repeat for combinations.", ())
    time: str | None = option("COL", "The time of each row.")

    def columns(self) -> Columns:
        return Columns(
            label=self.label,
            scores=as_tuple(self.score),
            weight=self.weight,
            time=self.time,
            by=as_tuple(self.by),
        )


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(ColumnOptions):
    heading: ClassVar[str] = "Reading"

    missing: Literal["error", "drop"] = option(
        "error|drop", "Stop at a row with no label or score, or skip it.", "error"
    )
    encoding: str = option("NAME", "The text encoding, such as gbk, utf-16 or cp1252.", "utf-8")
    separator: str | None = option("CHAR", "The field separator, if it is not found by itself.")
    decimal: str | None = option(".|,", "The decimal mark, if the numbers do not settle it.")
    header: bool = flag("The file has no header: name its columns by number, from 1.", True)
    sheet: str | None = option("NAME", "The sheet of an Excel file.")
    time_format: str | None = option("FORMAT", "How times are written, such as '%d/%m/%Y %H:%M'.")
    timezone: str = option("ZONE", "The zone of days, and of times that name none.", "UTC")

    def read_options(self, *, classes: bool = False) -> ReadOptions:
        return ReadOptions(
            missing=self.missing,
            encoding=self.encoding,
            separator=self.separator,
            decimal=self.decimal,
            header=self.header,
            sheet=self.sheet,
            time_format=self.time_format,
            timezone=self.timezone,
            pos_label=self.pos_label,
            neg_label=self.neg_label,
            classes=classes,
        )


@dataclass(frozen=True, kw_only=True)
class TimelineOptions:
    heading: ClassVar[str] = "Timeline"

    every: int | str | timedelta | None = option(
        "1h|ROWS", "Add a result for each period of this length. With --time alone: 1d."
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
class FigureOptions:
    heading: ClassVar[str] = "Figures and checks"

    threshold: float | None = option("T", "Show the confusion matrix of flagging score >= T.")
    metric: Names = option(
        "NAME", "Add ks, brier_score, log_loss or break_even_threshold; may be repeated.", ()
    )
    partial_auc: float | None = option("FPR", "Add the standardised ROC AUC up to this FPR.")
    prevalence: float | None = option("RATE", "Give precision and AP at this positive rate.")
    check: Names = option(
        "CONDITION", "Exit with 1 unless each model meets it: 'roc_auc>=0.9'. May be repeated.", ()
    )
    check_segments: bool = flag("Hold every segment to the checks too.")


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(FigureOptions):
    """What is asked of the rows once they are in."""

    heading: ClassVar[str] = "Best threshold"

    maximize: str | None = option(
        "GOAL", "Find the best by f1 (f2, f0.5, ...), youden, mcc, recall or precision."
    )
    min_precision: float | None = option("RATE", "Find the best recall at this precision or more.")
    min_recall: float | None = option("RATE", "Find the best precision at this recall or more.")
    max_fpr: float | None = option("RATE", "Find the best recall at this FPR or less.")
    fp_cost: float | None = option("COST", "Find the cheapest, at this cost of a false positive.")
    fn_cost: float | None = option("COST", "The cost of a false negative. One left out is 1.")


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

    report: StrPath | None = option("FILE", "Write charts and tables to .html, .png or .svg.")
    title: str = option("TEXT", "The title of the report.", "Model evaluation")
    curve: StrPath | None = option("FILE", "Write every threshold's counts to .csv or .parquet.")
    save: StrPath | None = option("STATE", "Save the evaluation, to merge or to use as a baseline.")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(
    ScaleOptions, AnswerOptions, ModelOptions, TimelineOptions, OutputOptions, ReadingOptions
):
    """The keywords of `evaluate`. Help lists the groups from the last base to the first."""


@dataclass(frozen=True, kw_only=True)
class MergeOptions(MemoryOptions, AnswerOptions, OutputOptions):
    """The keywords of `merge_states`."""
