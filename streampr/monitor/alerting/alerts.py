"""The records of alerts: where each stands, its changes, and those that have ended."""

import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streampr.common.text import terminal_text
from streampr.evaluation.segments import segment_name
from streampr.monitor.clock import iso

OK, FIRING, RESOLVED, EXPIRED = "ok", "firing", "resolved", "expired"
MOST_PAST_ALERTS = 100

# An alert as it is saved and published.
Record = dict[str, Any]
# A rule's name, a model and a segment's name.
Key = tuple[str, str, str]
# An ISO time, or the number of a row if periods are by rows.
Position = str | int | None


@dataclass(frozen=True)
class Alert:
    """What a rule says about one model and segment. Any state but ok or firing is undecided."""

    rule: str
    state: str
    detail: str = ""
    model: str = ""
    segment: Mapping[str, str] = field(default_factory=dict)
    figure: str | None = None
    value: float | None = None
    reference: float | None = None
    detectable_fall: float | None = None
    estimated: bool = False
    began: Position = None
    evidence_through: Position = None
    period: Position = None


class AlertLog:
    """The latest record of each alert. Changes to and from firing become announcements."""

    def __init__(self, current: Iterable[Record] = (), past: Iterable[Record] = ()) -> None:
        self.current = {key_of(record): record for record in current}
        self.past = list(past)
        self._announcements: list[Record] = []

    def fires(self, rule: str, model: str = "", segment: str = "") -> bool:
        return bool(self.current.get((rule, model, segment), {}).get("state") == FIRING)

    def post(self, alert: Alert, now: int) -> None:
        """Replace an alert's record. Only evidence of health ends one that fires."""
        record = vars(alert) | {"segment": dict(alert.segment)}
        key = key_of(record)
        before = self.current.get(key, {"state": None})
        if before["state"] == FIRING and alert.state not in (OK, FIRING):
            return
        record["since"] = before["since"] if alert.state == before["state"] else iso(now)
        self.current[key] = record
        if before["state"] != FIRING:
            if alert.state == FIRING:
                self._announcements.append(announcement(record, now))
        elif alert.state == FIRING:
            record["began"] = alert.began if before["began"] is None else before["began"]
        else:
            ended = alert.evidence_through if alert.period is None else alert.period
            self._end(before, record | {"state": RESOLVED}, ended, now)

    def remove(self, key: Key, state: str, reason: str, now: int) -> None:
        """Drop an alert that can no longer be checked."""
        before = self.current.pop(key)
        if before["state"] == FIRING:
            last = before | {"state": state, "since": iso(now), "detail": reason}
            self._end(before, last, before["evidence_through"], now)

    def take_announcements(self) -> list[Record]:
        taken, self._announcements = self._announcements, []
        return taken

    def _end(self, firing: Record, last: Record, ended: Position, now: int) -> None:
        self._announcements.append(announcement(last | {"began": firing["began"]}, now))
        entry = firing | {"state": last["state"], "since": iso(now), "ended": ended}
        self.past = [entry, *self.past][:MOST_PAST_ALERTS]


def announcement(record: Record, now: int) -> Record:
    """A change of an alert, as alerts.jsonl and the webhook have it."""
    return {"id": uuid.uuid4().hex, "time": iso(now)} | record | {"text": alert_text(record)}


def key_of(record: Record) -> Key:
    return record["rule"], record["model"], segment_name(record["segment"])


def alert_text(record: Record) -> str:
    """One line for people. A chat would take a segment named <!channel> for a command."""
    rule, *names = key_of(record)
    subject = re.sub(r"<(?=\S)", "< ", " ".join(filter(None, names)))
    text = f"{record['state']}: {rule}" + (f" for {subject}" if subject else "")
    return terminal_text(f"{text} ({record['detail']})" if record["detail"] else text)
