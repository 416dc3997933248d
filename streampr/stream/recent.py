"""Follow single rows in plain Python, for callers that read a metric after every event.

A NumPy call costs as much as a whole event should. So new rows stay in the pending buffer, which
remains the truth, and this view counts their effect on top of the runs that were frozen when it
opened. It can be thrown away at any moment.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from streampr.metrics.corners import Corners
from streampr.metrics.patching import CornerTable
from streampr.scores.store import ClassScores, ScoreStore
from streampr.stream.steps import FIELDS, Step, follow
from streampr.stream.window import Window

# A list about this long takes an insertion in half the time that a SortedList does.
RECENT_ROWS = 1 << 12
# Past this many rows between two reads, a batch is quicker.
FEW_ROWS = 64
_WORTH_COMPACTING = 1 << 19
_NO_STEP: Step = (None, 0.0, None, 0.0, None, 1.0)

# Sorted scores, +1 or -1, and the rows before each entry where entries have counts.
_Part = tuple[Sequence[float], int, Sequence[int] | None]


class _Class:
    """One class's scores: a sorted list, plus frozen runs, less the scores that went from those.

    The list starts with a NaN, which `bisect_right` passes, so it always has an item to look at.
    """

    __slots__ = ("frozen", "listed", "parts", "removed")

    def __init__(self, scores: ClassScores, rows: int, all_rows: int) -> None:
        self.listed = [math.nan]
        self.removed: list[float] = []
        self.parts: list[_Part] = [(self.listed, 1, None)]
        # A class that is small, or rare and so seldom changed, is listed whole: one search, not 3.
        self.frozen = rows * rows > RECENT_ROWS * all_rows or rows > 8 * RECENT_ROWS
        if not self.frozen or scores.nbytes <= _WORTH_COMPACTING * 8:
            scores.compact()
        for run, sign in scores.signed_runs():
            if self.frozen:
                before = None if run.counts is None else np.append(0, run.counts.cumsum()).data
                self.parts.append((run.scores.data, sign, before))
            else:
                self.listed += run.scores.repeat(1 if run.counts is None else run.counts).tolist()
        if self.frozen:
            self.parts.append((self.removed, -1, None))

    def rank(self, score: float, share_of_ties: float = 0.5) -> float:
        """One for the NaN, the rows below the score, and a share of those that tie with it."""
        rank: float = 0
        for scores, sign, before in self.parts:
            if end := bisect_right(scores, score):
                rank += sign * (end if before is None else before[end])
                if scores[end - 1] == score:
                    start = bisect_left(scores, score, scores is self.listed, end)
                    tied = end - start if before is None else before[end] - before[start]
                    rank -= sign * tied * (1 - share_of_ties)
        return rank


@dataclass(slots=True)
class Tally:
    """The class sizes, and the pairs with the positive on top. A tie is half a pair."""

    positives: float
    negatives: float
    pairs: float
    spoilt: bool = False


class Recent:
    """The tally behind AUC, and on request the corner table, kept row by row.

    `next(view.aucs)` counts the new rows, at O(log n) each, and gives the AUC. It stops when they
    need a batch and a new view.
    """

    def __init__(
        self,
        pending: list[Any],
        store: ScoreStore,
        window: Window | None,
        tally: Tally,
        table: CornerTable | None,
    ) -> None:
        self._pending, self._tally, self._table = pending, tally, table
        sizes = (int(tally.positives), int(tally.negatives))
        positives, self._negatives = (
            _Class(scores, rows, sum(sizes)) for scores, rows in zip(store, sizes, strict=True)
        )
        # In a full window the lists of whole classes do not grow, so such a view can last longer.
        steady = window is not None and not (positives.frozen or self._negatives.frozen)
        steps, self._waiting = follow(pending, window, RECENT_ROWS * (3 if steady else 1))
        self._unpatched: list[Step] = []
        if table is not None:
            steps = _noting(steps, self._unpatched)
        self.aucs = _count(steps, self._waiting, positives, self._negatives, tally)

    def tally(self) -> Tally | None:
        """The tally after all pending rows, or None if they need a batch."""
        if next(self.aucs, None) is None:
            return None
        self.aucs.send(True)
        return self._tally

    def corners(self) -> Corners | None:
        """The corner table after all pending rows, if this view can still give it."""
        tally = self.tally()
        table = tally and self._patched_table()
        return table.corners(tally.positives, tally.negatives) if tally and table else None

    def close(self) -> tuple[int, Tally, CornerTable | None] | None:
        """How many pending values were counted and what they came to, if that is known."""
        self.tally()
        end = len(self._pending)
        counted = end - self._waiting()
        if self._tally.spoilt or len(self._pending) != end:  # another thread may have appended
            return None
        return counted, self._tally, self._patched_table()

    def _patched_table(self) -> CornerTable | None:
        table, steps = self._table, self._unpatched
        if table is None or len(steps) > FEW_ROWS:
            return None
        changes = [(step[2], step[3], 1) for step in steps]
        changes += [(step[0], step[1], -1) for step in steps]
        steps.clear()
        # A new corner takes its negatives as they are now, so they are patched first.
        for positive, score, sign in changes:
            if positive is False:
                table.change_negative(score, sign)
        for positive, score, sign in changes:
            if positive:
                top = self._tally.negatives + 1
                fp, fp_above = (top - self._negatives.rank(score, ties) for ties in (0, 1))
                table.change_positive(score, sign, fp, fp_above)
        return table


def _noting(steps: Iterator[Step], noted: list[Step]) -> Iterator[Step]:
    for step in steps:
        if len(noted) <= FEW_ROWS:
            noted.append(step)
        yield step


def _count(
    steps: Iterator[Step], waiting: Callable[[], int], pos: _Class, neg: _Class, tally: Tally
) -> Generator[float, bool | None, None]:
    """Yield the AUC whenever no step waits. Write the tally at the end, or when sent True.

    This is the hot loop. A generator keeps its state in local variables, and the four cases are
    spelt out, since a call in each would cost a quarter of the whole event. `rank` is needed only
    for frozen runs and ties: otherwise it is the place in the list.
    """
    positives, negatives, pairs = tally.positives, tally.negatives, tally.pairs
    pos_list, pos_frozen, neg_list, neg_frozen = pos.listed, pos.frozen, neg.listed, neg.frozen
    few_values = FEW_ROWS * FIELDS
    rank: float
    for gone, gone_score, came, score, _, weight in chain([_NO_STEP], steps):
        if gone is False:
            rank = bisect_right(pos_list, gone_score)
            if pos_frozen or pos_list[rank - 1] == gone_score:
                rank = pos.rank(gone_score)
            pairs -= positives + 1.0 - rank
            negatives -= 1.0
            if neg_frozen:
                insort(neg.removed, gone_score)
            else:
                del neg_list[bisect_right(neg_list, gone_score) - 1]
        elif gone:
            rank = bisect_right(neg_list, gone_score)
            if neg_frozen or neg_list[rank - 1] == gone_score:
                rank = neg.rank(gone_score)
            pairs -= rank - 1.0
            positives -= 1.0
            if pos_frozen:
                insort(pos.removed, gone_score)
            else:
                del pos_list[bisect_right(pos_list, gone_score) - 1]
        if came is False:
            rank = bisect_right(pos_list, score)
            if pos_frozen or pos_list[rank - 1] == score:
                rank = pos.rank(score)
            pairs += positives + 1.0 - rank
            negatives += 1.0
            insort(neg_list, score)
        elif came:
            rank = bisect_right(neg_list, score)
            if neg_frozen or neg_list[rank - 1] == score:
                rank = neg.rank(score)
            pairs += rank - 1.0
            positives += 1.0
            insort(pos_list, score)
        if weight == 1.0:
            while not (values := waiting()):
                try:
                    auc = pairs / (positives * negatives)
                except ZeroDivisionError:
                    auc = math.nan
                while (yield auc):
                    tally.positives, tally.negatives, tally.pairs = positives, negatives, pairs
            if values <= few_values:
                continue
        tally.spoilt = True
        return
    tally.positives, tally.negatives, tally.pairs = positives, negatives, pairs
