"""Decide when a period is ready to be checked for alerts, and keep its evidence."""

import zlib
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from streampr.monitor.alerting.alerts import (
    Alerts,
    Evidence,
    evidence_from_json,
    evidence_to_json,
    iso,
)
from streampr.monitor.alerting.evidence import FEWEST, SPANS
from streampr.monitor.alerting.rules import Rule
from streampr.monitor.measuring import Measurement
from streampr.monitor.records import BEFORE_ALL, UNLABELLED, wall_clock
from streampr.monitor.timeline import Timeline


class Judge:
    """Each rule looks at each period once, in order, together with the few before it.

    Rules that need every label fall behind the others, so each kind keeps its own place.
    """

    def __init__(self, alerts: Alerts, timeline: Timeline, measure: Callable[[int], Measurement]):
        self._alerts, self._timeline, self._measure = alerts, timeline, measure
        self._judged = [BEFORE_ALL, BEFORE_ALL]
        self._evidence: dict[int, Evidence] = {}

    def forget(self, numbers: Iterable[int]) -> None:
        """These periods' rows or labels have changed."""
        for number in numbers:
            self._evidence.pop(number, None)

    def check(self, closing: Collection[int], *, early: bool) -> None:
        """Check the periods whose labels are all in and, if `early`, those with half of them."""
        timeline, current = self._timeline, self._timeline.current()
        for patient, rules in kinds(self._alerts.rules.values()):
            for number in list(timeline.open.irange(self._judged[patient] + 1, current - 1)):
                if number not in closing and not self._ready(number, early and not patient):
                    break
                self._alerts.check(rules, self._history(number), wall_clock(), self._place(number))
                self._judged[patient] = number
        for number in closing if self._alerts.rules else ():
            self._evidence_of(number)
        for number in sorted(n for n in self._evidence if n < timeline.first_open)[: -SPANS[-1]]:
            del self._evidence[number]

    def saved(self) -> dict[str, Any]:
        closed = {n: each for n, each in self._evidence.items() if n < self._timeline.first_open}
        return {
            "judged": self._judged,
            "rules": self._fingerprint(),
            "evidence": [[number, evidence_to_json(each)] for number, each in closed.items()],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._judged = saved["judged"]
        if saved["rules"] == self._fingerprint():
            self._evidence = {n: evidence_from_json(each) for n, each in saved["evidence"]}

    def _ready(self, number: int, half_will_do: bool) -> bool:
        labels = self._timeline.rows(number)["label"].to_numpy()
        unlabelled, negatives, positives = np.bincount(labels - UNLABELLED, minlength=3)
        enough = unlabelled <= negatives + positives and min(negatives, positives) >= FEWEST
        return bool(not unlabelled or (half_will_do and enough))

    def _history(self, number: int) -> list[Evidence]:
        timeline = self._timeline
        closed = [n for n in self._evidence if n < timeline.first_open]
        numbers = [*sorted(closed), *timeline.open.irange(maximum=number)][-SPANS[-1] :]
        return [self._evidence_of(each) for each in numbers]

    def _evidence_of(self, number: int) -> Evidence:
        if number not in self._evidence:
            self._evidence[number] = self._measure(number).evidence(self._alerts.rules.values())
        return self._evidence[number]

    def _place(self, number: int) -> dict[str, Any]:
        periods = self._timeline.periods
        start = int(periods.starts(np.array([number]))[0])
        return {"period": iso(start) if periods.timed else start}

    def _fingerprint(self) -> int:
        """Evidence that was gathered for other rules, or another baseline, is of no use."""
        rules = self._alerts.rules.values()
        rates = [(rule.name, sorted(rule.positive_rates.items())) for rule in rules]
        return zlib.crc32(ascii(sorted(rates)).encode())


def kinds(rules: Iterable[Rule]) -> list[tuple[bool, list[Rule]]]:
    """The rules that can go by some labels, and those that need all."""
    patient = attrgetter("needs_every_label")
    return [(kind, list(group)) for kind, group in groupby(sorted(rules, key=patient), patient)]
