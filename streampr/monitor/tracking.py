"""Which periods have changed, have ended or are final, and the figures of each."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Ints
from streampr.monitor.measuring import Measurer
from streampr.monitor.options import Settings
from streampr.monitor.records import BEFORE_ALL, NEVER
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.history import History
from streampr.monitor.tuning import LIMITS

_MOST_PERIODS_AT_ONCE = 10_000
# Measuring so many rows of unchanged periods costs about as much as one more evaluation.
_BRIDGED_ROWS = 20_000


class PeriodTracker:
    """Keeps the history in step with the store, by measuring again the `stale` periods.

    Late labels can touch every period all the time, so those get a share of the time. New periods,
    and those of a backlog, are `urgent`: alerts wait until they have been measured.
    """

    def __init__(
        self,
        store: EventStore,
        measurer: Measurer,
        settings: Settings,
        folder: StoreFolder,
        saved: Mapping[str, Any],
    ) -> None:
        self._store, self._measurer, periods = store, measurer, settings.periods
        self._periods, self._silence_is_negative = periods, settings.unlabelled_negative
        blank = measurer.blank().with_columns(period=pl.lit(0, pl.Int64))
        #: Each period on its own, and its point on the timeline, which may cover a longer window.
        self.own = self.history = History(folder, blank, saved.get("history", ()))
        if periods.window != periods.every:
            self.history = History(folder, blank, saved.get("trailing", ()))
        self.stale: set[int] = set(saved.get("stale", ()))
        self.urgent: set[int] = set(saved.get("urgent", ()))
        #: The first period that has not ended, and the first whose wait is not over.
        self.current: int = saved.get("current", BEFORE_ALL)
        self.awaiting: int = saved.get("awaiting", BEFORE_ALL)
        self._resume_below, self._credit, self._credited_at = NEVER, 0.0, time.monotonic()

    def save(self) -> dict[str, Any]:
        """Write the history's changes. Returns what the checkpoint must hold."""
        trailing = {} if self.history is self.own else {"trailing": self.history.save()}
        return trailing | {
            "history": self.own.save(),
            "stale": sorted(self.stale),
            "urgent": sorted(self.urgent),
            "current": self.current,
            "awaiting": self.awaiting,
        }

    def number(self, place: int) -> int:
        """The period in which a time, or a row's position, falls."""
        if not BEFORE_ALL // 2 < place < NEVER // 2:
            return BEFORE_ALL if place < 0 else NEVER
        return int(self._periods.numbers(np.array([place]))[0])

    def start(self, number: int) -> int:
        return int(self._periods.starts(np.array([number]))[0])

    def window_start(self, number: int) -> int:
        """The first period that the point of this one covers."""
        return int(self._periods.windows(np.array([number]))[0][0] // 2)

    def numbers_of(self, places: Ints) -> list[int]:
        return pl.Series(self._periods.numbers(places)).unique().to_list()

    def changed(self, numbers: Iterable[int], *, backlog: bool = False) -> None:
        """The rows of these periods have changed, and so the points whose windows cover them."""
        reach, stale, last = (
            min(1 - self.window_start(0), LIMITS.history_periods),
            set[int](),
            BEFORE_ALL,
        )
        for number in sorted(numbers):
            stale.update(range(max(number, last), last := number + reach))
        self.stale |= stale
        self.urgent |= stale if backlog else stale.difference(self.own.table["period"].unique())
        if len(self.stale) > LIMITS.history_periods + reach:
            self.stale = set(sorted(self.stale)[-LIMITS.history_periods - reach :])
            self.urgent &= self.stale

    def change_all(self) -> None:
        """Measure again all that is not frozen."""
        known = self.own.table["period"].unique()
        frozen = self.number(self._store.horizons.frozen)
        self.changed(known.filter(known >= frozen), backlog=True)

    def end_waits(self, through: int) -> None:
        """The wait is over up to this time. That changes rows if silence means negative."""
        before, moved = self.awaiting, through != self._store.horizons.waited
        if moved:
            self._store.end_waits(through)
        self.awaiting = self.number(self._store.place_of(through + 1))
        if self._silence_is_negative and moved:
            known = self.own.table["period"].unique()
            between = known.is_between(min(before, self.awaiting), max(before, self.awaiting))
            self.changed(known.filter(between), backlog=before == BEFORE_ALL)

    def due(self, numbers: set[int]) -> list[int]:
        """Those of some periods that the timeline reaches, newest first."""
        extent = self._store.extent(self._store.axis)
        last = self.number(extent.stop - 1) if extent else BEFORE_ALL
        return sorted((number for number in numbers if number <= last), reverse=True)

    def measure(self, numbers: set[int], seconds: float) -> list[int]:
        """Measure periods, newest first, until the time is up. Returns those that were."""
        deadline, measured = time.monotonic() + seconds, list[int]()
        for stretch in self._stretches(self.due(numbers)):
            measured += self._measure(stretch)
            if time.monotonic() > deadline:
                break
        return measured

    def measure_some(self) -> list[int]:
        """Spend the share of the time: on the newest periods, and on the others in their turn."""
        started = time.monotonic()
        earned = max(
            (started - self._credited_at) * LIMITS.measuring_share, LIMITS.measuring_seconds
        )
        self._credit, self._credited_at = min(self._credit, 0.0) + earned, started
        measured = self.measure(self.stale, 0) if self._credit > 0 else []
        if measured:
            if not (older := {number for number in self.stale if number < self._resume_below}):
                older = self.stale
            others = self.measure(older, started + self._credit - time.monotonic())
            self._resume_below, measured = min(others, default=NEVER), measured + others
        self._credit -= time.monotonic() - started
        return measured

    def table(self, history: History) -> pl.DataFrame:
        """A history with the column `provisional`, and without periods that have no rows."""
        period = pl.col("period")
        table = history.table.filter(pl.col("predictions") > 0)
        may_change = (pl.col("rows") < pl.col("predictions")) | self._silence_is_negative
        unlabelled = table.filter(may_change, period >= self.awaiting)
        unsettled = [*self.stale, *unlabelled["period"].unique()]
        return table.with_columns(provisional=(period >= self.current) | period.is_in(unsettled))

    def _measure(self, stretch: range) -> list[int]:
        measured = [number for number in stretch if number in self.stale]
        for own, trailing, segments in self._measurer.periods(stretch):
            for history, rows in ((self.own, own), (self.history, trailing)):
                if rows is not None:
                    history.record(rows.filter(pl.col("period").is_in(measured)), segments)
        self.stale.difference_update(measured)
        self.urgent.difference_update(measured)
        return measured

    def _stretches(self, numbers: list[int]) -> Iterator[range]:
        """Cover some periods, given newest first, with ranges that are worth measuring at once."""
        if not numbers:
            return
        edges = self._periods.starts(np.repeat(numbers[::-1], 2) + np.tile([0, 1], len(numbers)))
        sizes = self._store.sizes(self._store.axis, edges)[::-1].tolist()
        first, last, rows = numbers[0], numbers[0], sizes[0]
        for number, skipped, own in zip(numbers[1:], sizes[1::2], sizes[2::2], strict=True):
            rows += skipped + own
            is_far = skipped > _BRIDGED_ROWS or last - number >= _MOST_PERIODS_AT_ONCE
            if is_far or rows > LIMITS.stretch_rows:
                yield range(first, last + 1)
                last, rows = number, own
            first = number
        yield range(first, last + 1)
