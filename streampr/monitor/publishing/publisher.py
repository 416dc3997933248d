"""The publisher, which writes latest.json, the page, the history and the dated reports."""

import json
import logging
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streampr.charts.page import render_html
from streampr.evaluation.records import records
from streampr.figures.catalogue import figures_in
from streampr.monitor.measuring.evaluator import RowEvaluator
from streampr.monitor.measuring.periods import LONGEST_GAP, PeriodTracker
from streampr.monitor.options import Settings
from streampr.monitor.publishing import pages
from streampr.monitor.publishing.output import OutputFolder
from streampr.monitor.publishing.results import Results
from streampr.monitor.storing.history import newest
from streampr.monitor.tuning import LIMITS

if TYPE_CHECKING:
    from streampr.monitor.publishing.server import Server

# A long history.csv is written less often than at every refresh.
_HISTORY_BYTES_PER_SECOND, _FREE_SECONDS = 10_000, 10
# Late labels may go on changing many periods, and a report is large: one is renewed this often.
_REWRITE_SECONDS = 300
_FINAL, _OUTDATED = "final", "outdated"

log = logging.getLogger(__name__)


class Publisher:
    """Turns each refresh's results into files, and serves them. No file grows for ever.

    `source` is the name that the page shows. Unless `live`, it says that no newer one will follow.
    """

    def __init__(
        self,
        folder: OutputFolder,
        settings: Settings,
        periods: PeriodTracker,
        evaluator: RowEvaluator,
        saved: Iterable[Any],
        *,
        source: str,
        live: bool,
    ) -> None:
        self._folder, self._settings, self._source, self._live = folder, settings, source, live
        self._periods, self._evaluator = periods, evaluator
        #: The `_stage` at which the report of each period was written.
        self._reports: dict[int, str] = dict(saved)
        self._report_names: list[str] = []
        self._history: pl.DataFrame | None = None
        self._history_due, self._rewrite_due = 0.0, time.monotonic() + _REWRITE_SECONDS
        #: The contents of latest.json.
        self.latest: dict[str, Any] = {}
        self.server: Server | None = None
        if (port := settings.options.serve) is not None:
            from streampr.monitor.publishing import server  # most runs need none

            self.server = server.Server(settings.options.host, port, settings.refresh_seconds)
            log.info("serving %s", self.server.url)

    def saved(self) -> list[Any]:
        return sorted(self._reports.items())

    def close(self) -> None:
        if self.server:
            self.server.close()

    def write_reports(self, results: Results, *, complete: bool) -> None:
        """Write a period's report when it has ended, when it is final, and as it changes."""
        settings, periods = self._settings, self._periods
        ended = results.own.filter(pl.col("period") < periods.current, segment="")
        keep = settings.options.keep_reports * settings.by_period
        totals = ended.unique("period", keep="first").top_k(keep, by="period")
        stages = {row["period"]: _stage(row) for row in totals.iter_rows(named=True)}
        self._reports = {
            number: _OUTDATED if stage == _FINAL and number in periods.measured else stage
            for number, stage in self._reports.items()
            if number in stages
        }
        periods.measured.clear()
        for number in sorted(stages, reverse=True) if results.status["caught_up"] else ():
            was, stage = self._reports.get(number), stages[number]
            if was == stage or number in periods.stale or number < periods.first_unfrozen:
                continue
            is_news = was is None or (stage == _FINAL and was != _OUTDATED)
            if is_news or complete or time.monotonic() >= self._rewrite_due:
                amended = None if stage == _FINAL else results.own.filter(period=number)
                evaluation = self._evaluator.period(number)
                name, content = pages.dated_report(settings, number, evaluation, amended)
                self._folder.write_report(name, render_html(content))
                self._reports[number] = stage
                self._rewrite_due = time.monotonic() + _REWRITE_SECONDS
        self._report_names = self._folder.prune_reports(settings.options.keep_reports)

    def write(self, results: Results, *, complete: bool) -> None:
        """Write the history, the page and latest.json."""
        history, now = _as_in_eval(results.history), time.monotonic()
        is_new = self._history is None or not history.equals(self._history)
        if is_new and (complete or now >= self._history_due):
            timeline = self._periods.timeline(history, LIMITS.history_periods)
            seconds = self._folder.write_history(timeline) / _HISTORY_BYTES_PER_SECOND
            self._history, self._history_due = history, now + seconds - _FREE_SECONDS
        page, latest = self.show(results)
        self._folder.write("index.html", page)
        self._folder.write("latest.json", latest)

    def show(self, results: Results) -> tuple[str, str]:
        """Make the page and latest.json, and serve them. Returns their text."""
        history, counts = results.history, results.status["counts"]
        recent = newest(history, LIMITS.latest_periods, LIMITS.latest_segment_rows)
        timeline = self._periods.timeline(_as_in_eval(recent), LIMITS.latest_periods)
        self.latest = results.window.evaluation.to_dict() | {
            "results": records(_as_in_eval(results.summary), results.segments),
            "dropped": counts["dropped_rows"],
            "ignored": counts["ignored_rows"],
            "unmatched_labels": counts["waiting_labels"] + counts["too_late_labels"],
            "timeline": records(timeline, results.segments),
            "monitor": results.status,
        }
        files = ["history.csv", *self._report_names]
        drawn = newest(self._without_strays(history), LIMITS.page_periods, LIMITS.page_segment_rows)
        drawn = self._periods.timeline(drawn, LIMITS.page_periods)
        page = render_html(
            pages.live_page(self._settings, results, drawn, self._source, files, live=self._live)
        )
        latest = json.dumps(self.latest, allow_nan=False, separators=(",", ":"))
        if self.server:
            self.server.show(page, latest, {name: self._folder.path / name for name in files})
        return page, latest

    def _without_strays(self, history: pl.DataFrame) -> pl.DataFrame:
        """A few rows that are far from all others, and from now, would squeeze a chart to a dot."""
        totals = history.filter(segment="").sort("period")
        if totals.is_empty():
            return history
        reached, now = totals["predictions"].cum_sum().to_numpy(), self._periods.current
        first, last = totals["period"].gather(
            reached.searchsorted(reached[-1] * np.array([0.01, 0.99]))
        )
        period = pl.col("period")
        is_near = period.is_between(first - LONGEST_GAP, last + LONGEST_GAP)
        return history.filter(is_near | period.is_between(now - LONGEST_GAP, now))


def _stage(period: dict[str, Any]) -> str:
    """How far a period has come. A provisional one has changed once a reader would notice."""
    if not period["provisional"]:
        return _FINAL
    tenths, estimate = 10 * period["rows"] // period["predictions"], period["estimated_roc_auc"]
    return f"{tenths}/10 labelled, withheld {bool(period['withheld'])}, about {estimate or 0:.2f}"


def _as_in_eval(table: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that were measured only for the alerts' tests."""
    errors = [
        f"{each.name}_standard_error" for each in figures_in(table.columns) if not each.interval
    ]
    return table.drop(*errors, "effective_positives", "effective_negatives", strict=False)
