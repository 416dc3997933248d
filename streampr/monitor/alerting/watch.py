"""The entry point of alerting: figures and intake in; estimates, alerts and announcements out."""

import uuid
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from streampr.common.errors import InputError
from streampr.common.options import as_tuple
from streampr.evaluation.segments import segment_name
from streampr.monitor.alerting import amending
from streampr.monitor.alerting.board import EXPIRED, FIRING, OK, RESOLVED, Board, Finding
from streampr.monitor.alerting.builtin import (
    INPUT,
    LABELS,
    NAMES,
    SCORES,
    SILENCE,
    BuiltinRules,
    labels_finding,
)
from streampr.monitor.alerting.comparison import DAY
from streampr.monitor.alerting.figure_alerts import FigureAlerts
from streampr.monitor.alerting.figure_rules import Rule, rules_of
from streampr.monitor.alerting.findings import FEW_LABELS, NO_ROWS
from streampr.monitor.alerting.inputs import Intake, Observation, Record, Setting, Verdict
from streampr.monitor.alerting.options import AlertOptions
from streampr.monitor.alerting.provisional import LateLabels
from streampr.monitor.records import BEFORE_ALL, iso

if TYPE_CHECKING:
    from streampr.monitor.alerting.delivery import Webhook

# Rows may be this much older than their wait explains, as they are in a daily export.
EXPORT_DELAY = 2 * DAY


class Watch:
    """All alerts of one monitor. `saved` is what `saved()` gave before a restart."""

    def __init__(
        self, options: AlertOptions, setting: Setting, saved: Record | None = None
    ) -> None:
        saved = saved or {}
        self._options, self._setting = options, setting
        self._monitor: str = saved.get("monitor") or uuid.uuid4().hex[:12]
        self._board = Board(saved.get("alerts", ()), saved.get("past", ()))
        self._builtin = BuiltinRules(setting, self._board, saved.get("builtin", {}))
        self._late_labels = LateLabels(setting, saved.get("late_labels", {}))
        rules, alarms = _checked_rules(options, setting), saved.get("alarms", {})
        self._figures = [
            FigureAlerts(
                rule, setting, options.false_alarms / len(rules), alarms.get(rule.name, [])
            )
            for rule in rules
        ]
        for each in self._figures:
            each.passed_over = dict(saved.get("passed_over", {}).get(each.rule.name, ()))
        # A rule that is added to a running monitor pages nobody for what is long over.
        self._started: bool = saved.get("started", False)
        self._added = {rule.name for rule in rules if self._started and rule.name not in alarms}
        self._checked: tuple[pl.DataFrame, list[Finding]] | None = None

    @staticmethod
    def figures_needed(options: AlertOptions) -> list[str]:
        """The figures that have to be measured for the alerts' sake."""
        return [Rule.parse(text).figure.name for text in as_tuple(options.alert)]

    def open_webhook(self, title: str) -> "Webhook | None":
        if (address := self._options.webhook_address()) is None:
            return None
        from streampr.monitor.alerting.delivery import Webhook  # urllib is slow to import
        from streampr.monitor.alerting.receivers import Receiver

        form, key = self._options.webhook_format, self._options.webhook_key()
        return Webhook(Receiver(address, form, key, self._monitor, title))

    def labels_overdue(self, intake: Intake) -> bool:
        """Whether the `labels` alert fires, or will at the next update."""
        stopped = labels_finding(self._setting, intake).state == FIRING
        return intake.label_times is not None and stopped

    def update(self, seen: Observation) -> Verdict:
        now, setting = seen.intake.now, self._setting
        for finding in self._builtin.check(seen):
            self._board.post(finding, now)
        own = seen.history if seen.own is None else seen.own
        amendments = self._late_labels.amend(seen, own)
        contradicted = amending.contradictions(own, seen)
        history = own = amending.amended_periods(own, amendments)
        if seen.own is not None:
            history = amending.amended_points(seen.history, own, setting)
        own, history, window = (
            amending.without_expected(table, contradicted)
            for table in (own, history, amending.amended_window(seen.window, amendments))
        )
        standings = (
            self._check_figures(self._evidence(own, window, seen), seen)
            if seen.intake.caught_up
            else self._catching_up(seen)
        )
        for finding in standings:
            self._board.post(self._doubted(finding, seen.intake), now)
        self._remove_obsolete(seen)
        return Verdict(
            amending.published(history, setting),
            amending.published(window, setting),
            sorted(self._board.alerts.values(), key=lambda alert: alert["figure"] is None),
            self._board.past,
            self._board.take_announcements(),
        )

    def saved(self) -> Record:
        known = [each for each in self._figures if each.rule.name not in self._added]
        return {
            "monitor": self._monitor,
            "started": self._started,
            "alerts": list(self._board.alerts.values()),
            "past": self._board.past,
            "alarms": {each.rule.name: each.saved() for each in known},
            "passed_over": {each.rule.name: list(each.passed_over.items()) for each in known},
            "builtin": self._builtin.saved(),
            "late_labels": self._late_labels.saved(),
        }

    def _evidence(self, own: pl.DataFrame, window: pl.DataFrame, seen: Observation) -> pl.DataFrame:
        """The periods to check. Part of one is unlike a whole one, if the user chose its length."""
        if self._setting.by_period:
            return own.filter(pl.col("period") < seen.current)
        if not self._setting.checks_window:
            return own.filter(pl.col("period") <= seen.current)
        window = window.filter(pl.col("predictions") > 0)
        return window.with_columns(period=pl.lit(seen.current, pl.Int64), provisional=False)

    def _check_figures(self, history: pl.DataFrame, seen: Observation) -> list[Finding]:
        """Post each change in the order of the periods. Returns where the alerts stand."""
        if self._checked and self._checked[0].equals(history):
            return self._checked[1]
        changes, standings, period = [], [], pl.col("period")
        # A count is too low in the period in which the monitor started, and in the one in progress.
        whole = (period > period.min()) | (not self._setting.periods.timed)
        whole = (whole & (period < seen.current)) | self._setting.checks_window
        for alerts in self._figures:
            changed, standing = alerts.check(
                history.filter(whole) if alerts.rule.is_count else history,
                seen,
                replay=alerts.rule.name not in self._added,
                labels_late=self._late_labels.knows_delays,
            )
            changes += changed
            standings += standing
        for finding in sorted(changes, key=lambda finding: finding.period or 0):
            self._board.post(finding, seen.intake.now)
        self._checked, self._added = (history, standings), set()
        self._started |= not history.is_empty()
        return standings

    def _catching_up(self, seen: Observation) -> list[Finding]:
        """Until the first check of this run, what was ok before is not known to be so still."""
        if self._checked:
            return self._checked[1]
        return [
            Finding(each.rule.name, "catching up", "", model, segment, each.rule.figure.name)
            for each in self._figures
            for model, name in each.alarms or [(model, "") for model in seen.models]
            if (segment := seen.segments.get(name) if name else {}) is not None
        ]

    def _doubted(self, finding: Finding, intake: Intake) -> Finding:
        """No figure is ok while a built-in rule says that its evidence has stopped or gone bad."""
        if finding.state != OK:
            return finding
        setting, fires = self._setting, self._board.fires
        if setting.periods.timed and intake.data_through is not None:
            age = intake.now - intake.data_through
            if age > EXPORT_DELAY + setting.wait + max(setting.silence, 2 * setting.period_length):
                detail = (
                    f"the newest prediction is {age // DAY} days old; last seen: {finding.detail}"
                )
                return replace(finding, state="old data", detail=detail)
        rule = next(each.rule for each in self._figures if each.rule.name == finding.rule)
        doubts = {
            NO_ROWS: fires(SILENCE),
            "input is failing": fires(INPUT),
            "scores are constant": fires(SCORES, finding.model),
            FEW_LABELS: fires(LABELS) and rule.needs_labels,
        }
        state = next((state for state, holds in doubts.items() if holds), None)
        return (
            replace(finding, state=state, detail=f"last seen: {finding.detail}")
            if state
            else finding
        )

    def _remove_obsolete(self, seen: Observation) -> None:
        alarms = {each.rule.name: each.alarms for each in self._figures}
        for key in list(self._board.alerts):
            rule, model, segment = key
            if rule not in alarms and (
                rule not in NAMES or (rule == LABELS and seen.intake.label_times is None)
            ):
                self._board.remove(key, RESOLVED, "the rule was removed", seen.intake.now)
            elif (model and model not in seen.models) or (
                self._checked and rule in alarms and (model, segment) not in alarms[rule]
            ):
                self._board.remove(
                    key, EXPIRED, "its last rows are no longer kept", seen.intake.now
                )


