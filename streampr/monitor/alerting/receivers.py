"""The receivers of alerts, and the body and headers that each takes."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from streampr.monitor.alerting.board import FIRING, alert_text, key_of
from streampr.monitor.alerting.inputs import Record

# Alertmanager calls an alert resolved once its end has passed. This outlasts a weekly cron job.
_ALERTMANAGER_LEASE = timedelta(days=8)
_LONGEST_PAGERDUTY_SUMMARY = 1024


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
