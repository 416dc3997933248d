"""What a report is made from. Importing this module loads neither Altair nor Jinja2."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

    from streampr.figures.snapshot import Snapshot


@dataclass(frozen=True)
class CheckResult:
    """One `--check` on one model. `value` is NaN where the metric is undefined."""

    condition: str
    model: str
    value: float
    passed: bool
    segment: str = ""


@dataclass(frozen=True)
class AlertStatus:
    """Where one alert rule stands for one model and segment.

    `state` is "firing", "ok" or "resolved"; any other words ("too few positives") are shown as
    they are, as a state that is neither good nor bad.
    """

    rule: str
    state: str
    model: str = ""
    segment: str = ""
    detail: str = ""
    since: datetime | None = None


@dataclass(frozen=True)
class MonitorStatus:
    """What only a monitor knows.

    `labelled_share` is NaN before the first prediction. `figures` are shown in order, by name;
    integers get thousands separators. `gaps` are sentences about input that could not be read.
    With `refresh_seconds`, a page served over HTTP fetches its own address that often.
    """

    updated: datetime
    labelled_share: float
    alerts: Sequence[AlertStatus] = ()
    figures: Sequence[tuple[str, str | int]] = ()
    gaps: Sequence[str] = ()
    refresh_seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class ReportContent:
    """Snapshots and tidy frames, in which undefined values are NaN or null.

    Pass whole frames: the report picks what it has room for, and says what it left out.
    A `segment` is a display string such as "country=US", and "" for all rows.

    - `models`: each model's snapshot of all rows (each class's, when `class_averages` is given).
    - `summary`: model segment rows positives negatives roc_auc roc_auc_low roc_auc_high
      average_precision average_precision_low average_precision_high break_even, with 95%
      intervals; optionally labelled_share, and the columns of `findings.ASKED_FOR`.
    - `timeline`: the same, plus start and end (zoned Datetime, or Int64 row numbers) and
      positive_rate; optionally provisional. An empty period has rows = 0.
    - `comparisons`: model_a model_b segment difference low high p_value curves_cross, where
      difference is the AUC of a minus that of b.
    - `class_averages`: average ("macro", "weighted", "micro") segment roc_auc average_precision.
    - `threshold`: the one in production. `prevalence`: the positive rate at which the frames'
      average precision was computed, if not the observed one.
    """

    models: Mapping[str, Snapshot]
    summary: pl.DataFrame
    title: str = "Model evaluation"
    source: str = ""
    segment_columns: Sequence[str] = ()
    timeline: pl.DataFrame | None = None
    comparisons: pl.DataFrame | None = None
    class_averages: pl.DataFrame | None = None
    checks: Sequence[CheckResult] = ()
    threshold: float | None = None
    prevalence: float | None = None
    dropped: int = 0
    notes: Sequence[str] = ()
    monitor: MonitorStatus | None = None