def _checked_rules(options: AlertOptions, setting: Setting) -> list[Rule]:
    baseline = setting.baseline
    rules = rules_of(options, has_baseline=baseline is not None)
    for rule in rules:
        if rule.is_count and rule.limit is None and baseline and baseline.timeline is None:
            raise InputError(
                f"the alert {rule.name!r} compares counts, so it needs a baseline that was saved "
                "with the monitor's --every"
            )
    return rules


def upgrade_saved(state: Record) -> Record:
    """The saved form of the alerts in the `state` of a version 1 checkpoint."""
    judged, alerts = state["checks"]["judged"], []
    alarms: Record = {}
    for (rule, model, pairs), alarm in state["alerts"]["alarms"]:
        # A fixed limit on average precision used to keep a place of its own.
        patient = rule.startswith("average_precision") and not rule.endswith("baseline")
        checked, firing = max(judged[patient], BEFORE_ALL), alarm["state"] == FIRING
        resumed = (
            checked - alarm["usable"] + 1 if alarm["usable"] < 9 and not firing else BEFORE_ALL
        )
        memory = [checked, resumed, checked - alarm["periods"] + 1 if firing else None]
        alarms.setdefault(rule, []).append([model, segment_name(dict(pairs)), *memory])
        if firing:
            figure = rule.partition("<")[0]
            finding = Finding(rule, FIRING, "", model, dict(pairs), figure, alarm["value"])
            alerts.append(vars(finding) | {"since": iso(alarm["since"])})
    for source, heard in state["alerts"]["silent_since"].items():
        finding = Finding(LABELS if source == "labels" else SILENCE, FIRING, began=iso(heard))
        alerts.append(vars(finding) | {"since": iso(heard)})
    return {"started": max(judged) > BEFORE_ALL, "alarms": alarms, "alerts": alerts}
