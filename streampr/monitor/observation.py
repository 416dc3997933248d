"""What the monitor knows at a refresh, from which it estimates figures and checks alerts.

Times are microseconds since 1970.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from streampr.common.arrays import Floats, Ints
from streampr.evaluation.baseline import Baseline
from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import Segment
from streampr.figures.request import Request

# The columns that say whose figures a row has. The segment of all rows is "".
SUBJECT = ["model", "segment"]


@dataclass(frozen=True)
class BaselineFigures:
    """A baseline's figures under the monitor's names for models and segments.

    `timeline` has a `period` column, and is given only if its periods are like the monitor's.
    """

    summary: pl.DataFrame
    timeline: pl.DataFrame | None = None
    prevalence: float | None = None

    @classmethod
    def of(cls, baseline: Baseline, request: Request, periods: Periods) -> Self:
        timeline, its = None, baseline.periods
        if its is not None and its.every == its.window == periods.every:
            timeline = baseline.timeline(request)
        if timeline is not None:
            numbers = periods.numbers(timeline["start"].to_physical().to_numpy())
            # Rows are numbered afresh by the monitor, so the baseline's come before its first.
            numbers = numbers if periods.timed else numbers - numbers.max() - 1
            timeline = timeline.with_columns(period=numbers).filter(pl.col("predictions") > 0)
        return cls(baseline.figures(request), timeline, baseline.prevalence)

    def positive_rates(self, model: str, segments: Sequence[str]) -> Floats:
        """The rate at which each segment's AP is compared: its own, or else that of all rows."""
        mixed = self.summary.filter(pl.col("positive_rate").is_between(0, 1, "none"), model=model)
        rates = dict(mixed.select("segment", "positive_rate").rows())
        found = [self.prevalence or rates.get(name, rates.get("")) for name in segments]
        return np.array(found, float)


@dataclass(frozen=True)
class Intake:
    """The health of the sources.

    Attributes:
        now: The wall clock.
        data_through: The time of the newest predictions.
        heard: When a prediction last came by the wall clock; None while there may be unread ones.
        lines: For each batch since the last update: its source, its lines, and the bad ones.
        trouble: Why intake has paused, if it has.
        newest: The latest few thousand predictions, oldest first: `time`, `score0`, `score1`...
        label_times: The distinct times at which labels came that have found their prediction, in
            order; None without a source of labels.
        labels_through: The exact time of the newest of those, where `label_times` are rounded.
        unmatched_through: The time of the newest label, whether or not it has found one.
        label_clock: The present, on the scale of `label_times`.
        waiting_since: The time of the first unlabelled prediction after the newest label.
    """

    now: int
    caught_up: bool = True
    data_through: int | None = None
    heard: int | None = None
    lines: Sequence[tuple[str, int, int]] = ()
    trouble: str | None = None
    newest: pl.DataFrame = field(default_factory=pl.DataFrame)
    label_times: Ints | None = None
    labels_through: int | None = None
    unmatched_through: int | None = None
    label_clock: int | None = None
    waiting_since: int | None = None


@dataclass(frozen=True, kw_only=True)
class Observation:
    """Everything that the monitor knows at one refresh.

    Attributes:
        own: A row for each `period`, `model` and `segment`, with `provisional`, `predictions` and
            the figures of that period's own rows.
        history: The timeline. It is `own` itself, unless each point covers a longer window.
        window: The figures of the current window, which lies in `window_periods`.
        current: The first period that has not ended.
        rows: Gives all predictions of some periods: `period`, `time`, `label` (-1 for none),
            `label_time`, `score0`... in the order of `models`, and any `segment` and `weight`.
            With several breakdowns, further columns whose names begin with `segment`.
        last: No refresh follows, so no work may be put off.
        labels_late: Labels are known to come late. The estimator sets this.
    """

    models: Sequence[str]
    segments: Mapping[str, Segment]
    own: pl.DataFrame
    history: pl.DataFrame
    window: pl.DataFrame
    window_periods: range
    current: int
    rows: Callable[[range], pl.DataFrame]
    intake: Intake
    last: bool = False
    labels_late: bool = False

    def totals(self) -> pl.DataFrame:
        """A row for each period that has predictions, in order, with the counts of all its rows."""
        totals = self.own.filter(pl.col("predictions") > 0, model=self.models[0], segment="")
        return totals.sort("period")
