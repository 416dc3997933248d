"""A view of the pending rows, for callers that read a metric after every event.

A NumPy call costs as much as a whole event should. So new rows stay in the pending buffer, which
remains the truth, and this view counts their effect in plain Python, on top of the runs that were
frozen when it opened. It can be thrown away at any moment.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from streampr.metrics.corners import Corners
from streampr.metrics.patching import CornerTable
from streampr.scores.store import ScoreStore
from streampr.stream import pairs
from streampr.stream.pairs import Ranks, Tally
from streampr.stream.steps import Step, Steps
from streampr.stream.window import Window

T = TypeVar("T")

NO_AUCS: Iterator[float] = iter(())
_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


class Recent:
    """The tally behind AUC, and on request the corner table, kept row by row at O(log n) each.

    A method gives None when the pending rows need a batch and a new view. Methods need the
    accumulator's lock, but `unlocked_aucs` does not, which saves a sixth of an event: the
    generator admits one thread at a time, and raises ValueError in any other.
    """

    def __init__(
        self,
        pending: list[Any],
        store: ScoreStore,
        window: Window | None,
        tally: Tally,
        table: CornerTable | None,
    ) -> None:
        self._pending, self._table = pending, table
        self._tally = Tally(tally.positives, tally.negatives, tally.pairs)
        sizes = (int(tally.positives), int(tally.negatives))
        positives, self._negatives = (
            Ranks(scores, rows, sum(sizes)) for scores, rows in zip(store, sizes, strict=True)
        )
        # In a full window the lists of whole classes do not grow, so such a view can last longer.
        full = window is not None and not window.timed and sum(sizes) == window.span
        steady = full and not (positives.frozen or self._negatives.frozen)
        self._steps = Steps(pending, window, pairs.RECENT_ROWS * (7 if steady else 1))
        steps = self._steps.steps
        self._unpatched: list[Step] = []
        if table is not None:
            steps = _noting(steps, self._unpatched)
        self._aucs = pairs.count_pairs(
            steps, self._steps.waiting, positives, self._negatives, self._tally
        )
        self.unlocked_aucs = self._aucs if table is None and _HAS_GIL else NO_AUCS

    def roc_auc(self) -> float | None:
        return _in_turn(lambda: next(self._aucs, None))

    def tally(self) -> Tally | None:
        if self.roc_auc() is not None:
            with suppress(StopIteration):
                _in_turn(lambda: self._aucs.send(True))
                return self._tally
        return None

    def corners(self) -> Corners | None:
        tally = self.tally()
        table = tally and self._patched_table()
        return table.corners(tally.positives, tally.negatives) if tally and table else None

    def close(self) -> tuple[int, Tally, CornerTable | None] | None:
        """How many pending values were counted, and what they came to."""
        _in_turn(self._aucs.close)
        end = len(self._pending)
        counted = end - self._steps.waiting() - self._steps.unfinished
        if not self._tally.final or len(self._pending) != end:  # another thread may have appended
            return None
        return counted, self._tally, self._patched_table()

    def _patched_table(self) -> CornerTable | None:
        table, steps = self._table, self._unpatched
        if table is None or len(steps) > pairs.FEW_ROWS:
            return None
        changes = [(step[3], step[4], 1) for step in steps]
        changes += [(step[0], step[1], -1) for step in steps]
        self._table = None  # until it is whole again, in case of Ctrl-C
        steps.clear()
        # A new corner takes its negatives as they are now, so they are patched first.
        for positive, score, sign in changes:
            if positive is False:
                table.change_negative(score, sign)
        for positive, score, sign in changes:
            if positive:
                fp, fp_above = (
                    self._tally.negatives - n for n in self._negatives.rank_range(score)
                )
                table.change_positive(score, sign, fp, fp_above)
        self._table = table
        return table


def _noting(steps: Iterator[Step], noted: list[Step]) -> Iterator[Step]:
    for step in steps:
        if len(noted) <= pairs.FEW_ROWS:
            noted.append(step)
        yield step


def _in_turn(resume: Callable[[], T]) -> T:
    """Resume the generator as soon as no other thread is in it."""
    while True:
        try:
            return resume()
        except ValueError:
            time.sleep(0)
