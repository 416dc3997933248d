"""One run of a monitor: resume from the checkpoint, take in events, and publish."""

import json
import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from streampr.common.atomic import StrPath
from streampr.common.cpu import Workers
from streampr.common.errors import StorageError
from streampr.monitor.alerting.alerts import Record
from streampr.monitor.alerting.builtin_rules import INPUT
from streampr.monitor.engine import Assessment, Engine
from streampr.monitor.following.feed import MiscountedError
from streampr.monitor.losses import Losses
from streampr.monitor.options import Settings
from streampr.monitor.publishing.journal import Journal
from streampr.monitor.publishing.output import OutputFolder
from streampr.monitor.publishing.publisher import Publisher
from streampr.monitor.records import Shape
from streampr.monitor.storing.arrivals import Inputs
from streampr.monitor.storing.checkpoint import Checkpoint, refusal, write_checkpoint
from streampr.monitor.storing.files import StoreFolder
from streampr.monitor.tuning import LIMITS

if TYPE_CHECKING:
    from streampr.monitor.publishing.server import Server

POLL_SECONDS = 0.2

State = dict[str, Any]

log = logging.getLogger(__name__)


class Session:
    """A run. Only its checkpoint counts at a restart, so nothing is announced before it is saved.

    `identity` has the options that a restart must repeat. If the sources can be read again,
    `rewound` turns their saved positions into those from which they are.
    """

    def __init__(
        self,
        out: StrPath,
        settings: Settings,
        shape: Shape,
        identity: State,
        open_inputs: Callable[[State, Losses], Inputs],
        *,
        rewound: Callable[[State], State] | None = None,
        once: bool = False,
    ) -> None:
        self._settings, self._identity, self._once = settings, identity | settings.identity(), once
        self._out, self._shape, self._open_inputs, self._rewound = out, shape, open_inputs, rewound
        self._open()

    def _open(self) -> None:
        self._unsent: list[Record] = []
        self._committed, self._warned_of_future = "", False
        self.server: Server | None = None
        self.firing = False
        with ExitStack() as cleanup:
            self._folder = OutputFolder(self._out)
            cleanup.callback(self._folder.close)
            state = self._resumed()
            settings, shape = self._settings, self._shape
            self._alerts, rejected = (
                Journal(self._folder.path / f"{name}.jsonl", **state.get(f"{name}_file", {}))
                for name in ("alerts", "rejected")
            )
            self._alerts.write()
            rejected.write()
            self._losses = Losses(rejected, **state.get("losses", {}))
            self.inputs = self._open_inputs(state.get("inputs", {}), self._losses)
            cleanup.callback(self.inputs.close)
            worker = cleanup.enter_context(Workers(1, "streampr-store"))
            self.engine = Engine(
                settings, shape, self.inputs, self._losses, self._store, worker, state
            )
            self._publisher = Publisher(
                self.engine,
                self._folder,
                self.inputs.name,
                state.get("reports", ()),
                live=not self._once,
            )
            self._start_network(cleanup, state.get("undelivered", ()))
            self._cleanup = cleanup.pop_all()

    @property
    def latest(self) -> dict[str, Any]:
        """The contents of latest.json."""
        return self._publisher.latest

    def run(self, stop: threading.Event) -> None:
        """Work until the sources end or `stop` is set. `finish` publishes what came last."""
        if self.server:
            self.publish()
        elif not self._folder.checkpoint.exists():
            self._commit()  # which notes where the sources start
        refresh = self._settings.refresh_seconds
        due, starting = time.monotonic() + refresh, True
        while not stop.is_set():
            busy = self.step()
            if self.engine.arrivals.ended or (self._once and self.engine.ingestion.trouble()):
                return
            is_full = self._losses.journal.pending_bytes > LIMITS.journal_bytes and busy
            if time.monotonic() >= due or (starting and not busy) or is_full:
                self.publish_if_possible()
                is_measuring = self.engine.arrivals.caught_up and not self._has_caught_up()
                due, starting = time.monotonic() + refresh * (not is_measuring), starting and busy
            elif not busy:
                stop.wait(min(POLL_SECONDS, refresh))

    def step(self) -> bool:
        """Read on. Returns whether there may be more at once."""
        try:
            return self.engine.ingestion.step()
        except MiscountedError as error:
            # The checkpoint asks for it, so that it also happens after a kill.
            self.engine.ingestion.flush()
            self._commit(start_over=str(error))
            self.close()
            self._open()
            self.publish_if_possible()
            return True

    def publish(self, *, complete: bool = False) -> None:
        """Save and show all that has been read. If `complete`, no measuring is put off.

        If saving fails, intake pauses until it succeeds, and what is served still says so.
        """
        failure = None
        try:
            self.engine.ingestion.flush()
        except OSError as error:
            failure = error
        found = self.engine.assess(complete=complete)
        self._take_note(found)
        try:
            if failure:
                raise failure
            self._save(found, complete)
        except OSError as error:
            self.engine.ingestion.failure = str(error)
            # The one alert that cannot wait for the checkpoint is that there is none.
            self._announce([record for record in self._unsent if record["rule"] == INPUT], found)
            self._publisher.show(found, self.server)
            raise
        self.engine.ingestion.failure = None

    def publish_if_possible(self) -> None:
        """A disk that is full now may have room at the next refresh."""
        before = self.engine.ingestion.failure
        try:
            self.publish()
        except OSError as error:
            if before is None:
                log.error("%s: trying again at each refresh", error)

    def finish(self, *, complete: bool = True) -> None:
        self.publish(complete=complete)
        if self._webhook:
            self._webhook.drain()
            self._commit()

    def check_outcome(self) -> None:
        """Refuse to call a single run done if it could not read its sources to their end."""
        if self._once:
            if not self.engine.arrivals.ended and (trouble := self.engine.ingestion.trouble()):
                raise StorageError(f"{trouble}: the next run goes on from here")
            self.inputs.refuse_if_failed()

    def close(self) -> None:
        self._cleanup.close()

    def _has_caught_up(self) -> bool:
        return bool(self.engine.ingestion.failure) or not self.engine.periods.due(
            self.engine.periods.urgent
        )

    def _resumed(self) -> State:
        """The state to go on from. Rows taken in under other options cannot be mixed with new."""
        folder, state = self._folder, State()
        checkpoint = Checkpoint.read(folder.checkpoint) if folder.checkpoint.exists() else None
        reason = checkpoint and checkpoint.state.get("start_over")
        if checkpoint and checkpoint.predictions:
            self._settings = self._settings.resuming(checkpoint.state["options"].get("every"))
            self._identity |= self._settings.identity()
        if checkpoint and (changes := checkpoint.changes(self._identity)):
            is_zoned = self._identity.get("time") and self._settings.timezone != "UTC"
            if not checkpoint.predictions:
                # A first attempt with a wrong option has nothing to lose, and lines to regain.
                checkpoint = None
            elif self._rewound and is_zoned and set(changes) == {"timezone"}:
                reason = changes["timezone"]
            else:
                raise refusal(folder.path, changes)
        if checkpoint and reason and self._rewound:
            state = {"inputs": self._rewound(checkpoint.state["inputs"])}
            kept = ["alerts_file", "undelivered", *["alerts"] * (checkpoint.version > 1)]
            state |= {name: checkpoint.state[name] for name in kept}
            aside = folder.set_aside()
            kept_in = f". What was measured before is now in {aside}" * bool(changes)
            log.warning("%s, so the sources are read again%s", reason, kept_in)
            if not changes:  # the sources are intact, and this may happen every night
                shutil.rmtree(aside)
            checkpoint = None
        self._store = StoreFolder(folder.store)
        if checkpoint and checkpoint.version == 1:
            from streampr.monitor.storing.migration import migrated

            return migrated(checkpoint, self._store, self._settings, self._shape)
        return checkpoint.state if checkpoint else state

    def _take_note(self, found: Assessment) -> None:
        self.firing = self.engine.alerter.firing
        self._publisher.outdate_reports(found.measured)
        for record in found.announcements:
            self._alerts.add(record)
            self._unsent.append(record)
        if found.status["future_rows"] and not self._warned_of_future:
            self._warned_of_future = True
            log.warning(
                "some predictions are over an hour ahead of the clock. They count all the same; "
                "if their times are local ones, give --timezone"
            )

    def _save(self, found: Assessment, complete: bool) -> None:
        publisher = self._publisher
        publisher.write_reports(found, complete=complete)
        if found.status["caught_up"] and not found.status["trouble"]:
            publisher.outdate_reports(self.engine.forget_old_rows(found.window))
        self._commit()
        self._announce(self._unsent, found)
        publisher.write_history(found, complete=complete)
        for name, text in publisher.show(found, self.server).items():
            self._folder.write(name, text)

    def _commit(self, **more: str) -> None:
        """Write the checkpoint, and then the lines that it holds for the journals."""
        journals = {"alerts": self._alerts, "rejected": self._losses.journal}
        state = self.engine.save() | {
            "options": self._identity,
            "inputs": self.inputs.saved(),
            "losses": self._losses.saved(),
            "reports": self._publisher.saved(),
            "undelivered": self._webhook.undelivered() + self._unsent if self._webhook else [],
            **{f"{name}_file": journal.prepare() for name, journal in journals.items()},
            **more,
        }
        if (text := json.dumps(state)) != self._committed:
            self._store.sync(self.engine.files())
            write_checkpoint(self._folder.checkpoint, state)
            self._committed = text
            self._store.keep_only(self.engine.files())
        for journal in journals.values():
            journal.write()

    def _announce(self, records: list[Record], found: Assessment) -> None:
        for record in records:
            log.warning("%s", record["text"])
        if self._webhook:
            self._webhook.send(records)
            self._webhook.keep_firing(found.status["alerts"])
        sent = {record["id"] for record in records}
        self._unsent = [record for record in self._unsent if record["id"] not in sent]

    def _start_network(self, cleanup: ExitStack, undelivered: list[Record]) -> None:
        options = self._settings.options
        if options.serve is not None:
            from streampr.monitor.publishing.server import Server  # most runs need none

            self.server = Server(options.host, options.serve, self._settings.refresh_seconds)
            cleanup.callback(self.server.close)
            log.info("serving %s", self.server.url)
        self._webhook = self.engine.alerter.open_webhook(options.title)
        if self._webhook:
            cleanup.callback(self._webhook.close)
            self._webhook.send(undelivered)
