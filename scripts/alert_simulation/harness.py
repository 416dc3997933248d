"""The monitor's alert code and the shared measuring, without the monitor's files and clock."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import polars as pl

from streampr.evaluation.baseline import Baseline
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.periods import Periods
from streampr.evaluation.tables import ResultTables
from streampr.figures.options import FigureOptions
from streampr.figures.request import Request
from streampr.monitor.alerting.inputs import BaselineFigures, Intake, Observation, Setting
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.alerting.watch import Watch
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
    """Measures rows as the monitor does, and shows the figures to a `Watch`."""

    def __init__(self, every, holdout=None, *, by=(), holdout_periods=False, threshold=None):
        self.periods, self.by, self.threshold = Periods.of(every, None), by, threshold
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

    def watch(self, options=None, **settings):
        setting = Setting(
            self.periods, True, DAY, DAY, threshold=self.threshold, baseline=self.baseline_figures
        )
        return Watch(options or AlertOptions(), replace(setting, **settings))

    def number(self, time):
        return int(self.periods.numbers(np.array([time]))[0])

    def observation(self, history, now, rows=None, segments=None, **intake):
        """What the monitor would show its alerts at the time `now`, having read `rows`."""
        newest = pl.DataFrame() if rows is None else rows.tail(5000).select("time", "score0")
        if rows is not None:
            rows = rows.with_columns(period=self.periods.numbers(rows["time"].to_numpy()))
        return Observation(
            models=history["model"].unique(maintain_order=True).to_list(),
            segments=segments or {},
            history=history,
            window=history.clear().drop("period"),
            window_periods=range(0),
            current=self.number(now),
            rows=lambda span: rows.filter(pl.col("period").is_between(span.start, span.stop - 1)),
            intake=Intake(now, data_through=now, newest=newest, **intake),
            last=True,
        )
