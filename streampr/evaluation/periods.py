"""The periods of a timeline, in time or in rows, and what the window of each one covers."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.common.errors import InputError
from streampr.common.units import MICROSECOND, format_span, parse_span

Span = int | timedelta

_HOUR = timedelta(hours=1)
_MONTH = timedelta(days=31)
_MONTHS = re.compile(r"\s*([1-9]\d{0,3})\s*mo\s*")
_WEEK = timedelta(weeks=1)
_FIRST_MONDAY = timedelta(days=4) // MICROSECOND
_LARGEST_OFFSET = timedelta(hours=16)
_MOST_ROWS = 1 << 60
_WALL_EPOCH = datetime(1970, 1, 1)
# Zones are looked up within these years, which leaves `datetime` room on both sides.
_WALL_RANGE = [(datetime(year, 1, 1) - _WALL_EPOCH) // MICROSECOND for year in (2, 9999)]
_RECENT = (datetime(2025, 1, 1) - _WALL_EPOCH) // MICROSECOND


@dataclass(frozen=True)
class Periods:
    """Periods `[start, end)` of length `every`, each judged on `[end - window, end)`.

    A position is a time in microseconds, or the number of a row from 0. Periods longer than an
    hour follow the zone's wall clock, so a day has 23 or 25 hours when the clocks change. With
    `monthly`, each 31 days of a length stand for a calendar month.

    A window need not be a whole number of periods, so it may start inside one. That point cuts
    period p into the slots 2p and 2p + 1, and every window is then a stretch of whole slots.
    """

    every: Span
    window: Span
    timezone: str = "UTC"
    monthly: bool = False

    @classmethod
    def of(
        cls, every: Span | str | None, window: Span | str | None, timezone: str | None = None
    ) -> "Periods | None":
        """Periods from the options. Either length stands in for the other."""
        named = (("every", every), ("window", window))
        given = {name: span for name, span in named if span is not None}
        if not given:
            return None
        months = [match for span in given.values() if (match := _MONTHS.fullmatch(str(span)))]
        if months and len(months) < len(given):
            raise InputError(
                "every and window must both be months, such as 1mo and 3mo, or neither"
            )
        spans: list[Span] = [int(match[1]) * _MONTH for match in months]
        spans = spans or [parse_span(span, name=name) for name, span in given.items()]
        if type(spans[0]) is not type(spans[-1]):
            raise InputError("every and window must both be numbers of rows, or both durations")
        timed = isinstance(spans[0], timedelta)
        return cls(spans[0], spans[-1], (timed and timezone) or "UTC", bool(months))

    def __str__(self) -> str:
        every, window = (length + ("" if self.timed else " rows") for length in self.lengths())
        zone = f" ({self.timezone})" if self.timed else ""
        return f"every {every}" + ("" if window == every else f", over the last {window}") + zone

    def lengths(self) -> list[str]:
        """`every` and `window`, written as `of` reads them."""
        spans = (self.every, self.window)
        return [f"{self._length(span)}mo" if self.monthly else format_span(span) for span in spans]

    @property
    def timed(self) -> bool:
        return isinstance(self.every, timedelta)

    @property
    def typical_micros(self) -> int:
        """The usual length of a period, or 0 if periods are by rows."""
        return (self.start(7) - self.start(0)) // 7 if self.timed else 0

    def number(self, position: int) -> int:
        """The period that one position falls in."""
        return int(self.numbers(np.array([position]))[0])

    def start(self, number: int) -> int:
        """The position at which one period starts."""
        return int(self.starts(np.array([number]))[0])

    def first_covered(self, number: int) -> int:
        """The first period that the window of this one reaches into."""
        return int(self.windows(np.array([number]))[0][0] // 2)

    def numbers(self, positions: Ints) -> Ints:
        """The period that each position falls in."""
        units = (
            positions.view("M8[us]").astype("M8[M]").view(np.int64) if self.monthly else positions
        )
        numbers = (units - self._origin()) // self._length(self.every)
        if not self._follows_wall_clock():
            return numbers
        assert isinstance(self.every, timedelta)
        reach = _LARGEST_OFFSET // self.every + 1
        guesses = pl.Series(numbers).unique().to_numpy()
        nearby = np.unique(guesses[:, None] + np.arange(-reach, reach + 1))
        return nearby[self.starts(nearby).searchsorted(positions, "right") - 1]

    def starts(self, numbers: Ints) -> Ints:
        """The position at which each period starts. The next one's start is its end."""
        return self._before(numbers, 0)

    def edges(self, numbers: Ints) -> pl.Series:
        """The starts as a timeline shows them: zoned times, or row numbers."""
        return self._shown(self.starts(numbers))

    def columns(self, numbers: Ints) -> dict[str, pl.Series]:
        """A timeline's `start` and `end`, and `window_start` if the window is of another length."""
        edges = {"start": self.edges(numbers), "end": self.edges(numbers + 1)}
        if self.window != self.every:
            edges["window_start"] = self.window_starts(numbers)
        return edges

    def window_starts(self, numbers: Ints) -> pl.Series:
        """Where the window of each period starts, as `edges` shows it."""
        starts = self._before(numbers + 1, self._length(self.window))
        return self._shown(starts if self.timed else starts.clip(0))

    def slots(self, positions: Ints) -> Ints:
        """The slot that each position falls in."""
        numbers = self.numbers(positions)
        if not self._remainder:
            return 2 * numbers
        return 2 * numbers + (positions >= self._before(numbers + 1, self._remainder))

    def slot_starts(self, start: int, stop: int) -> Ints:
        """The positions between two others at which a slot starts, in no order."""
        first, last = self.numbers(np.array([start, stop]))
        ends = np.arange(first, last + 1) + 1
        starts = np.append(self._before(ends, 0), self._before(ends, self._remainder))
        return starts[(starts > start) & (starts < stop)]

    def windows(self, numbers: Ints) -> tuple[Ints, Ints]:
        """The first slot in the window of each period, and the first slot after it."""
        whole, stops = self._length(self.window) // self._length(self.every), 2 * (numbers + 1)
        return stops - 2 * whole - bool(self._remainder), stops

    @property
    def _remainder(self) -> int:
        """What a window covers beyond its whole periods."""
        return self._length(self.window) % self._length(self.every)

    def _shown(self, positions: Ints) -> pl.Series:
        if not self.timed:
            return pl.Series(positions)
        times = pl.Series(positions).cast(pl.Datetime("us", "UTC"))
        return times.dt.convert_time_zone(self.timezone)

    def _follows_wall_clock(self) -> bool:
        return isinstance(self.every, timedelta) and self.every > _HOUR and self.timezone != "UTC"

    def _origin(self) -> int:
        """Weeks start on Monday, and hours on the local hour."""
        if self.monthly or not isinstance(self.every, timedelta):
            return 0
        if self.every <= _HOUR and self.timezone != "UTC":
            return -_offset(self.timezone, _RECENT)
        return 0 if self.every % _WEEK else _FIRST_MONDAY

    def _before(self, numbers: Ints, lead: int) -> Ints:
        """The positions that lie `lead` before the start of each period."""
        positions = numbers * self._length(self.every) + (self._origin() - lead)
        if self.monthly:
            positions = positions.view("M8[M]").astype("M8[us]").view(np.int64)
        if not self._follows_wall_clock():
            return positions
        walls = np.sort(pl.Series(positions).unique().to_numpy())
        offsets = np.array([_offset(self.timezone, wall) for wall in walls.tolist()], np.int64)
        return positions - offsets[walls.searchsorted(positions)]

    def _length(self, span: Span) -> int:
        """A length in rows, months or microseconds."""
        if isinstance(span, int):
            return min(span, _MOST_ROWS)
        return span // (_MONTH if self.monthly else MICROSECOND)


@lru_cache(maxsize=1 << 18)
def _offset(timezone: str, wall: int) -> int:
    """How far a wall-clock time is ahead of UTC. One that occurs twice is taken the first time."""
    moment = _WALL_EPOCH + min(max(wall, _WALL_RANGE[0]), _WALL_RANGE[1]) * MICROSECOND
    return (ZoneInfo(timezone).utcoffset(moment) or timedelta()) // MICROSECOND
