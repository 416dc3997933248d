"""The window: the newest rows, which give the monitor's current figures."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from streampr.common.units import MICROSECOND
from streampr.evaluation import Evaluation
from streampr.figures.catalogue import figures_in
from streampr.monitor.clock import BEFORE_ALL, NEVER, SourceClock
from streampr.monitor.measuring.evaluator import RowEvaluator
from streampr.monitor.options import Settings
from streampr.monitor.storing.columns import UNLABELLED
from streampr.monitor.storing.events import EventStore
from streampr.monitor.tuning import LIMITS


@dataclass(frozen=True)
class CurrentWindow:
    """The newest labelled rows, with the figures that need no label from the newest predictions.

    `times` and `places` are what the labelled rows cover, in time and along the store's axis.
    `needs_from` is the first place of either kind of row.
    """

    evaluation: Evaluation
    summary: pl.DataFrame
    times: range
    places: range
    needs_from: int

    def with_labelled_share(self, periods: pl.DataFrame) -> pl.DataFrame:
        """The summary, with the share of some periods, as the window has only labelled rows."""
        keys = ["model", "segment"]
        shares = periods.group_by(keys).agg(share=pl.sum("rows") / pl.sum("predictions"))
        shares = self.summary.select(keys).join(shares, keys, "left", maintain_order="left")
        return self.summary.with_columns(labelled_share=shares["share"].fill_null(math.nan))


class WindowTracker:
    """Keeps the window in step with the store. A large one is measured in a share of the time."""

    def __init__(
        self, store: EventStore, clock: SourceClock, settings: Settings, evaluator: RowEvaluator
    ) -> None:
        self._store, self._clock = store, clock
        self._settings, self._evaluator = settings, evaluator
        self._window: CurrentWindow | None = None
        self.is_stale, self._due = True, 0.0

    def current(self, *, at_once: bool) -> CurrentWindow:
        started = time.monotonic()
        if self._window is None or (self.is_stale and (at_once or started >= self._due)):
            self._window = None  # which frees its memory first
            self._window, self.is_stale = self._measured(), False
            excess = time.monotonic() - started - LIMITS.measuring_seconds
            self._due = started + excess / LIMITS.measuring_share
        return self._window

    def _measured(self) -> CurrentWindow:
        evaluator, columns = self._evaluator, ("time", self._store.axis)
        bounds: dict[str, list[int]] = {column: [] for column in columns}

        def pieces(*, labelled: bool) -> Iterator[pl.DataFrame]:
            for rows in filter(len, self._rows(labelled)):
                for column, seen in bounds.items():
                    seen += (int(rows[column].to_numpy().min()), int(rows[column].to_numpy().max()))
                yield rows if labelled else rows.with_columns(label=pl.lit(UNLABELLED, pl.Int8))

        grouped = evaluator.grouped(lambda: pieces(labelled=True))
        times, places = (
            range(min(bounds[column], default=0), max(bounds[column], default=-1) + 1)
            for column in columns
        )
        newest = []
        if self._store.shape.joined:
            traffic = evaluator.grouped(lambda: pieces(labelled=False))
            grouped.absorb_keys(traffic)  # both then have the same segments
            traffic.absorb_keys(grouped)
            newest = _needing_no_label(evaluator.evaluated(traffic).report_content().summary)
        evaluation = evaluator.evaluated(grouped)
        summary = evaluation.report_content().summary.with_columns(newest)
        return CurrentWindow(
            evaluation, summary, times, places, min(bounds[columns[1]], default=NEVER)
        )

    def _rows(self, labelled: bool) -> Iterator[pl.DataFrame]:
        """The window's labelled rows, or else as many of the newest predictions."""
        size, store = self._settings.window, self._store
        # Otherwise the window would fill with positives whose negatives are still waiting.
        waits = labelled and self._settings.unlabelled_negative
        stop, labelled = (store.horizons.waited + 1 if waits else NEVER), labelled and not waits
        if isinstance(size, int):
            pieces = store.last("time" if waits else store.axis, stop, size, labelled=labelled)
        else:
            end = min(stop, self._clock.credible + 1)
            last = next(store.last("time", end, 1, labelled=labelled), None)
            start = BEFORE_ALL if last is None else last["time"][0] - size // MICROSECOND + 1
            pieces = store.pieces("time", start, stop, labelled=labelled)
        return map(self._evaluator.as_counted, pieces) if waits else pieces


def _needing_no_label(summary: pl.DataFrame) -> list[pl.Series]:
    figures = [figure for figure in figures_in(summary.columns) if "labels" not in figure.needs]
    names = {name for each in figures for name in (*each.columns, f"{each.name}_standard_error")}
    return [column for column in summary if column.name in names]
