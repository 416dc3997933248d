"""The monitor's work between its sources and its output: storing, measuring and judging."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from streampr.common.arrays import Ints
from streampr.common.cpu import Workers
from streampr.common.units import MICROS_PER_SECOND
from streampr.evaluation.segments import Segment
from streampr.figures.request import Request
from streampr.monitor.alerting.alerter import Alerter
from streampr.monitor.estimating.estimator import Estimator
from streampr.monitor.losses import Losses
from streampr.monitor.measuring import Measurer
from streampr.monitor.observation import Intake, Observation
from streampr.monitor.options import Settings
from streampr.monitor.records import BEFORE_ALL, Shape, wall_clock
from streampr.monitor.status import intake_of, status_of
from streampr.monitor.storing.arrivals import ArrivalBuffer, Inputs
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.ingestion import Ingestion
from streampr.monitor.storing.retention import first_to_keep
from streampr.monitor.tracking import PeriodTracker
from streampr.monitor.window import Window, WindowMeasurer

_HOUR = 3600 * MICROS_PER_SECOND


@dataclass(frozen=True)
class Assessment:
    """All that one refresh has found. `measured` are the periods whose figures are new."""

    window: Window
    summary: pl.DataFrame
    history: pl.DataFrame
    announcements: list[dict[str, Any]]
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
        self.settings, self._losses = settings, losses
        options, periods = settings.options, settings.periods
        step = max((periods.typical_micros or _HOUR) // 4, 1)
        self.arrivals = ArrivalBuffer(inputs, shape, losses, step, saved.get("arrivals", {}))
        self.store = EventStore(folder, shape, settings.axis, settings.wait, saved.get("store", {}))
        needed = Alerter.figures_needed(options)
        request = Request.of(options, given=("monitor", "unlabelled"), also=needed, errors=True)
        self.measurer = Measurer(self.store, self.arrivals, settings, request, folder.path)
        self._start_alerts(saved)
        self.periods = PeriodTracker(
            self.store, self.measurer, settings, folder, saved.get("periods", {})
        )
        self.ingestion = Ingestion(self.arrivals, self.store, folder, worker, self._changed)
        self._window = WindowMeasurer(self.store, self.arrivals, settings, self.measurer)
        self._asked = [list(self.measurer.blank().columns), *_meanings(settings)]
        if saved.get("asked", self._asked) != self._asked:
            self.periods.change_all()
        self._has_caught_up = False
        # The seconds that a refresh spends on a backlog. The first page should not wait long.
        self._patience = 0.5

    def save(self) -> dict[str, Any]:
        """What the checkpoint must hold, once every event that was read has been stored."""
        return {
            "asked": self._asked,
            "arrivals": self.arrivals.saved(),
            "store": self.store.saved(),
            "periods": self.periods.save(),
            "alerts": self.alerter.saved(),
            "delays": self._estimator.saved(),
        }

    def files(self) -> set[str]:
        """The files of the store that `save` has named."""
        return {*self.store.files(), *self.periods.own.files, *self.periods.history.files}

    def assess(self, *, complete: bool) -> Assessment:
        """Measure what has changed, all of it if `complete`, and check the alerts."""
        arrivals, periods, now = self.arrivals, self.periods, wall_clock()
        if self._models != arrivals.shape.models:  # the first line has named the score column
            self._start_alerts({"alerts": self.alerter.saved()})
        trouble = self.ingestion.trouble()
        intake = intake_of(arrivals, self.store, trouble, self.settings.silence, now)
        self._has_caught_up |= intake.caught_up
        self._move_time(intake)
        if complete:
            measured = periods.measure(periods.stale, math.inf)
        elif arrivals.caught_up and periods.due(periods.urgent):
            measured = periods.measure(periods.urgent, self._patience)
            self._patience = min(3 * self._patience, max(self.settings.refresh_seconds, 1))
            measured += [] if periods.due(periods.urgent) else periods.measure_some()
        else:
            measured = periods.measure_some()
        intake = replace(intake, caught_up=intake.caught_up and not periods.due(periods.urgent))
        window = self._window.current(at_once=complete)
        first, last = map(periods.number, (window.places.start, window.places.stop - 1))
        covered = range(first, last + 1) if window.places else range(0)
        own = periods.table(periods.own)
        summary = window.with_labelled_share(
            own.filter(pl.col("period") >= first) if covered else own
        )
        if self.settings.unlabelled_negative:  # it has only the settled part of its last period
            covered = range(covered.start, min(covered.stop, periods.awaiting))
        trailing = None if periods.history is periods.own else periods.table(periods.history)
        segments = {**periods.own.segments, **periods.history.segments}
        segments |= window.evaluation.segments
        seen = self._estimator.amend(
            Observation(
                models=arrivals.shape.models,
                segments=segments,
                history=own if trailing is None else trailing,
                own=own,
                window=summary,
                window_periods=covered,
                current=periods.current,
                rows=self.measurer.joined_rows,
                intake=intake,
                last=complete,
            )
        )
        announcements = self.alerter.update(seen)
        summary, history = map(self._estimator.published, (seen.window, seen.history))
        status = status_of(arrivals, self.store, self._losses, intake, window, self.alerter)
        status["stale_periods"] = len(periods.due(periods.stale))
        return Assessment(window, summary, history, announcements, segments, measured, status)

    def forget_old_rows(self, window: Window) -> list[int]:
        """Freeze the periods that `--keep` lets go. Returns those that had to be measured first."""
        store, periods, settings = self.store, self.periods, self.settings
        clock = self.arrivals.data_time(wall_clock(), "predictions")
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

    def _changed(self, places: Ints) -> None:
        self.periods.changed(self.periods.numbers_of(places), backlog=not self._has_caught_up)
        self._window.is_stale = True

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
                periods.current, periods.number(self.arrivals.data_time(now, "predictions"))
            )
        waited, newest = store.horizons.waited, self.arrivals.data_time(now, *self.arrivals.clocks)
        if has_all and newest > BEFORE_ALL:
            through = self.settings.options.waited_through(newest, now)
            if self.alerter.labels_overdue(intake):  # silence means nothing since they have stopped
                through = min(through, (intake.labels_through or BEFORE_ALL) - self.settings.wait)
            waited = max(waited, through)
        waited = min(waited, now - self.settings.wait)
        self._window.is_stale |= (
            self.settings.unlabelled_negative and waited != store.horizons.waited
        )
        periods.end_waits(waited)

    def _start_alerts(self, saved: Mapping[str, Any]) -> None:
        self._models, baseline = self.arrivals.shape.models, self.measurer.load_baseline()
        self._estimator = Estimator(self.settings, baseline, saved.get("delays", {}))
        self.alerter = Alerter(self.settings, baseline, saved.get("alerts", {}))


def _meanings(settings: Settings) -> list[Any]:
    """What the figures' values depend on, beside the rows."""
    options = settings.options
    baseline = options.baseline and Path(options.baseline).stat()
    stamp = baseline and [baseline.st_size, baseline.st_mtime_ns]
    return [repr(options.threshold), repr(options.partial_auc), repr(options.prevalence), stamp]
