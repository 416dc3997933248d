"""The monitor's sense of time: the wall clock, and how far the events' own time has come.

Times are microseconds since 1970.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streampr.common.arrays import Ints
from streampr.common.units import MICROS_PER_SECOND, from_micros

BEFORE_ALL, NEVER = -(1 << 62), 1 << 62
HOUR = 3600 * MICROS_PER_SECOND

_SAMPLE = 100
# A time is a stray if it leads the sample's median by this many times the lead of that median.
_FENCE = 4
_MOST_JOIN_TIMES = 4000


def wall_clock() -> int:
    return time.time_ns() // 1000


def iso(micros: int) -> str:
    """A time in ISO 8601, to the second."""
    return from_micros(micros).isoformat(timespec="seconds").replace("+00:00", "Z")


def known(micros: int) -> int | None:
    """A time, or None in place of `BEFORE_ALL`."""
    return micros if micros > BEFORE_ALL else None


class SourceClock:
    """The latest times of one source. It reads the same in whatever order they came."""

    def __init__(self, latest: Sequence[int] = ()) -> None:
        self.latest = np.array(latest, np.int64)

    def observe(self, times: Ints, now: int) -> None:
        """Take in more times. One that lies ahead of the wall clock counts as the present."""
        if len(self.latest) == _SAMPLE:
            times = times.compress(times > self.latest[0])
        if len(times) > _SAMPLE:  # a log is nearly in order, so its end rules out most of it
            times = times.compress(times >= times[-_SAMPLE:].min())
        self.latest = np.sort(np.append(self.latest, times))[-_SAMPLE:].clip(max=now)

    @property
    def newest(self) -> int:
        """The very latest time, even if it is a stray."""
        return int(self.latest.max(initial=BEFORE_ALL))

    @property
    def credible(self) -> int:
        """The latest time that is no stray."""
        return int(self._credible().max(initial=BEFORE_ALL))

    @property
    def confirmed(self) -> int:
        """The latest time that two rows have reached, neither of them a stray."""
        return int(self._credible()[:-1].max(initial=BEFORE_ALL))

    def _credible(self) -> Ints:
        if not len(times := self.latest):
            return times
        median = times[len(times) // 2]
        return times.compress(times <= median + _FENCE * (median - times[0]))


class EventClock:
    """When predictions and labels came, by their own times or else by their arrival.

    The times at which labels found their predictions are kept rounded down to a `step`.
    """

    def __init__(self, step: int, saved: Mapping[str, Any]) -> None:
        self.predictions = SourceClock(saved.get("predictions", ()))
        self.labels = SourceClock(saved.get("labels", ()))
        self._step, self._joins = step, np.cumsum(saved.get("joins", ()), dtype=np.int64)
        #: When a prediction last came, by the wall clock.
        self.heard: int = saved.get("heard") or wall_clock()
        #: The predictions' time when the sources were first read to their end.
        self.first_caught_up: int | None = saved.get("first_caught_up")
        #: Whether labels without a time came before that. Nothing says when those were given.
        self.has_undated_labels: bool = saved.get("has_undated_labels", False)

    def saved(self) -> dict[str, Any]:
        return {
            "predictions": self.predictions.latest.tolist(),
            "labels": self.labels.latest.tolist(),
            "joins": np.diff(self._joins, prepend=0).tolist(),
            "heard": self.heard,
            "first_caught_up": self.first_caught_up,
            "has_undated_labels": self.has_undated_labels,
        }

    def note_untimed_labels(self, time: int) -> None:
        """Labels without times have come at a time that is known to be no stray."""
        if time > BEFORE_ALL:
            self.labels = SourceClock([time])

    def note_joins(self, times: Ints, latest: int) -> None:
        """Labels with these times have found their predictions. None came after `latest`."""
        times = times.clip(max=latest)
        steps = times.compress(times > BEFORE_ALL) // self._step
        steps = steps.compress(np.diff(steps, prepend=BEFORE_ALL) != 0)
        self._joins = np.union1d(self._joins, steps)[-_MOST_JOIN_TIMES:]

    def joins(self, now: int) -> tuple[Ints, int]:
        """The rounded times at which labels have joined, without strays, and the last of them.

        That is exact, unless the newest labels have found no prediction.
        """
        newest = min(self.labels.credible, now)
        times = self._joins.compress(self._joins <= newest // self._step) * self._step
        last = int(times.max(initial=BEFORE_ALL))
        return times, newest if newest < last + self._step else last
