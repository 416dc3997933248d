"""The alerter, which checks all rules of a monitor at each refresh."""

import uuid
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from streampr.common.options import as_tuple
from streampr.evaluation.segments import segment_name
from streampr.monitor.alerting.alerts import (
    EXPIRED,
    FIRING,
    OK,
    RESOLVED,
    Alert,
    AlertLog,
    Record,
    announcement,
)
from streampr.monitor.alerting.builtin_rules import (
    INPUT,
    LABELS,
    NAMES,
    SCORES,
    SILENCE,
    BuiltinRules,
)
from streampr.monitor.alerting.explanations import FEW_LABELS, NO_ROWS
from streampr.monitor.alerting.figure_rules import Rule, rules_of
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.alerting.rule_checker import RuleChecker
from streampr.monitor.alerting.significance import DAY
from streampr.monitor.clock import BEFORE_ALL, iso, wall_clock
from streampr.monitor.observation import BaselineFigures, Intake, Observation
from streampr.monitor.options import Settings

if TYPE_CHECKING:
    from streampr.monitor.alerting.webhook import Webhook

# Rows may be this much older than their wait explains, as they are in a daily export.
_EXPORT_DELAY = 2 * DAY


class Alerter:
    """All alerts of one monitor. `saved` is what `saved()` gave before a restart."""

    def __init__(self, settings: Settings, baseline: BaselineFigures | None, saved: Record) -> None:
        self._settings, period = settings, settings.periods.typical_micros
        self._oldest_fresh = _EXPORT_DELAY + settings.wait + max(settings.silence, 2 * period)
        self._monitor: str = saved.get("monitor") or uuid.uuid4().hex[:12]
        self._log = AlertLog(saved.get("alerts", ()), saved.get("past", ()))
        self._builtin = BuiltinRules(settings, self._log, saved.get("builtin", {}))
        self._started: bool = saved.get("started", False)
        # The format of the webhook that knows what is firing, if there is one.
        self._notified: str | None = saved.get("notified")
        rules = rules_of(settings.options, baseline)
        chance, self._checkers = settings.options.false_alarms / max(len(rules), 1), {}
        for rule in rules:
            # A rule that is added to a running monitor does not go through its past.
            own = saved.get("rules", {}).get(rule.name, {"replays": not self._started})
            self._checkers[rule.name] = RuleChecker(rule, settings, baseline, chance, own)
        # The periods that were last checked in this run, and where that left the alerts.
        self._checked: tuple[pl.DataFrame, list[Alert]] | None = None

    @staticmethod
    def figures_needed(options: AlertOptions) -> list[str]:
        """The figures that have to be measured for the alerts' sake."""
        return [Rule.parse(text).figure.name for text in as_tuple(options.alert)]

    @property
    def alerts(self) -> list[Record]:
        """Where each alert stands, with the built-in ones last."""
        return sorted(self._log.current.values(), key=lambda record: record["figure"] is None)

    @property
    def past(self) -> list[Record]:
        """The latest alerts that have ended."""
        return self._log.past

    @property
    def firing(self) -> bool:
        return any(record["state"] == FIRING for record in self._log.current.values())

    def saved(self) -> Record:
        return {
            "monitor": self._monitor,
            "started": self._started,
            "notified": self._notified,
            "alerts": list(self._log.current.values()),
            "past": self._log.past,
            "rules": {name: checker.saved() for name, checker in self._checkers.items()},
            "builtin": self._builtin.saved(),
        }

    def open_webhook(self, title: str) -> "Webhook | None":
        """The outbox, if there is an address. A new receiver is told what already fires."""
        options, was, self._notified = self._settings.options, self._notified, None
        if (address := options.webhook_address()) is None:
            return None
        from streampr.monitor.alerting.webhook import Receiver, Webhook  # urllib is slow to import

        form = self._notified = options.webhook_format
        webhook = Webhook(Receiver(address, form, options.webhook_key(), self._monitor, title))
        if form != was:
            webhook.send(announcement(x, wall_clock()) for x in self.alerts if x["state"] == FIRING)
        return webhook

    def labels_overdue(self, intake: Intake) -> bool:
        """Whether the `labels` alert fires, or will at the next update."""
        return intake.label_times is not None and self._builtin.labels(intake).state == FIRING

    def update(self, seen: Observation) -> list[Record]:
        """Check what the estimator has amended. Returns the changes to and from firing."""
        now = seen.intake.now
        for alert in self._builtin.check(seen):
            self._log.post(alert, now)
        if seen.intake.caught_up:
            self._check_figures(seen)
        for alert in self._checked[1] if self._checked else self._catching_up(seen):
            self._log.post(self._doubted(alert, seen.intake) if alert.state == OK else alert, now)
        self._remove_obsolete(seen)
        return self._log.take_announcements()

    def _check_figures(self, seen: Observation) -> None:
        """Post each change in the order of the periods, and note where the alerts stand."""
        period = pl.col("period")
        # Part of a period is unlike a whole one, if the user chose its length.
        periods = seen.own.filter(period < seen.current + (not self._settings.by_period))
        if self._checked and self._checked[0].equals(periods):
            return
        # A count is too low in the period in which the monitor started, and in the one in progress.
        whole = (period > period.min()) | (not self._settings.periods.timed), period < seen.current
        changes, standings = [], []
        for checker in self._checkers.values():
            usable = periods.filter(whole) if checker.rule.is_count else periods
            changed, standing = checker.check(usable, seen)
            changes += changed
            standings += standing
        for alert in sorted(changes, key=lambda alert: alert.period or 0):
            self._log.post(alert, seen.intake.now)
        self._checked = periods, standings
        self._started |= not periods.is_empty()

    def _catching_up(self, seen: Observation) -> list[Alert]:
        """Until the first check of this run, what was ok before is not known to be so still."""
        return [
            Alert(rule, "catching up", "", model, segment, checker.rule.figure.name)
            for rule, checker in self._checkers.items()
            for model, name in checker.alarms or [(model, "") for model in seen.models]
            if (segment := seen.segments.get(name) if name else {}) is not None
        ]

    def _doubted(self, alert: Alert, intake: Intake) -> Alert:
        """No figure is ok while its evidence has stopped, gone bad or grown old."""
        settings, fires, detail = self._settings, self._log.fires, f"last seen: {alert.detail}"
        doubts = {
            NO_ROWS: fires(SILENCE),
            "input is failing": fires(INPUT),
            "scores are constant": fires(SCORES, alert.model),
            FEW_LABELS: fires(LABELS) and self._checkers[alert.rule].rule.needs_labels,
        }
        if state := next((state for state, holds in doubts.items() if holds), None):
            return replace(alert, state=state, detail=detail)
        if intake.data_through is None or not settings.periods.timed:
            return alert
        age = intake.now - intake.data_through
        if age > self._oldest_fresh:
            detail = f"the newest prediction is {age // DAY} days old; {detail}"
            return replace(alert, state="old data", detail=detail)
        return alert

    def _remove_obsolete(self, seen: Observation) -> None:
        for key in list(self._log.current):
            rule, model, segment = key
            checker, now = self._checkers.get(rule), seen.intake.now
            if checker is None and rule not in NAMES:
                self._log.remove(key, RESOLVED, "the rule was removed", now)
            elif (model and model not in seen.models) or (
                self._checked and checker and (model, segment) not in checker.alarms
            ):
                self._log.remove(key, EXPIRED, "its last rows are no longer kept", now)


