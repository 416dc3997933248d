"""The rows of a sliding window in the order in which they will leave it."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from streampr.common.arrays import Bools, Ints
from streampr.common.units import MICROSECOND
from streampr.scores.matching import claim
from streampr.values.rows import Rows

CHUNK_ROWS = 1 << 16
BEFORE_ALL = -(2**62)
AFTER_ALL = 2**62


class Window:
    """Holds the rows with a time in (latest - span, latest].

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
            rows = rows[self.pass_over(len(rows)) :]
            latest = self.latest + len(rows)
            return self.hold(replace(rows, times=np.arange(latest - len(rows), latest) + 1), latest)
        times = times_of(rows)
        latest_so_far = np.maximum.accumulate(times).clip(self.latest)
        self.late += int(np.count_nonzero(times <= latest_so_far - self.span))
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
        for start in range(0, len(rows), CHUNK_ROWS):
            parts = [rows[start : start + CHUNK_ROWS]]
            size = len(parts[0])
            while self.chunks and len(self.chunks[-1]) <= min(2 * size, CHUNK_ROWS - size):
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
            times = times_of(chunk)
            if times[0] > cutoff:
                kept.append(chunk)
                continue
            end = times.searchsorted(cutoff, "right")
            expired.append(chunk[:end])
            if end < len(chunk):
                kept.append(chunk[end:])
        self.chunks = kept
        return expired

    def oldest(self, count: int) -> tuple[Rows | None, int]:
        """Up to `count` of the next rows to expire, and the time of the first that is left out."""
        if not self.chunks:
            return None, AFTER_ALL
        beyond = (times_of(chunk)[count] for chunk in self.chunks if len(chunk) > count)
        horizon = int(min(beyond, default=AFTER_ALL))
        rows = _in_time_order([c[: times_of(c).searchsorted(horizon)] for c in self.chunks])
        if len(rows) > count:
            horizon = int(times_of(rows)[count])
        return rows[: times_of(rows).searchsorted(horizon)], horizon

    def remove(self, wanted: Rows) -> Bools:
        """Take out the oldest match of each row, or nothing unless all are found. O(window)."""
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
        taken[order], found = claim(keys[0], np.ones(len(held), np.int64), keys[1])
        if found.all():
            per_chunk = np.split(
                taken > 0, np.cumsum([len(place) for place in places[:-1]], dtype=int)
            )
            left = map(
                _without, self.chunks, (p[t] for p, t in zip(places, per_chunk, strict=True))
            )
            self.chunks = [chunk for chunk in left if len(chunk)]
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


def _without(chunk: Rows, places: Ints) -> Rows:
    if not places.size:
        return chunk
    kept = np.ones(len(chunk), np.bool_)
    kept[places] = False
    return chunk[kept]
