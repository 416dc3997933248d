"""The tidy frames of grouped scores: by segment, by period, and averaged over classes."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.evaluation.grouped_scores import ALL_ROWS, GroupedScores
from streampr.evaluation.segments import Segment, display_order, segment_name
from streampr.figures.averaging import class_average, pooled
from streampr.figures.catalogue import AREAS, AVERAGES
from streampr.figures.context import BaselineReference
from streampr.figures.measuring import Columns, joined, measure, measure_groups
from streampr.figures.request import Request
from streampr.figures.snapshot import Intervals, Snapshot
from streampr.scores.groups import GroupStore, Unions
from streampr.values.rows import widest

# For each model, the baseline of each segment, in the order of `ResultTables.segments`.
BaselineReferences = Mapping[str, BaselineReference]


class ResultTables:
    """The result frames of grouped scores. In them `segment` is a name, and "" is all rows."""

    def __init__(self, grouped: GroupedScores) -> None:
        self.grouped = grouped
        #: The values of the `by` columns for each segment's name, all rows first.
        self.segments: dict[str, Segment] = {"": {}}
        self.codes = {"": ALL_ROWS}
        if by := grouped.plan.by:
            keys = grouped.segments.index.keys
            order = display_order(keys)
            for code, values in zip(order.tolist(), keys[order].iter_rows(), strict=True):
                segment = {name: x for name, x in zip(by, values, strict=True) if x is not None}
                name = segment_name(segment)
                self.segments[name], self.codes[name] = segment, code
        #: Each model's snapshot of all rows.
        self.totals = {model: self._total(model) for model in grouped.plan.models}

    def snapshot(self, model: str, segment: str) -> Snapshot:
        if not segment:
            return self.totals[model]
        labelled, *others = (
            part.segments.stores[model].freeze([self.codes[segment]]) for part in self._parts
        )
        bits, intervals = self.totals[model].score_bits, self._intervals(model, self.codes[segment])
        return Snapshot(labelled, bits, next(iter(others), None), intervals)

    def snapshot_since(self, model: str, segment: str, start: datetime | int) -> Snapshot:
        """A segment's labelled rows from a `start` or a `window_start` of the timeline on."""
        periods, timeline = self.grouped.plan.periods, self.grouped.timeline
        assert periods is not None
        [first] = periods.slots(pl.Series([start]).to_physical().to_numpy())
        segments, slots = timeline.index.keys.get_columns()
        groups = ((segments == self.codes[segment]) & (slots >= first)).arg_true()
        return Snapshot(timeline.stores[model].freeze(groups), self.totals[model].score_bits)

    def summary(
        self, request: Request, references: BaselineReferences | None = None
    ) -> pl.DataFrame:
        """A row for each segment and model."""
        codes, frames = self._code_array[1:], []
        for model, snapshot in self.totals.items():
            reference = references[model] if references else None
            parts = [measure(snapshot, request, reference and reference[0])]
            if len(codes):  # segments are measured in the order in which they are stored
                reference = reference and reference[1 + codes.argsort()]
                sets = Unions.of_each(len(codes))
                parts.append(self._measure_sets("segments", model, sets, request, reference))
            columns = self._in_display_order(parts)
            if by_group := self.grouped.group_figures:
                columns |= by_group.of_segments(model, self._code_array, request.prevalence)
            frames.append(self._frame(model, {"segment": list(self.codes)}, columns, request))
        by_segment = np.arange(len(frames) * len(self.codes)).reshape(len(frames), -1).T.ravel()
        return pl.concat(frames)[by_segment]

    def timeline(
        self, request: Request, references: BaselineReferences | None = None
    ) -> pl.DataFrame | None:
        """A row for each model, segment and period, from the first that has a row to the last."""
        periods, span = self.grouped.plan.periods, self.grouped.period_numbers()
        if periods is None or not span:
            return None
        numbers = np.arange(span.start, span.stop)
        unions = _windows(
            self.grouped.timeline.index.keys, self._code_array, *periods.windows(numbers)
        )
        segment, period = np.divmod(np.arange(len(unions)), len(numbers))
        keys = {name: column[period] for name, column in periods.columns(numbers).items()}
        keys = {"segment": pl.Series(list(self.codes))[segment], **keys}
        frames = []
        for model in self.totals:
            reference = references[model][segment] if references else None
            columns = self._measure_sets("timeline", model, unions, request, reference)
            if by_group := self.grouped.group_figures:
                columns |= by_group.of_periods(model, self._code_array, request.prevalence)
            frames.append(self._frame(model, keys, columns, request))
        return pl.concat(frames)

    def class_averages(self, summary: pl.DataFrame, request: Request) -> pl.DataFrame:
        """The macro, weighted and micro averages of the areas in each segment of a summary."""
        micro = self._micro_averages(Request(prevalence=request.prevalence))

        def by_class(name: str) -> Any:
            return summary[name].to_numpy().reshape(len(self.codes), -1)

        columns: dict[str, Any] = {
            "average": [*AVERAGES] * len(self.codes),
            "segment": [name for name in self.codes for _ in AVERAGES],
        }
        ends = ("", "_at_least", "_at_most")
        for name in (area + end for end in ends for area in AREAS if area + end in micro):
            means = (
                class_average(by_class(name), by_class("positive_weight"), x) for x in AVERAGES[:2]
            )
            columns[name] = np.column_stack((*means, micro[name])).ravel()
        if "approximate" in micro:
            rough = by_class("approximate").any(axis=1)
            columns["approximate"] = np.column_stack((rough, rough, micro["approximate"])).ravel()
        return pl.DataFrame(columns)

    @property
    def _parts(self) -> list[GroupedScores]:
        """The labelled rows, and any others."""
        return [part for part in (self.grouped, self.grouped.unlabelled) if part is not None]

    @cached_property
    def _code_array(self) -> Ints:
        return np.fromiter(self.codes.values(), np.int64)

    def _total(self, model: str) -> Snapshot:
        labelled, *others = (part.contents(model) for part in self._parts)
        bits, unlabelled = labelled.score_bits, None
        if others:
            bits, unlabelled = widest(bits, others[0].score_bits), others[0].scores
        return Snapshot(labelled.scores, bits, unlabelled, self._intervals(model, ALL_ROWS))

    def _intervals(self, model: str, code: int) -> Intervals | None:
        by_group = self.grouped.group_figures
        return partial(by_group.interval, model, code) if by_group else None

    def _measure_sets(
        self,
        breakdown: Literal["segments", "timeline"],
        model: str,
        sets: Unions,
        request: Request,
        reference: BaselineReference | None,
    ) -> Columns:
        store, *others = (getattr(part, breakdown).stores[model] for part in self._parts)
        bits = self.totals[model].score_bits
        return measure_groups(store, sets, request, *others, score_bits=bits, reference=reference)

    def _micro_averages(self, request: Request) -> Columns:
        """The figures of all classes' rows together, in each segment."""

        def alone(segment: str) -> Columns:
            return measure(pooled([self.snapshot(x, segment) for x in self.totals]), request)

        stores = [x for x in self.grouped.segments.stores.values() if isinstance(x, GroupStore)]
        if not stores or len(self.codes) == 1:  # grids, and scores on a cluster, pool one by one
            return joined(list(map(alone, self.codes)))
        each = Unions.of_each(len(self.codes) - 1)
        return self._in_display_order(
            [alone(""), measure_groups(GroupStore.pooled(stores), each, request)]
        )

    def _in_display_order(self, parts: list[Columns]) -> Columns:
        """Given the columns of all rows, and then of the segments by their codes."""
        return {name: x[self._code_array - ALL_ROWS] for name, x in joined(parts).items()}

    def _frame(
        self, model: str, keys: Mapping[str, Any], columns: Columns, request: Request
    ) -> pl.DataFrame:
        frame = pl.DataFrame(
            {"model": pl.repeat(model, len(columns["rows"]), eager=True), **keys, **columns}
        )
        if request.prevalence is not None or any(each.weighted for each in self.totals.values()):
            return frame
        counts = [
            f.name
            for f in request.figures
            if f.style == "count" and f.section in ("threshold", "best")
        ]
        return frame.with_columns(pl.col(counts).fill_nan(None).cast(pl.Int64))


def _windows(keys: pl.DataFrame, segment_codes: Ints, starts: Ints, stops: Ints) -> Unions:
    """For each segment and window of slots, the groups that it covers."""
    segments, slots = (column.to_numpy() for column in keys.get_columns())
    first, stride = slots.min(), stops[-1] - slots.min()

    def place(segment: Ints, slot: Ints) -> Ints:
        """One number that orders groups by segment, then by slot."""
        return np.ravel((segment - ALL_ROWS) * stride + (slot - first).clip(0))

    places = place(segments, slots)
    order = places.argsort()
    return Unions(
        order,
        *(places[order].searchsorted(place(segment_codes[:, None], at)) for at in (starts, stops)),
    )
