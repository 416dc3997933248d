"""The figures of stored rows, through the code that `eval` uses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.common.units import MICROSECOND
from streampr.evaluation import Evaluation
from streampr.evaluation.baseline import Baseline
from streampr.evaluation.grouped_scores import GroupedScores, Plan
from streampr.evaluation.periods import Periods
from streampr.evaluation.segments import Segment, segment_name
from streampr.figures.catalogue import figures_in
from streampr.figures.request import Request
from streampr.joining.matching import NO_TIME
from streampr.monitor.alerting.inputs import BaselineFigures
from streampr.monitor.arrivals import ArrivalBuffer
from streampr.monitor.options import Settings
from streampr.monitor.records import BEFORE_ALL, NEVER, UNLABELLED
from streampr.monitor.storing.events import EventStore
from streampr.monitor.tuning import LIMITS
from streampr.scores.budget import Budget
from streampr.values.batch import Batch

OTHERS = "(other)"
# Periods are measured together only up to so many results.
_MOST_POINTS = 50_000
_MEMORY_BYTES = 200_000_000

# Gives some rows a piece at a time, as often as it is called.
Pieces = Callable[[], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Window:
    """The newest labelled rows, with the figures that need no label from the newest predictions.

    `times` and `places` are what the labelled rows cover, in time and along the axis of periods.
    `needs_from` is the first place of either kind of row.
    """

    evaluation: Evaluation
    summary: pl.DataFrame
    times: range
    places: range
    needs_from: int


class PeriodFigures(NamedTuple):
    """A row for each period, model and segment: of its own rows, and of any trailing window."""

    own: pl.DataFrame
    trailing: pl.DataFrame | None
    segments: Mapping[str, Segment]


class _Stretch(GroupedScores):
    """Scores whose timeline has only some periods, though their windows reach further back."""

    numbers = range(0)

    def period_numbers(self) -> range:
        return self.numbers


class Measurer:
    """Reads rows back from the store and evaluates them, in bounded memory."""

    def __init__(
        self,
        store: EventStore,
        arrivals: ArrivalBuffer,
        settings: Settings,
        request: Request,
        spill_folder: Path,
    ) -> None:
        self._store, self._arrivals, self._settings = store, arrivals, settings
        self.request, self._budget = request, Budget(_MEMORY_BYTES, spill_folder)
        self._baseline: Baseline | None = None

    def load_baseline(self) -> BaselineFigures | None:
        """Compare with any baseline from now on. Returns its figures, for the alerts."""
        options, periods = self._settings.options, self._settings.periods
        if options.baseline is None:
            return None
        self._baseline = baseline = Baseline.load(
            options.baseline, self._plan(), options.prevalence
        )
        return BaselineFigures.of(baseline, self.request, periods)

    def blank(self) -> pl.DataFrame:
        """The figures of no rows, for each model."""
        return self._evaluated(_Stretch(self._plan())).report_content().summary

    def window(self) -> Window:
        joined, axis = self._arrivals.shape.joined, self._store.axis
        covered: list[tuple[int, ...]] = []

        def pieces(*, labelled: bool) -> Iterator[pl.DataFrame]:
            for rows in self._window_rows(labelled):
                ends = (rows["time"].to_numpy(), rows[axis].to_numpy())
                covered.append(tuple(int(end(each)) for each in ends for end in (np.min, np.max)))
                yield rows

        grouped = self._grouped(lambda: pieces(labelled=True))
        times, places = (_spanning([each[at : at + 2] for each in covered]) for at in (0, 2))
        if joined:
            traffic = self._grouped(lambda: pieces(labelled=False))
            grouped.absorb_keys(traffic)
            traffic.absorb_keys(grouped)
        evaluation = self._evaluated(grouped)
        summary = evaluation.report_content().summary
        if joined:
            newest = self._evaluated(traffic).report_content().summary
            own = [each for each in figures_in(newest.columns) if "labels" not in each.needs]
            names = [
                name for each in own for name in (*each.columns, f"{each.name}_standard_error")
            ]
            summary = summary.with_columns(
                newest[name] for name in dict.fromkeys(names) if name in newest
            )
        return Window(
            evaluation, summary, times, places, min((c[2] for c in covered), default=NEVER)
        )

    def period(self, number: int) -> Evaluation:
        """One period's own rows."""
        start, stop = self._settings.periods.starts(np.array([number, number + 1])).tolist()
        return self._evaluated(self._grouped(lambda: self._between(start, stop)))

    def periods(self, numbers: range) -> Iterator[PeriodFigures]:
        """The figures of neighbouring periods, which are measured together where they can be."""
        periods = self._settings.periods
        lead = periods.windows(np.array([numbers.start]))[0][0] // 2
        start, stop = periods.starts(np.array([lead, numbers.stop])).tolist()
        try:
            grouped = self._grouped(lambda: self._between(start, stop), numbers)
        except _TooManySegmentsError:
            middle = len(numbers) // 2
            yield from self.periods(numbers[middle:])
            yield from self.periods(numbers[:middle])
            return
        if not grouped.predictions:
            blank = pl.DataFrame({"period": numbers}).join(self.blank(), how="cross")
            yield PeriodFigures(blank, None if lead == numbers.start else blank, {})
            return
        trailing = self._timeline(grouped)[0] if periods.window != periods.every else None
        own = _as_times(replace(periods, window=periods.every))
        for each in filter(None, (grouped, grouped.unlabelled)):
            each.plan = replace(each.plan, periods=own)
        timeline, segments = self._timeline(grouped)
        yield PeriodFigures(timeline, trailing, segments)

    def newest(self, count: int) -> pl.DataFrame:
        """The last few predictions, oldest first."""
        pieces = list(self._last(self._store.axis, NEVER, count, labelled=False))
        return pl.concat(pieces).sort(self._store.axis, "row") if pieces else pl.DataFrame()

    def joined_rows(self, numbers: range) -> pl.DataFrame:
        """All predictions of some periods, with their `period` and the names of their segments."""
        store, shape, periods = self._store, self._arrivals.shape, self._settings.periods
        start, stop = periods.starts(np.array([numbers.start, numbers.stop])).tolist()
        rows = store.read(store.axis, start, stop)
        came = pl.col("label_time") if shape.joined else pl.lit(NO_TIME, pl.Int64)
        known = (came != NO_TIME) & (pl.col("label") != UNLABELLED)
        known &= (pl.col("row") >= store.migrated_rows) | (came != pl.col("time"))
        rows = rows.with_columns(
            period=periods.numbers(rows[store.axis].to_numpy()),
            label_time=pl.when(known).then(came),
        )
        for index, (names, columns) in enumerate(self._breakdowns()):
            distinct = rows.select(columns).unique()
            texts = [segment_name(dict(zip(names, row, strict=True))) for row in distinct.rows()]
            distinct = distinct.with_columns(pl.Series(f"segment{index or ''}", texts, pl.String))
            rows = rows.join(distinct, columns, "left")
        return rows.drop("row", *shape.by_columns)

    def _window_rows(self, labelled: bool) -> Iterator[pl.DataFrame]:
        """The window's labelled rows, or else as many of the newest predictions."""
        size, store = self._settings.window, self._store
        # Otherwise the window would fill with positives whose negatives are still waiting.
        waits = labelled and self._settings.unlabelled_negative
        stop, only = (store.horizons.waited + 1 if waits else NEVER), labelled and not waits
        if isinstance(size, int):
            pieces = self._last("time" if waits else store.axis, stop, size, labelled=only)
        else:
            end = min(stop, self._arrivals.clocks["predictions"].credible + 1)
            last = next(self._last("time", end, 1, labelled=only), None)
            start = BEFORE_ALL if last is None else last["time"][0] - size // MICROSECOND + 1
            pieces = (
                store.read("time", *s, labelled=only) for s in store.spans("time", start, stop)
            )
        for rows in pieces:
            if rows.height:
                yield self._as_counted(rows) if labelled else _without_labels(rows)

    def _last(
        self, column: str, stop: int, count: int, *, labelled: bool
    ) -> Iterator[pl.DataFrame]:
        """So many rows before a point, from the newest piece to the oldest."""
        for span in self._store.spans(column, BEFORE_ALL, stop, first_rows=max(count, 1000)):
            rows = self._store.read(column, *span, labelled=labelled)
            if rows.height > count:
                rows = rows.top_k(count, by=[column, "row"])
            if rows.height:
                yield rows
            if not (count := count - rows.height):
                return

    def _between(self, start: int, stop: int) -> Iterator[pl.DataFrame]:
        for span in self._store.spans(self._store.axis, start, stop):
            yield self._as_counted(self._store.read(self._store.axis, *span))

    def _as_counted(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._settings.unlabelled_negative:
            return rows
        label, waited = pl.col("label"), pl.col("time") <= self._store.horizons.waited
        return rows.with_columns(label=pl.when(waited).then(label.clip(0)).otherwise(label))

    def _plan(self, periods: Periods | None = None) -> Plan:
        shape = self._arrivals.shape
        return Plan(shape.models, shape.by, periods, breakdowns=shape.breakdowns)

    def _breakdowns(self) -> list[tuple[tuple[str, ...], list[str]]]:
        """The names of each breakdown's columns, as the user gave them and as they are stored."""
        shape = self._arrivals.shape
        stored = dict(zip(shape.by, shape.by_columns, strict=True))
        return [(names, [stored[name] for name in names]) for names in shape.breakdowns]

    def _grouped(self, pieces: Pieces, numbers: range = range(0)) -> _Stretch:
        """Some rows by segment and, given their `numbers`, by period."""
        most = LIMITS.segments * len(self._arrivals.shape.breakdowns)
        if len(numbers) > 1:
            return self._filled(pieces(), numbers, min(most, _MOST_POINTS // len(numbers)))
        try:
            return self._filled(pieces(), numbers, most)
        except _TooManySegmentsError:
            for _, columns in self._breakdowns():
                pieces = _with_few_segments(pieces, columns)
            return self._filled(pieces(), numbers, NEVER)

    def _filled(self, pieces: Iterator[pl.DataFrame], numbers: range, most: int) -> _Stretch:
        grouped = _Stretch(self._plan(_as_times(self._settings.periods) if numbers else None))
        for rows in pieces:
            try:
                grouped.add(self._batch(rows))
            except InputError:
                if len(grouped.segments.index) <= most:
                    raise
            if len(grouped.segments.index) > most:
                raise _TooManySegmentsError
            self._budget.enforce(grouped.stores())
        grouped.numbers = numbers
        return grouped

    def _batch(self, rows: pl.DataFrame) -> Batch:
        shape, label = self._arrivals.shape, rows["label"].to_numpy()
        weights = rows["weight"].to_numpy() if shape.weighted else np.ones(0)
        scores = (rows[column].to_numpy() for column in shape.score_columns)
        return Batch(
            rows=rows.height,
            positive=label == 1,
            labelled=label != UNLABELLED,
            scores=dict(zip(shape.models, scores, strict=True)),
            score_bits=dict(zip(shape.models, self._arrivals.score_bits, strict=True)),
            weights=None if (weights == 1).all() else weights,
            times=rows[self._store.axis].to_numpy(),
            by=rows.select(shape.by_columns) if shape.by else None,
        )

    def _evaluated(self, grouped: GroupedScores) -> Evaluation:
        return Evaluation(grouped, baseline=self._baseline, request=self.request)

    def _timeline(self, grouped: _Stretch) -> tuple[pl.DataFrame, Mapping[str, Segment]]:
        evaluation, periods = self._evaluated(grouped), grouped.plan.periods
        table = evaluation.report_content().timeline
        assert periods is not None
        assert table is not None
        present = (pl.col("segment") == "") | (pl.col("predictions") > 0)
        return _numbered(table.filter(present), periods), evaluation.segments


class _TooManySegmentsError(Exception):
    """Some rows have more segments than are kept apart."""


def _as_times(periods: Periods) -> Periods:
    """Stored rows come in any order, so they bring their positions in the place of times."""
    if isinstance(periods.every, timedelta) or isinstance(periods.window, timedelta):
        return periods
    every, window = (min(rows, 1 << 55) * MICROSECOND for rows in (periods.every, periods.window))
    return Periods(every, window)


def _numbered(timeline: pl.DataFrame, periods: Periods) -> pl.DataFrame:
    numbers = periods.numbers(timeline["start"].to_physical().to_numpy())
    return timeline.drop("start", "end", "window_start", strict=False).with_columns(period=numbers)


def _spanning(bounds: list[tuple[int, ...]]) -> range:
    return range(min(map(min, bounds)), max(map(max, bounds)) + 1) if bounds else range(0)


def _without_labels(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(label=pl.lit(UNLABELLED, pl.Int8))


def _with_few_segments(pieces: Pieces, columns: list[str]) -> Pieces:
    """The same rows, with all but the largest segments of a breakdown as one."""
    sizes = pl.concat(rows.group_by(columns).len() for rows in pieces()).group_by(columns).sum()
    largest = sizes.top_k(LIMITS.segments, by=["len", *columns])
    renamed = [pl.when(pl.col("len") > 0).then(name).otherwise(pl.lit(OTHERS)) for name in columns]
    return lambda: (
        rows.join(largest, columns, "left").with_columns(renamed).drop("len") for rows in pieces()
    )
