"""Follow single rows in plain Python, for callers that read a metric after every event.

A NumPy call costs as much as a whole event should. So new rows stay in the pending buffer, which
remains the truth, and this view counts their effect on top of the runs that were frozen when it
opened. It can be thrown away at any moment.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sortedcontainers import SortedList

from streampr.metrics.patching import CornerTable
from streampr.scores.store import ClassScores
from streampr.stream.window import Window, times_of

# The pending buffer is one flat list with this many values a row: positive, score, weight, time.
FIELDS = 4
# Lists up to this long take an insertion in half the time of a SortedList.
RECENT_ROWS = 1 << 12
# Past this many rows between two reads, a batch is quicker.
FEW_ROWS = 64
_WORTH_COMPACTING = 1 << 19

# Sorted scores, +1 or -1, and the rows before each entry where entries have counts.
_Sorted = tuple[Sequence[float], int, Sequence[int] | None]
# The time, class and score of a row that will expire.
_Due = tuple[int, bool, float]


class _Class:
    """One class's rows: the frozen runs, plus the scores that came, less those that went."""

    __slots__ = ("added", "parts", "removed", "rows")

    def __init__(self, scores: ClassScores) -> None:
        if scores.nbytes <= _WORTH_COMPACTING * 8:
            scores.compact()
        runs = scores.signed_runs()
        self.rows = sum(sign * run.rows for run, sign in runs)
        self.added: list[float] = []
        self.removed: list[float] | None = None
        self.parts: list[_Sorted] = [(self.added, 1, None)]
        if self.rows <= RECENT_ROWS and len(runs) <= 1:
            # A small class fits in the list whole, which leaves one search an event.
            for run, _ in runs:
                self.added += run.scores.repeat(1 if run.counts is None else run.counts).tolist()
            return
        self.removed = []
        for run, sign in runs:
            before = None if run.counts is None else np.append(0, run.counts.cumsum()).data
            self.parts.append((run.scores.data, sign, before))


class Recent:
    """The pair count behind AUC, and on request the corner table, as of the pending rows."""

    __slots__ = (
        "_classes",
        "_due",
        "_enqueue",
        "_horizon",
        "_latest",
        "_pending",
        "_pop_due",
        "_span",
        "_timed",
        "cursor",
        "pairs",
        "table",
        "unread",
    )

    def __init__(
        self,
        pending: list[Any],
        classes: tuple[ClassScores, ClassScores],
        window: Window | None,
        pairs: int,
        table: CornerTable | None,
    ) -> None:
        self._pending = pending
        self.cursor = 0  # how far into the pending buffer the counts reach
        self.pairs = pairs  # 2 for each positive above a negative, and 1 for each tie
        self.table = table
        self.unread = 0  # changes to the table since it was last read
        positives, negatives = map(_Class, classes)
        self._classes = ((negatives, positives), (positives, negatives))  # own, other
        self._span = 0
        if window is not None:
            self._follow(window)

    def _follow(self, window: Window) -> None:
        """Copy the next rows to expire. No later one can expire before this view is replaced."""
        self._span, self._timed, self._latest = window.span, window.timed, window.latest
        rows, self._horizon = window.oldest(RECENT_ROWS)
        columns = () if rows is None else (times_of(rows), rows.positive, rows.scores)
        oldest = zip(*(column.tolist() for column in columns), strict=True)
        self._due: Sequence[_Due]
        self._enqueue: Callable[[_Due], None]
        self._pop_due: Callable[[], _Due]
        if window.timed:  # rows may come out of order
            self._due = by_time = SortedList(oldest)
            self._enqueue, self._pop_due = by_time.add, partial(by_time.pop, 0)
        else:
            self._due = by_arrival = deque(oldest)
            self._enqueue, self._pop_due = by_arrival.append, by_arrival.popleft
        for own, _ in self._classes:
            if own.removed is not None:
                own.parts.append((own.removed, -1, None))

    def catch_up(self) -> bool:
        """Count the pending rows, O(log n) each. False if they need a batch, and a new view."""
        pending, cursor, span = self._pending, self.cursor, self._span
        end = len(pending)
        if end - cursor > FEW_ROWS * FIELDS or cursor >= RECENT_ROWS * FIELDS:
            return False
        while cursor < end:
            positive, score = pending[cursor], pending[cursor + 1]
            if pending[cursor + 2] != 1.0:
                return False
            if not span:
                self._change(positive, score, 1)
                self.cursor = cursor = cursor + FIELDS
                continue
            if self._timed:
                time = pending[cursor + 3]
                latest = max(time, self._latest)
            else:
                time = latest = self._latest + 1
            cutoff = latest - span
            if cutoff >= self._horizon:
                return False
            self._latest = latest
            if time > cutoff:
                self._change(positive, score, 1)
                if time < self._horizon:
                    self._enqueue((time, positive, score))
            due = self._due
            while due and due[0][0] <= cutoff:
                _, positive, score = self._pop_due()
                self._change(positive, score, -1)
            self.cursor = cursor = cursor + FIELDS
        return True

    def class_rows(self) -> tuple[int, int]:
        positives, negatives = self._classes[True]
        return positives.rows, negatives.rows

    def roc_auc(self) -> float:
        positives, negatives = self._classes[True]
        every_pair = positives.rows * negatives.rows
        return self.pairs / (2 * every_pair) if every_pair else math.nan

    def _change(self, positive: bool, score: float, step: int) -> None:
        own, other = self._classes[positive]
        up_to = tied = 0  # rows of the other class
        for scores, sign, rows_before in other.parts:
            end = bisect_right(scores, score)
            if end:
                up_to += sign * (end if rows_before is None else rows_before[end])
                if scores[end - 1] == score:
                    start = bisect_left(scores, score, 0, end)
                    if rows_before is not None:
                        start, end = rows_before[start], rows_before[end]
                    tied += sign * (end - start)
        self.pairs += step * (2 * up_to - tied if positive else 2 * (other.rows - up_to) + tied)
        own.rows += step
        if step > 0:
            insort(own.added, score)
        elif own.removed is None:
            del own.added[bisect_left(own.added, score)]
        else:
            insort(own.removed, score)
        if self.table is not None:
            self._patch(self.table, positive, score, step, other.rows - up_to, tied)

    def _patch(
        self, table: CornerTable, positive: bool, score: float, step: int, above: int, tied: int
    ) -> None:
        self.unread += 1
        if self.unread > 2 * FEW_ROWS:
            self.table = None
        elif positive:
            table.change_positive(score, step, above + tied, above)
        else:
            table.change_negative(score, step)
