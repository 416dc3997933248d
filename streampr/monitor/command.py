"""The monitor behind the command, which follows files, folders, pipes or Kafka topics."""

import threading
import time
from pathlib import Path

from streampr.common.errors import InputError, StorageError
from streampr.common.options import as_tuple
from streampr.monitor.bad_input import BadInput
from streampr.monitor.following.feed import MiscountedError
from streampr.monitor.following.sources import (
    FollowedSources,
    check_sources,
    rewound,
    source_identity,
)
from streampr.monitor.options import FollowOptions, Settings
from streampr.monitor.pipeline import POLL_SECONDS, Pipeline
from streampr.monitor.storing.checkpoint import State
from streampr.monitor.storing.columns import Shape
from streampr.monitor.tuning import LIMITS

# The options that say what a stored row is. Those that say how a line is read may change.
_FIXED = ("label", "weight", "time", "label_time", "predicted")
_FIXED_LISTS = ("score", "by", "id", "label_id")


class LogMonitor(Pipeline):
    """A pipeline that reads its sources itself, in the caller's thread."""

    def __init__(self, source: str, options: FollowOptions) -> None:
        if not options.out:
            raise InputError("name a folder for the output with --out")
        if options.fail_on_alert and not options.once:
            raise InputError("--fail-on-alert needs --once: a monitor that goes on has no verdict")
        self._source, self._out, self._options = source, Path(options.out), options
        check_sources(source, self._out, options)
        self._open()

    def run(self, stop: threading.Event) -> None:
        """Work until the sources end or `stop` is set. `finish` publishes what came last."""
        if self.publisher.server:
            self.publish_if_possible()
        elif not self.folder.checkpoint.exists():
            self.commit()  # which notes where the sources start
        refresh = self.settings.refresh_seconds
        due, starting = time.monotonic() + refresh, True
        while not stop.is_set():
            busy, ingestion = self.step(), self.ingestion
            if ingestion.ended or (self._options.once and ingestion.trouble()):
                return
            is_full = self.bad_input.journal.pending_bytes > LIMITS.journal_bytes and busy
            if time.monotonic() >= due or (starting and not busy) or is_full:
                self.publish_if_possible()
                hurries = ingestion.caught_up and self.periods.has_backlog and not ingestion.failure
                due, starting = time.monotonic() + (0 if hurries else refresh), starting and busy
            elif not busy:
                stop.wait(min(POLL_SECONDS, refresh))

    def step(self) -> bool:
        """Read on, or start over if rows were miscounted. Returns whether more may come at once."""
        try:
            return self.ingestion.step()
        except MiscountedError as error:
            # The checkpoint asks for it, so that it also happens after a kill.
            self.ingestion.flush()
            self.commit(start_over=str(error))
            self.close()
            self._open()
            self.publish_if_possible()
            return True

    def check_outcome(self) -> None:
        """Refuse to call a single run done if it could not read its sources to their end."""
        if self._options.once:
            if not self.ingestion.ended and (trouble := self.ingestion.trouble()):
                raise StorageError(f"{trouble}: the next run goes on from here")
            self._sources.refuse_if_failed()

    def _open(self) -> None:
        source, out, options = self._source, self._out, self._options
        settings = Settings.of(options, options.reading().timezone, timed=options.time is not None)
        shape = Shape(
            as_tuple(options.score) or ("score",),
            options.breakdowns(options.by),
            weighted=options.weight is not None,
            joined=options.labels is not None,
        )
        identity = {
            "source": source_identity(source, out),
            "labels": options.labels and source_identity(options.labels, out),
            **{name: getattr(options, name) for name in _FIXED},
            **{name: list(as_tuple(getattr(options, name))) for name in _FIXED_LISTS},
        }

        def open_sources(saved: State, bad_input: BadInput) -> FollowedSources:
            self._sources = FollowedSources(source, out, options, saved, bad_input)
            return self._sources

        super().__init__(
            out, settings, shape, identity, open_sources, rewound=rewound, once=options.once
        )
