"""What the monitor tells the alerts, and what it gets back. Times are microseconds since 1970."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.evaluation.baseline import Baseline
from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import Segment
from streampr.figures.request import Request

Record = dict[str, Any]
# The columns that say what an alert is about.
SUBJECT = ["model", "segment"]
_LONG_PERIOD_ROWS = 100_000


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


@dataclass(frozen=True)
class Setting:
    """The monitor's settings that alerts depend on. Unless `by_period`, `--every` was not given."""

    periods: Periods
    by_period: bool
    wait: int
    silence: int
    unlabelled_negative: bool = False
    threshold: float | None = None
    prevalence: float | None = None
    baseline: BaselineFigures | None = None

    def start(self, period: int) -> int:
        """The time, or the row, at which a period starts."""
        return int(self.periods.starts(np.array([period]))[0])

    @property
    def checks_window(self) -> bool:
        """Whether the periods are the long ones by rows of a monitor that began without rules."""
        every = self.periods.every
        return not self.by_period and isinstance(every, int) and every >= _LONG_PERIOD_ROWS

    @property
    def period_length(self) -> int:
        """A typical period in microseconds, or 0 if periods are by rows."""
        return (self.start(7) - self.start(0)) // 7 if self.periods.timed else 0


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
        label_times: The distinct times at which labels came, in order; None without such a source.
        labels_through: The exact time of the newest label, where `label_times` are rounded.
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
    label_clock: int | None = None
    waiting_since: int | None = None


@dataclass(frozen=True, kw_only=True)
class Observation:
    """Everything that the monitor knows at one refresh.

    Attributes:
        history: A row for each `period`, `model` and `segment`, with `provisional`, `predictions`
            and the figures.
        own: The same with each period on its own, if the points of `history` cover longer windows.
        window: The figures of the current window, which lies in `window_periods`.
        current: The first period that has not ended.
        rows: Gives all predictions of some periods: `period`, `time`, `label` (-1 for none),
            `label_time`, `score0`... in the order of `models`, and any `segment` and `weight`.
            With several breakdowns, further columns whose names begin with `segment`.
        last: No refresh follows, so no work may be put off.
    """

    models: Sequence[str]
    segments: Mapping[str, Segment]
    history: pl.DataFrame
    own: pl.DataFrame | None = None
    window: pl.DataFrame
    window_periods: range
    current: int
    rows: Callable[[range], pl.DataFrame]
    intake: Intake
    last: bool = False


@dataclass(frozen=True)
class Verdict:
    """What to publish: the figures with their estimates, and the alerts.

    `announcements` are the changes since the last update, and `past` the alerts that have ended.
    """

    history: pl.DataFrame
    window: pl.DataFrame
    alerts: list[Record]
    past: list[Record]
    announcements: list[Record]

    @property
    def firing(self) -> bool:
        return any(alert["state"] == "firing" for alert in self.alerts)
