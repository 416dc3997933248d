"""One run of a monitor: resume from the checkpoint, take in events, and publish."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from streampr.charts.page import render_html
from streampr.common.atomic import StrPath
from streampr.common.units import MICROSECOND
from streampr.monitor.alerting.alerts import Record, alert_text, iso
from streampr.monitor.alerting.rules import Rule, rules_of
from streampr.monitor.checkpoint import Checkpoint, resumable
from streampr.monitor.engine import Engine
from streampr.monitor.following.inputs import Inputs, Losses
from streampr.monitor.lane import Lane
from streampr.monitor.merge import Merger
from streampr.monitor.options import Settings
from streampr.monitor.publishing import pages
from streampr.monitor.publishing.journal import ROTATE_BYTES, Journal
from streampr.monitor.publishing.output import OutputFolder
from streampr.monitor.records import BEFORE_ALL, LABELS, wall_clock

if TYPE_CHECKING:
    from streampr.monitor.alerting.webhook import Webhook
    from streampr.monitor.publishing.server import Server

POLL_SECONDS = 0.2
# Closed periods keep their scores until their reports are written.
UNREPORTED_ROWS = 5_000_000

log = logging.getLogger(__name__)


class Session:
    """Only the checkpoint counts at a restart, so nothing is announced before it is in there."""

    def __init__(
        self,
        out: StrPath,
        settings: Settings,
        identity: dict[str, Any],
        open_inputs: Callable[[dict[str, Any], Losses], Inputs],
        *,
        once: bool = False,
    ) -> None:
        self._settings, self._identity = settings, identity | settings.identity()
        self._unsent: list[Record] = []
        self._webhook: Webhook | None = None
        self.server: Server | None = None
        self._committed = ""
        self._started = wall_clock()
        self.latest: dict[str, Any] = {}
        with ExitStack() as cleanup:
            self._folder = OutputFolder(out)
            cleanup.callback(self._folder.close)
            checkpoint = resumable(self._folder.checkpoint, self._identity)
            state = checkpoint.state if checkpoint else {}
            self._alerts, rejected = (
                Journal(self._folder.path / f"{name}.jsonl", **state.get(f"{name}_file", {}))
                for name in ("alerts", "rejected")
            )
            self._alerts.write()
            rejected.write()
            self._losses = Losses(rejected, **state.get("losses", {}))
            self._inputs = open_inputs(state.get("inputs", {}), self._losses)
            cleanup.callback(self._inputs.close)
            self._merger = Merger(
                Lane(self._inputs.predictions, self._inputs.shape.schema, once=once),
                Lane(self._inputs.labels, LABELS, once=once),
                settings.wait // MICROSECOND,
            )
            self.engine = Engine(settings, self._inputs.shape, self._rules(), self._announce)
            if checkpoint:
                self._merger.restore(checkpoint)
                self.engine.restore(checkpoint)
            self._start_network(cleanup)
            if self._webhook:
                self._webhook.send(state.get("undelivered", ()))
            self._cleanup = cleanup.pop_all()

    def run(self, stop: threading.Event) -> None:
        """Work until the sources end or `stop` is set. `finish` publishes what came last."""
        if self.server:
            self.publish()
        elif not self._folder.checkpoint.exists():
            self._commit()  # which notes where the sources start
        refresh = self._settings.refresh.total_seconds()
        due, starting = time.monotonic() + refresh, True
        while not stop.is_set():
            busy = self.step()
            if not busy and self._merger.finished:
                return
            if time.monotonic() >= due or (starting and not busy) or self._is_full():
                self.publish()
                due, starting = time.monotonic() + refresh, starting and busy
            elif not busy:
                stop.wait(min(POLL_SECONDS, refresh))

    def step(self) -> bool:
        """Apply the next events. Returns whether there may be more at once."""
        ledger = self.engine.ledger
        step = self._merger.next_step(ledger.counts.labels_matched_up_to, ledger.early.height)
        if self._inputs.shape != self.engine.shape:  # the first line has named the score column
            self.engine.name_models(self._inputs.shape, self._rules())
        caught_up = self._merger.predictions.caught_up
        with ThreadPoolExecutor(1, "streampr-reader") as reader:
            ahead = None
            if self._merger.is_reading:
                ahead = reader.submit(self._merger.read_ahead, ledger.rows.height)
            self.engine.apply(step)
        if ahead:
            ahead.result()
        if caught_up:
            ledger.start_waits()
        if self._merger.caught_up and self._inputs.by_arrival and ledger.clock > BEFORE_ALL:
            self.engine.advance(wall_clock())
        return bool(step or ahead)

    def publish(self) -> None:
        engine, options = self.engine, self._settings.options
        window = engine.refresh(caught_up=self._merger.caught_up)
        self._check_silence()
        provisional = engine.provisional()
        for number, period in engine.reports(provisional):
            name, content = pages.dated_report(
                self._settings.periods,
                number,
                period,
                options.title,
                provisional=number in provisional,
            )
            self._folder.write_report(name, render_html(content))
        self._folder.prune_reports(options.keep_reports)
        self._commit()

        timeline, status = engine.history.table(engine.shape.models, provisional), self._status()
        page = render_html(pages.live_page(engine, window, timeline, status, self._inputs.name))
        self.latest = pages.latest_json(engine, window, timeline, status)
        latest = json.dumps(self.latest, allow_nan=False)
        self._folder.write_history(timeline)
        self._folder.write("index.html", page)
        self._folder.write("latest.json", latest)
        if self.server:
            self.server.show(page, latest)

    def finish(self) -> None:
        self.publish()
        if self._webhook:
            self._webhook.drain()
            self._commit()

    def close(self) -> None:
        self._cleanup.close()

    def _commit(self) -> None:
        """Write the checkpoint, and then tell the world what it holds."""
        journals = {"alerts": self._alerts, "rejected": self._losses.journal}
        undelivered = self._webhook.undelivered() + self._unsent if self._webhook else []
        state = {
            "options": self._identity,
            "inputs": self._inputs.saved(),
            "losses": self._losses.saved(),
            "undelivered": undelivered,
            **{f"{name}_file": journal.prepare() for name, journal in journals.items()},
        }
        checkpoint = Checkpoint(state, {})
        self._merger.save(checkpoint)
        self.engine.save(checkpoint)
        # The tables change only with the state, so an idle monitor spares the disk.
        if (text := json.dumps(state)) != self._committed:
            checkpoint.write(self._folder.checkpoint)
            self._committed = text
        for journal in journals.values():
            journal.write()
        for record in self._unsent:
            log.warning("%s", record["text"])
        if self._webhook:
            self._webhook.send(self._unsent)
        self._unsent.clear()

    def _announce(self, record: Record) -> None:
        record = {"id": uuid.uuid4().hex, **record, "text": alert_text(record)}
        self._alerts.add(record)
        self._unsent.append(record)

    def _rules(self) -> list[Rule]:
        return rules_of(self._settings.options, self._inputs.shape.models, self._inputs.shape.by)

    def _start_network(self, cleanup: ExitStack) -> None:
        """Imported here, as most runs need neither."""
        options = self._settings.options
        if options.serve is not None:
            from streampr.monitor.publishing.server import Server

            self.server = Server(
                options.host, options.serve, self._settings.refresh.total_seconds()
            )
            cleanup.callback(self.server.close)
            log.info("serving %s", self.server.url)
        if options.webhook is not None:
            from streampr.monitor.alerting.webhook import Webhook

            self._webhook = Webhook(options.webhook)
            cleanup.callback(self._webhook.close)

    def _is_full(self) -> bool:
        unreported = sum(period.counts[""][0] for period in self.engine.unreported.values())
        return unreported > UNREPORTED_ROWS or self._losses.journal.pending_bytes > ROTATE_BYTES

    def _check_silence(self) -> None:
        """Labels may pause for as long as they are waited for."""
        now, limit = wall_clock(), self._settings.silence // MICROSECOND
        ledger, check = self.engine.ledger, self.engine.alerts.check_silence

        def may_have_news(lane: Lane) -> bool:
            return bool(lane.pending.height) or (lane.behind and now - self._started < limit)

        if not may_have_news(predictions := self._merger.predictions):
            check("predictions", predictions.heard, limit, now)
        if not may_have_news(labels := self._merger.labels):
            waiting, _ = ledger.waiting_and_expired()
            check("labels", labels.heard if waiting else now, max(limit, ledger.wait), now)

    def _status(self) -> dict[str, Any]:
        clock = self.engine.ledger.clock
        return {
            "updated": iso(wall_clock()),
            "event_time": iso(clock) if clock > BEFORE_ALL else None,
            "caught_up": self._merger.caught_up,
            "counts": self.engine.counts() | self._losses.counts(),
            "alerts": list(self.engine.statuses()),
            "gaps": self._losses.gaps,
        }
