"""Splits: ways of putting each kept row into at most one set, such as a segment or a window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streampr.common.arrays import Bools, Ints
from streampr.evaluation.grouped_scores import GroupedScores
from streampr.evaluation.rowwise.shuffle import SWEEP_TUNING


@dataclass(frozen=True)
class Split:
    """Sets of rows that do not overlap, found from the codes in one column of the kept rows."""

    #: The row of each set in the table of results.
    points: Ints
    #: None for the one set of all rows.
    column: str | None = None
    #: The set of each code, or -1.
    sets: NDArray[np.int32] | None = None
    positive_class: int = 1

    def __len__(self) -> int:
        return len(self.points)


def segment_splits(grouped: GroupedScores) -> Iterator[Split]:
    """All rows, at point 0, and each breakdown's segments, at their codes plus 1."""
    yield Split(np.zeros(1, np.int64))
    points = np.arange(len(grouped.segments.index)) + 1
    for number, members in enumerate(_breakdowns(grouped)):
        yield from _splits(f"segment{number}", points, members)


def period_splits(grouped: GroupedScores) -> Iterator[Split]:
    """Every window of all rows and of each segment, at the points after those of the segments.

    Windows that overlap go to different splits, so a row is visited once for each of its windows.
    """
    span = grouped.period_numbers()
    if not span:
        return
    assert grouped.plan.periods is not None
    starts, stops = grouped.plan.periods.windows(np.arange(span.start, span.stop))
    codes, slots = (column.to_numpy() for column in grouped.timeline.index.keys.get_columns())
    columns = [codes < 0, *(np.append(members, False)[codes] for members in _breakdowns(grouped))]
    stride = int((starts.searchsorted(stops) - np.arange(len(span))).max())
    for first in range(stride):
        window = first + stride * stops[first::stride].searchsorted(slots, "right")
        inside = (window < len(span)) & (slots >= starts.take(window, mode="clip"))
        points = len(grouped.segments.index) + 1 + (codes + 1) * len(span) + window
        for number, members in enumerate(columns):
            yield from _splits(f"period{number}", points, members & inside)


def _breakdowns(grouped: GroupedScores) -> Sequence[Bools]:
    """For each breakdown, which segments are its own."""
    plan, keys = grouped.plan, grouped.segments.index.keys
    filled = keys.select(pl.all().is_not_null()).to_numpy()
    return [(filled == [name in own for name in plan.by]).all(axis=1) for own in plan.breakdowns]


def _splits(column: str, point_of_code: Ints, taken: Bools) -> Iterator[Split]:
    points = np.unique(point_of_code[taken])
    for start in range(0, len(points), SWEEP_TUNING.most_sets):
        some = points[start : start + SWEEP_TUNING.most_sets]
        inside = taken & (point_of_code >= some[0]) & (point_of_code <= some[-1])
        sets = np.where(inside, some.searchsorted(point_of_code), -1)
        yield Split(some, column, sets.astype(np.int32))