def upgrade_saved(state: Record) -> Record:
    """The saved form of the alerts in the `state` of a version 1 checkpoint."""
    judged, alerts = state["checks"]["judged"], []
    rules: Record = {}
    for (rule, model, pairs), alarm in state["alerts"]["alarms"]:
        # A fixed limit on average precision used to keep a place of its own.
        patient = rule.startswith("average_precision") and not rule.endswith("baseline")
        checked, firing = max(judged[patient], BEFORE_ALL), alarm["state"] == FIRING
        resumed = (
            checked - alarm["usable"] + 1 if alarm["usable"] < 9 and not firing else BEFORE_ALL
        )
        memory = [checked, resumed, checked - alarm["periods"] + 1 if firing else None]
        own = rules.setdefault(rule, {"alarms": [], "replays": True})
        own["alarms"].append([model, segment_name(dict(pairs)), *memory])
        if firing:
            figure = rule.partition("<")[0]
            alert = Alert(rule, FIRING, "", model, dict(pairs), figure, alarm["value"])
            alerts.append(vars(alert) | {"since": iso(alarm["since"])})
    for source, heard in state["alerts"]["silent_since"].items():
        alert = Alert(LABELS if source == "labels" else SILENCE, FIRING, began=iso(heard))
        alerts.append(vars(alert) | {"since": iso(heard)})
    started = max(judged) > BEFORE_ALL
    return {"started": started, "notified": "json", "rules": rules, "alerts": alerts}
