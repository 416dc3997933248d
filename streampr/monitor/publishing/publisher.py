"""What a refresh writes: latest.json, the page, the history and the dated reports."""

import json
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streampr.charts.page import render_html
from streampr.evaluation.records import records
from streampr.figures.catalogue import figures_in
from streampr.monitor.engine import Assessment, Engine
from streampr.monitor.publishing import pages
from streampr.monitor.publishing.output import OutputFolder
from streampr.monitor.storing.history import newest
from streampr.monitor.tuning import LIMITS

if TYPE_CHECKING:
    from streampr.monitor.publishing.server import Server

# A longer run of empty periods is shown by its first so many.
_LONGEST_GAP = 100
# A long history.csv is written less often than at every refresh.
_HISTORY_BYTES_PER_SECOND, _FREE_SECONDS = 10_000, 10
_PROVISIONAL, _FINAL, _OUTDATED = "provisional", "final", "outdated"


class Publisher:
    """Turns each assessment into files. None of them grows with the monitor's age for ever."""

    def __init__(
        self, engine: Engine, folder: OutputFolder, source: str, saved: Iterable[Any], *, live: bool
    ) -> None:
        self._engine, self._folder, self._source, self._live = engine, folder, source, live
        #: How the report of each period stands.
        self._reports: dict[int, str] = dict(saved)
        self._report_names: list[str] = []
        self._history: pl.DataFrame | None = None
        self._history_due = 0.0
        self.latest: dict[str, Any] = {}

    def saved(self) -> list[Any]:
        return sorted(self._reports.items())

    def outdate_reports(self, periods: Iterable[int]) -> None:
        """These periods have new figures."""
        for number in periods:
            if self._reports.get(number) == _FINAL:
                self._reports[number] = _OUTDATED

    def write_reports(self, found: Assessment, *, complete: bool) -> None:
        """Write a period's report when it has ended, when it is final, and if it changes after."""
        engine, settings = self._engine, self._engine.settings
        keep, periods = settings.options.keep_reports * settings.by_period, engine.periods
        ended = periods.table(periods.own).filter(pl.col("period") < periods.current)
        states = dict(
            ended.select("period", "provisional").unique().top_k(keep, by="period").rows()
        )
        self._reports = {n: state for n, state in self._reports.items() if n in states}
        # Late labels may go on changing many final periods, and a report is large.
        rewrites = len(states) if complete else 1
        frozen = periods.number(engine.store.horizons.frozen)
        for number in sorted(states, reverse=True) if found.status["caught_up"] else ():
            was, state = self._reports.get(number), _PROVISIONAL if states[number] else _FINAL
            if was == state or number in periods.stale or number < frozen:
                continue
            if was != _OUTDATED or (rewrites := rewrites - 1) >= 0:
                name, content = pages.dated_report(
                    settings, number, engine.measurer.period(number), provisional=states[number]
                )
                self._folder.write_report(name, render_html(content))
                self._reports[number] = state
        self._report_names = self._folder.prune_reports(settings.options.keep_reports)

    def show(self, found: Assessment, server: "Server | None") -> Mapping[str, str]:
        """Make the page and latest.json, and serve them. Returns their text."""
        history, counts = found.history, found.status["counts"]
        recent = newest(history, LIMITS.latest_periods, LIMITS.latest_segment_rows)
        timeline = self._timeline(_as_in_eval(recent), LIMITS.latest_periods)
        self.latest = found.window.evaluation.to_dict() | {
            "results": records(_as_in_eval(found.summary), found.segments),
            "dropped": counts["dropped_rows"],
            "ignored": counts["ignored_rows"],
            "unmatched_labels": counts["waiting_labels"] + counts["too_late_labels"],
            "timeline": records(timeline, found.segments),
            "monitor": found.status,
        }
        files = ["history.csv", *self._report_names]
        drawn = newest(self._without_strays(history), LIMITS.page_periods, LIMITS.page_segment_rows)
        drawn = self._timeline(drawn, LIMITS.page_periods)
        settings = self._engine.settings
        content = pages.live_page(settings, found, drawn, self._source, files, live=self._live)
        page, latest = (
            render_html(content),
            json.dumps(self.latest, allow_nan=False, separators=(",", ":")),
        )
        if server:
            server.show(page, latest, {name: self._folder.path / name for name in files})
        return {"index.html": page, "latest.json": latest}

    def write_history(self, found: Assessment, *, complete: bool) -> None:
        history, now = _as_in_eval(found.history), time.monotonic()
        is_new = self._history is None or not history.equals(self._history)
        if is_new and (complete or now >= self._history_due):
            size = self._folder.write_history(self._timeline(history, LIMITS.history_periods))
            self._history = history
            self._history_due = now + size / _HISTORY_BYTES_PER_SECOND - _FREE_SECONDS

    def _without_strays(self, history: pl.DataFrame) -> pl.DataFrame:
        """A few rows that are far from all others, and from now, would squeeze a chart to a dot."""
        totals = history.filter(segment="").sort("period")
        if totals.is_empty():
            return history
        reached, now = totals["predictions"].cum_sum().to_numpy(), self._engine.periods.current
        first, last = totals["period"].gather(
            reached.searchsorted(reached[-1] * np.array([0.01, 0.99]))
        )
        period = pl.col("period")
        is_near = period.is_between(first - _LONGEST_GAP, last + _LONGEST_GAP)
        return history.filter(is_near | period.is_between(now - _LONGEST_GAP, now))

    def _timeline(self, history: pl.DataFrame, most_periods: int) -> pl.DataFrame:
        """A history with its periods' edges, and with the periods in which nothing happened.

        Those fill it up to `most_periods` at most.
        """
        periods = self._engine.settings.periods
        numbers = np.unique(history["period"])
        firsts, lengths = numbers[:-1] + 1, (np.diff(numbers) - 1).clip(max=_LONGEST_GAP)
        gaps = pl.int_ranges(pl.Series(firsts), pl.Series(firsts + lengths), eager=True)
        empty = gaps.explode().drop_nulls().tail(most_periods - len(numbers)).to_frame("period")
        if empty.height:
            blank = self._engine.measurer.blank()
            blank = blank.select(name for name in blank.columns if name in history)
            empty = empty.join(blank, how="cross", maintain_order="left_right")
            empty = empty.with_columns(provisional=pl.col("period") >= self._engine.periods.current)
            history = pl.concat([history, empty], how="diagonal_relaxed")
        table = history.sort("period", maintain_order=True)
        numbers = table["period"].to_numpy()
        edges = {"start": periods.edges(numbers), "end": periods.edges(numbers + 1)}
        if periods.window != periods.every:
            edges["window_start"] = periods.window_starts(numbers)
        return table.select(
            "model",
            "segment",
            *(column.alias(name) for name, column in edges.items()),
            pl.exclude("model", "segment", "period"),
        )


def _as_in_eval(table: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that were measured only for the alerts' tests."""
    errors = [
        f"{each.name}_standard_error" for each in figures_in(table.columns) if not each.interval
    ]
    return table.drop(*errors, "effective_positives", "effective_negatives", strict=False)
