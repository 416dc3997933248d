"""The evaluation of stored rows, through the code that `eval` uses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from streampr.common.errors import InputError
from streampr.evaluation import Evaluation
from streampr.evaluation.baseline import Baseline
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.periods import Periods
from streampr.evaluation.plan import Plan
from streampr.evaluation.segments import Segment, segment_name
from streampr.figures.request import Request
from streampr.joining.matching import NO_TIME
from streampr.monitor.clock import NEVER
from streampr.monitor.observation import BaselineFigures
from streampr.monitor.options import Settings
from streampr.monitor.storing.columns import UNLABELLED, Shape
from streampr.monitor.storing.events import EventStore
from streampr.monitor.tuning import LIMITS
from streampr.scores.budget import Budget
from streampr.values.batch import Batch
from streampr.values.labels import KNOWN_PAIRS

OTHERS = "(other)"
# Periods are measured together only up to so many results.
_MOST_POINTS = 50_000
_MEMORY_BYTES = 200_000_000

# Gives some rows a piece at a time, as often as it is called.
Pieces = Callable[[], Iterator[pl.DataFrame]]


class RowEvaluator:
    """Reads rows back from the store and evaluates them, in bounded memory."""

    def __init__(self, store: EventStore, settings: Settings, request: Request) -> None:
        self._store, self._settings, self._request = store, settings, request
        self._budget = Budget(_MEMORY_BYTES, store.folder.path)
        self._baseline: Baseline | None = None

    def load_baseline(self) -> BaselineFigures | None:
        """Compare with any baseline from now on. Returns its figures, for the alerts."""
        options, periods = self._settings.options, self._settings.periods
        if options.baseline is None:
            return None
        self._baseline = baseline = Baseline.load(
            options.baseline, self._plan(), options.prevalence
        )
        classes = self._settings.classes
        if classes.pos_label is None:  # the labels to come are one of the usual pairs
            classes = replace(classes, seen=frozenset(chain(*KNOWN_PAIRS)))
        baseline.check_labels(classes)
        return BaselineFigures.of(baseline, self._request, periods)

    def blank(self) -> pl.DataFrame:
        """The figures of no rows, for each model."""
        return self.evaluated(GroupedScores(self._plan())).report_content().summary

    def period(self, number: int) -> Evaluation:
        """One period's own rows."""
        return self.evaluated(self.grouped(lambda: self._rows_of(number, number + 1)))

    def periods(
        self, numbers: range, needs_segments: Callable[[int], bool]
    ) -> Iterator[tuple[list[pl.DataFrame], Mapping[str, Segment]]]:
        """The figures of neighbouring periods, newest first, and together where they can be.

        Yields a table for each of `Settings.timelines`, and the values of its segments.
        """
        lead = self._settings.periods.first_covered(numbers.start)
        try:
            pieces = partial(self._rows_of, lead, numbers.stop)
            grouped = self.grouped(pieces, numbers, by_segment=needs_segments(numbers[-1]))
        except _TooManySegmentsError:
            middle = len(numbers) // 2
            yield from self.periods(numbers[middle:], needs_segments)
            yield from self.periods(numbers[:middle], needs_segments)
            return
        tables, grouped.shown_periods = [], numbers
        for timeline in self._settings.timelines:
            for each in filter(None, (grouped, grouped.unlabelled)):
                each.plan = replace(each.plan, periods=timeline)
            evaluation = self.evaluated(grouped)
            tables.append(self._timeline(evaluation, numbers))
        yield tables, evaluation.segments

    def joined_rows(self, numbers: range) -> pl.DataFrame:
        """All predictions of some periods, with their `period` and the names of their segments."""
        store, shape, periods = self._store, self._store.shape, self._settings.periods
        rows = store.read(store.axis, periods.start(numbers.start), periods.start(numbers.stop))
        came = pl.col("label_time") if shape.joined else pl.lit(NO_TIME, pl.Int64)
        known = (came != NO_TIME) & (pl.col("label") != UNLABELLED)
        known &= (pl.col("row") >= store.migrated_rows) | (came != pl.col("time"))
        rows = rows.with_columns(
            period=periods.numbers(rows[store.axis].to_numpy()),
            label_time=pl.when(known).then(came),
        )
        for index, (names, columns) in enumerate(self._breakdowns()):
            if rows.select(columns).n_unique() > LIMITS.segments:
                [rows] = _with_few_segments(partial(iter, [rows]), columns)()
            distinct = rows.select(columns).unique()
            texts = [segment_name(dict(zip(names, row, strict=True))) for row in distinct.rows()]
            distinct = distinct.with_columns(pl.Series(f"segment{index or ''}", texts, pl.String))
            rows = rows.join(distinct, columns, "left")
        return rows.drop("row", *shape.by_columns)

    def _rows_of(self, first: int, stop: int) -> Iterator[pl.DataFrame]:
        store, start = self._store, self._settings.periods.start
        return map(self.as_counted, store.pieces(store.axis, start(first), start(stop)))

    def as_counted(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With 0 for the labels that never came, if silence means negative."""
        if not self._settings.unlabelled_negative:
            return rows
        label, waited = pl.col("label"), pl.col("time") <= self._store.horizons.waited
        return rows.with_columns(label=pl.when(waited).then(label.clip(0)).otherwise(label))

    def _plan(self, periods: Periods | None = None, *, by_segment: bool = True) -> Plan:
        shape = self._store.shape if by_segment else Shape(self._store.shape.models)
        return Plan(shape.models, shape.by, periods, breakdowns=shape.breakdowns)

    def _breakdowns(self) -> list[tuple[tuple[str, ...], list[str]]]:
        """The names of each breakdown's columns, as the user gave them and as they are stored."""
        shape = self._store.shape
        stored = dict(zip(shape.by, shape.by_columns, strict=True))
        return [(names, [stored[name] for name in names]) for names in shape.breakdowns]

    def grouped(
        self, pieces: Pieces, numbers: range | None = None, *, by_segment: bool = True
    ) -> GroupedScores:
        """Some rows by segment and, given their `numbers`, by period."""
        plan = self._plan(self._settings.periods if numbers else None, by_segment=by_segment)
        most = LIMITS.segments * len(plan.breakdowns)
        if numbers and len(numbers) > 1:
            return self._filled(plan, pieces(), min(most, _MOST_POINTS // len(numbers)))
        try:
            return self._filled(plan, pieces(), most)
        except _TooManySegmentsError:
            for _, columns in self._breakdowns():
                pieces = _with_few_segments(pieces, columns)
            return self._filled(plan, pieces(), NEVER)

    def _filled(self, plan: Plan, pieces: Iterator[pl.DataFrame], most: int) -> GroupedScores:
        grouped = GroupedScores(plan)
        for rows in pieces:
            try:
                grouped.add(self._batch(rows), rows[self._store.axis].to_numpy())
            except InputError:
                if len(grouped.segments.index) <= most:
                    raise
            if len(grouped.segments.index) > most:
                raise _TooManySegmentsError
            self._budget.enforce(grouped.stores())
        return grouped

    def _batch(self, rows: pl.DataFrame) -> Batch:
        shape, label = self._store.shape, rows["label"].to_numpy()
        weights = rows["weight"].to_numpy() if shape.weighted else np.ones(0)
        scores = (rows[column].to_numpy() for column in shape.score_columns)
        return Batch(
            rows=rows.height,
            positive=label == 1,
            labelled=label != UNLABELLED,
            scores=dict(zip(shape.models, scores, strict=True)),
            score_bits=dict(zip(shape.models, self._store.score_bits, strict=True)),
            weights=None if (weights == 1).all() else weights,
            by=rows.select(shape.by_columns) if shape.by else None,
        )

    def evaluated(self, grouped: GroupedScores) -> Evaluation:
        return Evaluation(grouped, baseline=self._baseline, request=self._request)

    def _timeline(self, evaluation: Evaluation, numbers: range) -> pl.DataFrame:
        if not evaluation.grouped.predictions:
            return pl.DataFrame({"period": numbers}).join(self.blank(), how="cross")
        table = evaluation.report_content().timeline
        assert table is not None
        present = (pl.col("segment") == "") | (pl.col("predictions") > 0)
        periods = self._settings.periods.numbers(table["start"].to_physical().to_numpy())
        table = table.drop("start", "end", "window_start", strict=False)
        return table.with_columns(period=periods).filter(present)


class _TooManySegmentsError(Exception):
    """Some rows have more segments than are kept apart."""


def _with_few_segments(pieces: Pieces, columns: list[str]) -> Pieces:
    """The same rows, with all but the largest segments of a breakdown as one."""
    sizes = pl.concat(rows.group_by(columns).len() for rows in pieces()).group_by(columns).sum()
    largest = sizes.top_k(LIMITS.segments, by=["len", *columns])
    renamed = [pl.when(pl.col("len") > 0).then(name).otherwise(pl.lit(OTHERS)) for name in columns]
    return lambda: (
        rows.join(largest, columns, "left").with_columns(renamed).drop("len") for rows in pieces()
    )
