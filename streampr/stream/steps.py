"""The pending buffer, and what each of its rows does to a window, one step at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from sortedcontainers import SortedList

from streampr.stream.rows import Rows
from streampr.stream.window import Window, times_of

# The pending buffer is one flat list with this many values a row: positive, score, time, weight.
FIELDS = 4

# The class and score of a row that leaves, then the class, score, time and weight of one that
# enters. A class of None means that there is no such row.
Step = tuple[bool | None, float, bool | None, float, int | None, float]


def rows_of(values: list[Any], start: int, stop: int) -> Rows:
    """Some of the pending values as columns."""
    positive, scores, weights = (values[start + field : stop : FIELDS] for field in (0, 1, 3))
    return Rows(
        np.frombuffer(bytes(positive), np.bool_),
        np.fromiter(scores, np.float64, len(scores)),
        None if weights.count(1.0) == len(weights) else np.array(weights),
        None if values[2] is None else np.array(values[start + 2 : stop : FIELDS], np.int64),
    )


def follow(
    pending: list[Any], window: Window | None, limit: int
) -> tuple[Iterator[Step], Callable[[], int]]:
    """The steps of up to `limit` pending rows, those yet to be appended included.

    Also returns a function that tells how many values are waiting. Take a step only while some are.
    """
    values = iter(pending)
    waiting: Callable[[], int] = values.__length_hint__  # type: ignore[attr-defined]
    if window is not None and window.timed:
        by_time = _ByTime(window, waiting, limit)
        return by_time.steps(islice(zip(*[values] * FIELDS, strict=False), limit)), by_time.waiting
    # These iterators are all written in C, which matters at a microsecond an event.
    leaving = (repeat(None), repeat(0.0)) if window is None else _by_count(pending, window, limit)
    classes = islice(leaving[0], limit)
    return zip(classes, leaving[1], values, values, values, values, strict=False), waiting


def _by_count(pending: list[Any], window: Window, limit: int) -> tuple[Iterator[Any], ...]:
    """The class and score in each place of the window, oldest first, and then the pending rows'."""
    places = min(window.span, limit)
    classes, scores = np.full(places, None), np.zeros(places)
    rows, _ = window.oldest(places)
    if rows is not None:
        place = times_of(rows) - (window.latest - window.span + 1)
        rows, place = rows[place < places], place[place < places]
        classes[place], scores[place] = rows.positive, rows.scores
    return tuple(
        chain(held.tolist(), islice(pending, field, None, FIELDS))
        for field, held in enumerate((classes, scores))
    )


class _ByTime:
    """Rows come in any order, and one of them may push out several, or none."""

    def __init__(self, window: Window, values_waiting: Callable[[], int], limit: int) -> None:
        self._span, self._latest = window.span, window.latest
        self._values_waiting = values_waiting
        self._unfinished = 0  # the values of a row that was read, and whose last step is to come
        # Only the next rows to expire are copied, and the steps end before any other one would.
        rows, self._horizon = window.oldest(limit)
        columns = () if rows is None else (times_of(rows), rows.positive, rows.scores)
        self._in_order = deque(zip(*(column.tolist() for column in columns), strict=True))

    def waiting(self) -> int:
        return self._values_waiting() + self._unfinished

    def steps(self, arrivals: Iterator[Any]) -> Iterator[Step]:
        """Rows that come in order of time queue up. The stragglers wait in a sorted list."""
        in_order, horizon, span = self._in_order, self._horizon, self._span
        stragglers: SortedList[tuple[int, bool, float]] = SortedList()
        latest, first_straggler = self._latest, horizon
        for positive, score, time, weight in arrivals:
            if time > latest:
                latest = time
            cutoff = latest - span
            self._unfinished = FIELDS
            if cutoff >= horizon:
                return
            gone, gone_score = None, 0.0
            while first_straggler <= cutoff or (in_order and in_order[0][0] <= cutoff):
                if gone is not None:
                    yield gone, gone_score, None, 0.0, None, 1.0
                if first_straggler <= cutoff:
                    _, gone, gone_score = stragglers.pop(0)
                    first_straggler = stragglers[0][0] if stragglers else horizon
                else:
                    _, gone, gone_score = in_order.popleft()
            if time == latest:
                in_order.append((time, positive, score))
            elif cutoff < time < horizon:
                stragglers.add((time, positive, score))
                first_straggler = min(first_straggler, time)
            self._unfinished = 0
            yield gone, gone_score, positive if time > cutoff else None, score, time, weight
