"""The pipeline of a running monitor: read, store, measure, estimate, alert, save and publish."""

import json
import logging
from collections import ChainMap
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from streampr.common.atomic import StrPath
from streampr.common.threads import Workers
from streampr.figures.request import Request
from streampr.monitor.alerting.alerter import Alerter
from streampr.monitor.alerting.alerts import Record
from streampr.monitor.alerting.builtin_rules import INPUT
from streampr.monitor.bad_input import BadInput
from streampr.monitor.estimating.estimator import Estimator
from streampr.monitor.measuring.evaluator import RowEvaluator
from streampr.monitor.measuring.periods import PeriodTracker
from streampr.monitor.measuring.window import CurrentWindow, WindowTracker
from streampr.monitor.observation import Intake, Observation
from streampr.monitor.options import Settings
from streampr.monitor.publishing.output import Journal, OutputFolder
from streampr.monitor.publishing.publisher import Publisher
from streampr.monitor.publishing.results import Results, status_of
from streampr.monitor.storing.checkpoint import State, resume, write_checkpoint
from streampr.monitor.storing.columns import Shape
from streampr.monitor.storing.events import EventStore
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.storing.ingestion import Ingestion, Inputs

if TYPE_CHECKING:
    from streampr.monitor.alerting.webhook import Webhook

POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Pipeline:
    """The parts of a monitor, resumed from any checkpoint in `out`, and the order of their work.

    Only the checkpoint counts at a restart, so nothing is announced before it is saved.

    `identity` has the options, beside those in `settings`, that a restart must repeat. If the
    sources can be read again, `rewound` turns their saved positions into those of their start.
    """

    def __init__(
        self,
        out: StrPath,
        settings: Settings,
        shape: Shape,
        identity: State,
        open_inputs: Callable[[State, BadInput], Inputs],
        *,
        rewound: Callable[[State], State] | None = None,
        once: bool = False,
    ) -> None:
        self._unsent: list[Record] = []
        self._committed, self._warned_of_future = "", False
        with ExitStack() as cleanup:
            self.folder = OutputFolder(out)
            cleanup.callback(self.folder.close)
            files = StoreFolder(self.folder.store)
            settings, state = resume(self.folder, files, settings, shape, identity, rewound)
            self.settings, self._identity = settings, identity | settings.identity()
            self._journals = {
                name: Journal(self.folder.path / f"{name}.jsonl", **state.get(f"{name}_file", {}))
                for name in ("alerts", "rejected")
            }
            for journal in self._journals.values():
                journal.write()
            self.bad_input = BadInput(self._journals["rejected"], **state.get("losses", {}))
            self._inputs = open_inputs(state.get("inputs", {}), self.bad_input)
            cleanup.callback(self._inputs.close)

            self._store = store = EventStore(files, shape, settings, state.get("store", {}))
            worker = cleanup.enter_context(Workers(1, "streampr-store"))
            self.ingestion = ingestion = Ingestion(
                self._inputs, store, self.bad_input, worker, state.get("clock", {})
            )
            options, needed = settings.options, Alerter.figures_needed(settings.options)
            request = Request.of(options, given=("monitor", "unlabelled"), also=needed, errors=True)
            self._evaluator = evaluator = RowEvaluator(store, settings, request)
            self._prepare_checks(state.get("estimates", {}), state.get("alerts", {}))
            self._window = WindowTracker(store, ingestion.clock.predictions, settings, evaluator)
            self.periods = PeriodTracker(
                store, ingestion, evaluator, settings, state.get("periods", {})
            )
            self.publisher = Publisher(
                self.folder,
                settings,
                self.periods,
                evaluator,
                state.get("reports", ()),
                source=self._inputs.name,
                live=not once,
            )
            cleanup.callback(self.publisher.close)
            self._webhook: Webhook | None = self.alerter.open_webhook(options.title)
            if self._webhook:
                cleanup.callback(self._webhook.close)
                self._webhook.send(state.get("undelivered", ()))
            self._cleanup = cleanup.pop_all()

    def publish(self, *, complete: bool = False) -> None:
        """Save and show all that has been read. If `complete`, no measuring is put off.

        If saving fails, intake pauses until it succeeds, and what is served still says so.
        """
        results = None
        try:
            self.ingestion.flush()
            results = self._results(complete)
            self.publisher.write_reports(results, complete=complete)
            if results.status["caught_up"] and not results.status["trouble"]:
                self.periods.freeze_old(results.window.needs_from)
            self.commit()
            self._announce(self._unsent)
            self.publisher.write(results, complete=complete)
        except OSError as error:
            self.ingestion.failure = str(error)
            results = results or self._results(complete)
            # The one alert that cannot wait for the checkpoint is that there is none.
            self._announce([record for record in self._unsent if record["rule"] == INPUT])
            self.publisher.show(results)
            raise
        self.ingestion.failure = None

    def publish_if_possible(self) -> None:
        """As `publish`, but a disk that is full now may have room at the next refresh."""
        before = self.ingestion.failure
        try:
            self.publish()
        except OSError as error:
            if before is None:
                log.error("%s: trying again at each refresh", error)

    def finish(self, *, complete: bool = True) -> None:
        """Publish a last time, and deliver the alerts, also that the disk is full."""
        try:
            self.publish(complete=complete)
        finally:
            if self._webhook:
                self._webhook.drain()
        if self._webhook:
            self.commit()

    def commit(self, **more: str) -> None:
        """Write the checkpoint, and then the lines that it holds for the journals."""
        store, periods = self._store, self.periods
        state = {
            "options": self._identity,
            "inputs": self._inputs.saved(),
            "losses": self.bad_input.saved(),
            "clock": self.ingestion.clock.saved(),
            "store": store.saved(),
            "periods": periods.save(),
            "estimates": self._estimator.saved(),
            "alerts": self.alerter.saved(),
            "reports": self.publisher.saved(),
            "undelivered": self._webhook.undelivered() + self._unsent if self._webhook else [],
            **{f"{name}_file": journal.prepare() for name, journal in self._journals.items()},
            **more,
        }
        if (text := json.dumps(state)) != self._committed:
            files = set(store.files()).union(*(history.files for history in periods.histories))
            store.folder.sync(files)
            write_checkpoint(self.folder.checkpoint, state)
            self._committed = text
            store.folder.keep_only(files)
        for journal in self._journals.values():
            journal.write()

    def close(self) -> None:
        self._cleanup.close()

    def _prepare_checks(self, estimates: State, alerts: State) -> None:
        self._models, baseline = self._store.shape.models, self._evaluator.load_baseline()
        self._estimator = Estimator(self.settings, baseline, estimates)
        self.alerter = Alerter(self.settings, baseline, alerts)

    def _results(self, complete: bool) -> Results:
        """Measure what has changed, and check the alerts."""
        if self._models != self._store.shape.models:  # the first line has named the score column
            self._prepare_checks(self._estimator.saved(), self.alerter.saved())
        periods, intake = self.periods, self.ingestion.health(self.settings.silence)
        overdue = self.alerter.labels_overdue(intake)
        self._window.is_stale |= periods.advance(intake, labels_overdue=overdue)
        periods.measure(complete=complete)
        intake = replace(intake, caught_up=intake.caught_up and not periods.has_backlog)
        window = self._window.current(at_once=complete)
        seen = self._estimator.amend(self._observation(window, intake, complete))
        for record in self.alerter.update(seen):
            self._journals["alerts"].add(record)
            self._unsent.append(record)

        status = status_of(self._store, self.ingestion, self.bad_input, intake, window)
        status |= {"alerts": self.alerter.alerts, "past_alerts": self.alerter.past}
        status["stale_periods"] = len(periods.due(periods.stale))
        if status["future_rows"] and not self._warned_of_future:
            self._warned_of_future = True
            log.warning(
                "some predictions are over an hour ahead of the clock. They count all the same; "
                "if their times are local ones, give --timezone"
            )
        summary, own, history = map(
            self._estimator.published, (seen.window, seen.own, seen.history)
        )
        return Results(window, summary, own, history, seen.segments, status)

    def _observation(self, window: CurrentWindow, intake: Intake, complete: bool) -> Observation:
        periods = self.periods
        tables = list(map(periods.table, periods.histories))
        own, segments = tables[0], [history.segments for history in periods.histories]
        first, last = map(periods.number, (window.places.start, window.places.stop - 1))
        covered = range(first, last + 1) if window.places else range(0)
        since_first = own.filter(pl.col("period") >= first) if covered else own
        if self.settings.unlabelled_negative:  # it has only the settled part of its last period
            covered = range(covered.start, min(covered.stop, periods.awaiting))
        return Observation(
            models=self._models,
            segments=ChainMap(window.evaluation.segments, *segments),
            own=own,
            history=tables[-1],
            window=window.with_labelled_share(since_first),
            window_periods=covered,
            current=periods.current,
            rows=self._evaluator.joined_rows,
            intake=intake,
            last=complete,
        )

    def _announce(self, records: list[Record]) -> None:
        for record in records:
            log.warning("%s", record["text"])
        if self._webhook:
            self._webhook.send(records)
            self._webhook.keep_firing(self.alerter.alerts)
        sent = {record["id"] for record in records}
        self._unsent = [record for record in self._unsent if record["id"] not in sent]
