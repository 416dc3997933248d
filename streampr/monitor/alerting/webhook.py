"""The webhook: the format that each kind of receiver takes, and an outbox that posts to it."""

import hashlib
import json
import logging
import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from streampr.monitor.alerting.alerts import FIRING, Key, Record, alert_text, key_of

OUTBOX_LIMIT = 1000
_WORTH_RETRYING = (408, 425, 429)
# Alertmanager calls an alert resolved once its end has passed. This outlasts a weekly cron job.
_ALERTMANAGER_LEASE = timedelta(days=8)
_LONGEST_PAGERDUTY_SUMMARY = 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Receiver:
    """A webhook's address and format. `monitor` tells this monitor's alerts from another's."""

    address: str
    format: str = "json"
    key: str | None = None
    monitor: str = ""
    title: str = "streampr"

    @property
    def needs_reminders(self) -> bool:
        """Alertmanager keeps alerts in memory only, so it is told again of those that fire."""
        return self.format == "alertmanager"

    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json", "User-Agent": "streampr"}
        if self.key and self.format != "pagerduty":
            headers["Authorization"] = f"Bearer {self.key}"
        return headers

    def body(self, records: list[Record]) -> bytes:
        """Only Alertmanager is given more than one record at a time."""
        content: Any = records[0]
        if self.format == "pagerduty":
            content = self._pagerduty_event(records[0])
        elif self.format == "alertmanager":
            content = [self._alertmanager_alert(record) for record in records]
        return json.dumps(content).encode()

    def _pagerduty_event(self, record: Record) -> Record:
        rule, model, segment = key = key_of(record)
        optional = {"component": model, "group": segment}
        return {
            "routing_key": self.key,
            "event_action": "trigger" if record["state"] == FIRING else "resolve",
            "dedup_key": hashlib.sha256(json.dumps([self.monitor, *key]).encode()).hexdigest(),
            "payload": {
                "summary": record["text"][:_LONGEST_PAGERDUTY_SUMMARY],
                "source": self.title or "streampr",
                "severity": "error",
                "timestamp": record["time"],
                "class": rule,
                **{name: value for name, value in optional.items() if value},
                "custom_details": record,
            },
        }

    def _alertmanager_alert(self, record: Record) -> Record:
        now, firing = datetime.now(UTC), record["state"] == FIRING
        names = dict(zip(("rule", "model", "segment"), key_of(record), strict=True))
        labels = {"alertname": "streampr", "monitor": self.monitor} | names
        notes: Record = {"summary": alert_text(record), "title": self.title}
        notes |= {name: record.get(name) for name in ("began", "evidence_through")}
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": {name: str(note) for name, note in notes.items() if note is not None},
            # It keeps the earlier of two starts, so that of a resolved alert may be left out.
            **({"startsAt": record["since"]} if firing else {}),
            "endsAt": (now + _ALERTMANAGER_LEASE if firing else now).isoformat(),
        }


@dataclass(frozen=True)
class Pacing:
    """How long delivery waits, in seconds."""

    timeout: float = 5.0
    first_pause: float = 0.5
    longest_pause: float = 60.0
    longest_retry_after: float = 3600.0
    reminder: float = 60.0
    longest_drain: float = 60.0


class _NoRedirects(HTTPRedirectHandler):
    """A handler that follows no redirect: urllib would send an empty GET, and call it delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """An outbox that posts each alert in order, until the receiver takes or refuses it.

    It has a thread of its own, so that a slow receiver never stops intake.
    """

    def __init__(self, receiver: Receiver, pacing: Pacing | None = None) -> None:
        self._receiver, self._pacing = receiver, pacing or Pacing()
        self._outbox: list[Record] = []
        self._firing: dict[Key, Record] = {}
        self._reminded = -math.inf
        self._progress_due = -math.inf
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._deliver, name="streampr-webhook", daemon=True).start()

    def send(self, announcements: Iterable[Record]) -> None:
        with self._changed:
            for record in announcements:
                self._outbox.append(record)
                self._firing.pop(key_of(record), None)  # a reminder must not undo it
            if len(self._outbox) > OUTBOX_LIMIT:
                log.warning("the webhook is %d alerts behind: the oldest are dropped", OUTBOX_LIMIT)
                del self._outbox[:-OUTBOX_LIMIT]
            self._changed.notify_all()

    def keep_firing(self, alerts: Iterable[Record]) -> None:
        """Note where all alerts stand, for a receiver that has to be reminded."""
        if self._receiver.needs_reminders:
            with self._changed:
                self._firing = {key_of(each): each for each in alerts if each["state"] == FIRING}
                self._changed.notify_all()

    def undelivered(self) -> list[Record]:
        with self._changed:
            return list(self._outbox)

    def drain(self) -> None:
        """Wait for the outbox to empty, while the receiver takes alerts or says when it will."""
        started = time.monotonic()
        with self._changed:
            while self._next_post():
                end = max(started, self._progress_due) + self._pacing.timeout
                if end > started + self._pacing.timeout + self._pacing.longest_drain:
                    break
                if not self._changed.wait(end - time.monotonic()):
                    break
            if self._outbox:
                log.warning("undelivered alerts are kept for the next run: %d", len(self._outbox))

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _next_post(self) -> list[Record]:
        due = time.monotonic() >= self._reminded + self._pacing.reminder
        return self._outbox[:1] or (list(self._firing.values()) if due else [])

    def _deliver(self) -> None:
        pause = self._pacing.first_pause
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._next_post() or self._closed.is_set())
                if self._closed.is_set():
                    return
                records, is_reminder = self._next_post(), not self._outbox
            asked = self._post(records)
            with self._changed:
                if asked is None:
                    self._outbox = [other for other in self._outbox if other is not records[0]]
                    if is_reminder:
                        self._reminded = time.monotonic()
                if asked != 0:
                    self._progress_due = time.monotonic() + (asked or 0)
                self._changed.notify_all()
            if asked is None:
                pause = self._pacing.first_pause
            else:
                self._closed.wait(max(pause, min(asked, self._pacing.longest_retry_after)))
                pause = min(2 * pause, self._pacing.longest_pause)

    def _post(self, records: list[Record]) -> float | None:
        """None if they are done with, or else the seconds that the receiver asks to be given.

        The address is never logged: it often holds a secret.
        """
        receiver = self._receiver
        request = Request(receiver.address, receiver.body(records), receiver.headers())
        try:
            build_opener(_NoRedirects).open(request, timeout=self._pacing.timeout).close()
        except HTTPError as error:
            with error:
                refused = error.code < 500 and error.code not in _WORTH_RETRYING
                outcome = "the alert is dropped" if refused else "trying again"
                log.warning("the webhook answered %d: %s", error.code, outcome)
                return None if refused else _seconds(error.headers.get("Retry-After", ""))
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            log.warning("the webhook failed (%s): trying again", type(cause).__name__)
            return 0.0
        return None


def _seconds(retry_after: str) -> float:
    """The wait that a Retry-After header asks for, which is a number or a date."""
    try:
        if retry_after.strip().isdigit():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return 0.0
