"""The bridge between NumPy's rows and the engine: a small batch's areas, and trackers."""

import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from streampr.common.tuning import TUNING
from streampr.metrics import areas
from streampr.metrics.corners import Corners, corners_of
from streampr.scores.ranges import SortedRuns, score_bounds
from streampr.scores.run import Run
from streampr.scores.sorting import sorted_with_order
from streampr.stream import engine
from streampr.stream.window import Window
from streampr.values.rows import NO_SCORES, Rows

if TYPE_CHECKING:
    from streampr.stream.engine import events as events
    from streampr.stream.engine import walk
else:
    events, walk = engine.load("events"), engine.load("walk")

# The places of the two areas in a pair of them.
ROC_AUC, AVERAGE_PRECISION = 0, 1
# What a distinct score takes in a tree that has just been built.
_TREE_BYTES = 64


def is_small(rows: Rows) -> bool:
    return 0 < len(rows.scores) <= TUNING.small_rows and rows.counts is None


def small_areas(rows: Rows) -> tuple[float, float] | None:
    """ROC AUC and average precision, or None for rows that are left to the fold.

    Those are long columns, counts, a single class and extreme weights, among others. With a few
    thousand rows a NumPy call costs more than the work in it, and the fold makes dozens.
    """
    if not is_small(rows):
        return None
    terms: Any
    if engine.is_compiled():
        weights = () if rows.weights is None else rows.weights
        terms, positives = walk.area_terms(rows.positive.view(np.uint8), rows.scores, weights)
    else:
        terms, positives = _untied_terms(rows)
    if not len(terms):
        return None
    # The same terms as the fold's, added in the same order, give the same bits.
    auc, precision = np.add.reduce(np.frombuffer(terms).reshape(2, -1), 1).tolist()
    return min(auc / positives, 1.0), min(precision / positives, 1.0)


def _untied_terms(rows: Rows) -> tuple[Any, float]:
    """The usual case through NumPy, since the walk is slow when it is interpreted."""
    if rows.weights is not None:
        return (), 0
    hits, misses = rows.scores.compress(rows.positive), rows.scores.compress(~rows.positive)
    positives, negatives = len(hits), len(misses)
    hits.sort()
    if not negatives or np.count_nonzero(hits[1:] == hits[:-1]):
        return (), 0
    misses.sort()
    below, tp = misses.searchsorted(hits), np.arange(positives, 0.0, -1)
    outranked = (below + misses.searchsorted(hits, "right")) / (2 * negatives)
    return np.concatenate((outranked, tp / (tp + negatives - below))), positives


def columns_of(rows: Rows) -> "events.Columns":
    times = () if rows.times is None else rows.times
    positive = rows.positive.view(np.uint8)
    return events.Columns(
        positive, rows.scores, rows.weights_or_ones(), times, rows.counts_or_ones()
    )


def empty_columns(size: int) -> "events.Columns":
    """Room for pending rows, each of which counts once."""
    return columns_of(
        Rows(np.zeros(size, np.bool_), np.zeros(size), None, np.zeros(size, np.int64))
    )


def rows_of(columns: "events.Columns", part: slice, *, timed: bool) -> Rows:
    """A copy of some pending rows. The width of their scores was noted as they came."""
    weights = np.asarray(columns.weights)[part]
    return Rows(
        np.asarray(columns.positive)[part].astype(np.bool_),
        np.asarray(columns.scores)[part].copy(),
        weights.copy() if np.count_nonzero(weights != 1) else None,
        np.asarray(columns.times)[part].copy() if timed else None,
        score_bits=NO_SCORES,
    )


def new_tracker(held: SortedRuns, window: Window | None, room: float) -> "events.Tracker | None":
    """A tracker of these rows. If they need more than `room` bytes, they stay outside its tree."""
    runs = (*held.positive_runs, *held.negative_runs)
    if not all(isinstance(run, Run) for run in runs):
        return None  # some are on disk
    _warn_if_interpreted()
    span, timed = (window.span, window.timed) if window else (0, False)
    # Interpreted, a step along a node costs nearly as much as a step down the tree.
    order = TUNING.tree_order if engine.is_compiled() else min(TUNING.tree_order, 16)
    tracker = events.Tracker(order, span, timed)
    if sum(map(len, runs)) * _TREE_BYTES > room:
        outranked = held.map(lambda part: _ordered_pairs(corners_of(part)))
        tracker.start_outside(
            _pairs_with(held), held.positives.weight, held.negatives.weight, sum(outranked)
        )
        return tracker
    for bounds in score_bounds(held.fences(), TUNING.range_entries):
        parts = [
            Rows(np.full(len(run), positive), run.scores, run.weights, counts=run.counts)
            for positive in (True, False)
            for run in held.pieces(*bounds, positive=positive)
        ]
        if parts:
            rows = Rows.concatenate(parts)
            tracker.load(columns_of(rows[sorted_with_order(rows.scores)[1][::-1]]))
    tracker.tree.end_loading()
    return tracker


def _ordered_pairs(corners: Corners) -> float:
    with np.errstate(over="ignore"):  # the tracker declines such weights
        return float(corners.weigh(areas.negatives_outranked(corners)))


def _pairs_with(held: SortedRuns) -> Callable[[bool, float], float]:
    """A function that weighs the held rows which are in the right order with a new one."""

    def searchable(run: Run) -> tuple[memoryview, memoryview | range]:
        mass = run.mass()
        before = range(len(run) + 1) if mass is None else np.append(0, mass.cumsum()).data
        return run.scores.data, before

    rivals = [
        [searchable(run) for run in runs if isinstance(run, Run)]
        for runs in (held.positive_runs, held.negative_runs)
    ]
    positives = held.positives.weight

    def pairs(positive: bool, score: float) -> float:
        below = 0.0
        for scores, before in rivals[positive]:
            start = end = bisect_right(scores, score)
            if end and scores[end - 1] == score:
                start = bisect_left(scores, score, 0, end)
            below += (before[start] + before[end]) / 2
        return below if positive else positives - below

    return pairs


@cache
def _warn_if_interpreted() -> None:
    if not engine.is_compiled():
        warnings.warn(
            "reading a metric after every event is slow here, because streampr's engine is not "
            "compiled: install streampr again where there is a C compiler",
            stacklevel=7,
        )
