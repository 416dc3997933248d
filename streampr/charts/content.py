"""The input of every report. Importing this module loads neither Altair nor Jinja2."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from streampr.figures.conditions import CheckResult
    from streampr.figures.snapshot import Snapshot

_LEFT_OUT = {
    "dropped": "Rows dropped for a missing value",
    "ignored": "Rows skipped for an ignored label",
    "unmatched_labels": "Labels that match no prediction",
    "too_young_predictions": "Predictions left out as too young to count as negative",
    "duplicate_predictions": "Duplicate predictions left out",
    "repeated_labels": "Labels that came again unchanged",
    "corrected_labels": "Labels that a later one corrected",
}


@dataclass(frozen=True)
class AlertStatus:
    """The state of one alert rule, now or in the past, for one model and segment.

    `state` is "firing", "ok" or "resolved". Any other words ("too few positives") are shown as
    they are, as an undecided state. `since` is when the monitor found that state. `began`,
    `ended` and `evidence_through` (the newest data judged) are event times or row numbers.
    `figure` names the figure that the rule watches, if it watches one.
    """

    rule: str
    state: str
    model: str = ""
    segment: str = ""
    detail: str = ""
    since: datetime | None = None
    began: datetime | int | None = None
    ended: datetime | int | None = None
    evidence_through: datetime | int | None = None
    figure: str | None = None


@dataclass(frozen=True, eq=False)
class MonitorStatus:
    """The state of a monitor, which its live page shows beside the figures.

    Attributes:
        updated: When the page was published.
        labelled_share: Of the window's predictions; NaN before the first.
        alerts: Where every rule stands now.
        figures: Further counts, shown in order at the foot of the page.
        gaps: Sentences about input that could not be read.
        trouble: What keeps input from being taken in, if anything does.
        refresh_seconds: How often the page is published. None if no newer one will follow.
        past_alerts: Alerts that fired and have resolved, newest first.
        window_start, window_end: The event times that the headline figures cover.
        data_through: The time of the newest prediction.
        caught_up: Whether the input has been read to its end.
        waiting: The rows that do not count yet, by reason: {"predictions without a label": 7}.
        rejected: The lines and rows that never will, by reason.
        files: The history and the dated reports, newest first, as paths from the page's folder.
    """

    updated: datetime
    labelled_share: float
    alerts: Sequence[AlertStatus] = ()
    figures: Sequence[tuple[str, str | int]] = ()
    gaps: Sequence[str] = ()
    refresh_seconds: float | None = None
    past_alerts: Sequence[AlertStatus] = ()
    window_start: datetime | None = None
    window_end: datetime | None = None
    data_through: datetime | None = None
    caught_up: bool = True
    waiting: Mapping[str, int] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)
    files: Sequence[str] = ()
    trouble: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportContent:
    """The snapshots and tidy frames that a report shows. Undefined values are NaN or null.

    Pass whole frames: the report picks what it has room for, and says what it left out.
    A segment is given by its name, such as "country=US", and all rows by "".

    Attributes:
        models: Each model's snapshot of all rows, or each class's if there are `class_averages`.
        summary: A row for each model and segment, with a column for each figure.
        segment_snapshot: Gives the rows of a model and a segment, for that segment's curves.
        snapshot_since: Gives those of them from the start of one of the timeline's periods on.
        baselines: The baseline's snapshot for each model that has one.
        timeline: As `summary`, with each period's start and end (zoned times or row numbers).
            It may have provisional, and window_start where figures cover more than the period.
        periods: How the timeline is cut, in words: "every 1d (UTC)".
        comparisons: A row for each pair of models and segment, as `Evaluation.comparisons` has.
        class_averages: Has average ("macro", "weighted", "micro"), segment and both areas.
        threshold: The one in production.
        goal: What the best threshold was chosen for: "the highest recall at an FPR of 1% or less".
        prevalence: The positive rate at which precision was computed, if not the observed one.
        group_column: The column whose groups were taken as independent, if rows were not.
        left_out: The rows and labels that do not count, by kind, such as "dropped".
        timezone: The zone in which times are shown.
    """

    models: Mapping[str, Snapshot]
    summary: pl.DataFrame
    title: str = "Model evaluation"
    source: str = ""
    segment_columns: Sequence[str] = ()
    segment_snapshot: Callable[[str, str], Snapshot] | None = None
    snapshot_since: Callable[[str, str, datetime | int], Snapshot] | None = None
    baselines: Mapping[str, Snapshot] = field(default_factory=dict)
    timeline: pl.DataFrame | None = None
    periods: str = ""
    comparisons: pl.DataFrame | None = None
    class_averages: pl.DataFrame | None = None
    checks: Sequence[CheckResult] = ()
    threshold: float | None = None
    goal: str = ""
    prevalence: float | None = None
    group_column: str | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    timezone: str = "UTC"
    notes: Sequence[str] = ()
    monitor: MonitorStatus | None = None

    def left_out_in_words(self) -> list[str]:
        """A sentence for each kind that occurred, and after a join always one on its labels."""
        return [
            f"{_LEFT_OUT.get(kind, kind.replace('_', ' ').capitalize())}: {count:,}."
            for kind, count in self.left_out.items()
            if count or kind == "unmatched_labels"
        ]
