"""The options of `evaluate` and `merge_states`, which take in those of the parts below them."""

from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import ClassVar

from streampr.common.atomic import StrPath, check_folder
from streampr.common.options import Names, Paths, flag, option, option_group
from streampr.common.units import parse_size
from streampr.evaluation.time_range import Instant
from streampr.figures.options import ResultOptions
from streampr.joining.options import JoinOptions
from streampr.scores.budget import DEFAULT_MEMORY, Budget
from streampr.sources.options import CountOptions, column_names


@option_group
class BreakdownOptions:
    """The breakdowns beside `by`, which the monitor has too."""

    heading: ClassVar[str] = "Columns"

    by_each: Names = option("COL", "As --by, but for each of these columns on its own.", ())

    def breakdowns(self, by: Names) -> tuple[tuple[str, ...], ...]:
        """The columns of each breakdown into segments, that by all of `by` first."""
        each = [(name,) for name in column_names("by_each", self.by_each)]
        return tuple(filter(None, dict.fromkeys([column_names("by", by), *each])))


@option_group
class TimelineOptions:
    """The options for which times to take, and how to cut them into periods."""

    heading: ClassVar[str] = "Timeline"

    since: Instant | None = option(
        "TIME",
        "Take rows from this time on: 2026-05-01, yesterday, today-30d, or 7d before now.",
    )
    until: Instant | None = option("TIME", "Take only the rows before this time.")
    every: int | str | timedelta | None = option(
        "1h|1mo|ROWS", "Add a result for each period of this length. With --time alone: 1d."
    )
    window: int | str | timedelta | None = option(
        "1d|ROWS", "How far back each period's result looks. By default: one period."
    )


@option_group
class ModelOptions:
    """The options for several score columns."""

    heading: ClassVar[str] = "Several models"

    compare: bool = flag("Test each pair of models for a difference in ROC AUC and AP.")
    classes: bool = flag("Multiclass: each score column is named after a class.")


@option_group
class MemoryOptions:
    """The options for scores that do not fit in memory."""

    heading: ClassVar[str] = "Large data"

    memory: int | str = option("SIZE", "Scores beyond this size move to disk.", DEFAULT_MEMORY)
    spill_dir: StrPath | None = option("DIR", "Where they go. By default: the temporary folder.")

    def budget(self) -> Budget:
        if self.spill_dir is not None:
            check_folder(Path(self.spill_dir), "cannot spill scores")
        return Budget(parse_size(self.memory, name="memory"), self.spill_dir)


@option_group
class ScaleOptions(MemoryOptions):
    """The further options for a large source."""

    max_scores: int | None = option("N", "Approximate beyond N distinct scores, in fixed memory.")
    dask: object = option("ADDRESS|local", "Read and sort on a Dask cluster.")


@option_group
class OutputOptions:
    """The options for the files to write."""

    heading: ClassVar[str] = "Output"

    report: Paths | None = option(
        "FILE", "Write charts and tables to .html, .md, .png or .svg. May be repeated.", ()
    )
    title: str = option("TEXT", "The title of the report.", "Model evaluation")
    curve: StrPath | None = option("FILE", "Write every threshold's counts to .csv or .parquet.")
    save: StrPath | None = option("STATE", "Save the evaluation, to merge or to use as a baseline.")

    def reports(self) -> list[StrPath]:
        return [self.report] if isinstance(self.report, str | PathLike) else list(self.report or ())


@option_group
class EvaluateOptions(
    ScaleOptions,
    ResultOptions,
    ModelOptions,
    TimelineOptions,
    JoinOptions,
    OutputOptions,
    BreakdownOptions,
    CountOptions,
):
    """The keywords of `evaluate`. Help lists the groups from the last base to the first."""


@option_group
class MergeOptions(MemoryOptions, ResultOptions, OutputOptions):
    """The keywords of `merge_states`."""
