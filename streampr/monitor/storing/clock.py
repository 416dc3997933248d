"""How far the data's own time has come, which no stray row can change."""

from collections.abc import Sequence

import numpy as np

from streampr.common.arrays import Ints
from streampr.monitor.records import BEFORE_ALL

_SAMPLE = 100
# A time is a stray if it leads the sample's median by this many times the lead of that median.
_FENCE = 4
_MOST_LABEL_TIMES = 4000


class DataClock:
    """The latest times of one source. It reads the same in whatever order they came."""

    def __init__(self, latest: Sequence[int] = ()) -> None:
        self.latest = np.array(latest, np.int64)

    def observe(self, times: Ints, now: int) -> None:
        """A time that lies ahead of the wall clock counts as the present."""
        if len(self.latest) == _SAMPLE:
            times = times.compress(times > self.latest[0])
        if len(times) > _SAMPLE:  # a log is nearly in order, so its end rules out most of it
            times = times.compress(times >= times[-_SAMPLE:].min())
        self.latest = np.sort(np.append(self.latest, times))[-_SAMPLE:].clip(max=now)

    @property
    def newest(self) -> int:
        """The very latest time, be it a stray."""
        return int(self.latest.max(initial=BEFORE_ALL))

    @property
    def credible(self) -> int:
        """The latest time that is no stray."""
        return int(self._credible().max(initial=BEFORE_ALL))

    @property
    def time(self) -> int:
        """The latest time that two rows vouch for, neither of them a stray."""
        return int(self._credible()[:-1].max(initial=BEFORE_ALL))

    def _credible(self) -> Ints:
        if not len(times := self.latest):
            return times
        median = times[len(times) // 2]
        return times.compress(times <= median + _FENCE * (median - times[0]))


class LabelTimes:
    """The latest times at which labels came, rounded down to a `step`, each once and in order."""

    def __init__(self, step: int, differences: Sequence[int] = ()) -> None:
        self._step, self._steps = step, np.cumsum(differences, dtype=np.int64)

    @property
    def times(self) -> Ints:
        times: Ints = self._steps * self._step
        return times

    def observe(self, times: Ints) -> None:
        steps = times // self._step
        steps = steps.compress(np.diff(steps, prepend=BEFORE_ALL) != 0)
        self._steps = np.union1d(self._steps, steps)[-_MOST_LABEL_TIMES:]

    def saved(self) -> list[int]:
        differences: list[int] = np.diff(self._steps, prepend=0).tolist()
        return differences
