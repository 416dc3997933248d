"""The monitor's work between its sources and its output: storing, measuring and judging."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from streampr.common.cpu import Workers
from streampr.common.units import MICROS_PER_SECOND
from streampr.evaluation.segments import Segment
from streampr.figures.request import Request
from streampr.monitor.alerting.inputs import Intake, Observation, Setting, Verdict
from streampr.monitor.alerting.watch import Watch
from streampr.monitor.arrivals import ArrivalBuffer, Inputs
from streampr.monitor.losses import Losses
from streampr.monitor.measuring import Measurer, Window
from streampr.monitor.options import Settings
from streampr.monitor.records import BEFORE_ALL, NEVER, UNLABELLED, Shape, iso, wall_clock
from streampr.monitor.storing.events import Arrivals, EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.retention import first_to_keep
from streampr.monitor.tracking import PeriodTracker
from streampr.monitor.tuning import LIMITS

if TYPE_CHECKING:
    from concurrent.futures import Future

_HOUR = 3600 * MICROS_PER_SECOND
_NEWEST_ROWS = 5000
# The store takes a few times the bytes that events have in memory, as it files them twice.
_DISK_PER_BYTE = 4
_COUNTS = (
    "predictions",
    "labelled_predictions",
    "waiting_predictions",
    "expired_predictions",
    "duplicate_predictions",
    "late_predictions",
    "waiting_labels",
    "repeated_labels",
    "corrected_labels",
    "too_late_labels",
    "ignored_rows",
)


@dataclass(frozen=True)
class Assessment:
    """All that one refresh has found. `measured` are the periods whose figures are new."""

    window: Window
    verdict: Verdict
    segments: Mapping[str, Segment]
    measured: list[int]
    status: dict[str, Any]


class Engine:
    """Takes events into the store, and at each refresh says what they come to."""

    def __init__(
        self,
        settings: Settings,
        shape: Shape,
        inputs: Inputs,
        losses: Losses,
        folder: StoreFolder,
        worker: Workers,
        saved: Mapping[str, Any],
    ) -> None:
        self.settings, self._losses, self._folder, self._worker = settings, losses, folder, worker
        options, periods = settings.options, settings.periods
        setting = Setting(
            periods,
            settings.by_period,
            settings.wait,
            settings.silence,
            settings.unlabelled_negative,
            options.threshold,
            options.prevalence,
        )
        step = max((setting.period_length or _HOUR) // 4, 1)
        self.arrivals = ArrivalBuffer(inputs, shape, losses, step, saved.get("arrivals", {}))
        self.store = EventStore(folder, shape, settings.axis, settings.wait, saved.get("store", {}))
        needed = Watch.figures_needed(options)
        request = Request.of(options, given=("monitor", "unlabelled"), also=needed, errors=True)
        self.measurer = Measurer(self.store, self.arrivals, settings, request, folder.path)
        self._setting, self._models = setting, self.arrivals.shape.models
        self.watch = self._new_watch(saved.get("alerts"))
        self.periods = PeriodTracker(
            self.store, self.measurer, settings, folder, saved.get("periods", {})
        )
        #: Why the last refresh could not be saved, if it could not.
        self.failure: str | None = None
        self._asked = [list(self.measurer.blank().columns), *_meanings(settings)]
        if saved.get("asked", self._asked) != self._asked:
            self.periods.change_all()
        self._storing: tuple[Future[list[int]], Arrivals, bool] | None = None
        self._in_backlog = False
        self._started = wall_clock()
        self._window: Window | None = None
        self._window_is_stale, self._window_due = True, 0.0

    def save(self) -> dict[str, Any]:
        """What the checkpoint must hold, once every event that was read has been stored."""
        return {
            "asked": self._asked,
            "arrivals": self.arrivals.saved(),
            "store": self.store.saved(),
            "periods": self.periods.save(),
            "alerts": self.watch.saved(),
        }

    def files(self) -> set[str]:
        """The files of the store that `save` has named."""
        return {*self.store.files(), *self.periods.own.files, *self.periods.history.files}

    def trouble(self) -> str | None:
        """Why intake has paused, if it has."""
        if self.failure is None and self._folder.room() < 0:
            return f"the disk of {self._folder.path.parent} is nearly full"
        return self.failure

    def step(self) -> bool:
        """Read on. Returns whether there may be more at once."""
        if self.trouble():
            self.arrivals.caught_up = False
            return False
        more = self.arrivals.read()
        self._in_backlog |= more
        is_short = self.arrivals.bytes * _DISK_PER_BYTE > self._folder.room()
        if self.arrivals.rows >= LIMITS.bulk_rows or is_short:
            self._start_storing()
        return more

    def flush(self) -> None:
        """Store every event that has been read. After an error they are all still held."""
        self._start_storing()
        self._finish_storing()

    def assess(self, *, complete: bool) -> Assessment:
        """Measure what has changed, all of it if `complete`, and check the alerts."""
        arrivals, periods, now = self.arrivals, self.periods, wall_clock()
        if self._models != arrivals.shape.models:  # the first line has named the score column
            self._models, self.watch = arrivals.shape.models, self._new_watch(self.watch.saved())
        intake = self._intake(now)
        self._move_time(intake)
        if complete:
            measured = periods.measure(periods.stale, math.inf)
        elif arrivals.caught_up and periods.due(periods.urgent):
            measured = periods.measure(periods.urgent, max(self.settings.refresh_seconds, 1))
            measured += periods.measure_some()
        else:
            measured = periods.measure_some()
        intake = replace(intake, caught_up=intake.caught_up and not periods.due(periods.urgent))
        window = self._current_window(complete)
        first, last = map(periods.number, (window.places.start, window.places.stop - 1))
        covered = range(first, last + 1) if window.places else range(0)
        own = periods.table(periods.own)
        summary = _with_labelled_share(window.summary, own, covered)
        if self.settings.unlabelled_negative:  # it has only the settled part of its last period
            covered = range(covered.start, min(covered.stop, periods.awaiting))
        trailing = None if periods.history is periods.own else periods.table(periods.history)
        segments = {**periods.own.segments, **periods.history.segments}
        segments |= window.evaluation.segments
        verdict = self.watch.update(
            Observation(
                models=arrivals.shape.models,
                segments=segments,
                history=own if trailing is None else trailing,
                own=None if trailing is None else own,
                window=summary,
                window_periods=covered,
                current=periods.current,
                rows=self.measurer.joined_rows,
                intake=intake,
                last=complete,
            )
        )
        arrivals.lines = []
        return Assessment(
            window, verdict, segments, measured, self._status(intake, window, verdict)
        )

    def forget_old_rows(self, window: Window) -> list[int]:
        """Freeze the periods that `--keep` lets go. Returns those that had to be measured first."""
        store, periods, settings = self.store, self.periods, self.settings
        clock = self._data_time(wall_clock(), "predictions")
        first = first_to_keep(store, clock, settings.keep_time, settings.keep_bytes)
        if first == BEFORE_ALL:
            return []
        needed = min(first, window.needs_from, store.place_of(clock - settings.wait))
        number = min(periods.number(needed), periods.awaiting, periods.current)
        if number <= periods.number(store.horizons.frozen):
            return []
        measured = periods.measure({each for each in periods.stale if each < number}, math.inf)
        undated = self.arrivals.first_caught_up if self.arrivals.has_undated_labels else None
        is_large = sum(store.files().values()) > (settings.keep_bytes or math.inf)
        store.freeze(
            periods.start(number),
            periods.start(periods.window_start(number)),
            BEFORE_ALL if undated is None else undated,
            0.1 if is_large else 0.25,
        )
        return measured

    def _start_storing(self) -> None:
        """The worker joins and writes these events while the next are read."""
        self._finish_storing()
        if self.arrivals.rows:
            arrivals = self.arrivals.take()
            stored = self._worker.submit(lambda: self.periods.numbers_of(self.store.add(arrivals)))
            self._storing = stored, arrivals, self._in_backlog
        self._in_backlog = not self.arrivals.caught_up

    def _finish_storing(self) -> None:
        if self._storing:
            (stored, arrivals, backlog), self._storing = self._storing, None
            try:
                self.periods.changed(stored.result(), backlog=backlog)
            except OSError as error:
                self.arrivals.put_back(arrivals)
                self.failure = str(error)
                raise
            self._window_is_stale = True

    def _data_time(self, now: int, *sides: str) -> int:
        if not self.arrivals.sides["predictions"].timed:
            return now
        return min(now, max(self.arrivals.clocks[side].time for side in sides))

    def _move_time(self, intake: Intake) -> None:
        """Only a monitor that has read everything may trust the wall clock, or end a wait."""
        periods, store, now = self.periods, self.store, intake.now
        has_all = intake.caught_up and not intake.trouble
        if store.axis != "time":
            periods.current = periods.number(store.next_position)
        elif has_all:
            periods.current = periods.number(now)
        elif self.arrivals.sides["predictions"].timed and not intake.trouble:
            periods.current = max(
                periods.current, periods.number(self._data_time(now, "predictions"))
            )
        waited, newest = store.horizons.waited, self._data_time(now, *self.arrivals.clocks)
        if has_all and newest > BEFORE_ALL:
            through = self.settings.options.waited_through(newest, now)
            if self.watch.labels_overdue(intake):  # silence means nothing since they have stopped
                last = int(self.arrivals.label_times.times.max(initial=BEFORE_ALL))
                through = min(through, last - self.settings.wait)
            waited = max(waited, through)
        waited = min(waited, now - self.settings.wait)
        self._window_is_stale |= (
            self.settings.unlabelled_negative and waited != store.horizons.waited
        )
        periods.end_waits(waited)

    def _current_window(self, complete: bool) -> Window:
        """A window of many rows is measured less often, so that it too keeps to its share."""
        started = time.monotonic()
        if self._window is None or (
            self._window_is_stale and (complete or started >= self._window_due)
        ):
            self._window = None  # which frees its memory first
            self._window, self._window_is_stale = self.measurer.window(), False
            excess = time.monotonic() - started - LIMITS.measuring_seconds
            self._window_due = started + excess / LIMITS.measuring_share
        return self._window

    def _intake(self, now: int) -> Intake:
        arrivals, counts = self.arrivals, self.store.counts
        clock = self._data_time(now, "predictions")
        credible = arrivals.clocks["predictions"].credible
        label_times, waiting_since = arrivals.label_times.times, None
        lacks_labels = counts["labelled_predictions"] < counts["predictions"]
        if lacks_labels:
            waiting_since = self._first_unlabelled(int(label_times.max(initial=BEFORE_ALL)))
        expects_labels = arrivals.shape.joined and (lacks_labels or len(label_times))
        troubles = [self.trouble(), *(side.trouble for side in arrivals.sides.values())]
        unread = not arrivals.caught_up and now - self._started < self.settings.silence
        return Intake(
            now=now,
            caught_up=arrivals.caught_up and not arrivals.rows,
            data_through=credible if credible > BEFORE_ALL else None,
            heard=None if unread and arrivals.heard < self._started else arrivals.heard,
            lines=arrivals.lines,
            trouble=next(filter(None, troubles), None),
            newest=self.measurer.newest(_NEWEST_ROWS),
            label_times=label_times if expects_labels else None,
            label_clock=clock if clock > BEFORE_ALL else None,
            waiting_since=waiting_since,
        )

    def _first_unlabelled(self, after: int) -> int | None:
        spans = self.store.spans("time", after + 1, NEVER, first_rows=1000, backwards=False)
        for span in islice(spans, 12):
            times = self.store.read("time", *span).filter(label=UNLABELLED)["time"]
            if len(times):
                return int(times.to_numpy().min())
        return None

    def _new_watch(self, saved: dict[str, Any] | None) -> Watch:
        figures = self.measurer.load_baseline()
        return Watch(self.settings.options, replace(self._setting, baseline=figures), saved)

    def _status(self, intake: Intake, window: Window, verdict: Verdict) -> dict[str, Any]:
        counts, clocks = self.store.counts.copy(), self.arrivals.clocks
        unlabelled = counts["predictions"] - counts["labelled_predictions"]
        counts["expired_predictions"] = unlabelled - counts["waiting_predictions"]
        counts["ignored_rows"] += self._losses.ignored
        times = {
            "updated": intake.now,
            "event_time": max(clock.credible for clock in clocks.values()),
            "data_through": clocks["predictions"].newest,
            "window_start": window.times.start if window.times else BEFORE_ALL,
            "window_end": window.times.stop - 1 if window.times else BEFORE_ALL,
        }
        [future] = self.store.sizes("time", np.array([intake.now + _HOUR, NEVER])).tolist()
        lags = {name: side.lag for name, side in self.arrivals.sides.items()}
        return {name: iso(at) if at > BEFORE_ALL else None for name, at in times.items()} | {
            "caught_up": intake.caught_up,
            "trouble": intake.trouble,
            "stale_periods": len(self.periods.due(self.periods.stale)),
            "future_rows": future,
            "lag": {name: lag for name, lag in lags.items() if lag is not None},
            "counts": {name: max(counts[name], 0) for name in _COUNTS} | self._losses.counts(),
            "alerts": verdict.alerts,
            "past_alerts": verdict.past,
            "gaps": self._losses.gaps,
        }


def _meanings(settings: Settings) -> list[Any]:
    """What the figures' values depend on, beside the rows."""
    options = settings.options
    baseline = options.baseline and Path(options.baseline).stat()
    stamp = baseline and [baseline.st_size, baseline.st_mtime_ns]
    return [repr(options.threshold), repr(options.partial_auc), repr(options.prevalence), stamp]


def _with_labelled_share(window: pl.DataFrame, own: pl.DataFrame, covered: range) -> pl.DataFrame:
    """The window has only labelled rows, so its share is that of the periods from its first on."""
    later = own.filter(pl.col("period") >= covered.start) if covered else own
    shares = later.group_by("model", "segment").agg(share=pl.sum("rows") / pl.sum("predictions"))
    window = window.join(shares, ["model", "segment"], "left", maintain_order="left")
    return window.with_columns(labelled_share=pl.col("share").fill_null(math.nan)).drop("share")
