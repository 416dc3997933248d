"""Every alarm of a monitor: their shared budget of false alarms, and each change of state."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from streampr.common.units import from_micros
from streampr.evaluation.segments import segment_name
from streampr.monitor.alerting.alarm import FIRING, OK, RESOLVED, Alarm
from streampr.monitor.alerting.evidence import Estimate
from streampr.monitor.alerting.rules import Rule, SegmentKey

SILENCE = "silence"
_NO_ROWS = Estimate(math.nan, math.nan, 0, 0)

# A rule's name, a model and a segment.
Key = tuple[str, str, SegmentKey]
Evidence = dict[Key, Estimate]
Record = dict[str, Any]


class Alerts:
    """`announce` is given a record whenever an alarm starts or stops firing."""

    def __init__(
        self, rules: Sequence[Rule], false_alarms: float, announce: Callable[[Record], None]
    ) -> None:
        self.rules = {rule.name: rule for rule in rules}
        self._false_alarms = false_alarms
        self._announce = announce
        self._alarms: dict[Key, Alarm] = {}
        self._silent_since: dict[str, int] = {}

    def check(
        self, rules: Iterable[Rule], history: Sequence[Evidence], now: int, context: Record
    ) -> None:
        """Judge the last of some periods. `context` says which one, in the records."""
        keys = dict.fromkeys(key for evidence in history for key in evidence)
        for rule in rules:
            subjects = [(model, segment) for name, model, segment in keys if name == rule.name]
            sharing = Counter(bool(segment) for _, segment in subjects)
            # All rows get half of the budget however many segments there are, to keep their power.
            budget = self._false_alarms / len(self.rules) / max(len(sharing), 1)
            for subject in subjects:
                key = (rule.name, *subject)
                if reference := rule.reference(subject):
                    alarm = self._alarms.setdefault(key, Alarm(usable=len(history)))
                    before = alarm.state
                    estimates = [evidence.get(key, _NO_ROWS) for evidence in history]
                    alarm.check(estimates, reference, budget / sharing[bool(subject[1])])
                    self._changed(key, alarm, before, now, context)
            for key in [key for key in self._alarms if key[0] == rule.name and key not in keys]:
                self._retire(key, "no rows any more", now)

    def check_silence(self, source: str, heard: int, limit: int, now: int) -> None:
        """Times are the wall clock's, as event time stands still when a source does."""
        silent = now - heard > limit
        if silent != (source in self._silent_since):
            if silent:
                self._silent_since[source] = heard
            record = self._silence(source)
            if not silent:
                del self._silent_since[source]
                record.update(state=RESOLVED, detail=f"{source} are arriving again")
            self._announce({"time": iso(now), **record})

    def statuses(self, models: Sequence[str], unjudged: str) -> Iterator[Record]:
        """Where each alarm stands. One that has never been checked is in the state `unjudged`."""
        yield from map(self._silence, self._silent_since)
        alarms = {(name, model, ()): Alarm(unjudged) for name in self.rules for model in models}
        for key, alarm in (alarms | self._alarms).items():
            yield self._describe(key, alarm)

    def saved(self) -> Record:
        alarms = [[key, asdict(alarm)] for key, alarm in self._alarms.items()]
        return {"alarms": alarms, "silent_since": self._silent_since}

    def restore(self, saved: Record, now: int) -> None:
        self._alarms = {key_from_json(key): Alarm(**alarm) for key, alarm in saved["alarms"]}
        self._silent_since = saved["silent_since"]
        for key in list(self._alarms):
            rule = self.rules.get(key[0])
            if rule is None or rule.reference(key[1:]) is None:
                self._retire(key, "the rule was removed", now)

    def _retire(self, key: Key, reason: str, now: int) -> None:
        if self._alarms.pop(key).state == FIRING:
            record = self._describe(key, Alarm(RESOLVED, now))
            self._announce({"time": iso(now), **record, "detail": reason})

    def _changed(self, key: Key, alarm: Alarm, before: str, now: int, context: Record) -> None:
        if alarm.state != before or alarm.since is None:
            alarm.since = now
        if (alarm.state == FIRING) != (before == FIRING):
            state = RESOLVED if alarm.state == OK else FIRING
            self._announce(
                {"time": iso(now), **self._describe(key, alarm), "state": state, **context}
            )

    def _describe(self, key: Key, alarm: Alarm) -> Record:
        name, model, segment = key
        reference = self.rules[name].reference((model, segment)) if name in self.rules else None
        level = reference.value if reference and reference.sufficient else None
        detail = ""
        if alarm.value is not None and level is not None:
            over = f" over {alarm.periods} periods" if alarm.periods > 1 else ""
            detail = f"{alarm.value:.3f}{over} against {level:.3f}"
            detail += f"; can detect a fall of {alarm.detectable_fall:.3f}"
        return {
            "rule": name,
            "model": model,
            "segment": dict(segment),
            "state": alarm.state,
            "since": None if alarm.since is None else iso(alarm.since),
            "value": alarm.value,
            "reference": level,
            "detectable_fall": alarm.detectable_fall,
            "detail": detail,
        }

    def _silence(self, source: str) -> Record:
        since = self._silent_since[source]
        record = self._describe((f"{SILENCE} of {source}", "", ()), Alarm(FIRING, since))
        return {**record, "detail": f"no {source} since {iso(since)}"}


def alert_text(record: Record) -> str:
    subject = " ".join(filter(None, (record["model"], segment_name(record["segment"]))))
    text = f"{record['state']}: {record['rule']}" + (f" for {subject}" if subject else "")
    return f"{text} ({record['detail']})" if record["detail"] else text


def key_from_json(key: Sequence[Any]) -> Key:
    rule, model, segment = key
    return rule, model, tuple((column, value) for column, value in segment)


def evidence_to_json(evidence: Mapping[Key, Estimate]) -> list[Any]:
    return [
        [key, [None if part != part else part for part in each]] for key, each in evidence.items()
    ]


def evidence_from_json(saved: Iterable[Any]) -> Evidence:
    return {
        key_from_json(key): Estimate(*(math.nan if part is None else part for part in each))
        for key, each in saved
    }


def iso(micros: int) -> str:
    return from_micros(micros).isoformat(timespec="seconds").replace("+00:00", "Z")
