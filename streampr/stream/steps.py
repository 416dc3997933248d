"""The pending buffer, and what each of its rows does to a window, one step at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from sortedcontainers import SortedList

from streampr.stream.window import Window, times_of
from streampr.values.rows import Rows

# The pending buffer is one flat list with three values a row: positive, score and the rest. The
# rest is the time, or None without a time window; for a weight other than 1 it is (time, weight).
FIELDS = 3

# The values of a row that leaves, then those of a row that enters. A class of None means that there
# is no such row. The last value is None, or MORE_TO_LEAVE, or a tuple if the row has a weight.
Step = tuple[bool | None, float, object, bool | None, float, object]
MORE_TO_LEAVE = object()


def rows_of(values: list[Any], start: int, stop: int) -> Rows:
    """Some of the pending values as columns."""
    positive, scores, times = (values[start + field : stop : FIELDS] for field in range(FIELDS))
    weights = None
    if times.count(None) < len(times) and tuple in set(map(type, times)):
        weights = np.array([rest[1] if type(rest) is tuple else 1.0 for rest in times])
        times = [rest[0] if type(rest) is tuple else rest for rest in times]
    return Rows(
        np.frombuffer(bytes(positive), np.bool_),
        np.fromiter(scores, np.float64, len(scores)),
        weights,
        None if times[0] is None else np.array(times, np.int64),
    )


class Steps:
    """The steps of up to `limit` pending rows, those yet to be appended included.

    `waiting()` tells how many values have not been read. Start on a row only while some have not.
    """

    def __init__(self, pending: list[Any], window: Window | None, limit: int) -> None:
        values = iter(pending)
        self.waiting: Callable[[], int] = values.__length_hint__  # type: ignore[attr-defined]
        self.unfinished = 0  # the values of a row that was read, but ended the steps
        self.steps: Iterator[Step]
        if window is not None and window.timed:
            self.steps = self._by_time(
                islice(zip(values, values, values, strict=False), limit), window, limit
            )
            return
        # These iterators are all written in C, which matters at a microsecond an event.
        leaving = chain(_oldest(window, limit), pending) if window else repeat(None)
        self.steps = islice(zip(*[leaving] * FIELDS, *[values] * FIELDS, strict=False), limit)

    def _by_time(self, arrivals: Iterator[Any], window: Window, limit: int) -> Iterator[Step]:
        """Rows that come in order of time queue up. The stragglers wait in a sorted list."""
        # Only the next rows to expire are copied, and the steps end before any other one would.
        rows, horizon = window.oldest(limit)
        columns = () if rows is None else (times_of(rows), rows.positive, rows.scores)
        in_order = deque(zip(*(column.tolist() for column in columns), strict=True))
        stragglers: SortedList[tuple[int, bool, float]] = SortedList()
        span, latest, first_straggler = window.span, window.latest, horizon
        for positive, score, time in arrivals:
            if type(time) is tuple or time - span >= horizon:
                self.unfinished = FIELDS
                return
            if time > latest:
                latest = time
            cutoff = latest - span
            gone, gone_score = None, 0.0
            while first_straggler <= cutoff or (in_order and in_order[0][0] <= cutoff):
                if gone is not None:
                    yield gone, gone_score, None, None, 0.0, MORE_TO_LEAVE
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
            yield gone, gone_score, None, positive if time > cutoff else None, score, None


def _oldest(window: Window, limit: int) -> list[Any]:
    """The first places of a count window as pending values. An empty place has None for a class."""
    places = min(window.span, limit)
    values = np.full((places, FIELDS), None)
    rows, _ = window.oldest(places)
    if rows is not None:
        place = times_of(rows) - (window.latest - window.span + 1)
        rows, place = rows[place < places], place[place < places]
        values[place, 0], values[place, 1] = rows.positive, rows.scores
    flat: list[Any] = values.ravel().tolist()
    return flat
