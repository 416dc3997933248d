"""An index of a window's rows by score, class and weight, for removing them one at a time."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from sortedcontainers import SortedList

from streampr.common.arrays import Floats, Ints
from streampr.common.tuning import TUNING
from streampr.scores.sorting import sorted_with_order
from streampr.stream.window import Window, times_of
from streampr.values.rows import Rows


class WindowIndex:
    """The times at which rows entered a window. It learns that one has gone only when asked for it.

    The rows held at first are in sorted arrays, and later ones in a SortedList.
    """

    def __init__(self, window: Window) -> None:
        rows = Rows.concatenate(window.chunks)
        scores, order = sorted_with_order(rows.scores)
        kinds, times = _kinds(rows)[order], times_of(rows)[order]
        same = np.concatenate(([False], scores[1:] == scores[:-1], [False]))
        [tied] = (same[1:] | same[:-1]).nonzero()
        mended = tied[np.lexsort((times[tied], kinds[tied], scores[tied]))]
        kinds[tied], times[tied] = kinds[mended], times[mended]
        self._scores, self._kinds, self._times = scores, kinds, times
        self._present = np.ones(len(rows), np.bool_)
        self._later: SortedList[tuple[float, int, int]] = SortedList()
        self._unlisted: list[Rows] = []
        self._room = TUNING.indexed_later_rows + len(rows) // 16

    def add(self, rows: Rows) -> bool:
        """Note rows that have entered. False once a new index would be cheaper."""
        self._unlisted.append(rows.copy())  # the arrays may be the caller's
        self._room -= max(1, len(rows))
        return self._room >= 0

    def times(self, row: Rows, after: int) -> Iterator[int]:
        """The times after `after` at which rows like this one came, oldest first. O(log n) each.

        Asking for the next one tells the index that the last has no such row any more.
        """
        while self._unlisted:
            new = self._unlisted.pop()
            columns = (new.scores, _kinds(new), times_of(new))
            self._later.update(zip(*(column.tolist() for column in columns), strict=True))
        score, kind = row.scores.item(), _kinds(row).item()
        start, stop = 0, len(self._scores)
        for column, value in ((self._scores, score), (self._kinds, kind)):
            part = column[start:stop]
            start, stop = (start + int(part.searchsorted(value, side)) for side in _SIDES)
        start += int(self._times[start:stop].searchsorted(after, "right"))
        while True:
            start += int(self._present[start:stop].argmax()) if start < stop else 0
            first = self._times.item(start) if start < stop and self._present[start] else None
            later = next(self._later.irange((score, kind, after + 1), (score, kind, 1 << 63)), None)
            if later is not None and (first is None or later[2] < first):
                yield later[2]
                self._later.remove(later)
            elif first is not None:
                yield first
                self._present[start] = False
            else:
                return


_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def _kinds(rows: Rows) -> Ints:
    """Each row's class and weight in one number."""
    signed: Floats = np.copysign(rows.weights_or_ones(), rows.positive - 0.5)
    return signed.view(np.int64)
