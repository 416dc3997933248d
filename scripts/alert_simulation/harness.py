"""The monitor's alert code and the shared measuring, without the monitor's files and clock."""

from statistics import NormalDist

import numpy as np
import polars as pl

from streampr.evaluation.baseline import Baseline
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.periods import Periods
from streampr.evaluation.plan import Plan
from streampr.evaluation.tables import ResultTables
from streampr.figures.options import FigureOptions
from streampr.figures.request import Request
from streampr.monitor.alerting.alerter import Alerter
from streampr.monitor.estimating.estimator import Estimator
from streampr.monitor.observation import BaselineFigures, Intake, Observation
from streampr.monitor.options import MonitorOptions, Settings
from streampr.values.batch import Batch

HOUR = 3600 * 1_000_000
DAY = 24 * HOUR
# A Monday, at midnight.
START = 19_730 * DAY


def separation(auc):
    """The distance between two classes of standard normal scores that gives this AUC."""
    return 2**0.5 * np.vectorize(NormalDist().inv_cdf)(auc)


def grouped(rows, periods=None, by=()):
    """Rows have `time`, `label` (-1 for none), `score0`, and any `weight` and `by` columns."""
    breakdowns = tuple(by[:count] for count in range(1, len(by) + 1))
    scores = GroupedScores(Plan(("model",), by, periods, breakdowns=breakdowns))
    labels = rows["label"].to_numpy()
    scores.add(
        Batch(
            rows=rows.height,
            positive=labels == 1,
            labelled=labels >= 0,
            scores={"model": rows["score0"].to_numpy()},
            weights=rows["weight"].to_numpy() if "weight" in rows else None,
            times=rows["time"].to_numpy(),
            by=rows.select(by) if by else None,
        )
    )
    return scores


class Bench:
    """Measures rows as the monitor does, and shows the figures to its estimator and its alerts."""

    def __init__(self, every, holdout=None, *, by=(), holdout_periods=False, threshold=None):
        self.periods, self.by = Periods.of(every, None), by
        self._options = {"every": every, "threshold": threshold, "silence": "1d"}
        given = {"monitor", "unlabelled", *([] if holdout is None else ["baseline"])}
        self.request = Request.of(FigureOptions(threshold=threshold), given=given, errors=True)
        self.baseline = self.baseline_figures = None
        if holdout is not None:
            scores = grouped(holdout, self.periods if holdout_periods else None, by)
            self.baseline = Baseline(scores, scores.plan)
            self.baseline_figures = BaselineFigures.of(self.baseline, self.request, self.periods)

    def history(self, rows):
        tables = ResultTables(grouped(rows, self.periods, self.by))
        references = self.baseline and self.baseline.references(tables.segments)
        table = tables.timeline(self.request, references)
        numbers = self.periods.numbers(table["start"].to_physical().to_numpy())
        return table.with_columns(period=numbers, provisional=False)

    def start(self, **options):
        """Begin a monitor with these further options."""
        settings = Settings.of(MonitorOptions(**self._options, **options), "UTC", timed=True)
        self.estimator = Estimator(settings, self.baseline_figures, {})
        self.alerter = Alerter(settings, self.baseline_figures, {})

    def refresh(self, history, now, rows=None, segments=None, **intake):
        """The amended history and the changes of alerts at the time `now`, having read `rows`."""
        newest = pl.DataFrame() if rows is None else rows.tail(5000).select("time", "score0")
        if rows is not None:
            rows = rows.with_columns(period=self.periods.numbers(rows["time"].to_numpy()))
        seen = Observation(
            models=history["model"].unique(maintain_order=True).to_list(),
            segments=segments or {},
            own=history,
            history=history,
            window=history.clear().drop("period"),
            window_periods=range(0),
            current=self.periods.number(now),
            rows=lambda span: rows.filter(pl.col("period").is_between(span.start, span.stop - 1)),
            intake=Intake(now, data_through=now, newest=newest, **intake),
            last=True,
        )
        seen = self.estimator.amend(seen)
        return self.estimator.published(seen.history), self.alerter.update(seen)
