"""The monitor's periods: which have changed, have ended, are final or are frozen."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from streampr.monitor.clock import BEFORE_ALL, NEVER, wall_clock
from streampr.monitor.measuring.evaluator import RowEvaluator
from streampr.monitor.observation import Intake
from streampr.monitor.options import DEFAULT_ROWS, Settings
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.history import History
from streampr.monitor.storing.ingestion import Ingestion
from streampr.monitor.tuning import LIMITS

_HISTORIES = ("history", "trailing")
_MOST_PERIODS_AT_ONCE = 10_000
# Measuring so many rows of unchanged periods costs about as much as one more evaluation.
_BRIDGED_ROWS = 20_000
# Deleting cannot be undone, so it goes by a time that this share of the rows has reached.
_STRAYS = 0.01
# A store that is too large is cut to this share of its limit, so that it seldom is.
_AFTER_A_CUT = 0.8
#: A longer run of empty periods is shown by its first so many.
LONGEST_GAP = 100


class PeriodTracker:
    """Keeps the history of the periods in step with the store, by measuring the `stale` ones again.

    Late labels can touch every period all the time, so those get a share of the time. New periods,
    and those of a backlog, are urgent: alerts wait until they have been measured.
    """

    def __init__(
        self,
        store: EventStore,
        ingestion: Ingestion,
        evaluator: RowEvaluator,
        settings: Settings,
        saved: Mapping[str, Any],
    ) -> None:
        self._store, self._ingestion, self._evaluator = store, ingestion, evaluator
        self._settings, self._periods = settings, settings.periods
        blank = evaluator.blank().with_columns(period=pl.lit(0, pl.Int64))
        #: One for each of `Settings.timelines`.
        self.histories = [
            History(store.folder, blank, saved.get(name, ()))
            for name in _HISTORIES[: len(settings.timelines)]
        ]
        self._own = self.histories[0]
        self.stale: set[int] = set(saved.get("stale", ()))
        self._urgent: set[int] = set(saved.get("urgent", ()))
        #: The periods that have been measured, until the caller clears it.
        self.measured: set[int] = set()
        #: The first period that has not ended, and the first whose wait is not over.
        self.current: int = saved.get("current", BEFORE_ALL)
        self.awaiting: int = saved.get("awaiting", BEFORE_ALL)
        self._long_before: int = saved.get("long_before", BEFORE_ALL)
        self._has_caught_up = False
        self._patience = 0.5  # seconds of a refresh for a backlog; the first page must come soon
        self._resume_below, self._credit, self._credited_at = NEVER, 0.0, time.monotonic()
        self._asked = [blank.columns, *settings.meanings()]
        if saved.get("shorten"):
            self._shorten()
        elif saved.get("asked", self._asked) != self._asked:
            known = self._own.periods()
            self._outdate(known.filter(known >= self.first_unfrozen), urgent=True)

    @property
    def first_unfrozen(self) -> int:
        return self.number(self._store.horizons.frozen)

    @property
    def has_backlog(self) -> bool:
        return bool(self.due(self._urgent))

    def save(self) -> dict[str, Any]:
        """Write the history's changes. Returns what the checkpoint must hold."""
        return {
            **{name: each.save() for name, each in zip(_HISTORIES, self.histories, strict=False)},
            "asked": self._asked,
            "stale": sorted(self.stale),
            "urgent": sorted(self._urgent),
            "current": self.current,
            "awaiting": self.awaiting,
            "long_before": self._long_before,
        }

    def number(self, place: int) -> int:
        """The period in which a time, or a row's position, falls."""
        if not BEFORE_ALL // 2 < place < NEVER // 2:
            return BEFORE_ALL if place < 0 else NEVER
        return self._periods.number(place)

    def advance(self, intake: Intake, *, labels_overdue: bool) -> bool:
        """Take note of new rows and of the time. Returns whether any row has changed.

        Only a monitor that has read everything may trust the wall clock, or end a wait.
        """
        store, ingestion, now, wait = self._store, self._ingestion, intake.now, self._settings.wait
        changed, store.changed_periods = store.changed_periods, set()
        self._outdate(changed, urgent=not self._has_caught_up)
        self._has_caught_up |= intake.caught_up
        has_all = intake.caught_up and not intake.trouble
        if store.axis != "time":
            self.current = self.number(store.next_position)
        elif has_all:
            self.current = self.number(now)
        elif ingestion.sides["predictions"].timed and not intake.trouble:
            self.current = max(self.current, self.number(ingestion.data_time(now)))
        waited, newest = store.horizons.waited, ingestion.data_time(now, with_labels=True)
        if has_all and newest > BEFORE_ALL:
            through = self._settings.options.waited_through(newest, now)
            if labels_overdue:  # silence means nothing since they have stopped
                through = min(through, (intake.labels_through or BEFORE_ALL) - wait)
            waited = max(waited, through)
        return self._end_waits(min(waited, now - wait)) or bool(changed)

    def measure(self, *, complete: bool) -> None:
        """Measure the stale periods: all if `complete`, or else as many as a refresh can afford."""
        if complete:
            self._measure_newest(self.stale, math.inf)
            return
        if self._ingestion.caught_up and self.has_backlog:
            self._measure_newest(self._urgent, self._patience)
            self._patience = min(3 * self._patience, max(self._settings.refresh_seconds, 1))
            if self.has_backlog:
                return
        self._measure_in_turn()

    def freeze_old(self, needed: int) -> None:
        """Freeze the periods that `--keep` lets go. Rows from the place `needed` on must stay."""
        store, clock, settings = self._store, self._ingestion.clock, self._settings
        now, first = self._ingestion.data_time(wall_clock()), BEFORE_ALL
        if settings.keep_time and store.extent("time").start < now - settings.keep_time:
            reached = min(now, store.start_of_last("time", _STRAYS))
            first = store.place_of(reached - settings.keep_time)
        fullness = sum(store.files().values()) / (settings.keep_bytes or math.inf)
        if fullness > 1:
            first = max(first, store.start_of_last(store.axis, _AFTER_A_CUT / fullness))
        if first == BEFORE_ALL:
            return
        needed = min(first, needed, store.place_of(now - settings.wait))
        number = min(self.number(needed), self.awaiting, self.current)
        if number > self.first_unfrozen:
            self._measure_newest({each for each in self.stale if each < number}, math.inf)
            undated = clock.first_caught_up if clock.has_undated_labels else None
            store.freeze(
                self._periods.start(number),
                self._periods.start(self._periods.first_covered(number)),
                BEFORE_ALL if undated is None else undated,
                0.1 if fullness > 1 else 0.25,
            )

    def due(self, numbers: set[int]) -> list[int]:
        """Those of some periods that the timeline reaches, newest first."""
        extent = self._store.extent(self._store.axis)
        last = self.number(extent.stop - 1) if extent else BEFORE_ALL
        return sorted((number for number in numbers if number <= last), reverse=True)

    def table(self, history: History) -> pl.DataFrame:
        """A history with the column `provisional`, and without periods that have no rows."""
        period = pl.col("period")
        table = history.table.filter(pl.col("predictions") > 0)
        may_change = (pl.col("rows") < pl.col("predictions")) | self._settings.unlabelled_negative
        unlabelled = table.filter(may_change, period >= self.awaiting)
        unsettled = [*self.stale, *unlabelled["period"].unique()]
        return table.with_columns(provisional=(period >= self.current) | period.is_in(unsettled))

    def timeline(self, table: pl.DataFrame, most_periods: int) -> pl.DataFrame:
        """Such a table as `eval` lays it out, with empty periods up to `most_periods` in all."""
        numbers = np.unique(table["period"])
        firsts, lengths = numbers[:-1] + 1, (np.diff(numbers) - 1).clip(max=LONGEST_GAP)
        lengths[firsts < self._long_before] = 0
        gaps = pl.int_ranges(pl.Series(firsts), pl.Series(firsts + lengths), eager=True)
        empty = gaps.explode().drop_nulls().tail(most_periods - len(numbers)).to_frame("period")
        if empty.height:
            blank = self._evaluator.blank()
            blank = blank.select(name for name in blank.columns if name in table)
            empty = empty.join(blank, how="cross", maintain_order="left_right")
            empty = empty.with_columns(provisional=pl.col("period") >= self.current)
            table = pl.concat([table, empty], how="diagonal_relaxed")
        table = table.sort("period", maintain_order=True)
        numbers = table["period"].to_numpy()
        edges = self._periods.columns(numbers)
        if (is_long := numbers < self._long_before).any():
            edges["start"] = edges["start"].zip_with(
                pl.Series(~is_long), edges["end"] - DEFAULT_ROWS
            )
        return table.select("model", "segment", **edges).hstack(
            table.drop("model", "segment", "period")
        )

    def _shorten(self) -> None:
        """Cut periods of the default length into today's shorter ones, as a rule has been added.

        A frozen one cannot be cut. It keeps its figures, under the number of its last short one.
        """
        self._long_before = first = max(self.first_unfrozen, 0)
        parts = self.number(DEFAULT_ROWS)
        table = self._own.table.with_columns((pl.col("period") + 1) * parts - 1)
        self._own.replace(table.filter(pl.col("period") < first))
        self.stale, self._urgent = set(), set()
        self._outdate(range(first, self.number(self._store.next_position) + 1), urgent=True)

    def _outdate(self, numbers: Iterable[int], *, urgent: bool) -> None:
        """The rows of these periods have changed, and so the points whose windows cover them."""
        reach = min(1 - self._periods.first_covered(0), LIMITS.history_periods)
        stale, last = set[int](), BEFORE_ALL
        for number in sorted(numbers):
            stale.update(range(max(number, last), last := number + reach))
        self.stale |= stale
        self._urgent |= stale if urgent else stale.difference(self._own.periods())
        if len(self.stale) > LIMITS.history_periods + reach:
            self.stale = set(sorted(self.stale)[-LIMITS.history_periods - reach :])
            self._urgent &= self.stale

    def _end_waits(self, through: int) -> bool:
        """End the wait up to a time. Returns whether that has made rows negative, or undone it."""
        before, moved = self.awaiting, through != self._store.horizons.waited
        if moved:
            self._store.end_waits(through)
        self.awaiting = self.number(self._store.place_of(through + 1))
        if changes_rows := moved and self._settings.unlabelled_negative:
            known = self._own.periods()
            between = known.is_between(min(before, self.awaiting), max(before, self.awaiting))
            self._outdate(known.filter(between), urgent=before == BEFORE_ALL)
        return changes_rows

    def _measure_in_turn(self) -> None:
        """Spend the share of the time: on the newest periods, and on the others in their turn."""
        started = time.monotonic()
        earned = (started - self._credited_at) * LIMITS.measuring_share
        self._credit = min(self._credit, 0.0) + max(earned, LIMITS.measuring_seconds)
        self._credited_at = started
        if self._credit > 0 and self._measure_newest(self.stale, 0):
            older = {number for number in self.stale if number < self._resume_below} or self.stale
            others = self._measure_newest(older, started + self._credit - time.monotonic())
            self._resume_below = min(others, default=NEVER)
        self._credit -= time.monotonic() - started

    def _measure_newest(self, numbers: set[int], seconds: float) -> list[int]:
        """Measure periods, newest first, until the time is up. Returns those that were."""
        deadline, measured = time.monotonic() + seconds, list[int]()
        for stretch in self._stretches(self.due(numbers)):
            stale = [number for number in stretch if number in self.stale]
            for tables, segments in self._evaluator.periods(stretch, self._has_room):
                for history, rows in zip(self.histories, tables, strict=True):
                    history.record(rows.filter(pl.col("period").is_in(stale)), segments)
            self.stale.difference_update(stale)
            self._urgent.difference_update(stale)
            measured += stale
            if time.monotonic() > deadline:
                break
        self.measured.update(measured)
        return measured

    def _has_room(self, number: int) -> bool:
        """Whether the history would keep the segments of a period."""
        return any(number > history.crowded_through for history in self.histories)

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
