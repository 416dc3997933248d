"""The checker of one rule on a figure, which says when each subject fires and recovers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from streampr.common.arrays import Bools, Floats
from streampr.monitor.alerting.alerts import FIRING, OK, Alert, Record
from streampr.monitor.alerting.explanations import Explainer
from streampr.monitor.alerting.figure_rules import Rule
from streampr.monitor.alerting.significance import CALM, SignificanceTest
from streampr.monitor.alerting.spans import FEWEST, Evidence
from streampr.monitor.clock import BEFORE_ALL
from streampr.monitor.observation import SUBJECT, BaselineFigures, Observation
from streampr.monitor.options import Settings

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

    def falls(self, test: SignificanceTest, cell: int) -> dict[int, float]:
        """By span, the falls that have enough rows and do not reach back before a recovery."""
        starts = test.period[test.spans.first[:, cell]].tolist()
        falls = test.falls[:, cell].tolist()
        return {
            span: fall
            for span, (fall, start) in enumerate(zip(falls, starts, strict=True))
            if fall == fall and start >= self.resumed
        }


class RuleChecker:
    """The alarms of one rule. Each period is checked once, and the latest whenever it changes.

    `chance` is the share of healthy periods in which any of them may be firing.
    """

    def __init__(
        self,
        rule: Rule,
        settings: Settings,
        baseline: BaselineFigures | None,
        chance: float,
        saved: Record,
    ) -> None:
        self.rule, self._settings, self._chance = rule, settings, chance
        self._baseline = baseline if rule.limit is None else None
        alarms = saved.get("alarms", ())
        self.alarms = {(model, segment): Alarm(*rest) for model, segment, *rest in alarms}
        # Unless set, only the latest period is checked, which pages nobody for what is long over.
        self._replays: bool = saved.get("replays", False)
        # The weight of the evidence in recent periods that had too little when they were passed.
        self._passed_over: dict[int, float] = dict(saved.get("passed_over", ()))

    def saved(self) -> Record:
        return {
            "alarms": [[*subject, *vars(alarm).values()] for subject, alarm in self.alarms.items()],
            "replays": self._replays,
            "passed_over": list(self._passed_over.items()),
        }

    def check(self, history: pl.DataFrame, seen: Observation) -> tuple[list[Alert], list[Alert]]:
        """The changes to and from firing in these periods, and where each subject stands now."""
        subjects = self._subjects(history, seen)
        names = subjects.select(SUBJECT).rows()
        self.alarms = {name: self.alarms.get(name) or Alarm() for name in names}
        alarms, numbered = list(self.alarms.values()), subjects.select(*SUBJECT, "subject")
        series = self.rule.evidence(history).join(numbered, SUBJECT).sort("subject", "period")
        reference, chances = self._reference(subjects), self._chances(subjects)
        with np.errstate(all="ignore"):
            test = SignificanceTest(self.rule, self._settings, series, reference, chances)
            checked = np.array([alarm.checked for alarm in alarms])
            due = self._replays & (test.period >= checked[test.subject])
            due[test.newest[test.newest >= 0]] = True
            due |= np.isin(test.period, self._filled_since(series, len(seen.models)))
            self._replays = True
            firing = np.array([alarm.began is not None for alarm in alarms])
            if self._baseline and self._baseline.timeline is not None:
                earlier = self.rule.evidence(self._baseline.timeline, of_baseline=True)
                test.allow_for_variation(due, firing, earlier.join(numbered, SUBJECT))
            elif self._baseline:
                test.allow_for_variation(due, firing, series.clear())
            explainer = Explainer(test, self._settings, subjects, seen)
            changes = list(self._changes(explainer, due, firing))
            return changes, list(self._standings(explainer, history))

    def _filled_since(self, series: pl.DataFrame, models: int) -> list[int]:
        """The periods whose evidence has come after that of later ones."""
        # An estimate already stands for all of its period's labels.
        size = pl.when("estimated").then(float(FEWEST)).otherwise("weight")
        totals = series.filter(pl.col("subject") < models).group_by("period").agg(size.max())
        weights: dict[int, float] = dict(totals.rows())
        before = self._passed_over
        filled = [n for n, weight in before.items() if weights.get(n, 0) > 2 * weight]
        latest = max(weights, default=0)
        self._passed_over = {
            number: weight if number in filled else before.get(number, weight)
            for number in range(latest - _LONGEST_DISORDER, latest)
            if weights and (weight := weights.get(number, 0)) < FEWEST
        }
        return filled

    def _changes(self, explainer: Explainer, due: Bools, firing: Bools) -> Iterator[Alert]:
        """Only the subjects that fire, or might, are followed period by period."""
        test = explainer.test
        falls, critical = test.falls, test.critical[test.subject]
        alarming = due & (falls > critical).any(axis=0)
        calm = CALM if self.rule.limit is None else 0.0  # a limit has to be met
        calming = due & (np.fmin.reduce(falls) <= calm) & ~test.is_worsening()
        followed, alarms = firing.copy(), list(self.alarms.values())
        followed[test.subject[alarming]] = True
        for cell in np.flatnonzero(followed[test.subject] & (alarming | calming)).tolist():
            alarm = alarms[test.subject[cell]]
            if alarm.began is None and alarming[cell]:
                own = alarm.falls(test, cell)
                if clear := [span for span, fall in own.items() if fall > critical[cell]]:
                    alarm.began = test.onset(clear[0], cell)
                    yield explainer.of_span(FIRING, clear[0], cell)
            # If the latest period comes to be withheld, the one before it shows no recovery.
            elif alarm.began is not None and calming[cell] and test.period[cell] >= alarm.checked:
                own = alarm.falls(test, cell)
                # It has recovered if every span looks well, or one is well and clearly better.
                well = [span for span, fall in own.items() if fall <= calm]
                if len(well) < len(own):
                    well = [s for s in well if test.is_clearly_better(s, cell, alarm.began)]
                if well:
                    alarm.resumed = int(test.period[test.spans.first[well[0], cell]])
                    alarm.began = None
                    yield explainer.of_span(OK, well[0], cell)

    def _standings(self, explainer: Explainer, history: pl.DataFrame) -> Iterator[Alert]:
        """Where each alarm stands, which also notes how far it has been checked."""
        test, shortages = explainer.test, explainer.shortages(history)
        for subject, alarm in enumerate(self.alarms.values()):
            cell, shortage, falls = int(test.newest[subject]), shortages[subject], {}
            if cell >= 0:
                alarm.checked = max(alarm.checked, int(test.period[cell]))
                falls = alarm.falls(test, cell)
            if not falls:
                yield explainer.alert(subject, *shortage or ("just recovered", ""))
                continue
            span, firing = min(falls), alarm.began is not None
            if not (firing or shortage) and max(falls.values()) > _SUSPECT:
                span, shortage = max(falls, key=falls.__getitem__), ("not clear yet", "")
            if firing:
                clear = (s for s, fall in falls.items() if fall > test.critical[subject])
                span = next(clear, max(falls, key=falls.__getitem__))
            yield explainer.standing(span, cell, shortage, firing=firing)

    def _subjects(self, history: pl.DataFrame, seen: Observation) -> pl.DataFrame:
        """Each model's total and segments, numbered, with the segment that each is `held_to`."""
        totals = pl.DataFrame({"model": list(seen.models), "segment": [""] * len(seen.models)})
        subjects = pl.concat([totals, history.select(SUBJECT)]).unique(maintain_order=True)
        subjects = subjects.with_columns(held_to="segment")
        if self._baseline:
            known = pl.col("segment").is_in(self._baseline.summary["segment"].to_list())
            if (self._baseline.summary["segment"] == "").all():
                subjects = subjects.filter(known)
            elif self.rule.figure.better and not self.rule.is_count:
                # A new segment has to be as good as the whole was.
                subjects = subjects.with_columns(
                    held_to=pl.when(known).then("segment").otherwise(pl.lit(""))
                )
        return subjects.with_columns(subject=np.arange(subjects.height))

    def _reference(self, subjects: pl.DataFrame) -> Evidence:
        rule, baseline = self.rule, self._baseline
        if baseline is None:
            return Evidence.exactly(np.full(subjects.height, rule.limit, float))
        known = rule.evidence(baseline.summary, of_baseline=True)
        if rule.is_count and baseline.timeline is not None:  # a typical period, and not the sum
            known = rule.evidence(baseline.timeline, of_baseline=True).group_by(SUBJECT).median()
        wanted = subjects.select("model", segment="held_to")
        found = wanted.join(known, SUBJECT, "left", maintain_order="left")
        value, *others = found.select("value", "variance", "positives", "negatives").to_numpy().T
        return Evidence(value + rule.margin, *others)

    def _chances(self, subjects: pl.DataFrame) -> Floats:
        """All rows get half of the budget however many segments there are, to keep their power."""
        is_total = (subjects["segment"] == "").to_numpy().astype(int)
        sharing = np.bincount(is_total, minlength=2)
        return self._chance / np.count_nonzero(sharing) / sharing[is_total]  # type: ignore[no-any-return]
