"""The alerts of one rule on a figure, for every model and segment, as period follows period."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Ints
from streampr.monitor.alerting.board import FIRING, OK, Finding
from streampr.monitor.alerting.comparison import CALM, Comparison
from streampr.monitor.alerting.figure_rules import Rule
from streampr.monitor.alerting.findings import Findings, Shortage
from streampr.monitor.alerting.inputs import SUBJECT, Observation, Setting
from streampr.monitor.alerting.significance import FEWEST, Estimates
from streampr.monitor.records import BEFORE_ALL

# A fall of so many standard errors is too little to fire, and too much to call ok.
_SUSPECT = 2.75
_LONGEST_DISORDER = 200  # periods


@dataclass
class Alarm:
    """What is remembered of one model and segment, as numbers of periods.

    It fires while it has `began`. Periods before `resumed` belong to a fall that is over.
    """

    checked: int = BEFORE_ALL
    resumed: int = BEFORE_ALL
    began: int | None = None

    def falls(self, comparison: Comparison, cell: int) -> dict[int, float]:
        """By span, the falls that have enough rows and do not reach back before a recovery."""
        starts = comparison.period[comparison.spans.first[:, cell]].tolist()
        falls = comparison.outcome.falls[:, cell].tolist()
        return {
            span: fall
            for span, (fall, start) in enumerate(zip(falls, starts, strict=True))
            if fall == fall and start >= self.resumed
        }


class FigureAlerts:
    """The alarms of one rule. Each period is checked once, and the latest whenever it changes.

    `chance` is the share of healthy periods in which any of them may be firing.
    """

    def __init__(self, rule: Rule, setting: Setting, chance: float, saved: list[Any]) -> None:
        self.rule, self._setting, self._chance = rule, setting, chance
        self.alarms = {(model, segment): Alarm(*rest) for model, segment, *rest in saved}
        #: The weight of the evidence in recent periods that had too little when they were passed.
        self.passed_over: dict[int, float] = {}

    def saved(self) -> list[Any]:
        return [[*subject, *vars(alarm).values()] for subject, alarm in self.alarms.items()]

    def check(
        self, history: pl.DataFrame, seen: Observation, *, replay: bool, labels_late: bool
    ) -> tuple[list[Finding], list[Finding]]:
        """The changes to and from firing, and where each subject stands at the end.

        `history` has the periods that may be checked. Without `replay`, only the latest are.
        """
        subjects = self._subjects(history, seen)
        names = subjects.select(SUBJECT).rows()
        self.alarms = {name: self.alarms.get(name) or Alarm() for name in names}
        alarms, numbered = list(self.alarms.values()), subjects.select(*SUBJECT, "subject")
        series = self.rule.evidence(history).join(numbered, SUBJECT).sort("subject", "period")
        reference, chances = self._reference(subjects), self._chances(subjects)
        with np.errstate(all="ignore"):
            comparison = Comparison(self.rule, self._setting, series, reference, chances)
            newest = comparison.newest_cells()
            checked = np.array([alarm.checked for alarm in alarms])
            due = replay & (comparison.period >= checked[comparison.subject])
            due[newest[newest >= 0]] = True
            due |= np.isin(comparison.period, self._filled_since(series, len(seen.models)))
            firing = np.array([alarm.began is not None for alarm in alarms])
            if self.rule.limit is None and series.height:
                comparison.allow_for_variation(due, firing, self._baseline_series(numbered))
            findings = Findings(comparison, subjects, seen)
            changes = list(self._changes(comparison, due, firing, findings))
            shortages = findings.shortages(history, newest, labels_late=labels_late)
            return changes, list(self._standings(comparison, newest, shortages, findings))

    def _filled_since(self, series: pl.DataFrame, models: int) -> list[int]:
        """The periods whose evidence has come after that of later ones."""
        # An estimate already stands for all of its period's labels.
        size = pl.when("estimated").then(float(FEWEST)).otherwise("weight")
        totals = series.filter(pl.col("subject") < models).group_by("period").agg(size.max())
        weights: dict[int, float] = dict(totals.rows())
        before = self.passed_over
        filled = [n for n, weight in before.items() if weights.get(n, 0) > 2 * weight]
        latest = max(weights, default=0)
        self.passed_over = {
            number: weight if number in filled else before.get(number, weight)
            for number in range(latest - _LONGEST_DISORDER, latest)
            if weights and (weight := weights.get(number, 0)) < FEWEST
        }
        return filled

    def _changes(
        self, comparison: Comparison, due: Bools, firing: Bools, findings: Findings
    ) -> Iterator[Finding]:
        """Only the subjects that fire, or might, are followed period by period."""
        falls, critical = comparison.outcome.falls, comparison.critical[comparison.subject]
        alarming = due & (falls > critical).any(axis=0)
        calm = CALM if self.rule.limit is None else 0.0  # a limit has to be met
        calming = due & (np.fmin.reduce(falls) <= calm) & ~comparison.is_worsening()
        followed, alarms = firing.copy(), list(self.alarms.values())
        followed[comparison.subject[alarming]] = True
        for cell in np.flatnonzero(followed[comparison.subject] & (alarming | calming)).tolist():
            alarm = alarms[comparison.subject[cell]]
            if alarm.began is None and alarming[cell]:
                own = alarm.falls(comparison, cell)
                if clear := [span for span, fall in own.items() if fall > critical[cell]]:
                    alarm.began = comparison.onset(clear[0], cell)
                    yield findings.of_span(FIRING, clear[0], cell)
            # If the latest period comes to be withheld, the one before it shows no recovery.
            elif (
                alarm.began is not None
                and calming[cell]
                and comparison.period[cell] >= alarm.checked
            ):
                own = alarm.falls(comparison, cell)
                # It has recovered if every span looks well, or one is well and clearly better.
                well = [span for span, fall in own.items() if fall <= calm]
                if len(well) < len(own):
                    well = [s for s in well if comparison.is_clearly_better(s, cell, alarm.began)]
                if well:
                    alarm.resumed = int(comparison.period[comparison.spans.first[well[0], cell]])
                    alarm.began = None
                    yield findings.of_span(OK, well[0], cell)

    def _standings(
        self,
        comparison: Comparison,
        newest: Ints,
        shortages: list[Shortage | None],
        findings: Findings,
    ) -> Iterator[Finding]:
        """Where each alarm stands, which also notes how far it has been checked."""
        for subject, alarm in enumerate(self.alarms.values()):
            cell, shortage, falls = int(newest[subject]), shortages[subject], {}
            if cell >= 0:
                alarm.checked = max(alarm.checked, int(comparison.period[cell]))
                falls = alarm.falls(comparison, cell)
            if not falls:
                yield findings.without_figures(subject, *shortage or ("just recovered", ""))
                continue
            span, firing = min(falls), alarm.began is not None
            if not (firing or shortage) and max(falls.values()) > _SUSPECT:
                span, shortage = max(falls, key=falls.__getitem__), ("not clear yet", "")
            if firing:
                clear = (s for s, fall in falls.items() if fall > comparison.critical[subject])
                span = next(clear, max(falls, key=falls.__getitem__))
            yield findings.standing(span, cell, shortage, firing=firing)

    def _subjects(self, history: pl.DataFrame, seen: Observation) -> pl.DataFrame:
        """Each model's total and segments, numbered, with the segment that each is `held_to`."""
        totals = pl.DataFrame({"model": list(seen.models), "segment": [""] * len(seen.models)})
        subjects = pl.concat([totals, history.select(SUBJECT)]).unique(maintain_order=True)
        subjects = subjects.with_columns(held_to="segment")
        if self.rule.limit is None and self._setting.baseline is not None:
            known = pl.col("segment").is_in(self._setting.baseline.summary["segment"].to_list())
            if (self._setting.baseline.summary["segment"] == "").all():
                subjects = subjects.filter(known)
            elif self.rule.figure.better and not self.rule.is_count:
                # A new segment has to be as good as the whole was.
                subjects = subjects.with_columns(
                    held_to=pl.when(known).then("segment").otherwise(pl.lit(""))
                )
        return subjects.with_columns(subject=np.arange(subjects.height))

    def _reference(self, subjects: pl.DataFrame) -> Estimates:
        rule, baseline = self.rule, self._setting.baseline
        if baseline is None or rule.limit is not None:
            return Estimates.exactly(np.full(subjects.height, rule.limit, float))
        known = rule.evidence(baseline.summary, of_baseline=True)
        if rule.is_count and baseline.timeline is not None:  # a typical period, and not the sum
            known = rule.evidence(baseline.timeline, of_baseline=True).group_by(SUBJECT).median()
        found = subjects.join(
            known,
            how="left",
            left_on=["model", "held_to"],
            right_on=SUBJECT,
            maintain_order="left",
        )
        value, *others = found.select("value", "variance", "positives", "negatives").to_numpy().T
        return Estimates(value + rule.margin, *others)

    def _baseline_series(self, numbered: pl.DataFrame) -> pl.DataFrame:
        assert self._setting.baseline is not None
        timeline = self._setting.baseline.timeline
        if timeline is None:
            timeline = self._setting.baseline.summary.clear().with_columns(
                period=pl.lit(0, pl.Int64)
            )
        return self.rule.evidence(timeline, of_baseline=True).join(numbered, SUBJECT)

    def _chances(self, subjects: pl.DataFrame) -> np.ndarray:
        """All rows get half of the budget however many segments there are, to keep their power."""
        is_total = (subjects["segment"] == "").to_numpy().astype(int)
        sharing = np.bincount(is_total, minlength=2)
        return self._chance / np.count_nonzero(sharing) / sharing[is_total]  # type: ignore[no-any-return]
