"""The rows of a sliding window in the order in which they will leave it."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from streampr.common.arrays import Bools, Ints
from streampr.common.tuning import TUNING
from streampr.common.units import MICROSECOND
from streampr.scores.matching import claim
from streampr.values.rows import Rows

BEFORE_ALL = -(2**62)
AFTER_ALL = 2**62


class Window:
    """A sliding window: the rows with a time in (latest - span, latest].

    A count window gives each row its number as its time, so one mechanism serves both kinds, and
    a removed row leaves a gap that expires like any other place.
    """

    def __init__(self, size: int | timedelta) -> None:
        self.size = size
        self.timed = isinstance(size, timedelta)
        self.span = min(size if isinstance(size, int) else size // MICROSECOND, AFTER_ALL // 2)
        self.latest = BEFORE_ALL if self.timed else 0
        self.late = 0
        self.chunks: list[Rows] = []  # each is in time order and never changed; they may overlap

    def copy(self) -> "Window":
        """A window of its own that shares the chunks."""
        other = object.__new__(Window)  # `copy.copy` would double the cost of a small batch
        vars(other).update(vars(self), chunks=self.chunks.copy())
        return other

    def admit(self, rows: Rows) -> tuple[Rows, list[Rows]]:
        """Take in rows as they arrived. Returns those that entered, and those that expired."""
        if not self.timed:
            if rows.counts is None:
                rows = rows[self.pass_over(len(rows)) :]
            numbers = np.arange(1, len(rows) + 1) if rows.counts is None else rows.counts.cumsum()
            numbered = Rows(
                rows.positive, rows.scores, rows.weights, numbers + self.latest, rows.counts
            )
            return self.hold(numbered, self.latest + rows.total)
        times = times_of(rows)
        late = times <= np.maximum.accumulate(times).clip(self.latest) - self.span
        self.late += int(np.count_nonzero(late) if rows.counts is None else rows.counts[late].sum())
        return self.hold(rows, int(times.max(initial=self.latest)))

    def pass_over(self, arriving: int) -> int:
        """Skip those of the next rows that the rest would push out at once. Returns how many."""
        passed = 0 if self.timed else max(0, arriving - self.span)
        self.latest += passed
        return passed

    def hold(self, rows: Rows, latest: int) -> tuple[Rows, list[Rows]]:
        """As `admit`, for rows that bring their times and do not count as late."""
        expired = self.advance(latest)
        inside = times_of(rows) > self.latest - self.span
        rows = rows if inside.all() else rows[inside]
        if rows.counts is not None and not self.timed:
            _, rows = self._split(rows)
        most = TUNING.window_chunk_rows
        for start in range(0, len(rows), most):
            parts = [rows[start : start + most]]
            size = len(parts[0])
            while self.chunks and len(self.chunks[-1]) <= min(2 * size, most - size):
                parts.insert(0, self.chunks.pop())
                size += len(parts[0])
            self.chunks.append(_in_time_order(parts))
        return rows, expired

    def advance(self, latest: int) -> list[Rows]:
        """Move the end of the window forward. Returns the rows that fall out."""
        self.latest = max(self.latest, latest)
        cutoff = self.latest - self.span
        kept, expired = [], []
        for chunk in self.chunks:
            if times_of(chunk)[0] > cutoff and (self.timed or chunk.counts is None):
                kept.append(chunk)
                continue
            old, new = self._split(chunk)
            expired += [old] if len(old) else []
            kept += [new] if len(new) else []
        self.chunks = kept
        return expired

    def _split(self, rows: Rows) -> tuple[Rows, Rows]:
        """Rows in time order, as those before the window and those in it."""
        times, cutoff = times_of(rows), self.latest - self.span
        end = times.searchsorted(cutoff, "right")
        if self.timed or rows.counts is None or end == len(rows):
            return rows[:end], rows[end:]
        # The rows of a counted entry have a number each, so the edge may cut through it.
        inside = times[end] - cutoff
        if inside >= rows.counts[end]:
            return rows[:end], rows[end:]
        return (
            replace(
                rows[: end + 1], counts=np.append(rows.counts[:end], rows.counts[end] - inside)
            ),
            replace(rows[end:], counts=np.append(inside, rows.counts[end + 1 :])),
        )

    def next_to_expire(self, count: int) -> tuple[Rows | None, int]:
        """Up to `count` of the oldest entries, and a time before which there is no other row."""
        if not self.chunks:
            return None, AFTER_ALL
        beyond = (times_of(chunk)[count] for chunk in self.chunks if len(chunk) > count)
        horizon = int(min(beyond, default=AFTER_ALL))
        oldest = [chunk for chunk in self.chunks if times_of(chunk)[0] <= horizon]
        rows = _in_time_order([c[: times_of(c).searchsorted(horizon)] for c in oldest])
        if len(rows) > count:
            horizon = int(times_of(rows)[count])
            rows = rows[: times_of(rows).searchsorted(horizon)]
        if not self.timed and horizon != AFTER_ALL:
            horizon = int(times_of(rows)[-1]) + 1  # a counted entry starts before its number
        return rows, horizon

    def find(self, row: Rows, time: int) -> tuple[int, int] | None:
        """The chunk, and the place in it, of an entry of that time like a single row."""
        for number, chunk in enumerate(self.chunks):
            times = times_of(chunk)
            if times.item(0) <= time <= times.item(-1):
                start = int(times.searchsorted(time))
                held = chunk[start : times.searchsorted(time, "right")]
                alike = (held.scores == row.scores) & (held.positive == row.positive)
                if held.weights is not None or row.weights is not None:
                    alike &= held.weights_or_ones() == row.weights_or_ones()
                if np.count_nonzero(alike):
                    return number, start + int(alike.argmax())
        return None

    def remove(self, wanted: Rows) -> Bools:
        """Take out the oldest match of each row, or nothing unless all are found.

        A single row with its time costs a search and the copy of one chunk. Others cost O(n).
        """
        if len(wanted) == 1 and wanted.times is not None:
            if place := self.find(wanted, wanted.times.item()):
                left = _less_one(self.chunks[place[0]], place[1])
                self.chunks[place[0] : place[0] + 1] = [left] if len(left) else []
            return np.array([place is not None])
        if not self.chunks:
            return np.zeros(len(wanted), np.bool_)
        places = [np.isin(chunk.scores, wanted.scores).nonzero()[0] for chunk in self.chunks]
        held = Rows.concatenate([c[place] for c, place in zip(self.chunks, places, strict=True)])
        order = times_of(held).argsort(kind="stable")
        keys = [
            (rows.positive, rows.scores, rows.weights_or_ones())
            + (() if wanted.times is None else (times_of(rows),))
            for rows in (held[order], wanted)
        ]
        taken = np.empty(len(held), np.int64)
        taken[order], lacking = claim(
            keys[0], held.counts_or_ones()[order], keys[1], wanted.counts_or_ones()
        )
        if not lacking.any():
            per_chunk = np.split(taken, np.cumsum([len(place) for place in places[:-1]], dtype=int))
            self.chunks = list(filter(len, map(_less, self.chunks, places, per_chunk)))
        found: Bools = lacking == 0
        return found


def size_of(window: Window | None) -> int | timedelta | None:
    return None if window is None else window.size


def times_of(rows: Rows) -> Ints:
    assert rows.times is not None
    return rows.times


def _in_time_order(parts: list[Rows]) -> Rows:
    rows = Rows.concatenate(parts)
    times = times_of(rows)
    return rows if (times[1:] >= times[:-1]).all() else rows[times.argsort(kind="stable")]


def _less_one(chunk: Rows, place: int) -> Rows:
    if chunk.counts is not None:
        return _less(chunk, np.array([place]), np.array([1]))
    return Rows.concatenate([chunk[:place], chunk[place + 1 :]])


def _less(chunk: Rows, places: Ints, taken: Ints) -> Rows:
    """The chunk with that many rows taken from the entries at these places."""
    if not taken.any():
        return chunk
    counts = chunk.counts_or_ones().copy()
    counts[places] -= taken
    return (chunk if chunk.counts is None else replace(chunk, counts=counts))[counts > 0]
